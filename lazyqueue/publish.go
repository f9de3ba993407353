package lazyqueue

import (
	"sync/atomic"
	"time"
)

// Publishing takes several steps, so that one write can serve many queues and
// one lock many messages: BeginPublish, Admit each message if the queue has a
// length limit, commit the messages to their Stream, and EndPublishes.

// publishGate counts the publishes that are under way, and is shut by Retire.
// Both are in one word, so that no publish can slip in between Retire finding
// that there is none and its shutting the gate. The word also tells whether the queue rests.
type publishGate struct{ state atomic.Int64 }

const (
	gateShut    = 1 << 62
	gateResting = 1 << 61
)

func (g *publishGate) shut()            { g.state.Or(gateShut) }
func (g *publishGate) shutIfIdle() bool { return g.state.CompareAndSwap(0, gateShut) }

// BeginPublish returns false if the queue is retired. Otherwise the queue will
// have whatever the caller commits to its streams before EndPublishes.
func (q *Queue) BeginPublish() bool {
	for {
		state := q.publishes.state.Load()
		if state&gateShut != 0 {
			return false
		}
		if q.publishes.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

// EndPublishes is Arrived for a caller that has begun count publishes.
func (q *Queue) EndPublishes(count int, reserved Amount) {
	q.lock()
	defer q.unlock()
	q.endPublishes(count, reserved)
}

func (q *Queue) endPublishes(count int, reserved Amount) {
	q.reserved.add(-reserved.Count, -reserved.Bytes)
	q.advance()
	// Under the lock, or a consumer could empty the queue and yet fail to delete it if-empty.
	q.publishes.state.Add(-int64(count))
}

// AwaitPublishes waits until those that began before Retire have ended.
func (q *Queue) AwaitPublishes() {
	// They rarely outlast the first look, so polling spares each publish a wake.
	for pause := 50 * time.Microsecond; q.publishes.state.Load()&^(gateShut|gateResting) > 0; pause = min(2*pause, 10*time.Millisecond) {
		time.Sleep(pause)
	}
}

// Gated tells whether the queue may refuse a publish.
func (q *Queue) Gated() bool {
	s := q.settings.Load()
	return s.Overflow != DropHead && (s.MaxLength != Unlimited || s.MaxBytes != Unlimited)
}

// Admit reserves room for a message in a gated queue. If the queue is full it
// returns false, unless ignoreLimit is set.
func (q *Queue) Admit(size int, ignoreLimit bool) bool {
	q.lock()
	defer q.mu.Unlock()
	if !ignoreLimit && !q.fits(size) {
		return false
	}
	q.reserved.add(1, int64(size))
	return true
}

// AdmitConfirmed is Admit for a message whose publisher can no longer be told of
// a refusal. It passes the limit, unless the queue dead-letters what it refuses.
func (q *Queue) AdmitConfirmed(size int) bool {
	s := q.settings.Load()
	return q.Admit(size, s.Overflow != RejectPublishDeadLetter || !s.DeadLetter)
}

// Fits tells whether Admit would succeed at this moment.
func (q *Queue) Fits(size int) bool {
	q.lock()
	defer q.mu.Unlock()
	return q.fits(size)
}

func (q *Queue) fits(size int) bool {
	wanted := q.ready
	wanted.add(q.reserved.Count+1, q.reserved.Bytes+int64(size))
	return !q.settings.Load().exceededBy(wanted)
}

// Arrived makes committed messages ready and delivers what it can. The caller
// gives back the room that Admit reserved for it.
func (q *Queue) Arrived(reserved Amount) { q.EndPublishes(0, reserved) }
