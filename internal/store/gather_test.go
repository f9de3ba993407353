package store

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/wal"
)

// interleave fills streams in turns and closes their store.
func interleave(t *testing.T, streams, each int, bodyOf func(seq uint64) []byte) Options {
	opts := Options{FS: memfs.New(1), Dir: testDir, Logger: quiet, SegmentSize: 1 << 20}
	f := newFanouts(t, opts, streams)
	for seq := range uint64(each) {
		commit(t, f.store, func(b *Batch) {
			for i := range f.streams {
				b.Append(f.streams[i:i+1], &codec.Message{Body: bodyOf(seq), TTL: codec.NoTTL})
			}
		})
	}
	require.NoError(t, f.store.Close())
	return opts
}

func TestAnInterleavedStreamIsReadWithoutItsNeighbours(t *testing.T) {
	const streams, each = 255, 40
	for name, bodyOf := range map[string]func(uint64) []byte{
		"random":       func(seq uint64) []byte { return body(seq, 1000) },
		"compressible": func(seq uint64) []byte { return bytes.Repeat([]byte{byte(seq)}, 1000) },
		"tiny":         func(seq uint64) []byte { return body(seq, 16) },
	} {
		t.Run(name, func(t *testing.T) {
			opts := interleave(t, streams, each, bodyOf)
			s := openWith(t, opts)
			s.compactor.mu.Lock()
			defer s.compactor.mu.Unlock()
			var fetched atomic.Int64
			opts.FS.(*memfs.FS).SetHook(func(op memfs.Op) error {
				if op.Kind == memfs.OpRead && strings.HasSuffix(op.Path, ".log") {
					fetched.Add(int64(op.Len))
				}
				return nil
			})
			var c Cursor
			defer c.Release()
			for seq := range uint64(each) {
				e, err := read(&c, s.Streams()[100], seq)
				require.NoError(t, err)
				require.Equal(t, bodyOf(seq), e.Body)
			}
			require.Less(t, fetched.Load(), int64(each*(len(bodyOf(0))+50)))
		})
	}
}

func TestDamageToAnExcerptIsFoundAndSparesTheRest(t *testing.T) {
	const size, damagedSeq = 1000, 5
	opts := interleave(t, 64, 12, func(seq uint64) []byte { return body(seq, size) })
	disk := opts.FS.(*memfs.FS)
	at := bytes.Index(contents(t, disk, segmentPath(1)), body(damagedSeq, size))
	require.Greater(t, at, wal.PageSize)
	require.NoError(t, disk.FlipBit(segmentPath(1), int64(at), 0))

	s := openWith(t, opts)
	require.Equal(t, []uint64{damagedSeq}, readAll(t, s.Streams()[0], size))
	require.EqualValues(t, 1, s.Stats().DamagedBlocks)
	require.Empty(t, readAll(t, s.Streams()[50], size))
}
