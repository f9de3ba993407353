package store

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestRestartOnTheRealFilesystem(t *testing.T) {
	opts := tinyOptions(vfs.OS)
	opts.Dir = filepath.Join(t.TempDir(), "new", "data")
	s := openWith(t, opts)
	durable, transient := createStream(t, s), s.NewStream(false)
	for range 10 {
		publish(t, s, 50, 1000, durable, transient)
	}
	commit(t, s, func(b *Batch) {
		b.Put("queue/a", []byte("1"))
		b.Put("queue/b", []byte("2"))
		b.Put("user/c", []byte("3"))
		b.Settle(durable, 0, 100, 100*1000)
		b.SetDelivered(durable, math.MaxUint64)
	})
	require.Empty(t, readAll(t, transient, 1000))
	_, err := Open(opts)
	require.ErrorIs(t, err, ErrLocked)
	require.NoError(t, s.Close())
	require.ErrorIs(t, s.Err(), ErrClosed)

	require.NoError(t, filepath.WalkDir(opts.Dir, func(path string, _ fs.DirEntry, _ error) error {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
		return nil
	}))

	s = openWith(t, opts)
	require.Equal(t, map[string][]byte{"queue/a": []byte("1"), "queue/b": []byte("2")}, maps.Collect(s.Catalog("queue/")))
	require.Len(t, s.Streams(), 1)
	state := s.Streams()[0].State()
	require.Equal(t, Tail{End: 500}, state.Tail)
	require.EqualValues(t, 400*1000, state.LiveBytes)
	require.EqualValues(t, 500, state.Delivered)
	require.Empty(t, readAll(t, s.Streams()[0], 1000))
	require.Greater(t, s.NewStream(true).ID(), transient.ID())
}

func TestTransientWorkAsksForNoSync(t *testing.T) {
	commits := make(chan CommitStats, 1)
	opts := tinyOptions(memfs.New(1))
	opts.OnCommit = func(c CommitStats) { commits <- c }
	s := openWith(t, opts)
	var b Batch
	b.Append([]*Stream{s.NewStream(false)}, &codec.Message{Body: make([]byte, 20000), TTL: codec.NoTTL})
	require.Zero(t, s.Commit(&b))
	require.LessOrEqual(t, s.Flush(), s.Durable())
	c := <-commits
	require.False(t, c.Synced)
	require.Equal(t, 1, c.Messages)
	require.Less(t, c.StoredBytes, c.RawBytes/10)
}

func TestSettlesBecomeDurableUnasked(t *testing.T) {
	s := openTiny(t, memfs.New(1))
	st := createStream(t, s)
	publish(t, s, 2, 10, st)
	var b Batch
	b.Settle(st, 0, 1, 10)
	ticket := s.Commit(&b)
	require.NotZero(t, ticket)
	eventually(t, "the settle is synced", func() bool { return s.Durable() >= ticket })
}

func TestFanoutIsStoredOnce(t *testing.T) {
	s := openTiny(t, memfs.New(1))
	streams := make([]*Stream, 10000)
	commit(t, s, func(b *Batch) {
		for i := range streams {
			streams[i] = s.NewStream(true)
			b.Create(streams[i])
		}
	})
	before := s.Stats().WrittenBytes
	publish(t, s, 3, 100<<10, streams...)
	require.Less(t, s.Stats().WrittenBytes-before, int64(450<<10))
	require.NoError(t, s.Maintain())
	for _, i := range []int{0, 5000, 9999} {
		require.Equal(t, 3, liveCount(streams[i]))
		require.Empty(t, readAll(t, streams[i], 100<<10))
	}
}

func TestDroppedStreamIsReadableUntilReleased(t *testing.T) {
	s := openTiny(t, memfs.New(1))
	st := createStream(t, s)
	publish(t, s, 300, 1000, st)
	st.Release() // too early to have any effect
	commit(t, s, func(b *Batch) { b.Drop(st) })
	publish(t, s, 1, 1000, st)
	require.NoError(t, s.Maintain())
	require.Equal(t, 300, liveCount(st))
	require.Empty(t, readAll(t, st, 1000))

	st.Release()
	_, err := new(Cursor).Read(st, 0, nil)
	require.ErrorIs(t, err, ErrGone)
	require.NoError(t, s.Maintain())
	require.Equal(t, 1, s.Stats().Segments)
}

