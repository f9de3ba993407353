package lazyqueue

import (
	"time"

	"github.com/stowmq/stowmq/internal/store"
)

// This file is for requeues of deliveries that another replica made, while that led.

// Replicated tells whether the queue was made by NewReplicated. Only then does a
// Place outlast the Queue: a restart may give an unconfirmed message's to another.
func (q *Queue) Replicated() bool { return q.replicated }

// InheritedAt returns when a replicated queue was made, if it has a backoff and
// ready messages that may have been out with consumers, whose requeues could still
// be on their way. Otherwise it returns the zero time.
func (q *Queue) InheritedAt() time.Time {
	q.lock()
	defer q.mu.Unlock()
	if !q.replicated || !q.settings.Load().Backoff.isOn() {
		return time.Time{}
	}
	for i := range q.lanes {
		l := &q.lanes[i]
		if first, ok := l.ready.First(); ok && first < l.delivered {
			return *q.replicatedAt
		}
	}
	return time.Time{}
}

// RequeueAt gives the answer Requeue or Fail to a delivery that is no longer held,
// and that showed so many attempts. It does nothing unless the message is ready and
// still has that count, so a requeue that is repeated counts once. It may wait for the disk.
func (q *Queue) RequeueAt(p Place, attempts uint32, answer Answer) {
	if !q.replicated || int(p.Lane) >= len(q.lanes) {
		return
	}
	l := &q.lanes[p.Lane]
	applies := func() bool { return !q.deleted && l.ready.Contains(p.Seq) && l.attempts[p.Seq].Count == attempts }
	q.lock()
	worthReading := applies()
	q.mu.Unlock()
	if !worthReading {
		return
	}
	reader := store.NewReader()
	defer reader.Close()
	entry, err := reader.Read(l.stream, p.Seq)
	if err != nil {
		return // it has gone since, or its delivery will report the damage
	}
	q.lock()
	defer q.unlock()
	if applies() {
		q.requeue(q.remove(l, p.Seq, uint32(len(entry.Body))), answer)
		q.advance()
	}
}
