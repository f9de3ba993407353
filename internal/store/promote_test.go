package store

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// requireSurvives opens what a power cut would leave, after a repair if need be,
// and expects there all that is live in a durable stream and nothing of a transient one.
func requireSurvives(t *testing.T, s *Store, disk *memfs.FS, st *Stream, repair bool) {
	t.Helper()
	require.NoError(t, s.Wait(s.Flush()))
	left := disk.CrashCopy(memfs.KeepNone)
	if repair {
		require.NoError(t, left.FlipBit(testDir+"/"+checkpointNames[0], 10, 0))
		report, err := Repair(left, testDir)
		require.NoError(t, err)
		require.True(t, report.Damaged())
		require.Empty(t, report.Losses)
	}
	reopened := openTiny(t, left)
	again := reopened.Stream(st.ID())
	if st.Durable() {
		require.NotNil(t, again)
		want, got := st.State().Live, again.State().Live
		require.Equal(t, slices.Collect(want.All()), slices.Collect(got.All()))
		requireWhole(t, takeSnapshot(t, reopened, again))
	} else {
		require.Nil(t, again)
	}
	require.NoError(t, reopened.Close())
}

func TestChangesOfDurabilityAmidSnapshotsCompactionsAndRepairs(t *testing.T) {
	for seed := range uint64(10) {
		random, disk := rand.New(rand.NewPCG(seed, 0)), memfs.New(seed)
		s := openTiny(t, disk)
		st := s.NewStream(false)
		var open []*Snapshot
		for range 150 {
			switch random.IntN(12) {
			case 0, 1:
				commit(t, s, func(b *Batch) { b.SetDurable(st, !st.Durable()) })
			case 2:
				require.NoError(t, s.Maintain())
			case 3:
				requireSurvives(t, s, disk, st, random.IntN(2) == 0)
			case 4:
				if len(open) > 0 {
					requireWhole(t, open[0])
					open = open[1:]
				} else if st.Durable() {
					open = append(open, takeSnapshot(t, s, st))
				}
			case 5, 6, 7:
				first, count := random.Uint64N(st.Tail().End+1), random.Uint64N(120)
				commit(t, s, func(b *Batch) { b.Settle(st, first, count, int64(st.CountLive(first, first+count))*snapshotBody) })
			default:
				publish(t, s, 1+random.IntN(15), snapshotBody, st)
			}
		}
	}
}
