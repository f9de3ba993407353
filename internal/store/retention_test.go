package store

import (
	"errors"
	"io"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/wal"
)

var (
	acked   = retention.Ending{Outcome: retention.Acked, Deliveries: 1}
	oneHour = retention.Limits{Age: time.Hour}
)

func createRetaining(t testing.TB, s *Store, limits retention.Limits) *Stream {
	t.Helper()
	st := s.NewStream(true)
	commit(t, s, func(b *Batch) { b.Retain(limits, st) })
	return st
}

func ackedAgo(age time.Duration) retention.Ending {
	ending := acked
	ending.Time = time.Now().Add(-age).UnixMilli()
	return ending
}

// scanAll starts a new scan for each message, from the bookmark of the one before.
func scanAll(t testing.TB, streams []*Stream, filter retention.Filter) (found []Place) {
	t.Helper()
	for bookmark := []rangeset.Range(nil); ; {
		scan := ScanRetained(streams, filter, bookmark)
		m, err := scan.Next()
		bookmark = scan.Bookmark()
		scan.Close()
		if errors.Is(err, io.EOF) {
			return found
		}
		require.NoError(t, err)
		if m != nil {
			found = append(found, Place{m.Stream, m.Seq})
		}
	}
}

func retainedRanges(st *Stream) (ranges []rangeset.Range) {
	for r := range st.Endings().Seqs.All() {
		ranges = append(ranges, r)
	}
	return ranges
}

func TestRetainingWritesNoBodyAgainAndGivesTheDiskBack(t *testing.T) {
	t.Parallel()
	s := openTiny(t, memfs.New(1))
	st := createRetaining(t, s, oneHour)
	for range 20 {
		publish(t, s, 10, 10_000, st)
	}
	before := s.Stats()
	commit(t, s, func(b *Batch) { b.End(st, 0, 200, 2_000_000, acked) })
	require.NoError(t, s.Maintain())
	require.Less(t, s.Stats().WrittenBytes-before.WrittenBytes, int64(50_000))
	require.Zero(t, liveCount(st))
	require.Len(t, scanAll(t, []*Stream{st}, retention.Filter{}), 200)

	tighter := retention.Limits{Bytes: 35_000}
	surplus, err := RetainedBeyond(t.Context(), []*Stream{st}, tighter)
	require.NoError(t, err)
	require.EqualValues(t, 197, surplus)
	require.EqualValues(t, 200, st.Retained().Count)

	commit(t, s, func(b *Batch) { b.Retain(tighter, st) })
	require.True(t, s.MakeRoom(0), "which removes the spare files")
	eventually(t, "the disk comes back", func() bool { return s.Stats().DiskBytes < testSegment })
	require.Equal(t, []rangeset.Range{{First: 197, End: 200}}, retainedRanges(st))
	require.EqualValues(t, 30_000, st.Retained().Bytes)
}

func TestStreamsShareALimitOnSize(t *testing.T) {
	t.Parallel()
	s := openTiny(t, memfs.New(1))
	streams := []*Stream{s.NewStream(true), s.NewStream(false)}
	commit(t, s, func(b *Batch) { b.Retain(retention.Limits{Bytes: 500}, streams...) })
	for i := range 20 {
		publish(t, s, 1, 100, streams[i%2])
		commit(t, s, func(b *Batch) { b.End(streams[i%2], uint64(i/2), 1, 100, ackedAgo(time.Duration(50-i)*time.Minute)) })
	}
	require.NoError(t, s.Maintain())
	require.Equal(t, []Place{{1, 7}, {0, 8}, {1, 8}, {0, 9}, {1, 9}}, scanAll(t, streams, retention.Filter{}))
}

func TestAgeCountsFromTheEnding(t *testing.T) {
	t.Parallel()
	s := openTiny(t, memfs.New(1))
	st := createRetaining(t, s, oneHour)
	publish(t, s, 10, 10, st)
	late := ackedAgo(time.Minute)
	commit(t, s, func(b *Batch) {
		b.End(st, 2, 8, 80, ackedAgo(2*time.Hour))
		b.End(st, 0, 1, 10, late)
	})
	require.NoError(t, s.Maintain())
	require.Equal(t, Retained{Count: 1, Bytes: 10, Oldest: late.Time}, st.Retained())
	require.Equal(t, 1, liveCount(st))
	for _, seq := range []uint64{1, 2, 10} {
		_, err := st.EndingOf(seq)
		require.ErrorIs(t, err, ErrGone)
	}
}

