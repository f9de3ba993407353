package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestSkippedSeqsAndGivenTimesOutliveRestarts(t *testing.T) {
	fsys := memfs.New(1)
	s := openTiny(t, fsys)
	st := createStream(t, s)
	seqs := []uint64{5, 6, 9, 1 << 40}
	commit(t, s, func(b *Batch) {
		for _, seq := range seqs {
			b.Skip(st, seq)
			b.AppendAt([]*Stream{st}, &codec.Message{Body: body(seq, 100), TTL: codec.NoTTL}, int64(seq))
		}
		b.Skip(st, 1<<41)
		b.Skip(st, 3)
	})
	for range 3 { // as staged, from the log, and from a checkpoint and an index
		require.EqualValues(t, 1<<41, st.Tail().End)
		require.EqualValues(t, len(seqs), st.CountLive(0, 1<<41))
		var c Cursor
		for _, seq := range seqs {
			e, err := read(&c, st, seq)
			require.NoError(t, err)
			require.Equal(t, body(seq, 100), e.Body)
			require.EqualValues(t, seq, e.Time)
		}
		c.Release()
		fsys = fsys.Crash(memfs.KeepNone)
		st = openTiny(t, fsys).Stream(st.ID())
	}
}
