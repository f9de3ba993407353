// Package amqpclient is the AMQP 0-9-1 client of links. It passes properties as their
// bytes, and takes a lock or wakes a goroutine for each read and write, not for each message.
//
// Nothing but Dial, Open, Call and Close waits, and any goroutine may call a Conn or a
// Channel. Every size that the server chooses has a limit.
package amqpclient

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/clientsock"
)

// Conn is a connection.
type Conn struct {
	// ServerProperties are those of the handshake.
	ServerProperties amqp.Table

	socket            *clientsock.Socket
	frameMax, maxBody int
	channelMax        uint16
	// lastRead is the channel of the last frame, or nil. It belongs to the reading goroutine.
	lastRead *Channel

	mu       sync.Mutex
	channels []*Channel // replaced, never changed
	blocked  string
}

// FrameMax returns the size of the largest frame that may be sent.
func (c *Conn) FrameMax() int { return c.frameMax }

// Err returns why the connection has ended, or nil.
func (c *Conn) Err() error { return c.socket.Err() }

// Blocked returns the reason of the server's connection.blocked, while that holds.
func (c *Conn) Blocked() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.blocked
}

// Unsent returns how much output waits for the socket. Callers of Write bound it.
func (c *Conn) Unsent() int { return c.socket.Unsent() }

// Written returns how many bytes the socket has taken.
func (c *Conn) Written() uint64 { return c.socket.Written() }

func (c *Conn) send(channel uint16, m amqp.Method) {
	c.socket.Write(func(out []byte) []byte { return amqp.AppendMethod(out, channel, m) })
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

// Close says goodbye, and waits for the answer until ctx ends. It returns nil only if the
// server has answered, and so has dealt with all that was sent. No Handler is called after it.
func (c *Conn) Close(ctx context.Context) error {
	c.send(0, &amqp.ConnectionClose{ReplyCode: amqp.ReplySuccess, ReplyText: "Goodbye"})
	return c.socket.AwaitClose(ctx)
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
	err := c.Err()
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
