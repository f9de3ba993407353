package store

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// coldStore returns a store that has just been reopened on count messages, one to a commit.
func coldStore(t *testing.T, opts Options, count, size int) (*Store, *Stream) {
	t.Helper()
	s := openWith(t, opts)
	st := createStream(t, s)
	for range count {
		publish(t, s, 1, size, st)
	}
	require.NoError(t, s.Close())
	s = openWith(t, opts)
	return s, s.Streams()[0]
}

// eagerReader reads from inside Wake, where the block must still be there.
type eagerReader struct {
	stream  *Stream
	cursor  Cursor
	results chan error
}

func (r *eagerReader) Wake() {
	_, err := r.cursor.Read(r.stream, 0, nil)
	r.results <- err
}

func TestColdReadsWakeOnceWithTheBlockPinned(t *testing.T) {
	disk := memfs.New(1)
	opts := tinyOptions(disk)
	opts.CacheSize = 1
	s, st := coldStore(t, opts, 3, 1000)
	gate := make(chan struct{})
	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpRead {
			<-gate
		}
		return nil
	})
	r := &eagerReader{stream: st, results: make(chan error, 100)}
	for range 100 {
		_, err := new(Cursor).Read(st, 0, r)
		require.ErrorIs(t, err, ErrCold)
	}
	close(gate)
	require.NoError(t, <-r.results)
	require.NoError(t, s.Close())
	require.Empty(t, r.results)
}

func TestSequentialColdReadsAreCoalesced(t *testing.T) {
	const blocks = 500
	disk := memfs.New(1)
	_, st := coldStore(t, Options{FS: disk, Dir: testDir, Logger: quiet}, blocks, 3000)
	var reads atomic.Int32
	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpRead {
			reads.Add(1)
		}
		return nil
	})
	require.Empty(t, readAll(t, st, 3000))
	require.Less(t, reads.Load(), int32(blocks/5))
}

func TestLargeLoadsWaitWhileTooMuchIsPinned(t *testing.T) {
	const size = 2 << 20
	opts := tinyOptions(memfs.New(1))
	opts.MaxPinned = 1
	s, st := coldStore(t, opts, 2, size)

	holder := &eagerReader{stream: st, results: make(chan error, 1)}
	_, err := new(Cursor).Read(st, 0, holder)
	require.ErrorIs(t, err, ErrCold)
	require.NoError(t, <-holder.results, "one may load, whatever its size")
	eventually(t, "the block leaves the cache", func() bool { s.cache.trim(); return s.Stats().CacheBytes == 0 })

	w := newBell()
	_, err = new(Cursor).Read(st, 1, w)
	require.ErrorIs(t, err, ErrCold)
	eventually(t, "the load is queued", func() bool {
		s.cache.mu.Lock()
		defer s.cache.mu.Unlock()
		return len(s.cache.largeLoads) == 1
	})
	require.NoError(t, s.Maintain()) // gives the workers time to get it wrong
	require.Empty(t, w)
	holder.cursor.Release()
	require.NoError(t, w.wait())
}

func TestExtentsOfOldRunsLeaveMemory(t *testing.T) {
	s := openTiny(t, memfs.New(1))
	st := createStream(t, s)
	for range 10 {
		publish(t, s, 150, 1000, st)
	}
	require.NoError(t, s.Maintain())
	require.Empty(t, readAll(t, st, 1000))
	require.NoError(t, s.Close())
	loaded := 0
	for _, r := range st.runs {
		if r.extents != nil {
			loaded++
		}
	}
	require.Len(t, st.runs, 10)
	require.Equal(t, 2, loaded)
	require.LessOrEqual(t, s.Stats().CacheBytes, s.opts.CacheSize)
}

func TestOnlyBlocksWithMessagesAreCached(t *testing.T) {
	s := openTiny(t, memfs.New(1))
	st := createStream(t, s)
	var b Batch
	b.Put("key", make([]byte, 1000))
	require.NoError(t, s.Wait(s.Commit(&b)))
	require.Zero(t, s.Stats().CacheBytes)

	publish(t, s, 1, 1000, st)
	require.Positive(t, s.Stats().CacheBytes)
}
