package netio

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// send writes data in the background and reports how that ended.
func send(client net.Conn, data []byte) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := client.Write(data)
		done <- err
	}()
	return done
}

func expect(tb testing.TB, client net.Conn, want []byte) {
	tb.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(client, got)
	require.NoError(tb, err)
	require.True(tb, bytes.Equal(want, got), "the bytes differ")
}

func TestFramesSurviveSplitsAndPauses(t *testing.T) {
	const maxFrame = 100_000
	plainAndTLS(t, Options{MaxCarry: maxFrame + 4}, func(t *testing.T, r *rig) {
		rng := rand.New(rand.NewPCG(1, 2))
		var stream []byte
		for filler := pattern(maxFrame); len(stream) < 8<<20; {
			size := rng.IntN([]int{10, 2000, maxFrame}[rng.IntN(3)])
			stream = append(binary.BigEndian.AppendUint32(stream, uint32(size)), filler[maxFrame-size:]...)
		}
		frames, paused := 0, false
		client, p := r.connect(script{
			data: func(c *Conn, p []byte) (used int) {
				if paused {
					t.Error("OnData while paused")
				}
				for !paused && len(p)-used >= 4 {
					end := used + 4 + int(binary.BigEndian.Uint32(p[used:]))
					if end > len(p) {
						break
					}
					used += echo(c, p[used:end])
					frames++
					if frames%7 == 0 {
						paused = true
						c.Pause()
						c.Wake()
					}
				}
				return used
			},
			wake: func(c *Conn) { paused = false; c.Resume() },
		})
		go func() {
			for rest := stream; len(rest) > 0; {
				n := min(len(rest), 1+rng.IntN([]int{5, 3000, 400_000}[rng.IntN(3)]))
				if _, err := client.Write(rest[:n]); err != nil {
					return
				}
				rest = rest[n:]
			}
		}()
		expect(t, client, stream)
		p.do(func() {})
		require.EqualValues(t, len(stream), p.BytesIn())
		require.EqualValues(t, len(stream), p.BytesOut())
	})
}

func TestCarriedFrameDoesNotCopyTheWholeRead(t *testing.T) {
	const frame = 1000
	fresh := pattern(readSize)
	var last []byte
	_, p := newRig(t, false, Options{}).connect(script{})
	direct := &peer{tb: t, script: script{data: func(_ *Conn, p []byte) int {
		last = p
		return len(p) - len(p)%frame
	}}}
	p.do(func() {
		p.handler = direct
		p.receive(make([]byte, frame/2))
		p.receive(fresh)
		p.handler = p
	})
	require.GreaterOrEqual(t, len(last), readSize-minTopUp)
	require.Same(t, &fresh[readSize-1], &last[len(last)-1])
}

func TestCarryLimitCloses(t *testing.T) {
	client, p := newRig(t, false, Options{MaxCarry: 100}).connect(script{data: func(*Conn, []byte) int { return 0 }})
	require.NoError(t, await(t, send(client, pattern(101))))
	require.ErrorIs(t, await(t, p.closed), ErrCarryLimit)
}

func TestPauseHoldsThePeerBackAndLosesNothing(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		var got []byte
		client, p := r.connect(script{open: (*Conn).Pause, data: func(_ *Conn, p []byte) int {
			got = append(got, p...)
			return len(p)
		}})
		data := pattern(32 << 20)
		sent := send(client, data)

		// Output that overflows the socket and drains must not restart reading.
		p.do(func() { echo(p.Conn, data[:8<<20]) })
		expect(t, client, data[:8<<20])
		require.Zero(t, settle(p.BytesIn))

		p.do(p.Resume)
		require.NoError(t, await(t, sent))
		require.NoError(t, client.Close())
		require.Equal(t, io.EOF, await(t, p.closed))
		require.True(t, bytes.Equal(data, got))
	})
}

func TestInputOutlivesAnOrderlyCloseWhilePaused(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		var got []byte
		client, p := r.connect(script{open: (*Conn).Pause, data: func(_ *Conn, p []byte) int {
			got = slices.Concat(got, p)
			return len(p)
		}})
		require.NoError(t, await(t, send(client, []byte("last words"))))
		require.NoError(t, client.(interface{ CloseWrite() error }).CloseWrite())
		require.Zero(t, settle(p.BytesIn))
		p.do(p.Resume)
		require.Equal(t, io.EOF, await(t, p.closed))
		require.Equal(t, "last words", string(got))
	})
}

func TestPausedConnectionNoticesALostPeer(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		client, p := r.connect(script{open: (*Conn).Pause})
		send(client, pattern(16<<20))
		require.Zero(t, settle(p.BytesIn))
		reset(t, client)
		require.Error(t, await(t, p.closed))
	})
}
