package store

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/wal"
)

// fanouts publishes numbered messages to many streams, and remembers which each has got.
type fanouts struct {
	*testing.T
	store   *Store
	streams []*Stream
	sent    [][]uint64 // by stream and seq
	next    uint64
}

const fanoutBody = 200

func newFanouts(t *testing.T, opts Options, width int) *fanouts {
	f := &fanouts{T: t, store: openWith(t, opts), sent: make([][]uint64, width)}
	commit(t, f.store, func(b *Batch) {
		for i := range width {
			f.streams = append(f.streams, f.store.NewStream(true))
			b.Create(f.streams[i])
		}
	})
	return f
}

func (f *fanouts) add(b *Batch, reaches func(stream int) bool) {
	var targets []*Stream
	for i, st := range f.streams {
		if reaches(i) {
			targets, f.sent[i] = append(targets, st), append(f.sent[i], f.next)
		}
	}
	b.Append(targets, &codec.Message{Body: body(f.next, fanoutBody), TTL: codec.NoTTL})
	f.next++
}

// mix has three fanouts take turns, each in a commit with a message for one stream alone.
func (f *fanouts) mix(rounds int) {
	for round := range rounds {
		commit(f, f.store, func(b *Batch) {
			f.add(b, func(i int) bool { return round%3 == 0 || i%(2+round%3) != 0 })
			f.add(b, func(i int) bool { return i == round*7%len(f.streams) })
		})
	}
}

func (f *fanouts) reopen(opts Options) {
	f.store = openWith(f, opts)
	f.streams = f.store.Streams()
}

