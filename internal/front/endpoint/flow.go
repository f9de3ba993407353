package endpoint

import "sync/atomic"

const (
	// maxUnsent is how much output a client may leave unread before we stop
	// reading from it. Deliveries stop far below this, so that a client that
	// reads only between its writes is not deadlocked.
	maxUnsent = 8 << 20
	// lightRead is the most that a connection may publish in one read without
	// first asking whether the log is behind. So a trickle of publishes does not
	// queue up with a flood.
	lightRead = 16 << 10
	// maxConfirmRuns bounds the answers that wait behind a slow sync or a slow
	// node. Publishes that are refused or routed nowhere add to them without
	// filling the log.
	maxConfirmRuns = 1 << 16
	// alarmGrace is how much a client may still send once it has been told of an alarm. See ExpectPause.
	alarmGrace = 1 << 20
)

// A Stall is why a connection is not reading. Its next frame stays unread and
// TCP holds the client back, so a stall needs no buffer.
type Stall uint8

// The stalls.
const (
	NotStalled Stall = iota
	UntilChannelIdle
	UntilAllIdle // and every publish is answered
	UntilAlarmClears
	UntilLogCatchesUp
	UntilOutputDrains
)

type flow struct {
	stall    Stall
	channel  *Channel // for UntilChannelIdle
	caughtUp logWaiter
	// graceEnd is the count of bytes read up to which an alarm does not stall it.
	graceEnd uint64
}

// logWaiter tells the wake of a log that has caught up from a connection's other wakes.
type logWaiter struct {
	socket Socket
	woken  atomic.Bool
}

func (w *logWaiter) Wake() {
	w.woken.Store(true)
	w.socket.Wake()
}

// Stall tells why the connection is not reading.
func (c *Conn) Stall() Stall { return c.flow.stall }

func (c *Conn) stall(why Stall, ch *Channel) {
	c.flow.stall, c.flow.channel = why, ch
	c.socket.Pause()
}

// StallIfBusy stalls, and returns true, if the channel has an operation under way.
func (ch *Channel) StallIfBusy() bool {
	if ch.busy == 0 {
		return false
	}
	ch.conn.stall(UntilChannelIdle, ch)
	return true
}

// StallUnlessIdle stalls, and returns true, if any operation or publish is unanswered.
func (c *Conn) StallUnlessIdle() bool {
	if c.isIdle() {
		return false
	}
	c.stall(UntilAllIdle, nil)
	return true
}

// stallUntilAnswered is StallUnlessIdle that also counts what this read has published.
func (c *Conn) stallUntilAnswered() bool {
	c.commit()
	c.sendConfirms() // what is left waits for the disk, whose wake ends the stall
	return c.StallUnlessIdle()
}

func (c *Conn) stallIfLogIsBehind() {
	if c.flow.stall != NotStalled {
		return
	}
	c.flow.caughtUp.woken.Store(false)
	if c.logIsBehind(&c.flow.caughtUp) {
		c.stall(UntilLogCatchesUp, nil)
	}
}

// MayPublish is asked where a publish begins, with the size of the input that
// is left. If the answer is no, the connection has stalled.
func (ch *Channel) MayPublish(input int) bool {
	loop := ch.conn.loop
	return loop.admitted && !loop.batch.isFull() || ch.admit(input)
}

// ExpectPause says that the protocol has just told a publishing client to wait for the end of an alarm.
// The publishes that were on their way are still taken, up to a limit. A stall at the first of them would keep
// the connection's acks from being read, and those may be what ends the alarm.
func (c *Conn) ExpectPause() { c.flow.graceEnd = c.socket.BytesIn() + alarmGrace }

func (ch *Channel) admit(input int) bool {
	c := ch.conn
	c.commit()
	switch alarm := c.server.options.Alarms.Reason(); {
	case ch.unconfirmed.runs() > maxConfirmRuns:
		c.stall(UntilAllIdle, nil)
	case alarm != "" && c.socket.BytesIn() >= c.flow.graceEnd:
		c.protocol.Blocked(alarm)
		c.stall(UntilAlarmClears, nil)
	case input > lightRead:
		c.stallIfLogIsBehind()
	}
	c.loop.admitted = c.flow.stall == NotStalled
	return c.loop.admitted
}

func (c *Conn) resumeIfAble() {
	f := &c.flow
	if f.stall == NotStalled || !c.closed && !c.stallIsOver() {
		return
	}
	if f.stall == UntilAlarmClears && !c.closed {
		c.protocol.Blocked("")
	}
	f.stall, f.channel = NotStalled, nil
	c.socket.Resume()
}

func (c *Conn) stallIsOver() bool {
	switch f := &c.flow; f.stall {
	case UntilChannelIdle:
		return f.channel.busy == 0
	case UntilAllIdle:
		return c.isIdle()
	case UntilAlarmClears:
		return c.server.options.Alarms.Reason() == ""
	case UntilLogCatchesUp:
		return f.caughtUp.woken.Load()
	default:
		return !c.socket.Congested()
	}
}
