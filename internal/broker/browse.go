package broker

import (
	"context"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Browse returns a window on a queue's messages. It has no effect on them or on the queue,
// and does not count as a use of it. A search goes step by step, until the window is full,
// ctx ends, or the time is past stopAt, unless that is zero.
func (c *Client) Browse(ctx context.Context, name string, w queue.Window, stopAt time.Time) (all queue.Page, _ error) {
	q, err := c.readable(name)
	if err != nil {
		return all, err
	}
	// A node of the first release lists the ready messages, whatever the filter.
	if !w.TakesAllLive() || w.Live == lazyqueue.Waiting {
		if err := c.broker.needSearch(); err != nil {
			return all, err
		}
	}
	for {
		began := time.Now()
		r, err := c.broker.ask(ctx, q, request{Browse: &w})
		if err != nil {
			return queue.Page{}, err
		}
		all.Browsed, all.Rest = append(all.Browsed, r.Browsed...), r.Rest
		for i := range r.Browsed {
			w.Count, w.Bytes = w.Count-1, w.Bytes-r.Browsed[i].Weight()
		}
		if r.Rest == nil || r.Rest.From.Done || w.Count <= 0 || w.Bytes <= 0 || !stopAt.IsZero() && time.Now().After(stopAt) {
			return all, nil
		}
		w.Cursor = *r.Rest
		// Pausing for as long as it has worked leaves the disk and the core to clients half of the time.
		if err := sleep(ctx, min(time.Since(began), maxSearchPause)); err != nil {
			return queue.Page{}, err
		}
	}
}

// maxSearchPause is for a step that was slow for another reason, such as an election.
const maxSearchPause = 100 * time.Millisecond

// sleep ends early if ctx does, and returns its error.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// needSearch refuses what a node of the first release could not serve.
func (b *Broker) needSearch() error {
	if !b.hasLevel(topology.LevelSearch) {
		return amqp.Errorf(amqp.PreconditionFailed, "this needs feature level %d, which the cluster reaches once all its nodes are upgraded", topology.LevelSearch)
	}
	return nil
}

type showRequest struct {
	ID       queue.MessageID
	Truncate int64
}

// Message is Browse for the one message with an id, in whatever state it is.
func (c *Client) Message(ctx context.Context, name string, id queue.MessageID, truncate int64) (*queue.Browsed, error) {
	q, err := c.searchable(name)
	if err != nil {
		return nil, err
	}
	r, err := c.broker.ask(ctx, q, request{Show: &showRequest{id, truncate}})
	if err == nil && r.Shown == nil {
		err = missingMessage(q, id)
	}
	return r.Shown, err
}

// searchable is readable for a request that the first release does not know.
func (c *Client) searchable(name string) (*queue.Queue, error) {
	q, err := c.readable(name)
	if err != nil {
		return nil, err
	}
	return q, c.broker.needSearch()
}

func missingMessage(q *queue.Queue, id queue.MessageID) error {
	return amqp.Errorf(amqp.NotFound, "no message '%s' in %s", id, q.Definition())
}
