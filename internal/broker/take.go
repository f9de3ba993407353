package broker

import (
	"cmp"
	"context"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/lazyqueue"
)

type heldRefs struct {
	holder *Subscription
	refs   []lazyqueue.Ref
}

// Take shows up to limit of a queue's next messages to see, until that returns
// false. A message's bytes are valid during its call. All of them then get the
// same answer, which is durable on return. If Take fails or ctx ends before
// that, they go back to their places instead.
func (c *Client) Take(ctx context.Context, name string, limit int, answer lazyqueue.Answer, see func(*Fetched) bool) error {
	q, err := c.readable(name)
	if err != nil {
		return err
	}
	var held []heldRefs
	taken, redelivered := 0, 0
	for more := true; more && taken < limit; {
		var f Fetched
		f, more, err = c.fetch(q)
		if more {
			// A core takes all the answers at once, so that none is redelivered early.
			taken++
			if f.Redelivered {
				redelivered++
			}
			if len(held) == 0 || f.Subscription.Forwarded() {
				held = append(held, heldRefs{holder: f.Subscription})
			}
			last := &held[len(held)-1]
			last.refs = append(last.refs, f.Ref)
			c.TraceDeliveries(0, q, []lazyqueue.Delivery{f.Delivery})
			more = see(&f)
			f.Block.Release()
		}
	}
	if err == nil {
		err = ctx.Err()
	}
	if taken == 0 {
		return err
	}
	counted := queue.Got
	if err != nil {
		answer = lazyqueue.Restore
	} else if answer == lazyqueue.AutoAck {
		counted = queue.GotNoAck
	}
	q.Count(counted, taken)
	q.Count(queue.Redelivered, redelivered)
	batch := c.broker.NewBatch()
	batch.Atomic = true
	for _, run := range held {
		run.holder.Answer(batch, answer, run.refs)
	}
	receipt := batch.Commit()
	failure := receipt.Wait()
	if answer == lazyqueue.Restore {
		return err
	}
	c.recordOnQueue(event.MessagesTaken, q, int64(taken), nil, event.Flag("rejected", answer == lazyqueue.Reject))
	if receipt.LostAnswers() {
		return amqp.Errorf(amqp.InternalError, "%s has moved to another node, and may deliver these messages again", q.Definition())
	}
	// The queue commits a requeue's count by itself.
	return cmp.Or(failure, c.broker.host.Wait(c.broker.store.Flush()))
}
