package amqpclient

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/clientsock"
)

const testMaxBody = 300 << 10

// script is a socket that has fixed input, which it yields in pieces, and discards its output.
type script struct {
	net.Conn
	input io.Reader
	piece int
}

func (s script) Read(p []byte) (int, error)     { return s.input.Read(p[:min(len(p), s.piece)]) }
func (script) Write(p []byte) (int, error)      { return len(p), nil }
func (script) SetWriteDeadline(time.Time) error { return nil }
func (script) Close() error                     { return nil }

type recorder struct {
	noHandler
	contents []Content
}

func (r *recorder) Content(c *Content) error {
	r.contents = append(r.contents, *c)
	return nil
}

// play returns the messages that a connection with one channel makes of its input, and how that channel ends.
func play(input []byte, piece int) ([]Content, error) {
	socket := clientsock.New(script{input: bytes.NewReader(input), piece: piece})
	c, r := &Conn{socket: socket, frameMax: maxFrame, maxBody: testMaxBody}, new(recorder)
	ch := &Channel{conn: c, id: 1, handler: r, ended: make(chan struct{})}
	c.channels = []*Channel{ch}
	c.read()
	return r.contents, ch.Err()
}

func delivery(body []byte) []byte {
	return amqp.AppendContent(amqp.AppendDeliver(nil, 1, "tag", 1, false, amqp.AppendRoute(nil, "x", "k")), 1, nil, body, maxFrame)
}

func TestBodiesStayWholeHoweverTheyAreRead(t *testing.T) {
	var input []byte
	var bodies [][]byte
	for i, size := range []int{0, 1, 8 << 10, maxFrame, 10, testMaxBody, testMaxBody + 1, 10} {
		bodies = append(bodies, bytes.Repeat([]byte{byte(i)}, size))
		input = append(input, delivery(bodies[i])...)
	}
	for _, piece := range []int{7, 1000, 1 << 20} {
		contents, _ := play(input, piece)
		require.Len(t, contents, len(bodies))
		for i, c := range contents {
			assert.EqualValues(t, len(bodies[i]), c.Size)
			assert.True(t, bytes.Equal(bodies[i], c.Body) || c.Size > testMaxBody && c.Body == nil, "body %d", i)
		}
	}
}

func TestFaultsOfTheServerEndTheConnection(t *testing.T) {
	deliver := amqp.AppendDeliver(nil, 1, "tag", 1, false, amqp.AppendRoute(nil, "", ""))
	for want, input := range map[string][]byte{
		"frame_too_large":              amqp.AppendFrame(nil, amqp.FrameBody, 1, make([]byte, 2*maxFrame)),
		"out of turn":                  slices.Concat(deliver, deliver),
		"longer than its header says":  amqp.AppendBody(amqp.AppendContentHeader(deliver, 1, 1, nil), 1, []byte("12"), maxFrame),
		"channel 2, which is not open": amqp.AppendAck(nil, 2, 1, false),
		"was not asked for":            amqp.AppendMethod(nil, 1, &amqp.QueueBindOk{}),
		"NOT_FOUND - no queue":         amqp.AppendMethod(nil, 1, &amqp.ChannelClose{ReplyCode: amqp.NotFound, ReplyText: "NOT_FOUND - no queue"}),
		"has closed the socket":        amqp.AppendContentHeader(slices.Clone(deliver), 1, 1<<62, nil),
	} {
		contents, err := play(input, 100)
		assert.Empty(t, contents)
		assert.ErrorContains(t, err, want)
	}
}

func TestSilentServerIsGivenUp(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	cfg := Config{Socket: clientsock.Config{Addr: listener.Addr().String(), Timeout: 20 * time.Millisecond}, Heartbeat: 10 * time.Millisecond}
	_, err = Dial(t.Context(), cfg)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	go func() { // it shakes hands, and then says no more
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			out := amqp.AppendMethod(nil, 0, &amqp.ConnectionStart{Mechanisms: "AMQPLAIN"})
			_, _ = socket.Write(amqp.AppendMethod(amqp.AppendMethod(out, 0, &amqp.ConnectionTune{}), 0, &amqp.ConnectionOpenOk{}))
			_, _ = io.Copy(io.Discard, socket)
			socket.Close()
		}
	}()
	cfg.Socket.Timeout = time.Minute
	c, err := Dial(t.Context(), cfg)
	require.NoError(t, err)
	<-c.socket.Ended()
	assert.ErrorContains(t, c.Close(t.Context()), "no heartbeat")
}

func FuzzRead(f *testing.F) {
	f.Add(slices.Concat(delivery([]byte("body")), amqp.AppendMethod(nil, 0, &amqp.ConnectionBlocked{}), amqp.AppendHeartbeat(nil)), uint8(3))
	f.Add(amqp.AppendContent(amqp.AppendMethod(nil, 1, &amqp.BasicReturn{}), 1, nil, []byte("body"), 10), uint8(200))
	f.Fuzz(func(t *testing.T, input []byte, piece uint8) {
		contents, err := play(input, 1+int(piece))
		require.Error(t, err)
		for _, c := range contents {
			require.True(t, c.Size > testMaxBody || c.Size == uint64(len(c.Body)))
		}
	})
}
