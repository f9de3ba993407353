package lazyqueue

import (
	"math"
	"time"

	"github.com/stowmq/stowmq/internal/codec"
)

// maxDeathsPerPass bounds the time for which a mass expiry holds the lock, and
// with it an event loop.
const maxDeathsPerPass = 2048

// never is the deadline of what has none.
const never = math.MaxInt64

// headPass is the state of one pass over the queue's head.
type headPass struct {
	settings *Settings
	nowMS    int64
	deaths   int
	sorted   int
	// due is when the queue must look again, in unix ms.
	due int64
	// waiting is set if a delivery or an expiry has had to be left for the next
	// resume. Either may bring the queue within its limit, so trimming waits too.
	waiting bool
}

func (q *Queue) beginPass() headPass {
	q.collectArrivals()
	t := headPass{settings: q.settings.Load(), due: never}
	if q.waiting.Count > 0 {
		q.endWaits(&t)
	}
	return t
}

// now reads the clock at most once, and never for a queue without deadlines.
func (t *headPass) now() int64 {
	if t.nowMS == 0 {
		t.nowMS = time.Now().UnixMilli()
	}
	return t.nowMS
}

func (t *headPass) deadline(arrived, messageTTL int64) int64 {
	deadline := int64(never)
	if messageTTL != codec.NoTTL {
		deadline = arrived + messageTTL
	}
	if t.settings.MessageTTL != Unlimited {
		deadline = min(deadline, arrived+t.settings.MessageTTL)
	}
	return deadline
}

func (t *headPass) hasPassed(deadline int64) bool { return deadline != never && deadline <= t.now() }

// advance does all that the queue's state calls for. Delivery comes first:
// a message that finds a consumer waiting is never counted against a limit.
func (q *Queue) advance() {
	// A closed queue still counts arrivals: its gate is in force for the last dead letters.
	t := q.beginPass()
	if q.deleted {
		return
	}
	if q.stream != nil {
		q.advanceStream(&t)
		return
	}
	q.dispatch(&t)
	q.finishPass(&t)
}

func (q *Queue) finishPass(t *headPass) {
	deaths := t.deaths
	q.expire(t)
	if q.trim(t) {
		q.expire(t) // the new head has a deadline of its own
	}
	if t.deaths > deaths && q.ready.Count > 0 && len(q.consumers.waiting) > 0 {
		t.due = t.now() // the dead may have been what kept these consumers idle
	}
	q.wakeAt(t.due)
}

// mustPause tells whether the head has to stay as it is for now, and sees to
// it that the queue is woken when that is over.
func (q *Queue) mustPause(t *headPass) bool {
	if t.deaths >= maxDeathsPerPass {
		t.due = t.now()
		return true
	}
	return q.dead.stopsQueue()
}

// take hands out the next message that has not expired.
func (q *Queue) take(t *headPass, d *Delivery) outcome {
	for !q.mustPause(t) {
		l, seq, result := q.next(t)
		if result == again {
			continue
		} else if result != found {
			return result
		}
		e, result := q.read(l, seq)
		if result == again {
			continue
		} else if result != found {
			return result
		}
		if !q.mayDeliver(l, seq) {
			return none
		}
		seen := l.mayHaveBeenSeen(seq)
		ref := q.remove(l, seq, uint32(len(e.Body)))
		// Sparing fresh messages is what lets a TTL of 0 reach a waiting consumer.
		if (seq < l.fresh || d.consumer == nil) && t.hasPassed(t.deadline(e.Time, e.TTL)) {
			t.deaths++
			q.markDead(ref, Expired)
			continue
		}
		d.Ref, d.Route, d.Props, d.Body, d.Block = ref, e.Route, e.Props, e.Body, e.Block
		d.Redelivered, d.Attempts = seen, 0
		if seen {
			d.Attempts = q.shownAttempts(l, seq)
			q.totals.Redelivered++
		} else {
			l.noteDelivered(seq)
		}
		q.held.add(1, int64(ref.size))
		q.endTurn(l, seq)
		return found
	}
	return later
}

// expire ends the messages at the head of each priority whose time is up.
func (q *Queue) expire(t *headPass) {
	for priority := q.top; priority >= 0 && q.ready.Count > 0; priority-- {
		for q.mayExpire(t, priority) && !q.mustPause(t) {
			l, result := q.frontOf(priority)
			if result == found {
				result = q.peek(l)
			}
			if result == again {
				continue
			} else if result != found {
				t.waiting = t.waiting || result == later
				break
			}
			if deadline := t.deadline(l.head.time, l.head.ttl); deadline > t.now() {
				t.due = min(t.due, deadline)
				break
			}
			t.deaths++
			q.markDead(q.remove(l, l.head.seq, l.head.size), Expired)
		}
	}
}

// mayExpire keeps queues that use no TTL from reading their heads.
func (q *Queue) mayExpire(t *headPass, priority int) bool {
	for i := range lanesPerPriority {
		l := &q.lanes[priority*lanesPerPriority+i]
		if first, ok := l.ready.First(); ok && (first < l.tail.ExpiringEnd || t.settings.MessageTTL != Unlimited) {
			return true
		}
	}
	return false
}

// trim drops the head until the queue is within its length limit, and tells
// whether it dropped anything.
func (q *Queue) trim(t *headPass) bool {
	before := t.deaths
	for t.settings.Overflow == DropHead && t.settings.exceededBy(q.ready) && !t.waiting && !q.mustPause(t) {
		l, result := q.front(t)
		if result == found {
			result = q.peek(l)
		}
		if result == again {
			continue
		} else if result != found {
			break
		}
		reason := Overflowed
		if t.hasPassed(t.deadline(l.head.time, l.head.ttl)) {
			reason = Expired
		}
		t.deaths++
		q.endTurn(l, l.head.seq)
		q.markDead(q.remove(l, l.head.seq, l.head.size), reason)
	}
	return t.deaths > before
}

// wakeAt has the queue woken by due at the latest. A timer that is set earlier
// is left alone, since a needless wake is cheaper than a reset per publish.
func (q *Queue) wakeAt(due int64) {
	if due == never || q.timerDue != 0 && q.timerDue <= due {
		return
	}
	q.timerDue = due
	wait := time.Until(time.UnixMilli(due))
	if q.timer == nil {
		q.timer = time.AfterFunc(wait, q.onTimer)
	} else {
		q.timer.Reset(wait)
	}
}

func (q *Queue) onTimer() {
	q.lock()
	q.timerDue = 0
	q.mu.Unlock()
	q.resume()
}
