package topology

import "github.com/stowmq/stowmq/internal/model/policy"

// MaxPriority returns the highest of the priorities, counted from 0, that the queue
// stores apart.
func (q *Queue) MaxPriority() uint8 {
	if q.HasTwoPriorities() {
		return 1
	}
	return policy.MaxPriority(q.Arguments.Table())
}

// HasTwoPriorities is policy.HasTwoPriorities for a record. The first release
// stored such a queue's messages under one priority, which is now the normal one.
// A holding queue has only the order of its due times.
func (q *Queue) HasTwoPriorities() bool {
	return !q.IsHolding() && policy.HasTwoPriorities(q.Type, q.Arguments.Table())
}
