package broker

import (
	"context"
	"math"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/lazyqueue"
)

// room is what a queue can take before its length limit would refuse or drop a message.
type room struct {
	left lazyqueue.Amount
	// unknown is why it could not be measured, or else Moved.
	unknown Fate
}

func (q *Queue) measureRoom(ctx context.Context) *room {
	r := &room{left: lazyqueue.Amount{Count: math.MaxInt64, Bytes: math.MaxInt64}}
	limits := q.Options()
	if limits.MaxLength == policy.Unset && limits.MaxBytes == policy.Unset {
		return r
	}
	stats := q.Stats()
	if q.proxy != nil {
		var err error
		if stats, err = q.proxy.Stats(ctx, false); err != nil {
			r.unknown = fateOf(err)
		}
	}
	if limits.MaxLength != policy.Unset {
		r.left.Count = limits.MaxLength - stats.Ready.Count
	}
	if limits.MaxBytes != policy.Unset {
		r.left.Bytes = limits.MaxBytes - stats.Ready.Bytes
	}
	return r
}

// rooms measures each queue once, and then keeps count.
type rooms map[*Queue]*room

// take counts a message against a queue's room, and returns Moved if it fits.
func (all rooms) take(ctx context.Context, q *Queue, size int) Fate {
	if all[q] == nil {
		all[q] = q.measureRoom(ctx)
	}
	r := all[q]
	r.left.Count--
	r.left.Bytes -= int64(size)
	if r.unknown == Moved && (r.left.Count < 0 || r.left.Bytes < 0) {
		return QueueFull
	}
	return r.unknown
}
