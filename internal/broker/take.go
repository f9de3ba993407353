package broker

import (
	"context"

	"github.com/stowmq/stowmq/lazyqueue"
)

// Take shows up to limit of a queue's next messages to see, until that returns
// false. A message's bytes are valid during its call. All of them then get the
// same answer, which is durable on return. If Take fails or ctx ends before
// that, they go back to their places instead.
func (c *Client) Take(ctx context.Context, name string, limit int, answer lazyqueue.Answer, see func(*Fetched) bool) error {
	q, err := c.openForDelivery(name)
	if err != nil {
		return err
	}
	var refs []lazyqueue.Ref
	for more := true; more && len(refs) < limit; {
		var f Fetched
		if f, more, err = q.fetch(); more {
			refs = append(refs, f.Ref)
			more = see(&f)
			f.Block.Release()
		}
	}
	if err == nil {
		err = ctx.Err()
	}
	if len(refs) == 0 {
		return err
	}
	counter := &c.broker.Counters.Got
	if err != nil {
		answer = lazyqueue.Restore
	} else if answer == lazyqueue.AutoAck {
		counter = &c.broker.Counters.GotNoAck
	}
	counter.Add(uint64(len(refs)))
	stage := c.broker.NewStage()
	q.core.Answer(&stage.batch, nil, answer, refs)
	ticket := stage.Finish()
	if answer == lazyqueue.Restore {
		return err
	}
	return c.broker.wait(max(ticket, c.broker.store.Flush()))
}
