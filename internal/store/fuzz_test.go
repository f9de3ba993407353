package store

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/wal"
)

// sample returns a store whose first block has a record of every kind, and that block.
func sample(f *testing.F) (*Store, []byte) {
	s := openWith(f, wideOptions(memfs.New(1), 3))
	a, b, c := s.NewStream(true), s.NewStream(true), s.NewStream(false)
	commit(f, s, func(batch *Batch) {
		batch.Create(a)
		batch.Create(b)
		for range 3 {
			batch.Append([]*Stream{a, b}, &codec.Message{Route: []byte("r"), Props: []byte("p"), Body: []byte("body"), TTL: 7})
		}
		for _, targets := range [][]*Stream{{a, b, c}, {a}, {a, b, c}, {a, b, s.NewStream(true)}} {
			batch.Append(targets, &codec.Message{Body: []byte("wide"), TTL: codec.NoTTL})
		}
		batch.Settle(a, 1, 1, 4)
		batch.SetAttempts(a, 0, Attempts{Count: 2, BodySize: 5, NotBefore: 1 << 40})
		batch.SetDelivered(a, 2)
		batch.Put("gone", nil)
		batch.Put("key", []byte("value"))
		batch.Delete("gone")
		batch.Drop(b)
	})
	var cursor Cursor
	defer cursor.Release()
	e, err := read(&cursor, a, 0)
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
		replay := newReplayer(s, map[uint64]bool{2: true, 3: true}, afterLoss)
		if replay.block(&Block{Data: data}) == nil && replay.endSegment() == nil {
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
		n := needs{kept: func(uint64) *rangeset.Set { return live }, audiences: audiences{}}
		builder := newIndexBuilder()
		_ = builder.addBlock(data, 0, wal.Location{})
		runs, _ := builder.finish()
		for _, x := range runs {
			n.audiences.add(member{label: x.label}, x.portions, live)
		}
		n.audiences.sort()
		_ = p.addKept(data, n)
		_ = p.addWithAudiences(data, n.audiences)
		_ = p.addBlock(data)
		count := segmentCount{audit: &audit{state: s, counts: map[uint64]*liveCounts{}}, cohorts: map[uint64]*readableMessages{}}
		_ = eachRun(data, count.addRun)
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
		if payload, _, err := readEnvelope(bytes.NewReader(data), int64(len(data)), checkpointMagic); err == nil {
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
			require.Equal(t, st.kept.Len(), again.streams[id].kept.Len())
		}
	})
}

func FuzzIndex(f *testing.F) {
	_, block := sample(f)
	seg := wal.Segment{Number: 1, Salt: 1}
	builder := newIndexBuilder()
	require.NoError(f, builder.addBlock(block, 0, wal.Location{Offset: wal.PageSize, Size: 1000, Plain: true}))
	runs, err := builder.finish()
	require.NoError(f, err)
	file := encodeIndex(seg, runs)
	directory, _, err := readEnvelope(bytes.NewReader(file), int64(len(file)), indexMagic)
	require.NoError(f, err)
	f.Add(directory, file[len(directory)+envelopeOverhead:], false)
	f.Add(directory, file[len(directory)+envelopeOverhead:], true)
	f.Fuzz(func(t *testing.T, directory, sections []byte, isFormat1 bool) {
		// Valid checksums let the input through to the decoders.
		data := append(beginEnvelope(indexMagic), directory...)
		if isFormat1 {
			data[len(indexMagic)] = 1
		}
		data = append(endEnvelope(data), sections...)
		file := indexFile{bytes.NewReader(data), int64(len(data))}
		runs, err := file.runs(seg)
		if err != nil {
			require.ErrorIs(t, err, wal.ErrDamaged)
			return
		}
		for _, x := range runs {
			x.stored.sum = wal.Checksum(data[x.stored.offset:][:x.stored.size])
			if _, err := file.layout(x.stored, new(loadedCohorts)); err != nil {
				require.ErrorIs(t, err, wal.ErrDamaged)
			}
		}
	})
}
