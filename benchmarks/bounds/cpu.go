//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"
)

// cpuDuring returns the CPU time that each node used while work ran.
func (t *trial) cpuDuring(work func() error) ([]time.Duration, error) {
	used := make([]time.Duration, len(t.nodes))
	add := func(sign int64) error {
		for i, b := range t.nodes {
			total, err := b.cpuTime()
			if err != nil {
				return err
			}
			used[i] += time.Duration(sign * int64(total))
		}
		return nil
	}
	if err := errors.Join(add(-1), work(), add(1)); err != nil {
		return nil, err
	}
	return used, nil
}

// coresDuring waits, and returns how many cores each node used meanwhile.
func (t *trial) coresDuring(d time.Duration) (cores []float64, err error) {
	times, err := t.cpuDuring(func() error { return t.sleep(d) })
	for _, used := range times {
		cores = append(cores, used.Seconds()/d.Seconds())
	}
	return cores, err
}

func formatCores(cores float64) string { return fmt.Sprintf("%.1f%% of a core", 100*cores) }

func sum(times []time.Duration) (total time.Duration) {
	for _, d := range times {
		total += d
	}
	return total
}
