package queue

import (
	"context"
	"math"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Room is what a queue can take before its length limit would refuse or drop a message.
type Room struct{ left lazyqueue.Amount }

// EmptyRoom returns the room of a queue that holds nothing.
func EmptyRoom(limits *policy.QueueOptions) *Room {
	r := &Room{lazyqueue.Amount{Count: math.MaxInt64, Bytes: math.MaxInt64}}
	if limits.MaxLength != policy.Unset {
		r.left.Count = limits.MaxLength
	}
	if limits.MaxBytes != policy.Unset {
		r.left.Bytes = limits.MaxBytes
	}
	return r
}

// Room measures the queue's room. That waits only if it has a limit and is not local.
func (q *Queue) Room(ctx context.Context) (*Room, error) {
	limits := q.Options()
	r := EmptyRoom(limits)
	if limits.MaxLength == policy.Unset && limits.MaxBytes == policy.Unset {
		return r, nil
	}
	stats, err := q.Backend().Stats(ctx, false)
	r.TakeAll(stats.Ready)
	return r, err
}

// Take counts a body against the room, and tells whether it and all before it fit.
func (r *Room) Take(size int) bool { return r.TakeAll(lazyqueue.Amount{Count: 1, Bytes: int64(size)}) }

// TakeAll is Take for many.
func (r *Room) TakeAll(amount lazyqueue.Amount) bool {
	r.left.Count -= amount.Count
	r.left.Bytes -= amount.Bytes
	return r.left.Count >= 0 && r.left.Bytes >= 0
}