func TestRetainedMessagesOutlastAShortGapInTheLimits(t *testing.T) {
	t.Parallel()
	for grace, left := range map[time.Duration]int64{time.Hour: 5, time.Nanosecond: 0} {
		opts := tinyOptions(memfs.New(1))
		opts.retentionGrace = grace
		s := openWith(t, opts)
		st := createRetaining(t, s, oneHour)
		publish(t, s, 10, 10, st)
		commit(t, s, func(b *Batch) {
			b.End(st, 0, 5, 50, acked)
			b.Retain(retention.Limits{}, st)
			b.End(st, 5, 5, 50, acked)
		})
		require.NoError(t, errors.Join(s.Maintain(), s.Maintain()))
		require.Equal(t, left, st.Retained().Count)
		require.Len(t, s.retainingStreams(), int(min(left, 1)))
	}
}

func TestAScanMergesStreamsInTheirFirstOrder(t *testing.T) {
	t.Parallel()
	s := openTiny(t, memfs.New(1))
	streams := []*Stream{createRetaining(t, s, oneHour), createRetaining(t, s, oneHour)}
	var want, purged []Place
	for _, i := range []int{1, 0, 0, 1, 0, 1, 1} {
		want = append(want, Place{i, streams[i].Tail().End})
		publish(t, s, 1, 10, streams[i])
	}
	for i := range want {
		p, ending := want[len(want)-1-i], acked
		if i < 3 {
			ending.Outcome, purged = retention.Purged, want[len(want)-1-i:]
		}
		commit(t, s, func(b *Batch) { b.End(streams[p.Stream], p.Seq, 1, 10, ending) })
	}
	filter := retention.Filter{Outcomes: []retention.Outcome{retention.Purged}}
	require.Equal(t, want, scanAll(t, streams, retention.Filter{}))
	require.Equal(t, purged, scanAll(t, streams, filter))
	require.Empty(t, scanAll(t, streams, retention.Filter{Until: 1}))
	counted, err := CountRetained(t.Context(), streams, filter)
	require.NoError(t, err)
	require.Equal(t, []int64{3, 30}, []int64{counted.Count, counted.Bytes})
}

func TestRandomAcksTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	const count, prefetch = 30_000, 100
	opts := tinyOptions(memfs.New(1))
	opts.journalPage = 32
	s := openWith(t, opts)
	st := createRetaining(t, s, oneHour)
	publish(t, s, count, 0, st)
	rng, start := rand.New(rand.NewPCG(1, 1)), ackedAgo(time.Minute)
	endings := make([]retention.Ending, count)
	commit(t, s, func(b *Batch) {
		for first := 0; first < count; first += prefetch {
			for _, i := range rng.Perm(prefetch) {
				start.Time++
				endings[first+i] = start
				b.End(st, uint64(first+i), 1, 0, start)
			}
		}
	})
	require.NoError(t, s.Close())
	s = openWith(t, opts)
	st = s.Stream(st.ID())
	require.Equal(t, []*Stream{st}, s.Streams())
	require.Equal(t, []int{1, 1, maxChapters}, []int{st.kept.Ranges(), st.retention.seqs.Ranges(), len(st.retention.journal.chapters)})
	for seq := 0; seq < count; seq += 61 {
		ending, err := st.EndingOf(uint64(seq))
		require.NoError(t, err)
		require.Equal(t, endings[seq], ending)
	}

	commit(t, s, func(b *Batch) { b.Retain(retention.Limits{Bytes: prefetch}, st) })
	require.NoError(t, s.Maintain())
	require.Equal(t, []rangeset.Range{{First: count - prefetch, End: count}}, retainedRanges(st))
	pages, _ := st.pages().Backlog()
	require.Less(t, pages, uint64(prefetch/3))
}

func TestMakeRoomTakesTheOldestOfAllStreams(t *testing.T) {
	t.Parallel()
	s := openTiny(t, memfs.New(1))
	require.False(t, s.MakeRoom(1<<40))
	streams := []*Stream{createRetaining(t, s, oneHour), createRetaining(t, s, oneHour)}
	for i := range 20 {
		st := streams[i%2]
		publish(t, s, 1, 100_000, st)
		commit(t, s, func(b *Batch) { b.End(st, uint64(i/2), 1, 100_000, ackedAgo(time.Duration(50-i)*time.Minute)) })
	}
	publish(t, s, 1, 10, streams[0])
	before := s.Stats().DiskBytes
	require.True(t, s.MakeRoom(750_000))
	for _, st := range streams {
		require.Equal(t, []rangeset.Range{{First: 4, End: 10}}, retainedRanges(st))
	}
	eventually(t, "the disk comes back", func() bool { return !s.makingRoom.Load() })
	require.Less(t, s.Stats().DiskBytes, before-750_000)

	require.True(t, s.MakeRoom(1<<40))
	eventually(t, "nothing is left to give up", func() bool { return !s.MakeRoom(1 << 40) })
	require.EqualValues(t, 20, s.Stats().ShedMessages)
	require.Equal(t, 1, liveCount(streams[0]))
}

