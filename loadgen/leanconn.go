package loadgen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

const (
	leanChannel  = 1
	leanFrameMax = 128 << 10
	// leanReadSize holds a whole frame, and stays in the processor's cache.
	leanReadSize = 256 << 10
)

// leanConn is a connection with one channel, used by one goroutine that parses
// frames where they were read. It turns heartbeats off: the run itself
// notices a silent broker.
type leanConn struct {
	socket   *net.TCPConn
	raw      syscall.RawConn
	frameMax int

	buf    []byte
	unread []byte // the part of buf that is read but not parsed

	tryRead     func(fd uintptr) bool // made once, since a closure allocates
	hasDeadline bool
	broken      bool // a write failed, perhaps inside a frame
	interrupted atomic.Bool
}

// openLean connects and sends requests on the new channel, awaiting a reply to
// each.
func (e endpoint) openLean(ctx context.Context, requests ...amqp.Method) (*leanConn, error) {
	socket, err := e.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { abort(socket) })()
	c := &leanConn{socket: socket, frameMax: leanFrameMax, buf: make([]byte, leanReadSize)}
	c.tryRead = func(fd uintptr) bool {
		// A failure will show again in the next blocking read or write.
		if n, err := syscall.Read(int(fd), c.buf[len(c.unread):]); err == nil {
			c.unread = c.buf[:len(c.unread)+n]
		}
		return true
	}
	c.raw, err = socket.SyscallConn()
	if err == nil {
		err = c.handshake(e, requests)
	}
	if err != nil {
		abort(socket)
		return nil, fmt.Errorf("connect to %s: %w", e.address(), err)
	}
	return c, nil
}

func (c *leanConn) handshake(e endpoint, requests []amqp.Method) error {
	if _, err := c.exchange([]byte(amqp.ProtocolHeader)); err != nil {
		return err
	}
	reply, err := c.call(0, &amqp.ConnectionStartOk{
		ClientProperties: amqp.Table{
			{Name: "product", Value: amqp.String(clientName)},
			{Name: "capabilities", Value: amqp.TableValue(amqp.Table{
				{Name: "authentication_failure_close", Value: amqp.Bool(true)},
				{Name: "consumer_cancel_notify", Value: amqp.Bool(true)},
			})},
		},
		Mechanism: "PLAIN", Response: "\x00" + e.uri.Username + "\x00" + e.uri.Password, Locale: "en_US",
	})
	if err != nil {
		return err
	}
	tune, ok := reply.(*amqp.ConnectionTune)
	if !ok {
		return fmt.Errorf("the broker answered the login with %v", reply.ID())
	}
	if tune.FrameMax != 0 {
		c.frameMax = int(max(amqp.MinFrameMax, min(tune.FrameMax, leanFrameMax)))
	}
	tuneOk := amqp.AppendMethod(nil, 0, &amqp.ConnectionTuneOk{ChannelMax: leanChannel, FrameMax: uint32(c.frameMax)})
	if _, err := c.exchange(amqp.AppendMethod(tuneOk, 0, &amqp.ConnectionOpen{VirtualHost: e.uri.Vhost})); err != nil {
		return err
	}
	for _, request := range append([]amqp.Method{&amqp.ChannelOpen{}}, requests...) {
		if _, err := c.call(leanChannel, request); err != nil {
			return err
		}
	}
	return c.socket.SetDeadline(time.Time{})
}

func (c *leanConn) call(channel uint16, request amqp.Method) (amqp.Method, error) {
	return c.exchange(amqp.AppendMethod(nil, channel, request))
}

// exchange writes frames and returns the next method.
func (c *leanConn) exchange(frames []byte) (amqp.Method, error) {
	if err := c.write(frames); err != nil {
		return nil, err
	}
	payload, err := c.awaitMethod()
	if err != nil {
		return nil, err
	}
	return decodeControl(payload)
}

// awaitMethod skips to the next method frame and returns its payload, which is
// valid until the next read.
func (c *leanConn) awaitMethod() ([]byte, error) {
	for {
		frame, size, err := amqp.ParseFrame(c.unread, c.frameMax)
		if err == nil && size == 0 {
			err = c.read()
		}
		if err != nil {
			return nil, err
		}
		c.unread = c.unread[size:]
		if frame.Type == amqp.FrameMethod {
			return frame.Payload, nil
		}
	}
}

// decodeControl decodes a method, and turns those that end the session into errors.
func decodeControl(payload []byte) (amqp.Method, error) {
	method, err := amqp.DecodeMethod(payload)
	switch m := method.(type) {
	case *amqp.ConnectionClose:
		err = lostError{fmt.Errorf("the broker closed the connection: %d %s", m.ReplyCode, m.ReplyText)}
	case *amqp.ChannelClose:
		err = lostError{fmt.Errorf("the broker closed the channel: %d %s", m.ReplyCode, m.ReplyText)}
	case *amqp.BasicCancel:
		err = errCancelled
	}
	return method, err
}

func (c *leanConn) write(frames []byte) error {
	if _, err := c.socket.Write(frames); err != nil {
		c.broken = true
		return errConnectionEnded(err)
	}
	return nil
}

func (c *leanConn) compact() { c.unread = c.buf[:copy(c.buf, c.unread)] }

// read blocks until it has added to unread.
func (c *leanConn) read() error {
	c.compact()
	n, err := c.socket.Read(c.buf[len(c.unread):])
	c.unread = c.buf[:len(c.unread)+n]
	if err != nil {
		return errConnectionEnded(err)
	}
	return nil
}

// readWithin adds to unread what arrives within wait, which may be nothing.
func (c *leanConn) readWithin(wait time.Duration) (err error) {
	if wait > 0 || c.hasDeadline {
		var deadline time.Time
		c.hasDeadline = wait > 0
		if c.hasDeadline {
			deadline = time.Now().Add(wait)
		}
		_ = c.socket.SetReadDeadline(deadline) // fails only on a closed socket, as the read will
	}
	// Checked after the deadline is set, which may have undone interrupt's.
	if c.interrupted.Load() {
		return errInterrupted
	}
	if wait == 0 {
		c.compact()
		if err := c.raw.Read(c.tryRead); err != nil {
			return errConnectionEnded(err)
		}
		return nil
	}
	err = c.read()
	if wait > 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}

func (c *leanConn) interrupt() {
	c.interrupted.Store(true)
	_ = c.socket.SetDeadline(time.Now())
}

func (c *leanConn) abort() { abort(c.socket) }

func (c *leanConn) close() {
	defer c.abort()
	_ = c.socket.SetDeadline(time.Now().Add(closeGrace))
	if c.broken || c.write(amqp.AppendMethod(nil, 0, &amqp.ConnectionClose{ReplyCode: amqp.ReplySuccess})) != nil {
		return
	}
	for {
		if payload, err := c.awaitMethod(); err != nil || amqp.PeekMethod(payload) == amqp.IDConnectionCloseOk {
			return
		}
	}
}
