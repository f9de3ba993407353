// Package soak tells the simulations which seeds to run. STOWMQ_SOAK_SEEDS asks
// for a long run, and STOWMQ_SEED for one seed again.
package soak

import (
	"os"
	"strconv"
	"testing"
)

// Count returns how many seeds a simulation should run: the usual number, or a
// share of STOWMQ_SOAK_SEEDS. cost is about how many seeds of the lone broker's
// main simulation take as long as one of its own.
func Count(t *testing.T, usual, cost uint64) uint64 {
	t.Helper()
	if seeds, ok := fromEnv(t, "STOWMQ_SOAK_SEEDS"); ok {
		return max(seeds/cost, 1)
	}
	return usual
}

// Seeds lists the first Count seeds, or only STOWMQ_SEED.
func Seeds(t *testing.T, usual, cost uint64) (seeds []uint64) {
	t.Helper()
	if seed, ok := fromEnv(t, "STOWMQ_SEED"); ok {
		return []uint64{seed}
	}
	for seed := range Count(t, usual, cost) {
		seeds = append(seeds, seed)
	}
	return seeds
}

func fromEnv(t *testing.T, name string) (n uint64, isSet bool) {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return 0, false
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n, true
}
