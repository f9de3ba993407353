package store

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/vfs"
)

func benchStore(b *testing.B) (*Store, Options) {
	opts := Options{Dir: b.TempDir(), Logger: quiet}
	return openWith(b, opts), opts
}

// filler appends random bodies as fast as the log takes them.
type filler struct {
	store  *Store
	batch  Batch
	random []byte
	at     int
	bell   bell
}

func newFiller(s *Store) *filler { return &filler{store: s, random: body(0, 4<<20), bell: newBell()} }

func (f *filler) append(targets []*Stream, count, size int) {
	for range count {
		f.at += size
		if f.at+size > len(f.random) {
			f.at = 0
		}
		f.batch.Append(targets, &codec.Message{Body: f.random[f.at : f.at+size], TTL: codec.NoTTL})
	}
	f.store.Commit(&f.batch)
	if f.store.Congested(f.bell) {
		<-f.bell
	}
}

// drain reads and settles count messages of one size.
func (f *filler) drain(b *testing.B, c *Cursor, st *Stream, first uint64, count, size int) {
	for seq := first; seq < first+uint64(count); seq++ {
		_, err := c.Read(st, seq, f.bell)
		for ; errors.Is(err, ErrCold); _, err = c.Read(st, seq, f.bell) {
			<-f.bell
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	f.batch.Settle(st, first, uint64(count), int64(count*size))
	f.store.Commit(&f.batch)
}

// BenchmarkThroughput passes 1 KiB messages through one stream while an unread
// one gets one in a thousand, so that every segment has to be compacted.
func BenchmarkThroughput(b *testing.B) {
	const batch, size = 100, 1024
	s, _ := benchStore(b)
	busy, unread := []*Stream{createStream(b, s)}, []*Stream{createStream(b, s)}
	f := newFiller(s)
	var c Cursor
	var peak int64
	b.SetBytes(size)
	b.ReportAllocs()
	b.ResetTimer()
	for seq := 0; seq < b.N; seq += batch {
		f.append(busy, batch, size)
		f.drain(b, &c, busy[0], uint64(seq), batch, size)
		if seq%1000 == 0 {
			f.append(unread, 1, size)
			peak = max(peak, s.Stats().DiskBytes)
		}
	}
	require.NoError(b, s.Wait(s.Flush()))
	b.ReportMetric(float64(peak>>20), "peak-disk-MiB")
}

// BenchmarkBacklog fills a stream with b.N 16 B messages, stops the store as a
// kill would, starts it again and drains it. Give it -benchtime 100000000x.
func BenchmarkBacklog(b *testing.B) {
	const batch, size = 1000, 16
	s, opts := benchStore(b)
	targets, f := []*Stream{createStream(b, s)}, newFiller(s)
	batches := (b.N + batch - 1) / batch
	timed := func(work func()) float64 {
		began := time.Now()
		work()
		return time.Since(began).Seconds()
	}

	b.ReportMetric(float64(b.N)/timed(func() {
		for range batches {
			f.append(targets, batch, size)
		}
		require.NoError(b, s.Wait(s.Flush()))
	}), "filled/s")
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the block pool
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapInuse)/(1<<20), "heap-MiB")

	s.log.Fail(ErrClosed) // so that Close neither seals nor checkpoints
	_ = s.Close()
	b.ReportMetric(timed(func() { s = openWith(b, opts) }), "reopen-s")

	f.store = s
	st := s.Streams()[0]
	var c Cursor
	b.ReportMetric(float64(b.N)/timed(func() {
		for i := range batches {
			f.drain(b, &c, st, uint64(i*batch), batch, size)
		}
	}), "drained/s")
}

// BenchmarkInterleaved drains one of 1,000 cold streams that were filled in
// turn, so that each message lies in another block.
func BenchmarkInterleaved(b *testing.B) {
	const size = 100
	s, opts := benchStore(b)
	streams, f := make([]*Stream, 1000), newFiller(s)
	commit(b, s, func(batch *Batch) {
		for i := range streams {
			streams[i] = s.NewStream(true)
			batch.Create(streams[i])
		}
	})
	for range b.N {
		for i := range streams {
			f.append(streams[i:i+1], 1, size)
		}
	}
	require.NoError(b, s.Close())
	f.store = openWith(b, opts)
	b.ResetTimer()
	f.drain(b, new(Cursor), f.store.Streams()[500], 0, b.N, size)
}

// BenchmarkFanout syncs one message at a time to 10,000 unread streams, and then compacts and verifies them.
func BenchmarkFanout(b *testing.B) {
	s, opts := benchStore(b)
	streams, f := make([]*Stream, 10_000), newFiller(s)
	for i := range streams {
		streams[i] = s.NewStream(true)
	}
	for b.Loop() {
		f.append(streams, 1, 200)
		require.NoError(b, s.Wait(s.Flush()))
	}
	timed := func(unit string, work func() error) {
		began := time.Now()
		require.NoError(b, work())
		b.ReportMetric(time.Since(began).Seconds(), unit)
	}
	timed("compact-s", s.Maintain)
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapInuse)/(1<<20), "heap-MiB")
	require.NoError(b, s.Close())
	b.ReportMetric(float64(s.Stats().DiskBytes)/(1<<20), "disk-MiB")
	timed("verify-s", func() error {
		_, err := Verify(vfs.OS, opts.Dir)
		return err
	})
}