// check reads every step-th stream, and returns the numbers of the messages that are not live or not readable.
func (f *fanouts) check(step int) (missing []uint64) {
	var c Cursor
	defer c.Release()
	for i := 0; i < len(f.streams); i += step {
		for seq, number := range f.sent[i] {
			e, err := read(&c, f.streams[i], uint64(seq))
			if _, isDamage := errors.AsType[*DamageError](err); isDamage || f.streams[i].CountLive(uint64(seq), uint64(seq)+1) == 0 {
				missing = append(missing, number)
			} else if err != nil || !slices.Equal(e.Body, body(number, fanoutBody)) {
				require.Fail(f, "wrong message", "stream %d, seq %d: %v", i, seq, err)
			}
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

func TestTheCostOfFanoutsFollowsTheirMessages(t *testing.T) {
	const width, rounds = 1000, 900
	disk := memfs.New(1)
	opts := Options{FS: disk, Dir: testDir, Logger: quiet, SegmentSize: 8 << 20}
	f := newFanouts(t, opts, width)
	requireSmall := func(when string) {
		f.store.log.Lock()
		var extents, indexBytes int
		for _, seg := range f.store.segments {
			extents, indexBytes = extents+seg.extents, indexBytes+int(seg.indexSize)
		}
		f.store.log.Unlock()
		require.Less(t, extents, 4*width+8*rounds, when)
		require.Less(t, indexBytes, 100*width+100*rounds, when)
		require.Less(t, f.store.Stats().LiveBytes, int64(rounds*4*fanoutBody), when)
		require.Empty(t, f.check(97), when)
	}
	f.mix(rounds)
	requireSmall("as published")

	disk = disk.Crash(memfs.KeepNone)
	opts.FS = disk
	f.reopen(opts)
	requireSmall("after a crash")

	require.NoError(t, f.store.Maintain())
	require.Positive(t, f.store.Stats().Compactions, "the padding is worth one")
	requireSmall("after a compaction")

	require.NoError(t, f.store.Close())
	for _, path := range filesWith(t, disk, ".idx") {
		require.NoError(t, disk.Remove(path))
	}
	f.reopen(opts)
	requireSmall("with a rebuilt index")
}

func TestSubscribersThatComeAndGoCostOnlyThemselves(t *testing.T) {
	const width, rounds = 1000, 400
	f := newFanouts(t, Options{FS: memfs.New(1), Dir: testDir, Logger: quiet}, width)
	for round := range rounds {
		commit(t, f.store, func(b *Batch) { f.add(b, func(i int) bool { return round <= i && i < width-rounds+round }) })
	}
	require.Less(t, f.store.open.extents, width+2*rounds)
	require.Empty(t, f.check(37))
}

// Each member alone makes the segment look sparse, and together they need all of it.
func TestCompactionEndsWhenEachMemberNeedsAnotherMessage(t *testing.T) {
	const width = 100
	f := newFanouts(t, tinyOptions(memfs.New(1)), width)
	commit(t, f.store, func(b *Batch) {
		for range width {
			f.add(b, func(int) bool { return true })
		}
		for i, st := range f.streams {
			b.Settle(st, 0, uint64(i), int64(i*fanoutBody))
			b.Settle(st, uint64(i+1), width, int64((width-i-1)*fanoutBody))
		}
	})
	require.NoError(t, f.store.Maintain())
	require.LessOrEqual(t, f.store.Stats().Compactions, int64(1))
	var c Cursor
	defer c.Release()
	for i, st := range f.streams {
		e, err := read(&c, st, uint64(i))
		require.NoError(t, err)
		require.Equal(t, body(uint64(i), fanoutBody), e.Body)
	}
}

func TestDamageToCohorts(t *testing.T) {
	const rounds = 150
	disk := memfs.New(1)
	opts := wideOptions(disk, 8)
	opts.SegmentSize = 1 << 20
	f := newFanouts(t, opts, 24)
	f.store.compactor.mu.Lock() // keeps each commit in its own page
	f.mix(rounds)
	commit(t, f.store, func(b *Batch) { b.Put("vouches", nil) })
	unindexed := disk.CrashCopy(memfs.KeepAll)
	f.store.log.Lock()
	ticket := f.store.forceCheckpoint()
	f.store.log.Unlock()
	require.NoError(t, f.store.Wait(ticket))
	require.NoError(t, f.store.keeper.do(f.store.writePending))
	indexed := disk.CrashCopy(memfs.KeepAll)
	f.store.compactor.mu.Unlock()

	// As a crash leaves it between the index and the checkpoint.
	indexedTail := indexed.CrashCopy(memfs.KeepAll)
	for _, name := range checkpointNames {
		require.NoError(t, newDirectory(indexedTail, testDir).replace(name, contents(t, unindexed, testDir+"/"+name)))
	}

	repaired := func(t *testing.T, from *memfs.FS, round int) (missing []uint64, report Report) {
		disk := from.CrashCopy(memfs.KeepAll)
		require.NoError(t, disk.FlipBit(segmentPath(1), int64(2+round)*wal.PageSize+100, 0))
		report, err := Repair(disk, testDir)
		require.NoError(t, err)
		// The salvaged segment must do without the index that knew its members.
		for _, path := range filesWith(t, disk, ".idx") {
			require.NoError(t, disk.Remove(path))
		}
		after := &fanouts{T: t, sent: f.sent}
		after.reopen(tinyOptions(disk))
		return after.check(1), report
	}
	listed := func(report Report) (numbers []uint64) {
		for _, loss := range report.Losses {
			for _, seq := range lostSeqs(Report{Losses: []Loss{loss}}) {
				numbers = append(numbers, f.sent[loss.Stream-f.streams[0].ID()][seq])
			}
		}
		slices.Sort(numbers)
		return slices.Compact(numbers)
	}
	for _, round := range []int{0, 1, 2, 17, 60, rounds - 3} {
		t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
			lost := []uint64{uint64(2 * round), uint64(2*round + 1)}
			for _, disk := range []*memfs.FS{indexed, indexedTail} {
				missing, report := repaired(t, disk, round)
				require.Equal(t, lost, missing, "with an index, a block costs its messages")
				require.Equal(t, lost, listed(report))
			}

			missing, report := repaired(t, unindexed, round)
			require.Equal(t, lost, missing[:2])
			if len(missing) > len(lost) {
				require.Contains(t, fmt.Sprint(report.Findings), "readable messages of a wide fanout")
			}
			if named := lost[0] + 2*3*(leastRestatement+1); named < f.next {
				require.LessOrEqual(t, slices.Max(missing), named, "the members are named again")
				require.Equal(t, missing, listed(report))
			}
		})
	}
}
