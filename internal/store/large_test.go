package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func gathered(body []byte) BodyBuffer {
	var buffer BodyBuffer
	buffer = buffer.Grown(len(body)/2, 0)
	buffer.Append(body[:len(body)/2])
	buffer = buffer.Grown(len(body), 0)
	buffer.Append(body[len(body)/2:])
	return buffer
}

func TestAnOfferedBodyIsKeptOnceAndOthersAreCopied(t *testing.T) {
	disk := memfs.New(1)
	opts := tinyOptions(disk)
	opts.CacheSize = 16 * LargeBody
	s := openWith(t, opts)
	st := createStream(t, s)
	offered, other := gathered(body(1, LargeBody+1)), body(2, LargeBody+1)
	want := []codec.Message{
		{Body: []byte("small")},
		{Route: []byte("route"), Props: []byte("props"), Body: offered.Body()},
		{Route: []byte("another route"), Body: offered.Body()},
		{Body: other},
		{Body: []byte("small again")},
	}
	commit(t, s, func(b *Batch) {
		for i := range want {
			b.Append([]*Stream{st}, &want[i])
		}
		b.Offer(offered)
	})

	check := func(st *Stream, inPlace int) {
		var c Cursor
		defer c.Release()
		for i, m := range want {
			e, err := read(&c, st, uint64(i))
			require.NoError(t, err)
			require.True(t, string(m.Route) == string(e.Route) && string(m.Props) == string(e.Props) && string(m.Body) == string(e.Body), "message %d", i)
			require.Equal(t, i == inPlace, &e.Body[0] == &m.Body[0], "message %d", i)
		}
	}
	check(st, 1)
	opts.FS = disk.Crash(memfs.KeepNone)
	check(openWith(t, opts).Streams()[0], -1)
}

func TestALargeBodyReachesMoreTargetsThanItsBufferHasRoomFor(t *testing.T) {
	s := openTiny(t, memfs.New(1))
	streams := make([]*Stream, 5000)
	buffer := gathered(body(0, LargeBody+1))
	commit(t, s, func(b *Batch) {
		for i := range streams {
			streams[i] = s.NewStream(true)
			b.Create(streams[i])
		}
		b.Append(streams, &codec.Message{Body: buffer.Body(), TTL: codec.NoTTL})
		b.Offer(buffer)
	})
	for _, st := range []*Stream{streams[0], streams[4999]} {
		require.Equal(t, 1, liveCount(st))
		require.Empty(t, readAll(t, st, LargeBody+1))
	}
}
