package lazyqueue

import (
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
)

// This file moves messages between states, and keeps the counts and the groups in step.

// collectArrivals makes ready whatever has been committed to the queue's streams.
func (q *Queue) collectArrivals() {
	for i := 0; i < len(q.lanes); i += lanesPerPriority {
		persistent, transient := &q.lanes[i], &q.lanes[i+1]
		// The two tails must be of one moment. Otherwise a commit under way
		// could show a transient message without the persistent one before it.
		p, t := persistent.stream.Tail(), transient.stream.Tail()
		for t.End != transient.tail.End {
			again := persistent.stream.Tail()
			if again.End == p.End {
				break
			}
			p, t = again, transient.stream.Tail()
		}
		persistent.fresh, transient.fresh = persistent.tail.End, transient.tail.End
		q.extend(persistent, p)
		q.extend(transient, t)
	}
	if q.groups != nil && len(q.lanes) > lanesPerPriority {
		q.catchUpLanes()
	}
}

// extend tells whether anything has arrived.
func (q *Queue) extend(l *lane, tail store.Tail) bool {
	if tail.End <= l.tail.End {
		return false
	}
	if q.groups != nil {
		q.groups.lanes[l.index].unsorted.Add(l.tail.End, tail.End)
	}
	count, bytes := int64(tail.End-l.tail.End), tail.Bytes-l.tail.Bytes
	l.ready.Add(l.tail.End, tail.End)
	l.readyBytes += bytes
	l.tail = tail
	q.noteReady(l, count, bytes)
	q.totals.Published += uint64(count)
	return true
}

// catchUpLanes collects arrivals until all priorities are as of one moment.
// Otherwise a commit under way could show a key's message without one of
// another priority before it. Publishers wait for the queue's lock, so this ends.
func (q *Queue) catchUpLanes() {
	for moved := true; moved; {
		moved = false
		for i := range q.lanes {
			l := &q.lanes[i]
			moved = q.extend(l, l.stream.Tail()) || moved
		}
	}
}

func (q *Queue) noteReady(l *lane, count, bytes int64) {
	q.ready.add(count, bytes)
	if count > 0 {
		q.top = max(q.top, int(l.index)/lanesPerPriority)
	}
}

// removeRange returns how many of the messages were ready. The size of damaged
// ones is an estimate, whose error ends when the lane is next empty.
func (q *Queue) removeRange(l *lane, first, end uint64, bytes int64) int64 {
	count := int64(l.ready.Remove(first, end))
	if l.hasOvertaken() {
		l.overtaken.Remove(first, end)
	}
	if bytes > l.readyBytes || l.isEmpty() {
		bytes = l.readyBytes
	}
	l.readyBytes -= bytes
	q.ready.add(-count, -bytes)
	return count
}

// unhold ends the hold on a message.
func (q *Queue) unhold(ref Ref) {
	q.held.add(-1, -int64(ref.size))
	if q.groups != nil {
		q.groups.answered(ref)
	}
}

// remove takes a message out of the ready state.
func (q *Queue) remove(l *lane, seq uint64, size uint32) Ref {
	q.removeRange(l, seq, seq+1, int64(size))
	if q.groups != nil {
		q.groups.depart(Place{l.index, seq})
	}
	return Ref{seq: seq, size: size, lane: l.index}
}

// restore makes a message ready again, in its original place.
func (q *Queue) restore(ref Ref) {
	l := &q.lanes[ref.lane]
	l.ready.Add(ref.seq, ref.seq+1)
	l.readyBytes += int64(ref.size)
	q.noteReady(l, 1, int64(ref.size))
	if q.groups != nil {
		q.groups.restore(ref.Place())
	}
}

// settle ends the life of a message that is not ready.
func (q *Queue) settle(b *store.Batch, ref Ref, ending retention.Ending) {
	l := &q.lanes[ref.lane]
	b.End(l.stream, ref.seq, 1, int64(ref.size), ending)
	l.forgetAttempts(ref.seq)
	if q.groups != nil {
		q.freeKey(b, ref)
	}
}
