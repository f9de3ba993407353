package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Searchable returns the queues that the client may read, and the holding queues of the
// delayed exchanges that it may read. It fails if a login back end does not say which those are.
func (c *Client) Searchable() (queues []*topology.Queue, err error) {
	state := c.broker.State()
	for _, q := range slices.AppendSeq(slices.Collect(state.Queues(c.vhost.name)), state.HoldingQueues(c.vhost.name)) {
		if c.mayTouch(q) != nil {
			continue
		}
		request := c.onQueue(auth.Read, q.Name)
		if q.IsHolding() {
			request = c.onExchange(auth.Read, q.HoldsFor)
		}
		switch why := c.rights.Load().check(c.broker, request); {
		case why == nil:
			queues = append(queues, q)
		case errors.Is(why, errNoAnswer):
			return nil, c.refused(request, why)
		}
	}
	return queues, nil
}

// Find is queue.Host.Find for the queues with the given ids. The caller has checked its user's permissions.
func (b *Broker) Find(ctx context.Context, id string, queueIDs []uint64, limit int) (map[uint64]*queue.Findings, error) {
	var queues []*queue.Queue
	for _, queueID := range queueIDs {
		if q := b.QueueByID(queueID); q != nil {
			queues = append(queues, q)
		}
	}
	return b.host.Find(ctx, id, queues, limit)
}
