package lazyqueue

import (
	"errors"

	"github.com/stowmq/stowmq/internal/store"
)

// cursor reads under the queue's lock, and lets go of its block when that is dropped.
type cursor struct {
	store.Cursor
	reading bool // it may pin a block
}

// head is what scheduling needs of a lane's first ready message. Keeping it
// spares a cold queue a read each time that something is published to it.
type head struct {
	seq   uint64
	order uint64
	time  int64
	ttl   int64
	size  uint32
	known bool
	// timestamp is the message's property, or 0. It is read only when someone asks.
	timestamp    uint64
	hasTimestamp bool // timestamp has been read
}

// outcome is the result of looking for a message.
type outcome uint8

const (
	found outcome = iota
	// none: there is no ready message.
	none
	// later: it is on its way from the disk, and resume will follow.
	later
	// again: the ready messages have changed.
	again
)

// read returns a ready message. The entry is valid until the lane's next read or
// the queue's unlock.
func (q *Queue) read(l *lane, seq uint64) (*store.Entry, outcome) {
	l.needReader()
	entry, err := q.readWith(&l.cursor, l, seq)
	switch {
	case err == nil:
		return entry, found
	case errors.Is(err, store.ErrCold):
		return nil, later
	default:
		return nil, q.failToRead(l, seq, err)
	}
}

func (q *Queue) readWith(c *cursor, l *lane, seq uint64) (*store.Entry, error) {
	if !c.reading {
		c.reading = true
		q.after.reading = append(q.after.reading, c)
	}
	return c.Read(l.stream, seq, (*readWaiter)(q))
}

func (q *Queue) failToRead(l *lane, seq uint64, err error) outcome {
	if q.replicated { // another replica can deliver it, in its turn
		q.after.dropped[Unreadable]++
		return later
	}
	q.skipDamage(l, seq, err)
	return again
}

// skipDamage lets the queue flow past damage. The messages are not
// settled, so that their file is kept and a repair can name them.
func (q *Queue) skipDamage(l *lane, seq uint64, err error) {
	end, bytes := seq+1, int64(0)
	if damage, ok := errors.AsType[*store.DamageError](err); ok {
		end, bytes = max(end, damage.End), damage.Bytes
	}
	if q.groups != nil {
		q.groups.skip(l, seq, end)
	}
	q.after.dropped[Unreadable] += uint32(q.removeRange(l, seq, end, bytes))
}

// peek makes l.head describe the first ready message of a lane that has one.
func (q *Queue) peek(l *lane) outcome {
	seq, _ := l.ready.First()
	if l.reader != nil && l.head.known && l.head.seq == seq {
		return found
	}
	e, result := q.read(l, seq)
	if result == found {
		l.head = head{seq: seq, order: e.Order, time: e.Time, ttl: e.TTL, size: uint32(len(e.Body)), known: true}
	}
	return result
}

// frontOf returns the lane that holds the oldest ready message of a priority.
func (q *Queue) frontOf(priority int) (*lane, outcome) {
	persistent, transient := &q.lanes[priority*lanesPerPriority], &q.lanes[priority*lanesPerPriority+1]
	switch {
	case transient.isEmpty() && persistent.isEmpty():
		return nil, none
	case transient.isEmpty():
		return persistent, found
	case persistent.isEmpty():
		return transient, found
	}
	return q.older(persistent, transient)
}

// older returns that one of two lanes, neither of them empty, whose first ready message came first.
func (q *Queue) older(a, b *lane) (*lane, outcome) {
	if result := q.peek(a); result != found {
		return nil, result
	}
	if result := q.peek(b); result != found {
		return nil, result
	}
	if b.head.order < a.head.order {
		return b, found
	}
	return a, found
}

// front returns the lane that holds the queue's next message.
func (q *Queue) front(t *headPass) (*lane, outcome) {
	l, result := q.frontOf(q.top)
	for result == none && q.top > 0 {
		q.top--
		l, result = q.frontOf(q.top)
	}
	if q.top > 0 && result == found && t.settings.TwoPriorities {
		return q.highOrNormal(l)
	}
	return l, result
}

// next returns the message whose turn it is to be delivered.
func (q *Queue) next(t *headPass) (l *lane, seq uint64, result outcome) {
	if q.groups != nil {
		return q.nextOfFreeKey(t)
	}
	l, result = q.front(t)
	if result == found {
		seq, _ = l.ready.First()
	}
	return l, seq, result
}