func TestDamageCostsOnlyTheRetainedMessagesThatItHits(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	opts := tinyOptions(disk)
	opts.journalPage = 1
	s := openWith(t, opts)
	st := createRetaining(t, s, oneHour)
	publish(t, s, 4, 100, st)
	restart := func() {
		require.NoError(t, s.Close())
		s = openWith(t, opts)
		st = s.Stream(st.ID())
	}
	restart()
	publish(t, s, 4, 100, st)
	doomed := s.dir.segmentPath(st.runs[1].seg.Number)
	for seq := range uint64(4) { // these pages lie beside seqs 4 to 7
		commit(t, s, func(b *Batch) { b.End(st, seq, 1, 100, ackedAgo(time.Duration(50-seq)*time.Minute)) })
	}
	commit(t, s, func(b *Batch) { b.End(st, 4, 4, 400, ackedAgo(40*time.Minute)) })
	restart()
	publish(t, s, 3, 100, st)
	commit(t, s, func(b *Batch) { b.End(st, 8, 2, 200, acked) })
	require.NoError(t, s.Close())
	require.NoError(t, disk.Remove(doomed))

	_, err := Open(opts)
	require.ErrorIs(t, err, ErrNeedsRepair)
	report, err := Repair(disk, testDir)
	require.NoError(t, err)
	require.Empty(t, report.Losses)
	require.Equal(t, []uint64{6, 4, 2}, []uint64{report.Retained, report.LostRetained, report.LostPages})

	s = openWith(t, opts)
	st = s.Stream(st.ID())
	require.Equal(t, []Place{{0, 8}, {0, 9}}, scanAll(t, []*Stream{st}, retention.Filter{}))
	commit(t, s, func(b *Batch) { b.Retain(retention.Limits{Age: time.Minute}, st) })
	require.NoError(t, s.Maintain())
	require.Equal(t, []rangeset.Range{{First: 8, End: 10}}, retainedRanges(st), "messages whose endings are lost go too")
	count, bytes := st.Backlog()
	require.Equal(t, []int64{1, 100, 200}, []int64{int64(count), bytes, st.Retained().Bytes})
}

func TestFailingDiskDoesNotPassForAnEmptyHistory(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	s := openTiny(t, disk)
	st := createRetaining(t, s, oneHour)
	publish(t, s, 4, 100, st)
	commit(t, s, func(b *Batch) { b.End(st, 0, 4, 400, acked) })
	snap, err := s.TakeSnapshot(func(Lookup) []*Stream { return []*Stream{st} })
	require.NoError(t, err)
	defer snap.Close()
	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpRead {
			return syscall.EIO
		}
		return nil
	})
	defer disk.SetHook(nil)
	require.ErrorIs(t, snap.Scan(func(*Entry, []Place) error { return nil }), errReadFailed)
}

func TestUnreadablePageOfEndingsFailsASnapshot(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	opts := tinyOptions(disk)
	opts.journalPage = 1
	s := openWith(t, opts)
	st := createRetaining(t, s, oneHour)
	publish(t, s, 4, 100, st)
	for seq := range uint64(4) {
		commit(t, s, func(b *Batch) { b.End(st, seq, 1, 100, ackedAgo(time.Duration(50-seq)*time.Minute)) })
	}
	// It restarts first, so that the pages are not in the cache.
	countEndings := func(readErr error) (count uint64, err error) {
		require.NoError(t, s.Close())
		s = openWith(t, opts)
		snap, err := s.TakeSnapshot(func(l Lookup) []*Stream { return []*Stream{l.Stream(st.ID())} })
		require.NoError(t, err)
		defer snap.Close()
		require.NoError(t, snap.Scan(func(*Entry, []Place) error { return nil }))
		disk.SetHook(func(op memfs.Op) error {
			if op.Kind == memfs.OpRead {
				return readErr
			}
			return nil
		})
		defer disk.SetHook(nil)
		err = snap.ScanEndings(func(_ int, e Ended) error { count += e.Count; return nil })
		return count, err
	}
	_, err := countEndings(syscall.EIO)
	require.ErrorIs(t, err, wal.ErrDamaged)
	count, err := countEndings(nil)
	require.NoError(t, err)
	require.EqualValues(t, 4, count)
}
