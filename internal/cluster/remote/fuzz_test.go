package remote

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/lazyqueue"
	"github.com/stowmq/stowmq/wal"
)

// script splits data into frames, each after a byte that gives its length.
func script(data []byte) (frames [][]byte) {
	for len(data) > 0 {
		size := min(int(data[0]), len(data)-1)
		frames, data = append(frames, data[1:1+size]), data[1+size:]
	}
	return frames
}

func scriptOf(frames ...string) (data []byte) {
	for _, f := range frames {
		data = append(append(data, byte(len(f))), f...)
	}
	return data
}

// FuzzServer checks that no conversation crashes a server or leaves a message
// or a consumer behind.
func FuzzServer(f *testing.F) {
	f.Add(true, scriptOf("\x01\x01\x01\x00\x01r\x01p\x04body", "\x02\x02\x01\x01/\x01x", "\x03\x01"))
	f.Add(true, scriptOf("\x0e\x01\x07\x02\x00\x01\x00\x01r\x01p\x04body", "\x0e\x02\x07\x01\x02\x01"))
	f.Add(false, scriptOf(
		"\x04\x01"+`{"Op":1,"Queue":1}`, "\x04\x02"+`{"Op":2,"Queue":1}`, "\x04\x03"+`{"Op":7,"Queues":[1,2]}`,
		"\x05\x01\x00\x02", "\x06\x01\x09\x03\x00\x01", "\x07\x01\x01",
	))
	f.Fuzz(func(t *testing.T, publishing bool, data []byte) {
		r := &rig{t: t, store: openStore(t), queues: map[uint64]*testQueue{}}
		q := r.declare(1, false)
		q.term.Publish(Stamp{}, numbered(0, 3, 8), func([]int, error) {})
		s := &Server{host: fuzzHost{testHost{r, 1}}, log: quiet}
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, near) }()
		go func() {
			defer near.Close()
			for _, payload := range script(data) {
				_ = peer.WriteFrame(near, payload) // the server hangs up on nonsense
			}
		}()
		if publishing {
			s.servePublishes(far, peer.Identity{})
		} else {
			s.serveConsumers(far, peer.Identity{})
		}
		if _, err := q.term.core.Retire(true, false); err == nil {
			require.Zero(t, q.term.core.Stats().Held.Count)
		} else {
			require.ErrorIs(t, err, lazyqueue.ErrDeleted)
		}
	})
}

type fuzzHost struct{ testHost }

func (fuzzHost) Receive(_ Address, _ []codec.Message, done Completion) { done(nil, nil) }

// FuzzClient checks that whatever a server sends, each call ends once.
func FuzzClient(f *testing.F) {
	f.Add(scriptOf("\x08\x01\x00\x00\x02", "\x08\x02\x00\x02{}\x03\x01r\x01p\x04body", "\x09\x03\x00\x00\x00\x04body", "\x0a\x03"))
	f.Add(scriptOf("\x08\x01\x01\x02", "\x08\x02\x02\x02no"))
	node := peer.New(peer.Config{})
	f.Fuzz(func(t *testing.T, data []byte) {
		client := NewClient(node, ClientOptions{})
		client.Close()
		p := client.Proxy(1, func() Location { return Location{} })
		l := &clientConn{frameConn: newFrameConn(&client.blocks), calls: map[uint64]call{}, consumers: map[uint64]*Consumer{}}

		completions := 0
		p.forwarder.conn, p.forwarder.inFlight = l, 1
		l.calls[1] = &batch{forwarder: &p.forwarder, body: client.blocks.Get(1), count: 3, done: func(refused []int, _ error) {
			completions++
			require.Subset(t, upTo(3), append(refused, 0))
		}}
		get := &pendingRequest{isGet: true, done: make(chan struct{})}
		l.calls[2] = get
		c := &Consumer{proxy: p, attachment: callRef{l, 3}, attached: true}
		l.consumers[3] = c

		for _, payload := range script(data) {
			block := client.blocks.Get(len(payload))
			copy(block.Data, payload)
			err := (&frame{decoder: newDecoder(block.Data), block: block}).dispatch(l.handle)
			block.Release()
			if err != nil {
				break
			}
		}
		l.end(ErrLost)
		<-get.done
		require.Equal(t, get.err == nil, get.fetched.Block != nil)
		require.Equal(t, 1, completions)
		require.Zero(t, c.inboxSize())
	})
}

func FuzzMessagesSurviveTheWire(f *testing.F) {
	f.Add([]byte("route"), []byte("props"), bytes.Repeat([]byte("b"), spanSize), int64(-1), uint32(3), true)
	f.Fuzz(func(t *testing.T, route, props, body []byte, ttl int64, attempts uint32, redelivered bool) {
		m := codec.Message{Route: route, Props: props, Body: body, TTL: ttl}
		encoded := codec.AppendForwarded(nil, &m)
		require.LessOrEqual(t, len(encoded), codec.MaxForwardedOverhead+len(route)+len(props)+len(body))
		d := newDecoder(encoded)
		require.Equal(t, []codec.Message{m}, d.messages(nil))

		var pool wal.Pool
		sent := lazyqueue.Delivery{Route: route, Props: props, Body: body, Block: pool.Get(0), Attempts: attempts, Redelivered: redelivered}
		var o output
		mark := o.begin(kindDeliveries, 9)
		o.delivery(&sent)
		o.end(mark)
		var socket bytes.Buffer
		require.NoError(t, o.writeTo(bufio.NewWriter(&socket)))
		payload, err := peer.ReadFrame(&socket, nil, maxFrameSize)
		require.NoError(t, err)
		require.NoError(t, (&frame{decoder: newDecoder(payload)}).dispatch(func(f *frame) error {
			require.Equal(t, sent, f.delivery(sent.Ref, sent.Block))
			return nil
		}))
	})
}
