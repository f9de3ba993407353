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
)

// leanReadSize holds a whole frame, and stays in the processor's cache.
const leanReadSize = 256 << 10

// leanSocket is used by one goroutine, which parses frames where they were read.
type leanSocket struct {
	socket *net.TCPConn
	raw    syscall.RawConn

	buf    []byte
	unread []byte // the part of buf that is read but not parsed

	tryRead     func(fd uintptr) bool // made once, since a closure allocates
	hasDeadline bool
	broken      bool // a write failed, perhaps inside a frame
	interrupted atomic.Bool
}

// connectLean dials, and gives the socket to handshake. It closes it if that fails.
func (e endpoint) connectLean(ctx context.Context, handshake func(*leanSocket) error) error {
	socket, err := e.dial(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { abort(socket) })()
	c := &leanSocket{socket: socket, buf: make([]byte, leanReadSize)}
	c.tryRead = func(fd uintptr) bool {
		// A failure will show again in the next blocking read or write.
		if n, err := syscall.Read(int(fd), c.buf[len(c.unread):]); err == nil {
			c.unread = c.buf[:len(c.unread)+n]
		}
		return true
	}
	c.raw, err = socket.SyscallConn()
	if err == nil {
		err = handshake(c)
	}
	if err == nil {
		err = socket.SetDeadline(time.Time{})
	}
	if err != nil {
		abort(socket)
		return fmt.Errorf("connect to %s: %w", e.address(), err)
	}
	return nil
}

func (c *leanSocket) write(frames []byte) error {
	if _, err := c.socket.Write(frames); err != nil {
		c.broken = true
		return errConnectionEnded(err)
	}
	return nil
}

func (c *leanSocket) compact() { c.unread = c.buf[:copy(c.buf, c.unread)] }

// read blocks until it has added to unread.
func (c *leanSocket) read() error {
	c.compact()
	n, err := c.socket.Read(c.buf[len(c.unread):])
	c.unread = c.buf[:len(c.unread)+n]
	if err != nil {
		return errConnectionEnded(err)
	}
	return nil
}

// readWithin adds to unread what arrives within wait, which may be nothing.
func (c *leanSocket) readWithin(wait time.Duration) (err error) {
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

func (c *leanSocket) interrupt() {
	c.interrupted.Store(true)
	_ = c.socket.SetDeadline(time.Now())
}

func (c *leanSocket) abort() { abort(c.socket) }
