// Package amqpclient is the AMQP 0-9-1 client of links. It passes properties as their
// bytes, and takes a lock or wakes a goroutine for each read and write, not for each message.
//
// A connection has one goroutine that reads and one that writes. So nothing but Dial,
// Open, Call and Close waits, and any goroutine may call a Conn or a Channel. Every size
// that the server chooses has a limit.
package amqpclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// maxIdleOutput is the largest buffer that a connection keeps while it has nothing to send.
const maxIdleOutput = 32 << 10

// ErrClosed is the error of a connection or a channel that the client has closed.
var ErrClosed = errors.New("the connection has been closed")

// Conn is a connection.
type Conn struct {
	// ServerProperties are those of the handshake.
	ServerProperties amqp.Table

	raw, socket net.Conn // they differ under TLS
	frameMax    int
	channelMax  uint16
	heartbeat   time.Duration
	in          input // belongs to the reading goroutine

	running   sync.WaitGroup
	hasOutput chan struct{}
	ended     chan struct{}
	// written counts the bytes that the socket has taken.
	written atomic.Uint64

	mu       sync.Mutex
	err      error
	channels []*Channel // replaced, never changed
	blocked  string
	out      []byte
	queued   uint64 // all the bytes that have been in out
}

func newConn(raw net.Conn, maxBody int) *Conn {
	return &Conn{
		raw: raw, socket: raw, frameMax: maxFrame, in: input{maxBody: maxBody},
		hasOutput: make(chan struct{}, 1), ended: make(chan struct{}),
	}
}

// FrameMax returns the size of the largest frame that may be sent.
func (c *Conn) FrameMax() int { return c.frameMax }

// Err returns why the connection has ended, or nil.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Blocked returns the reason of the server's connection.blocked, while that holds.
func (c *Conn) Blocked() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.blocked
}

// Unsent returns how much output waits for the socket. Callers of Write bound it.
func (c *Conn) Unsent() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return int(c.queued - c.written.Load())
}

// Written returns how many bytes the socket has taken.
func (c *Conn) Written() uint64 { return c.written.Load() }

// enqueue returns what Written will be once the output has been sent. It needs mu.
func (c *Conn) enqueue(appendFrames func([]byte) []byte) uint64 {
	before := len(c.out)
	c.out = appendFrames(c.out)
	c.queued += uint64(len(c.out) - before)
	select {
	case c.hasOutput <- struct{}{}:
	default:
	}
	return c.queued
}

func (c *Conn) send(channel uint16, m amqp.Method) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enqueue(func(out []byte) []byte { return amqp.AppendMethod(out, channel, m) })
}

func (c *Conn) write() {
	ticks := time.NewTicker(max(c.heartbeat/2, time.Second/2))
	defer ticks.Stop()
	var spare []byte
	for wasBusy := false; ; {
		select {
		case <-c.ended:
			return
		case <-ticks.C:
			if !wasBusy {
				spare = c.idle(spare)
			}
			wasBusy = false
			continue
		case <-c.hasOutput:
		}
		c.mu.Lock()
		out := c.out
		c.out = spare[:0]
		c.mu.Unlock()
		if _, err := c.socket.Write(out); err != nil {
			// The reader may yet find the server's reason, and gives up soon if not.
			time.AfterFunc(time.Second, func() { c.fail(fmt.Errorf("the connection is lost: %w", err)) })
			return
		}
		c.written.Add(uint64(len(out)))
		spare, wasBusy = out, len(out) > amqp.FrameOverhead
		c.wakeChannels()
	}
}

// idle sends a heartbeat, and lets go of large buffers. It returns what is left of spare.
func (c *Conn) idle(spare []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.out) == 0 && max(cap(c.out), cap(spare)) > maxIdleOutput {
		c.out, spare = nil, nil
	}
	if c.heartbeat > 0 {
		c.enqueue(amqp.AppendHeartbeat)
	}
	return spare
}

func (c *Conn) openChannels() []*Channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.channels
}

func (c *Conn) wakeChannels() {
	for _, ch := range c.openChannels() {
		ch.handler.Wake()
	}
}

// fail ends the connection, unless it has ended.
func (c *Conn) fail(err error) {
	c.mu.Lock()
	isFirst := c.err == nil
	if isFirst {
		c.err = err
	}
	c.mu.Unlock()
	if isFirst {
		c.raw.Close()
		close(c.ended)
	}
}

// Close says goodbye, and waits for the answer until ctx ends. It returns nil only if the
// server has answered, and so has dealt with all that was sent. No Handler is called after it.
func (c *Conn) Close(ctx context.Context) error {
	c.send(0, &amqp.ConnectionClose{ReplyCode: amqp.ReplySuccess, ReplyText: "Goodbye"})
	select {
	case <-c.ended:
	case <-ctx.Done():
		c.fail(errors.New("the server did not answer the close"))
	}
	c.running.Wait()
	if err := c.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

// Open opens a channel. The handler may be nil for one that only calls methods.
func (c *Conn) Open(ctx context.Context, handler Handler) (*Channel, error) {
	ch := &Channel{conn: c, id: 1, handler: handler, replies: make(chan amqp.Method, 1), ended: make(chan struct{})}
	if handler == nil {
		ch.handler = noHandler{}
	}
	c.mu.Lock()
	for slices.ContainsFunc(c.channels, func(other *Channel) bool { return other.id == ch.id }) {
		ch.id++
	}
	err := c.err
	if ch.id > c.channelMax {
		err = fmt.Errorf("the server allows no more than %d channels", c.channelMax)
	}
	if err == nil {
		c.channels = append(slices.Clip(c.channels), ch)
	}
	c.mu.Unlock()
	if err == nil {
		_, err = ch.Call(ctx, &amqp.ChannelOpen{})
	}
	if err != nil {
		return nil, err
	}
	return ch, nil
}
