package netio

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// minTopUp is the least new input that is copied behind a carried frame in
	// the hope of completing it.
	minTopUp = 2 << 10
	// pausedSlack is what a paused connection may carry beyond MaxCarry: the
	// read that it paused in, and one that the poller had already reported.
	pausedSlack = 2 * readSize
	// probeInterval is how often a connection that is not being read is checked
	// for a peer that has gone.
	probeInterval = time.Second
)

// input is the reading half of a [Conn].
type input struct {
	carry   []byte // read but not consumed; nil when there is none
	paused  bool
	resumed bool // carry is to be offered before anything more is read
	muted   bool // the poller is not reporting input
}

// Pause stops OnData calls and reading, so that TCP holds the peer back.
// Output and OnWake carry on. A peer that resets the connection, or fails the
// keep-alive probes, still closes it; one that closes in good order is seen
// after Resume, once its input has been offered.
func (c *Conn) Pause() {
	if !c.paused {
		c.paused = true
		c.needTurn()
	}
}

// Resume undoes Pause. Unconsumed input is offered again after the current
// callback has returned.
func (c *Conn) Resume() {
	if c.paused {
		c.paused, c.resumed = false, true
		c.post(eventTurn)
	}
}

func (c *Conn) wantsInput() bool { return c.phase == phaseOpen && !c.paused }

// receive offers the handler what is carried followed by fresh, and carries
// what is left.
func (c *Conn) receive(fresh []byte) {
	c.resumed = false
	if len(c.carry) > 0 {
		fresh = c.offerCarry(fresh)
	}
	if len(fresh) > 0 && c.wantsInput() {
		fresh = fresh[c.handler.OnData(fresh):]
	}

	limit := c.loop.server.opts.MaxCarry
	if c.paused || c.resumed {
		limit += pausedSlack
	}
	switch left := len(c.carry) + len(fresh); {
	case left == 0 || c.phase != phaseOpen:
		c.loop.carries.put(&c.carry)
	case left > limit:
		c.abort(fmt.Errorf("%w: the limit is %d bytes", ErrCarryLimit, c.loop.server.opts.MaxCarry))
	default:
		if c.carry == nil {
			c.carry = c.loop.carries.get()
		}
		c.carry = append(c.carry, fresh...)
	}
}

// offerCarry tops the carry up from fresh, in doubling steps, until the handler
// has got past the carried bytes. It returns the rest of fresh, which can then
// be parsed where it lies.
func (c *Conn) offerCarry(fresh []byte) []byte {
	for copied := 0; ; {
		if !c.wantsInput() {
			return fresh[copied:]
		}
		step := min(max(len(c.carry), minTopUp), len(fresh)-copied)
		c.carry = append(c.carry, fresh[copied:copied+step]...)
		copied += step

		consumed := c.handler.OnData(c.carry)
		left := len(c.carry) - consumed
		if left <= copied && copied < len(fresh) {
			c.carry = c.carry[:0]
			return fresh[copied-left:]
		}
		if consumed > 0 {
			c.carry = c.carry[:copy(c.carry, c.carry[consumed:])]
		}
		if copied == len(fresh) {
			return nil
		}
	}
}

// updateReading tells the poller whether input is wanted.
func (c *Conn) updateReading() {
	mute := c.phase == phaseOpen && (c.paused || c.resumed || c.overloaded())
	if mute == c.muted || c.phase >= phaseClosing {
		return
	}
	c.muted = mute
	if err := setReadInterest(c.loop.poller, c.fd, !mute); err != nil {
		c.abort(err)
	} else if mute && c.due.IsZero() {
		c.setTimer(probeInterval)
	}
}

// probePeer closes the connection if the kernel has given up on the peer. The
// poller does not always say so while input is muted, and never through TLS.
func (c *Conn) probePeer() {
	var err error
	if c.bridge != nil {
		err = c.bridge.checkPeer()
	} else {
		err = checkPeer(c.fd)
	}
	if err != nil {
		c.abort(err)
		return
	}
	c.setTimer(probeInterval)
}

func checkPeer(fd int) error {
	if _, err := unix.Getpeername(fd); err != nil {
		return fmt.Errorf("peer has gone: %w", err)
	}
	return nil
}
