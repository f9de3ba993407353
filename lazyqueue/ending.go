package lazyqueue

import (
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
)

// This file says how a message has ended. A queue tells that to its streams with every
// settle, and they keep the message if they have limits of retention.

// endingOf returns the ending of a message that is about to be settled. A delivery
// that a crash has cut short was never returned, so there may have been more deliveries.
func (q *Queue) endingOf(ref Ref, outcome retention.Outcome) retention.Ending {
	ending := retention.Ending{Outcome: outcome, Deliveries: q.lanes[ref.lane].attempts[ref.seq].Count}
	if outcome == retention.Acked {
		ending.Deliveries++
	}
	return ending
}

// deadLetterOf takes a message that has just died, and has been returned so often.
func deadLetterOf(ref Ref, reason Reason, returns uint32) DeadLetter {
	if reason == Rejected || reason == DeliveryLimit { // it has died of a delivery
		returns++
	}
	return DeadLetter{Ref: ref, Reason: reason, deliveries: returns}
}

// ending is that of a dead letter, whose copy has gone on or not.
func (d DeadLetter) ending(isPassedOn bool) retention.Ending {
	cause := [Reasons]retention.Cause{
		Rejected: retention.Rejected, Expired: retention.TimeToLive, Overflowed: retention.MaxLength, DeliveryLimit: retention.DeliveryLimit,
	}
	ending := retention.Ending{Outcome: retention.Dropped, Cause: cause[d.Reason], Deliveries: d.deliveries}
	if isPassedOn {
		ending.Outcome = retention.DeadLettered
	} else if d.Reason == Expired {
		ending.Outcome = retention.Expired
	}
	return ending
}

func (q *Queue) retained() (total store.Retained) {
	for i := range q.lanes {
		total.Add(q.lanes[i].stream.Retained())
	}
	return total
}
