package queue

import (
	"context"
	"math"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Room is what a queue can take before its length limit would refuse or drop a message.
type Room struct{ left lazyqueue.Amount }

// Room measures the queue's room. That waits only if it has a limit and is not local.
func (q *Queue) Room(ctx context.Context) (*Room, error) {
	r := &Room{lazyqueue.Amount{Count: math.MaxInt64, Bytes: math.MaxInt64}}
	limits := q.Options()
	if limits.MaxLength == policy.Unset && limits.MaxBytes == policy.Unset {
		return r, nil
	}
	stats, err := q.Backend().Stats(ctx, false)
	if limits.MaxLength != policy.Unset {
		r.left.Count = limits.MaxLength - stats.Ready.Count
	}
	if limits.MaxBytes != policy.Unset {
		r.left.Bytes = limits.MaxBytes - stats.Ready.Bytes
	}
	return r, err
}

// Take counts a body against the room, and tells whether it and all before it fit.
func (r *Room) Take(size int) bool {
	r.left.Count--
	r.left.Bytes -= int64(size)
	return r.left.Count >= 0 && r.left.Bytes >= 0
}
