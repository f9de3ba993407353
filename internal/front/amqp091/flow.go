package amqp091

import (
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/netio"
)

const (
	// maxUnsent is how much output a client may leave unread before we stop
	// reading from it. Deliveries stop far below this, so that a client that
	// reads only between its writes is not deadlocked.
	maxUnsent = 8 << 20
	// lightRead is the most that a connection may publish in one turn without
	// first asking whether the log is behind. So a trickle of publishes does not
	// queue up with a flood.
	lightRead = 16 << 10
	// maxConfirmRuns bounds the answers that wait behind a slow sync or a slow
	// node. Publishes that are refused or routed nowhere add to them without
	// filling the log.
	maxConfirmRuns = 1 << 16
)

// A stall is why a connection is not reading. Its next frame stays unread and
// TCP holds the client back, so a stall needs no buffer.
type stall uint8

const (
	notStalled stall = iota
	untilChannelIdle
	untilAllIdle // and every publish is answered
	untilAlarmClears
	untilLogCatchesUp
	untilOutputDrains
)

type flow struct {
	stalled stall
	channel *channel // for untilChannelIdle
	written logWaiter
}

// logWaiter tells the wake of a log that has caught up from a connection's other wakes.
type logWaiter struct {
	socket *netio.Conn
	woken  atomic.Bool
}

func (w *logWaiter) Wake() {
	w.woken.Store(true)
	w.socket.Wake()
}

func (c *connection) stall(why stall, ch *channel) {
	c.flow.stalled, c.flow.channel = why, ch
	c.socket.Pause()
}

func (c *connection) stallIfLogIsBehind() bool {
	if c.flow.stalled != notStalled {
		return true
	}
	if c.flow.written.woken.Store(false); !c.isAhead(&c.flow.written) {
		return false
	}
	c.stall(untilLogCatchesUp, nil)
	return true
}

// isAhead tells whether the log, or a queue that the turn has forwarded to, is
// behind. If so, w is woken when it has caught up.
func (c *connection) isAhead(w *logWaiter) bool {
	for _, receipt := range c.turn.receipts {
		if receipt.Congested(w) {
			return true
		}
	}
	return c.store.Congested(w)
}

// mayPublish is asked before the first publish of a turn, with the size of the
// input that is left. If the answer is no, the connection has stalled.
func (ch *channel) mayPublish(input int) bool {
	c := ch.conn
	if ch.confirms.Runs()+len(ch.forwarded.runs) > maxConfirmRuns {
		c.stall(untilAllIdle, nil)
		return false
	}
	if reason := c.server.options.Alarms.Reason(); reason != "" {
		if c.login.wantsBlocked {
			c.send(0, &amqp.ConnectionBlocked{Reason: reason})
		}
		c.stall(untilAlarmClears, nil)
		return false
	}
	return input <= lightRead || !c.stallIfLogIsBehind()
}

func (c *connection) resumeIfAble() {
	f := &c.flow
	if f.stalled == notStalled || c.state == running && !c.stallIsOver() || c.state == opening {
		return
	}
	if f.stalled == untilAlarmClears && c.state == running && c.login.wantsBlocked {
		c.send(0, &amqp.ConnectionUnblocked{})
	}
	f.stalled, f.channel = notStalled, nil
	c.socket.Resume()
}

func (c *connection) stallIsOver() bool {
	switch f := &c.flow; f.stalled {
	case untilChannelIdle:
		return !f.channel.busy
	case untilAllIdle:
		return c.busy == 0 && len(c.confirming) == 0
	case untilAlarmClears:
		return c.server.options.Alarms.Reason() == ""
	case untilLogCatchesUp:
		return f.written.woken.Load()
	default:
		return !c.socket.Congested()
	}
}
