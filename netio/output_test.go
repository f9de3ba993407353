package netio

import (
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// chunks is a Source of what is in rest. It has nothing ready while held is set.
type chunks struct {
	rest   []byte
	held   atomic.Bool
	pulled atomic.Uint64
	closes atomic.Int32
}

func (s *chunks) Next(dst []byte) ([]byte, bool) {
	if s.held.Load() {
		return dst, false
	}
	n := min(len(s.rest), 100_000)
	dst, s.rest = append(dst, s.rest[:n]...), s.rest[n:]
	s.pulled.Add(uint64(n))
	return dst, len(s.rest) == 0
}

func (s *chunks) Close() { s.closes.Add(1) }

func TestCongestionBoundsOutputAndEndsWithAWake(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		const piece = 1 << 10
		data := pattern(32 << 20)
		rest := data
		var wakes atomic.Uint64
		client, p := r.connect(script{open: (*Conn).Wake, wake: func(c *Conn) {
			wakes.Add(1)
			for len(rest) > 0 && !c.Congested() {
				rest = rest[echo(c, rest[:piece]):]
			}
		}})
		settle(wakes.Load) // a peer that does not read causes no more turns
		var unsent int
		p.do(func() { unsent = p.Unsent() })
		require.Less(t, unsent, congestionMark+piece)
		require.Less(t, p.BytesOut(), uint64(len(data)))
		expect(t, client, data)
	})
}

func TestStreamKeepsItsPlaceAndIsPulledLazily(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		body := pattern(32 << 20)
		first, second := &chunks{rest: body}, &chunks{rest: []byte("second")}
		client, p := r.connect(script{open: func(c *Conn) {
			out := c.Out()
			*out = append(*out, "before"...)
			c.Stream(first)
			*out = append(*out, "between"...)
			c.Flush()
			c.Stream(second)
			*out = append(*out, "after"...)
		}})
		require.Less(t, settle(first.pulled.Load), uint64(len(body)))
		var congested bool
		p.do(func() { congested = p.Congested() })
		require.True(t, congested)

		expect(t, client, slices.Concat([]byte("before"), body, []byte("betweensecondafter")))
		p.do(func() { congested = p.Congested() })
		require.False(t, congested)
		r.Close()
		require.EqualValues(t, 1, first.closes.Load())
		require.EqualValues(t, 1, second.closes.Load())
	})
}

func TestSourceWithNothingReadyWaitsForWake(t *testing.T) {
	source := &chunks{rest: []byte("late")}
	source.held.Store(true)
	client, p := newRig(t, false, Options{}).connect(script{open: func(c *Conn) { c.Stream(source) }})
	require.Zero(t, settle(p.BytesOut))
	source.held.Store(false)
	p.Wake()
	expect(t, client, []byte("late"))
}

func TestLostPeerClosesPendingSources(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		source := &chunks{rest: make([]byte, 32<<20)}
		client, p := r.connect(script{open: func(c *Conn) { c.Stream(source) }})
		settle(p.BytesOut)
		reset(t, client)
		require.Error(t, await(t, p.closed))
		require.EqualValues(t, 1, source.closes.Load())
	})
}

func TestPeerThatNeverListensIsNoLongerRead(t *testing.T) {
	client, p := newRig(t, false, Options{}).connect(script{data: echo})
	data := pattern(48 << 20)
	sent := send(client, data)
	settle(p.BytesIn)
	var unsent int
	p.do(func() { unsent = p.Unsent() })
	require.LessOrEqual(t, unsent, overloadBytes+2*readSize)
	expect(t, client, data)
	require.NoError(t, await(t, sent))
}

func TestCloseAfterFlushDeliversToAPeerThatIsStillSending(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		goodbye := pattern(12 << 20)
		client, p := r.connect(script{data: func(c *Conn, _ []byte) int {
			echo(c, goodbye)
			c.Pause()
			c.CloseAfterFlush(patience)
			return 0
		}})
		require.NoError(t, await(t, send(client, goodbye)))
		expect(t, client, goodbye)
		_, err := client.Read(make([]byte, 1))
		require.Equal(t, io.EOF, err)
		require.NoError(t, client.Close())
		require.NoError(t, await(t, p.closed))
	})
}

func TestCloseAfterFlushGivesUp(t *testing.T) {
	_, p := newRig(t, false, Options{}).connect(script{open: func(c *Conn) {
		echo(c, make([]byte, 16<<20))
		c.CloseAfterFlush(20 * time.Millisecond)
	}})
	require.ErrorIs(t, await(t, p.closed), ErrCloseTimeout)
}

func TestCloseSendsWhatFits(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		client, p := r.connect(script{open: func(c *Conn) { echo(c, []byte("no")); c.Close() }})
		got, err := io.ReadAll(client)
		require.NoError(t, err)
		require.Equal(t, "no", string(got))
		require.NoError(t, await(t, p.closed))
	})
}

func TestHandlerMayUseANeighbourOpenOrClosed(t *testing.T) {
	r := newRig(t, false, Options{})
	client, neighbour := r.connect(script{})
	_, p := r.connect(script{})
	p.do(func() { echo(neighbour.Conn, []byte("hello")); neighbour.Close() })
	expect(t, client, []byte("hello"))
	require.NoError(t, await(t, neighbour.closed))

	// The next client is likely to inherit the closed one's descriptor.
	heir, _ := r.connect(script{data: echo})
	source := &chunks{rest: []byte("stale")}
	p.do(func() {
		echo(neighbour.Conn, []byte("stale"))
		neighbour.Stream(source)
		neighbour.Flush()
		neighbour.Pause()
		neighbour.Wake()
		neighbour.Close()
	})
	send(heir, []byte("fresh"))
	expect(t, heir, []byte("fresh"))
	require.EqualValues(t, 1, source.closes.Load())
}
