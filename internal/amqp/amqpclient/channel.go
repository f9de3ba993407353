package amqpclient

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// callTimeout is how long the server has to answer a method.
const callTimeout = time.Minute

// Handler takes what the server sends on a channel unasked. Its methods must not wait. All
// but Wake are called by the reading goroutine, in order, and an error ends the connection.
type Handler interface {
	// Content takes a delivery or a return. The struct is reused, but its bytes are the handler's to keep.
	Content(*Content) error
	// Confirm takes an ack or a nack.
	Confirm(amqp.Settlement) error
	// Method takes any other method that no Call awaits, such as basic.cancel.
	Method(amqp.Method) error
	// EndRead follows the frames that were read together, and precedes the channel's end.
	// The connection reads no further until a channel that it returns, if any, is closed.
	EndRead() (resume <-chan struct{})
	// Wake hears that output has been written, the connection is blocked or unblocked, or the channel has ended.
	Wake()
}

// Content is a message from the server.
type Content struct {
	// IsReturn tells a basic.return, which has only a route and its content, from a delivery.
	IsReturn    bool
	DeliveryTag uint64
	Redelivered bool
	Route       amqp.Route
	// Props have not been validated. Body is nil if Size is above Config.MaxBody.
	Props, Body []byte
	Size        uint64
}

var errUnasked = errors.New("the server has sent what was not asked for")

type noHandler struct{}

func (noHandler) Content(*Content) error        { return errUnasked }
func (noHandler) Confirm(amqp.Settlement) error { return errUnasked }
func (noHandler) Method(amqp.Method) error      { return errUnasked }
func (noHandler) EndRead() <-chan struct{}      { return nil }
func (noHandler) Wake()                         {}

// Channel is a channel. It lasts until the server closes it, or its connection ends.
type Channel struct {
	conn    *Conn
	id      uint16
	handler Handler

	calling sync.Mutex
	// awaited is the amqp.MethodID of the reply that a Call waits for, or 0.
	awaited atomic.Uint32
	replies chan amqp.Method

	ended chan struct{}
	err   error // guarded by the connection's lock

	partial partial // belongs to the reading goroutine
}

// ID returns the channel's number, for the frames of Write.
func (ch *Channel) ID() uint16 { return ch.id }

// Err returns why the channel has ended, or nil. The handler has had all that came before.
func (ch *Channel) Err() error {
	select {
	case <-ch.ended:
		return ch.err
	default:
		return nil
	}
}

// Write sends the frames that a function appends, unless the channel has ended. It returns
// what Conn.Written will be once they have left. The function must not call the connection.
func (ch *Channel) Write(appendFrames func(out []byte) []byte) uint64 {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch.err != nil {
		return math.MaxUint64
	}
	return c.socket.Write(appendFrames)
}

// Send sends a method. If it has a reply, that goes to the handler.
func (ch *Channel) Send(m amqp.Method) {
	ch.Write(func(out []byte) []byte { return amqp.AppendMethod(out, ch.id, m) })
}

// Call sends a method and returns its reply. An *amqp.Error has closed the channel or the
// connection. If ctx ends first the connection does too, since a late reply would mislead.
func (ch *Channel) Call(ctx context.Context, m amqp.Method) (amqp.Method, error) {
	ch.calling.Lock()
	defer ch.calling.Unlock()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply := m.ID() + 1
	if m.ID() == amqp.IDExchangeUnbind {
		reply = amqp.IDExchangeUnbindOk
	}
	ch.awaited.Store(uint32(reply))
	ch.Send(m)
	select {
	case m := <-ch.replies:
		return m, nil
	case <-ch.ended:
		return nil, ch.err
	case <-ch.conn.socket.Ended():
	case <-ctx.Done():
		ch.conn.socket.Fail(fmt.Errorf("the server did not answer %s: %w", m.ID(), ctx.Err()))
	}
	return nil, ch.conn.Err()
}

// end is called once, by the reading goroutine. farewell is the channel's last frame, or nil.
func (ch *Channel) end(err error, farewell amqp.Method) {
	ch.handler.EndRead()
	c := ch.conn
	c.mu.Lock()
	ch.err = err
	if farewell != nil { // before the number is free for another channel
		c.send(ch.id, farewell)
	}
	c.channels = slices.DeleteFunc(slices.Clone(c.channels), func(other *Channel) bool { return other == ch })
	c.mu.Unlock()
	close(ch.ended)
	ch.handler.Wake()
}
