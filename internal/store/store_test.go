package store

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
)

type tw chan struct{}

func (w tw) Wake() { w <- struct{}{} }

func TestSmoke(t *testing.T) {
	opts := Options{Dir: t.TempDir(), SegmentSize: 256 << 10, CacheSize: 128 << 10, CheckpointEvery: 512 << 10, Logger: slog.Default()}
	s, err := Open(opts)
	require.NoError(t, err)
	a, c := s.NewStream(true), s.NewStream(true)
	var b Batch
	b.Create(a)
	b.Create(c)
	for i := range 20000 {
		b.Append([]*Stream{a, c}, &Message{Body: fmt.Appendf(nil, "%0200d", i), TTL: NoTTL})
		if i%100 == 99 {
			b.Settle(c, uint64(i-99), 100, 20000)
			b.Settle(a, uint64(i-99), 98, 19600)
			require.NoError(t, s.Wait(s.Commit(&b)))
		}
	}
	for range 2 {
		a = s.Streams()[0]
		st := a.State()
		require.EqualValues(t, 400, st.Live.Len())
		var cur Cursor
		w := make(tw, 1)
		for r := range st.Live.All() {
			for seq := r.First; seq < r.End; seq++ {
				e, err := cur.Read(a, seq, w)
				for err == ErrCold {
					<-w
					e, err = cur.Read(a, seq, w)
				}
				require.NoError(t, err)
				require.Equal(t, fmt.Sprintf("%0200d", seq), string(e.Body))
			}
		}
		require.NoError(t, s.Maintain())
		t.Logf("%+v", s.Stats())
		require.NoError(t, s.Close())
		s, err = Open(opts)
		require.NoError(t, err)
	}
	require.NoError(t, s.Close())
}
