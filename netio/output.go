package netio

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	outputBufferSize = 64 << 10
	// congestionMark is the unsent output at which a connection is congested.
	congestionMark = 256 << 10
	// writeBudget is how much backlog one turn sends before others get theirs.
	writeBudget = 1 << 20
	// With a backlog past either of these, input is not read: a peer that asks
	// and never listens must not pile up answers.
	overloadBytes    = 8 << 20
	overloadSegments = 256
)

// Source produces output piece by piece, as the socket takes it. Its methods
// run on the connection's loop, and may use Wake and Close on the connection but
// must not add to its output.
type Source interface {
	// Next appends the next piece to dst, which is empty and must not be kept.
	// A good size is 64 to 256 KiB. A source with nothing ready returns dst and
	// false, and is asked again after [Conn.Wake].
	Next(dst []byte) (out []byte, done bool)
	// Close is called once: after the last piece, or when the connection closes.
	Close()
}

// segment is a stretch of the backlog: data[sent:], then all that source gives.
type segment struct {
	data   []byte
	sent   int
	source Source
}

// output is the writing half of a [Conn].
type output struct {
	out     []byte    // follows the backlog; borrowed for one turn
	backlog []segment // what the socket has not taken yet
	queued  int       // bytes in backlog
	sources int       // sources in backlog
	full    bool      // writing is pointless until eventWritable
	watched bool      // registered with the writeWatcher
	stalled bool      // the handler is owed an OnWake when congestion ends
}

// Out returns the buffer to append output to. It is written when the current
// callback returns; neither the pointer nor the bytes may be used after that.
func (c *Conn) Out() *[]byte {
	if c.out == nil {
		c.out = c.loop.outputs.get()
		c.needTurn()
	}
	return &c.out
}

// Stream queues src behind the output so far and ahead of any that follows.
func (c *Conn) Stream(src Source) {
	if c.phase > phaseFlushing {
		src.Close()
		return
	}
	c.queueOut(0)
	c.backlog = append(c.backlog, segment{source: src})
	c.sources++
	c.needTurn()
}

// Unsent returns the bytes of output that the socket has not taken, without
// those that sources have yet to produce.
func (c *Conn) Unsent() int { return c.queued + len(c.out) }

// Congested reports whether the handler should hold back what output it can.
// [Handler.OnWake] is called when that ends.
func (c *Conn) Congested() bool { return c.sources > 0 || c.Unsent() >= congestionMark }

func (c *Conn) overloaded() bool {
	return c.queued > overloadBytes || len(c.backlog) > overloadSegments
}

// Flush writes as much output as the socket takes, without waiting for the
// callback to return. If that fails, the connection closes afterwards.
func (c *Conn) Flush() {
	if c.phase == phaseLingering || c.phase == phaseClosed {
		c.out = c.out[:0]
		return
	}
	c.stalled = c.stalled || c.Congested()
	c.writeBacklog()
	sent := 0
	if len(c.backlog) == 0 {
		sent = c.write(c.out)
	}
	c.queueOut(sent)
	if len(c.backlog) == 0 {
		c.unwatch()
	}
	if c.stalled && !c.Congested() {
		c.stalled = false
		c.Wake()
	}
}

// queueOut moves out[sent:] to the backlog and leaves out empty.
func (c *Conn) queueOut(sent int) {
	rest := c.out[sent:]
	c.queued += len(rest)
	if len(rest) > 0 && !c.appendToBacklog(rest) {
		c.backlog = append(c.backlog, segment{data: c.out, sent: sent})
		c.out = c.loop.outputs.get()
	}
	c.out = c.out[:0]
}

// appendToBacklog copies p into the last segment if it has room, so that small
// writes to a full socket do not pin a buffer each.
func (c *Conn) appendToBacklog(p []byte) bool {
	if len(c.backlog) == 0 {
		return false
	}
	last := &c.backlog[len(c.backlog)-1]
	if last.source != nil || len(p) > cap(last.data)-len(last.data) {
		return false
	}
	last.data = append(last.data, p...)
	return true
}

func (c *Conn) writeBacklog() {
	for budget := writeBudget; len(c.backlog) > 0 && !c.full; {
		switch head := &c.backlog[0]; {
		case head.sent == len(head.data) && head.source == nil:
			c.loop.outputs.put(&head.data)
			c.backlog = slices.Delete(c.backlog, 0, 1)
		case budget <= 0:
			c.post(eventTurn)
			return
		case head.sent < len(head.data):
			n := c.write(head.data[head.sent:])
			head.sent += n
			c.queued -= n
			budget -= n
		case !c.refill(head):
			return
		}
	}
}

// refill replaces the spent data of s with its source's next piece, and reports
// whether that was progress.
func (c *Conn) refill(s *segment) bool {
	if s.data == nil {
		s.data = c.loop.outputs.get()
	}
	var done bool
	s.data, done = s.source.Next(s.data[:0])
	s.sent = 0
	c.queued += len(s.data)
	if done {
		s.source.Close()
		s.source = nil
		c.sources--
	}
	return done || len(s.data) > 0
}

// write returns how much of p the socket took. If that is not all, c is full.
func (c *Conn) write(p []byte) int {
	if len(p) == 0 || c.full {
		return 0
	}
	n, err := unix.Write(c.fd, p)
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Write(c.fd, p)
	}
	n = max(n, 0)
	c.bytesOut.Add(uint64(n))
	c.full = n < len(p)
	switch {
	case err != nil && !errors.Is(err, unix.EAGAIN):
		c.abort(os.NewSyscallError("write", err))
	case c.full && !c.watched:
		c.watched = true
		if err := c.loop.server.watcher.add(c); err != nil {
			c.abort(err)
		}
	}
	return n
}

func (c *Conn) unwatch() {
	if c.watched {
		c.watched = false
		c.loop.server.watcher.remove(c)
	}
}

func (c *Conn) dropOutput() {
	c.unwatch()
	for i := range c.backlog {
		s := &c.backlog[i]
		c.loop.outputs.put(&s.data)
		if s.source != nil {
			s.source.Close()
		}
	}
	c.output = output{}
}
