package store

import (
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/wal"
)

const snapshotBody = 3000

func just(streams ...*Stream) func(Lookup) []*Stream {
	return func(Lookup) []*Stream { return streams }
}

func takeSnapshot(t *testing.T, s *Store, streams ...*Stream) *Snapshot {
	t.Helper()
	snap, err := s.TakeSnapshot(just(streams...))
	require.NoError(t, err)
	t.Cleanup(snap.Close)
	return snap
}

// requireWhole scans a snapshot of streams that publish has filled one at a time.
func requireWhole(t *testing.T, snap *Snapshot) {
	t.Helper()
	next, seen := make([]uint64, len(snap.States)), make([]rangeset.Set, len(snap.States))
	require.NoError(t, snap.Scan(func(e *Entry, places []Place) error {
		for _, p := range places {
			require.GreaterOrEqual(t, p.Seq, next[p.Stream])
			require.True(t, snap.States[p.Stream].Live.Contains(p.Seq))
			require.Equal(t, body(p.Seq, snapshotBody), e.Body)
			next[p.Stream] = p.Seq + 1
			seen[p.Stream].Add(p.Seq, p.Seq+1)
		}
		return nil
	}))
	for i := range seen {
		require.Equal(t, snap.States[i].Live.Len(), seen[i].Len())
	}
}

func settleAll(t *testing.T, s *Store, st *Stream) {
	commit(t, s, func(b *Batch) { b.Settle(st, 0, st.Tail().End, 1<<40) })
}

func TestSnapshotOutlivesItsMessages(t *testing.T) {
	s := openTiny(t, memfs.New(1))
	drained, thinned, dropped := createStream(t, s), createStream(t, s), createStream(t, s)
	for range 20 {
		for _, st := range []*Stream{drained, thinned, dropped} {
			publish(t, s, 5, snapshotBody, st)
		}
	}
	snap := takeSnapshot(t, s, drained, thinned, dropped)
	require.EqualValues(t, 100, snap.States[0].Live.Len())

	settleAll(t, s, drained)
	commit(t, s, func(b *Batch) {
		for seq := uint64(0); seq < 100; seq += 10 {
			b.Settle(thinned, seq, 9, 9*snapshotBody)
		}
		b.Drop(dropped)
	})
	dropped.Release()
	publish(t, s, 50, snapshotBody, drained)
	require.NoError(t, s.Maintain())
	pinned := s.Stats().Segments
	requireWhole(t, snap)

	require.NoError(t, s.Maintain())
	require.Less(t, s.Stats().Segments, pinned, "a scan gives back what it has passed")
	_, err := s.TakeSnapshot(just(dropped))
	require.ErrorIs(t, err, ErrGone)
}

func TestSnapshotPinsOnlyWhatItNeedsUntilItIsClosed(t *testing.T) {
	s := openTiny(t, memfs.New(1))
	wanted, other := createStream(t, s), createStream(t, s)
	publish(t, s, 1, snapshotBody, wanted)
	for range 20 {
		publish(t, s, 20, snapshotBody, other)
	}
	snap := takeSnapshot(t, s, wanted)
	settleAll(t, s, wanted)
	settleAll(t, s, other)
	require.NoError(t, s.Maintain())
	require.Equal(t, 2, s.Stats().Segments, "the open one, and the one with the message")
	snap.Close()
	require.NoError(t, s.Maintain())
	require.Equal(t, 1, s.Stats().Segments)
}

func TestSnapshotYieldsASharedMessageOnce(t *testing.T) {
	s := openTiny(t, memfs.New(1))
	a, b := createStream(t, s), createStream(t, s)
	publish(t, s, 3, snapshotBody, a, b)
	commit(t, s, func(batch *Batch) { batch.Settle(a, 1, 1, snapshotBody) })
	var got [][]Place
	require.NoError(t, takeSnapshot(t, s, a, b).Scan(func(_ *Entry, places []Place) error {
		got = append(got, append([]Place(nil), places...))
		return nil
	}))
	require.Equal(t, [][]Place{{{0, 0}, {1, 0}}, {{1, 1}}, {{0, 2}, {1, 2}}}, got)
}

func TestSnapshotStopsACompactionUnderWay(t *testing.T) {
	fsys := memfs.New(1)
	s := openTiny(t, fsys)
	st := createStream(t, s)
	for range 10 {
		publish(t, s, 20, snapshotBody, st)
	}
	taken := make(chan *Snapshot, 1)
	var once sync.Once
	fsys.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpWrite && strings.HasSuffix(op.Path, ".log"+temporarySuffix) && s.compactor.isRunning() {
			once.Do(func() {
				snap, _ := s.TakeSnapshot(just(st)) // nothing drops it
				taken <- snap
			})
		}
		return nil
	})
	commit(t, s, func(b *Batch) {
		for seq := uint64(0); seq < 200; seq += 10 {
			b.Settle(st, seq, 9, 9*snapshotBody)
		}
	})
	require.NoError(t, s.Maintain())
	snap := <-taken
	require.NoError(t, s.Maintain())
	requireWhole(t, snap)
}

// isRunning is for a hook that must tell the compactor's files from the log's.
func (c *chore) isRunning() bool {
	if c.mu.TryLock() {
		c.mu.Unlock()
		return false
	}
	return true
}

func TestSnapshotsUnderRandomWork(t *testing.T) {
	for seed := range uint64(10) {
		random, s := rand.New(rand.NewPCG(seed, 0)), openTiny(t, memfs.New(seed))
		streams := []*Stream{createStream(t, s), createStream(t, s)}
		var open []*Snapshot
		for range 150 {
			st := streams[random.IntN(len(streams))]
			switch random.IntN(10) {
			case 0:
				open = append(open, takeSnapshot(t, s, streams...))
			case 1:
				require.NoError(t, s.Maintain())
			case 2:
				if len(open) > 0 {
					requireWhole(t, open[0])
					open = open[1:]
				}
			case 3, 4, 5:
				first, count := random.Uint64N(st.Tail().End+1), random.Uint64N(60)
				commit(t, s, func(b *Batch) { b.Settle(st, first, count, int64(st.CountLive(first, first+count))*snapshotBody) })
			default:
				publish(t, s, 1+random.IntN(15), snapshotBody, st)
			}
		}
		for _, snap := range open {
			requireWhole(t, snap)
		}
	}
}

func TestSnapshotReportsDamage(t *testing.T) {
	fsys := memfs.New(1)
	s := openTiny(t, fsys)
	st := createStream(t, s)
	publish(t, s, 30, snapshotBody, st)
	require.NoError(t, s.Maintain())
	require.NoError(t, fsys.FlipBit(filesWith(t, fsys, ".log")[0], 50_000, 0))
	err := takeSnapshot(t, s, st).Scan(func(*Entry, []Place) error { return nil })
	require.ErrorIs(t, err, wal.ErrDamaged)
}
