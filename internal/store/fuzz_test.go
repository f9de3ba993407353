package store

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/wal"
)

// sample returns a store whose first block has a record of every kind, and that block.
func sample(f *testing.F) (*Store, []byte) {
	s := openTiny(f, memfs.New(1))
	a, b := s.NewStream(true), s.NewStream(true)
	commit(f, s, func(batch *Batch) {
		batch.Create(a)
		batch.Create(b)
		for range 3 {
			batch.Append([]*Stream{a, b}, &codec.Message{Route: []byte("r"), Props: []byte("p"), Body: []byte("body"), TTL: 7})
		}
		batch.Settle(a, 1, 1, 4)
		batch.SetAttempts(a, 0, Attempts{Count: 2, BodySize: 5, NotBefore: 1 << 40})
		batch.SetDelivered(a, 2)
		batch.Put("gone", nil)
		batch.Put("key", []byte("value"))
		batch.Delete("gone")
		batch.Drop(b)
	})
	var c Cursor
	defer c.Release()
	e, err := read(&c, a, 0)
	require.NoError(f, err)
	size := 0
	for kind := recordKind(0); kind != kindDrop; {
		r, err := parseRecord(e.Block.Data[size:])
		require.NoError(f, err)
		kind, size = r.kind, size+r.size()
	}
	block := bytes.Clone(e.Block.Data[:size])
	require.NoError(f, s.Close())
	return s, block
}

func FuzzRecords(f *testing.F) {
	_, block := sample(f)
	f.Add(block, false)
	f.Add(block, true)
	f.Fuzz(func(t *testing.T, data []byte, afterLoss bool) {
		s := newState()
		s.roll(wal.NewSegment(1))
		replay := newReplayer(s, map[uint64]bool{2: true})
		replay.afterLoss = afterLoss
		if replay.block(&Block{Data: data}) == nil {
			payload := s.checkpoint(2).encode()
			decoded, _, err := decodeCheckpoint(payload[envelopeHeaderSize : len(payload)-4])
			require.NoError(t, err, "replay reached a state that cannot be checkpointed")
			require.Len(t, decoded.streams, len(s.streams))
		}

		// The other readers of records may refuse them, but must not panic.
		live := new(rangeset.Set)
		live.Add(1, 100)
		p, err := newPacker(newDirectory(memfs.New(1), "/"), "out", wal.NewSegment(1), 0)
		require.NoError(t, err)
		_ = p.addLive(data, map[uint64]*rangeset.Set{1: live})
		_ = p.addBlock(data)
		_ = eachRun(data, func(run *runRecord, _ int) error { return new(liveCounts).add(run, 0, math.MaxUint64, live) })
		c := Cursor{stream: &Stream{id: 1}, entry: Entry{Block: &Block{Data: data}}}
		_ = c.enterRecord(0, nil) && c.advance(c.seq+5)
	})
}

func FuzzCheckpoint(f *testing.F) {
	s, _ := sample(f)
	file := s.checkpoint(2).encode()
	f.Add(file)
	f.Add(file[envelopeHeaderSize : len(file)-4])
	f.Fuzz(func(t *testing.T, data []byte) {
		if payload, err := readEnvelope(bytes.NewReader(data), int64(len(data)), checkpointMagic); err == nil {
			data = payload
		}
		s, next, err := decodeCheckpoint(data)
		if err != nil {
			require.ErrorIs(t, err, wal.ErrDamaged)
			return
		}
		file := s.checkpoint(next).encode()
		again, _, err := decodeCheckpoint(file[envelopeHeaderSize : len(file)-4])
		require.NoError(t, err)
		require.Equal(t, s.catalog.Len(), again.catalog.Len())
		for key, value := range s.catalog.Prefixed("") {
			kept, ok := again.catalog.Get(string(key))
			require.True(t, ok)
			require.Equal(t, string(value), string(kept))
		}
		for id, st := range s.streams {
			require.Equal(t, st.tail, again.streams[id].tail)
			require.Equal(t, st.live.Len(), again.streams[id].live.Len())
		}
	})
}

func FuzzIndex(f *testing.F) {
	_, block := sample(f)
	seg := wal.Segment{Number: 1, Salt: 1}
	var builder indexBuilder
	require.NoError(f, builder.addBlock(block, 0, wal.Location{Offset: wal.PageSize, Size: 100}))
	runs := builder.runs()
	file := encodeIndex(seg, runs)
	f.Add(file[envelopeHeaderSize:runs[0].stored.offset-4], file[runs[0].stored.offset:])
	f.Fuzz(func(t *testing.T, directory, extents []byte) {
		// Valid checksums let the input through to the decoders.
		file := append(endEnvelope(append(beginEnvelope(indexMagic), directory...)), extents...)
		size := int64(len(file))
		runs, err := decodeIndex(bytes.NewReader(file), size, seg)
		if err != nil {
			require.ErrorIs(t, err, wal.ErrDamaged)
			return
		}
		for _, x := range runs {
			x.stored.sum = wal.Checksum(file[x.stored.offset:][:x.stored.size])
			if _, err := decodeExtents(bytes.NewReader(file), size, x.stored); err != nil {
				require.ErrorIs(t, err, wal.ErrDamaged)
			}
		}
	})
}