func TestFailedSyncIsFinal(t *testing.T) {
	disk := memfs.New(1)
	var failures, syncs atomic.Int32
	opts := tinyOptions(disk)
	opts.OnFailure = func(error) { failures.Add(1) }
	s := openWith(t, opts)
	st := createStream(t, s)
	publish(t, s, 1, 10, st)

	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpSync && syncs.Add(1) == 1 {
			return syscall.EIO
		}
		return nil
	})
	for range 2 {
		var b Batch
		b.Append([]*Stream{st}, &codec.Message{Body: body(1, 10), TTL: codec.NoTTL})
		ticket := s.Commit(&b)
		require.ErrorIs(t, s.Wait(ticket), syscall.EIO)
		require.Less(t, s.Durable(), ticket)
	}
	require.ErrorIs(t, s.Close(), syscall.EIO)
	require.EqualValues(t, 1, failures.Load())
	require.EqualValues(t, 1, syncs.Load())

	// The page cache still shows the message. Once it has been served it must last.
	disk = disk.Crash(memfs.KeepAll)
	require.Equal(t, 2, liveCount(openTiny(t, disk).Streams()[0]))
	st = openTiny(t, disk.Crash(memfs.KeepNone)).Streams()[0]
	require.Equal(t, 2, liveCount(st))
	require.Empty(t, readAll(t, st, 10))
}

func TestDiskFullAtEachWrite(t *testing.T) {
	const size = 20 << 10
	for n, filled := int64(1), true; filled; n++ {
		disk := memfs.New(1)
		var writes atomic.Int64
		disk.SetHook(func(op memfs.Op) error {
			if op.Kind == memfs.OpWrite && writes.Add(1) >= n {
				return &memfs.PartialWriteError{Bytes: op.Len / 2, Err: syscall.ENOSPC}
			}
			return nil
		})
		confirmed := 0
		if s, err := Open(tinyOptions(disk)); err == nil {
			kept, passing := s.NewStream(true), s.NewStream(true)
			for i := range uint64(12) {
				var b Batch
				b.Create(kept)
				b.Create(passing)
				b.Append([]*Stream{kept}, &codec.Message{Body: body(i, 100), TTL: codec.NoTTL})
				b.Append([]*Stream{passing}, &codec.Message{Body: body(i, size), TTL: codec.NoTTL})
				b.Settle(passing, i, 1, size)
				if s.Wait(s.Commit(&b)) == nil {
					confirmed++
				}
			}
			if err := errors.Join(s.Maintain(), s.Close()); err != nil {
				require.ErrorIs(t, err, syscall.ENOSPC)
			}
		}
		filled = writes.Load() >= n
		disk.SetHook(nil)

		s := openTiny(t, disk)
		if confirmed > 0 {
			require.GreaterOrEqual(t, liveCount(s.Streams()[0]), confirmed, "write %d", n)
			require.Empty(t, readAll(t, s.Streams()[0], 100))
		}
		require.NoError(t, s.Close())
	}
}

func TestRunningOutOfDescriptorsOnlyDelays(t *testing.T) {
	disk := memfs.New(1)
	s := openTiny(t, disk)
	var attempts atomic.Int32
	disk.SetHook(func(op memfs.Op) error {
		switch op.Kind {
		case memfs.OpCreate, memfs.OpOpen, memfs.OpOpenWrite, memfs.OpSyncDir:
			if attempts.Add(1)%2 == 1 {
				return syscall.EMFILE
			}
		}
		return nil
	})
	st := createStream(t, s)
	for range 3 {
		publish(t, s, 150, 1000, st)
	}
	require.NoError(t, s.Maintain())
	require.Empty(t, readAll(t, st, 1000))
	require.NoError(t, s.Close())
}

