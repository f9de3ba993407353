package simulation

import (
	"testing"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/syncsites"
)

func TestSimulationFailsWithoutEachSync(t *testing.T) {
	syncsites.RequireEachNeeded(t, func(seed uint64, wrap func(vfs.FS) vfs.FS) error { return simulate(seed, wrap, new(tally)) })
}
