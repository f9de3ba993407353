package lazyqueue

import (
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
)

// Answer is what becomes of a held message.
type Answer uint8

// The answers.
const (
	// Ack settles it.
	Ack Answer = iota
	// AutoAck settles it on behalf of a client that does not acknowledge.
	AutoAck
	// Reject dead-letters or drops it.
	Reject
	// Requeue returns it to its place, perhaps after a backoff, and counts
	// towards a delivery limit. It stands for a consumer that hands it back.
	Requeue
	// Fail is Requeue for a consumer that has failed at it, or has been lost.
	Fail
	// Restore returns a message that no client has processed to its place.
	Restore
	// Remove settles a message that no client has processed, and counts it nowhere.
	Remove
)

// Answer ends the hold on messages. The consumer is the one that they were
// delivered to, or nil if they came from Get or Withdraw; if it shares a Credit,
// call its outlet's Refill afterwards. Acks, removals, and rejects that need no
// dead-lettering are added to b, so that they can be part of a larger atomic
// group. The caller must commit b, which is what frees their keys.
func (q *Queue) Answer(b *store.Batch, c *Consumer, answer Answer, refs []Ref) {
	if c != nil && c.shared != nil {
		c.outlet.repay(c.shared, len(refs))
	}
	q.lock()
	defer q.unlock()
	if q.stream != nil {
		q.answerStream(c, answer, len(refs))
		return
	}
	// Acks still count, since a crash can undo a delete that is not yet durable.
	if q.deleted && answer != Ack && answer != Remove {
		return
	}
	switch answer {
	case Ack:
		q.totals.Acked += uint64(len(refs))
		q.settleHeld(b, refs, retention.Acked)
	case AutoAck:
		q.totals.AutoAcked += uint64(len(refs))
		q.settleHeld(b, refs, retention.Acked)
	case Remove:
		q.settleHeld(b, refs, retention.Removed)
	case Reject:
		for _, ref := range refs {
			q.unhold(ref)
			q.markDeadIn(b, ref, Rejected)
		}
	case Requeue, Fail:
		for _, ref := range refs {
			q.unhold(ref)
			q.requeue(ref, answer)
		}
	case Restore:
		for _, ref := range refs {
			q.unhold(ref)
			q.putBack(ref)
		}
	}
	if c != nil {
		c.held -= len(refs)
		q.consumers.enlist(c)
		if c.yielding {
			q.reviewSingleActive()
		}
	}
	// A keyRelease advances the queue, when the keys are free to have their turn.
	if (q.ready.Count > 0 || q.waiting.Count > 0) && q.after.keyRelease == nil {
		q.advance()
	}
}

// settleHeld takes consecutive messages together, unless it must look at each one's key or attempts.
func (q *Queue) settleHeld(b *store.Batch, refs []Ref, outcome retention.Outcome) {
	for len(refs) > 0 {
		first, count := refs[0], 1
		if l := &q.lanes[first.lane]; q.groups == nil && len(l.attempts) == 0 {
			bytes := int64(first.size)
			for ; count < len(refs) && refs[count].lane == first.lane && refs[count].seq == first.seq+uint64(count); count++ {
				bytes += int64(refs[count].size)
			}
			q.held.add(-int64(count), -bytes)
			b.End(l.stream, first.seq, uint64(count), bytes, q.endingOf(first, outcome))
		} else {
			q.unhold(first)
			q.settle(b, first, q.endingOf(first, outcome))
		}
		refs = refs[count:]
	}
}