func TestDirectoryStaysBounded(t *testing.T) {
	for name, churn := range map[string]func(s *Store, busy *Stream, i int){
		"traffic": func(s *Store, busy *Stream, i int) {
			publish(t, s, 30, 1000, busy)
			commit(t, s, func(b *Batch) { b.Settle(busy, uint64(i)*30, 30, 30*1000) })
		},
		"streams": func(s *Store, _ *Stream, _ int) {
			st := createStream(t, s)
			publish(t, s, 30, 1000, st)
			commit(t, s, func(b *Batch) { b.Drop(st) })
			st.Release()
		},
		"catalog": func(s *Store, _ *Stream, i int) {
			commit(t, s, func(b *Batch) {
				b.Put(fmt.Sprint(i), body(0, 30000))
				b.Delete(fmt.Sprint(i - 1))
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := memfs.New(1)
			s := openTiny(t, disk)
			stuck, busy := createStream(t, s), createStream(t, s)
			for i := range 400 {
				publish(t, s, 1, 100, stuck)
				churn(s, busy, i)
			}
			require.Greater(t, s.Stats().WrittenBytes, int64(100*testSegment))
			eventually(t, "the directory shrinks unaided", func() bool { return disk.Used() < 10*testSegment })

			s.SetLowDisk(true)
			require.NoError(t, s.Maintain())
			eventually(t, "the spare files go", func() bool { return len(filesWith(t, disk, ".spare")) == 0 })
			require.Less(t, disk.Used(), int64(3*testSegment))
			require.Equal(t, 400, liveCount(stuck))
			require.Empty(t, readAll(t, stuck, 100))
		})
	}
}

func TestReadersRaceWithCompaction(t *testing.T) {
	const count, size, keepEvery = 1500, 2000, 10
	s := openTiny(t, memfs.New(1))
	var readers sync.WaitGroup
	for range 4 {
		st := createStream(t, s)
		readers.Go(func() {
			var head, straggler Cursor
			var b Batch
			defer head.Release()
			defer straggler.Release()
			for seq := range uint64(count) {
				b.Append([]*Stream{st}, &codec.Message{Body: body(seq, size), TTL: codec.NoTTL})
				ticket := s.Commit(&b)
				if seq%8 == 0 {
					assert.NoError(t, s.Wait(ticket))
				}
				for c, seq := range map[*Cursor]uint64{&head: seq, &straggler: seq * 7919 % (seq/keepEvery + 1) * keepEvery} {
					if e, err := read(c, st, seq); !assert.NoError(t, err) || !assert.Equal(t, body(seq, size), e.Body) {
						return
					}
				}
				if seq%keepEvery != 0 {
					b.Settle(st, seq, 1, size)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { readers.Wait(); close(done) }()
	for running := true; running; {
		select {
		case <-done:
			running = false
		default:
		}
		require.NoError(t, s.Maintain())
	}
	require.NotZero(t, s.Stats().Compactions)
	require.Zero(t, s.Stats().DamagedBlocks)
}

func TestMessagePathAllocatesNothing(t *testing.T) {
	const perBatch = 1000
	s := openWith(t, Options{Dir: t.TempDir(), Logger: quiet, CacheSize: 1 << 20})
	targets := []*Stream{createStream(t, s)}
	m := codec.Message{Route: []byte("orders"), Body: body(0, 100), TTL: codec.NoTTL}
	var b Batch
	var c Cursor
	var seq uint64
	w := newBell()
	round := func() {
		for range perBatch {
			b.Append(targets, &m)
		}
		s.Notify(s.Commit(&b), w)
		<-w
		for range perBatch {
			if _, err := c.Read(targets[0], seq, w); err != nil {
				t.Error(err)
			}
			b.Settle(targets[0], seq, 1, 100)
			seq++
		}
		c.Release()
		s.Commit(&b)
	}
	for range 20 {
		round()
	}
	// The race detector makes sync.Pool drop some of the four blocks in a round.
	require.Less(t, testing.AllocsPerRun(50, round), 5.0, "allocations for %d messages", perBatch)
}
