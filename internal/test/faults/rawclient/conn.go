// Package rawclient is an AMQP client for tests and benchmarks that must not be
// seen in their own measurements, or must misbehave. It allocates nothing per
// message, has no goroutine, and reads only when it is asked to.
//
// A Conn has one channel and belongs to one goroutine. Any goroutine may read
// its counters, or close it to interrupt the owner.
package rawclient

import (
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// Channel is the number of the channel that a Conn opens.
const Channel = 1

const (
	frameMax = 128 << 10
	// patience bounds each read and write.
	patience = time.Minute
	// The read buffer grows with the traffic, so that idle connections are cheap.
	firstReadSize, lastReadSize = 1 << 10, 2 * frameMax
)

// ClosedError is the broker's close of the channel or the connection.
type ClosedError struct {
	amqp.CloseReason
	Connection bool
}

func (e *ClosedError) Error() string {
	return fmt.Sprintf("closed by the broker: %d %s", e.ReplyCode, e.ReplyText)
}

// Conn is a connection, logged in as guest and without heartbeats.
type Conn struct {
	// Messages that have been written, answered and received.
	Sent, Acked, Nacked, Received atomic.Int64
	// The connection.blocked and connection.unblocked methods that have been read.
	Blocks, Unblocks atomic.Int64

	socket           net.Conn
	in, unread, out  []byte
	confirming, acks bool
}

// Dial connects to a plain listener.
func Dial(addr string) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	return Open(socket)
}

// Open logs in on a socket and opens the channel. If it fails, it closes the socket.
func Open(socket net.Conn) (*Conn, error) {
	c := &Conn{socket: socket, in: make([]byte, firstReadSize)}
	capabilities := amqp.Table{{Name: "connection.blocked", Value: amqp.Bool(true)}}
	login := &amqp.ConnectionStartOk{
		ClientProperties: amqp.Table{{Name: "capabilities", Value: amqp.TableValue(capabilities)}},
		Mechanism:        "PLAIN", Response: "\x00guest\x00guest", Locale: "en_US",
	}
	tune := amqp.AppendMethod(nil, 0, &amqp.ConnectionTuneOk{FrameMax: frameMax})
	for _, step := range [][]byte{
		[]byte(amqp.ProtocolHeader),
		amqp.AppendMethod(nil, 0, login),
		amqp.AppendMethod(tune, 0, &amqp.ConnectionOpen{VirtualHost: "/"}),
		amqp.AppendMethod(nil, Channel, &amqp.ChannelOpen{}),
	} {
		if _, err := c.Exchange(step); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Close drops the socket without a goodbye.
func (c *Conn) Close() { _ = c.socket.Close() }

// Goodbye closes the connection in good order, after which its acks are durable.
func (c *Conn) Goodbye() error {
	defer c.Close()
	reply, err := c.Exchange(amqp.AppendMethod(nil, 0, &amqp.ConnectionClose{}))
	for err == nil && reply.ID() != amqp.IDConnectionCloseOk {
		reply, err = c.Next()
	}
	return err
}

// Call sends a request on the channel and returns the reply.
func (c *Conn) Call(request amqp.Method) (amqp.Method, error) {
	return c.Exchange(amqp.AppendMethod(nil, Channel, request))
}

// Do calls each request in turn.
func (c *Conn) Do(requests ...amqp.Method) error {
	for _, request := range requests {
		if _, err := c.Call(request); err != nil {
			return fmt.Errorf("%v: %w", request.ID(), err)
		}
	}
	return nil
}

// Depth returns the number of ready messages in a queue.
func (c *Conn) Depth(queue string) (int, error) {
	reply, err := c.Call(&amqp.QueueDeclare{Queue: queue, Passive: true})
	if err != nil {
		return 0, err
	}
	state, ok := reply.(*amqp.QueueDeclareOk)
	if !ok {
		return 0, fmt.Errorf("queue.declare was answered with %v", reply.ID())
	}
	return int(state.MessageCount), nil
}

// Exchange writes frames and returns the next method.
func (c *Conn) Exchange(frames []byte) (amqp.Method, error) {
	if err := c.Write(frames); err != nil {
		return nil, err
	}
	return c.Next()
}

// Write sends frames as they are.
func (c *Conn) Write(frames []byte) error {
	_ = c.socket.SetWriteDeadline(time.Now().Add(patience)) // fails only where the write will
	_, err := c.socket.Write(frames)
	return err
}

func (c *Conn) flush() error {
	frames := c.out
	c.out = c.out[:0]
	if len(frames) == 0 {
		return nil
	}
	return c.Write(frames)
}

// Next skips to the next method. A close is returned as a *ClosedError.
func (c *Conn) Next() (amqp.Method, error) {
	for {
		f, err := c.frame()
		if err != nil {
			return nil, err
		}
		if f.Type == amqp.FrameMethod {
			return c.decode(f.Payload)
		}
	}
}

func (c *Conn) decode(payload []byte) (amqp.Method, error) {
	method, err := amqp.DecodeMethod(payload)
	switch m := method.(type) {
	case *amqp.ConnectionBlocked:
		c.Blocks.Add(1)
	case *amqp.ConnectionUnblocked:
		c.Unblocks.Add(1)
	case *amqp.ChannelClose:
		return nil, &ClosedError{CloseReason: amqp.CloseReason(*m)}
	case *amqp.ConnectionClose:
		_ = c.Write(amqp.AppendMethod(nil, 0, &amqp.ConnectionCloseOk{})) // the broker need not wait for it
		c.Close()
		return nil, &ClosedError{amqp.CloseReason(*m), true}
	}
	return method, err
}

// frame returns the next frame, whose payload is valid until the next call.
func (c *Conn) frame() (amqp.Frame, error) {
	for {
		f, size, err := amqp.ParseFrame(c.unread, frameMax)
		c.unread = c.unread[size:]
		if size > 0 || err != nil {
			return f, err
		}
		if err := c.flush(); err != nil { // the broker may be waiting for these acks
			return f, err
		}
		if filled := cap(c.unread) == len(c.unread); filled && c.unread != nil && len(c.in) < lastReadSize {
			c.in = make([]byte, 2*len(c.in))
		}
		kept := copy(c.in, c.unread)
		_ = c.socket.SetReadDeadline(time.Now().Add(patience)) // fails only where the read will
		n, err := c.socket.Read(c.in[kept:])
		c.unread = c.in[:kept+n]
		if n == 0 && err != nil {
			return f, err
		}
	}
}
