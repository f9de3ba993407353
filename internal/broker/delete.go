package broker

import (
	"context"
	"errors"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// DeleteQueue deletes a queue, if it exists, and returns how many ready messages it had.
func (c *Client) DeleteQueue(name string, ifUnused, ifEmpty bool) (int64, error) {
	name = lineBreaks.Replace(name)
	if err := c.mayUseQueue(auth.Configure, name); err != nil {
		return 0, err
	}
	return c.broker.deleteQueue(ifUnused, ifEmpty, func() (*Queue, error) {
		q := c.broker.Queue(c.vhost.name, name)
		if q == nil {
			return nil, nil //nolint:nilnil // Deleting what is missing is no fault.
		}
		return q, c.mayTouch(q.Definition())
	})
}

// tidy deletes an auto-delete queue that has lost its last consumer.
func (q *Queue) tidy() {
	_ = q.deleteIfUnused(func() bool { return true }) // there is nobody to tell
}

// deleteIfUnused deletes the queue if it has no consumer and wanted still holds.
// It fails only if no change can be made at all.
func (q *Queue) deleteIfUnused(wanted func() bool) error {
	b, asked := q.vhost.broker, false
	_, err := b.deleteQueue(true, false, func() (*Queue, error) {
		if asked = true; b.queuesByID[q.Definition().ID] != q || !wanted() {
			return nil, nil //nolint:nilnil // There is nothing to delete.
		}
		return q, nil
	})
	if asked {
		return nil
	}
	return err
}

// deleteQueue deletes the queue that find returns, if any. It is called with
// Broker.changing held.
func (b *Broker) deleteQueue(ifUnused, ifEmpty bool, find func() (*Queue, error)) (count int64, err error) {
	var q *Queue
	err = b.Change(func(plan *topology.Plan) (err error) {
		// A cluster may build a plan twice or never use it, so it retires the queue apart.
		if q, err = find(); q == nil || err != nil || b.cluster != nil {
			return err
		}
		if count, err = q.retire(ifUnused, ifEmpty); err == nil {
			q.deleteIn(plan)
		}
		return err
	})
	if q == nil || err != nil || b.cluster == nil {
		return count, err
	}
	if ifUnused || ifEmpty {
		if count, err = q.retire(ifUnused, ifEmpty); err != nil {
			return 0, err
		}
	} else {
		stats, _ := q.inspect() // a queue that nobody serves can still be deleted
		count = stats.Ready.Count + stats.Waiting.Count
	}
	return count, b.Change(func(plan *topology.Plan) error {
		q.deleteIn(plan)
		return nil
	})
}

// retire stops the queue for good, unless a condition forbids that.
func (q *Queue) retire(ifUnused, ifEmpty bool) (count int64, err error) {
	if q.proxy == nil {
		count, err = q.service.Load().Retire(ifUnused, ifEmpty)
	} else {
		count, err = q.proxy.Retire(context.Background(), ifUnused, ifEmpty)
	}
	if err != nil && !errors.Is(err, lazyqueue.ErrDeleted) {
		return 0, q.explain(err)
	}
	return count, nil
}

func (b *Broker) deleteAll(queues []*Queue) error {
	if len(queues) == 0 {
		return nil
	}
	return b.Change(func(plan *topology.Plan) error {
		for _, q := range queues {
			q.deleteIn(plan)
		}
		return nil
	})
}

// deleteIn spares a later queue of the same name.
func (q *Queue) deleteIn(plan *topology.Plan) {
	if def := plan.Current(q.Definition()); def != nil {
		plan.Delete(def)
	}
}
