package broker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// DeleteQueue deletes a queue, if it exists, and returns how many ready messages it had.
func (c *Client) DeleteQueue(name string, ifUnused, ifEmpty bool) (int64, error) {
	q, err := c.deletableQueue(name)
	if q == nil || err != nil {
		return 0, err
	}
	conditions := queue.Conditions{IfUnused: ifUnused, IfEmpty: ifEmpty}
	if err := c.reviewDeletion(q, conditions); err != nil {
		return 0, err
	}
	return c.broker.deleteQueue(c.by, q, conditions)
}

// DeleteQueueOverAMQP is DeleteQueue as RabbitMQ's clients know it: for a
// stream queue it heeds no condition, and counts no messages.
func (c *Client) DeleteQueueOverAMQP(name string, ifUnused, ifEmpty bool) (int64, error) {
	q, err := c.deletableQueue(name)
	switch {
	case q == nil || err != nil:
		return 0, err
	case q.Definition().IsStream():
		_, err = c.broker.deleteQueue(c.by, q, queue.Conditions{})
		return 0, err
	}
	return c.broker.deleteQueue(c.by, q, queue.Conditions{IfUnused: ifUnused, IfEmpty: ifEmpty})
}

// deletableQueue returns the queue that now has a name, or nil, if the client may delete it.
func (c *Client) deletableQueue(name string) (*queue.Queue, error) {
	name = lineBreaks.Replace(name)
	if err := c.mayUseQueue(auth.Configure, name); err != nil {
		return nil, err
	}
	q := c.vhost.Queue(name)
	// A generated name is never given again, so even a node that is behind cannot mistake the queue.
	if q != nil && !q.Definition().Durable && strings.HasPrefix(name, topology.GeneratedPrefix) {
		return q, c.mayTouch(q.Definition())
	}
	err := c.broker.Change(c.by, func(plan *topology.Plan) error {
		q = c.vhost.Queue(name)
		return c.mayTouch(plan.Queue(c.vhost.name, name))
	})
	return q, err
}

func (b *Broker) deleteQueue(by event.Actor, q *queue.Queue, conditions queue.Conditions) (int64, error) {
	count, err := q.Backend().Close(context.Background(), conditions)
	// A queue that nobody serves can still be deleted, if that is whatever it holds.
	if err != nil && !errors.Is(err, lazyqueue.ErrDeleted) && conditions != (queue.Conditions{}) {
		return 0, q.Explain(err)
	}
	deleted, err := b.deleteDefinitions(by, q)
	// Somebody has met the closed queue, and finished its deletion first. Its line does not say who began it.
	if err == nil && !deleted && count > 0 {
		def := q.Definition()
		b.events.Record(event.Event{
			Kind: event.QueueDeleted, Actor: by, VHost: def.VHost, Name: def.Name, Messages: &count, Details: amqp.Table{event.Text("type", def.Type)},
		})
	}
	return count, err
}

// deleteAll deletes queues of this node, whatever they hold.
func (b *Broker) deleteAll(by event.Actor, queues []*queue.Queue) error {
	for _, q := range queues {
		if s := q.Server(); s != nil {
			_, _ = s.Close(queue.Conditions{}) // they go all the same
		}
	}
	_, err := b.deleteDefinitions(by, queues...)
	return err
}

// deleteDefinitions spares later queues of the same names, and tells whether it has deleted any.
func (b *Broker) deleteDefinitions(by event.Actor, queues ...*queue.Queue) (deleted bool, err error) {
	if len(queues) == 0 {
		return false, nil
	}
	err = b.Change(by, func(plan *topology.Plan) error {
		for _, q := range queues {
			if def := plan.Current(q.Definition()); def != nil {
				plan.Delete(def)
			}
		}
		deleted = len(plan.Changes) > 0
		return nil
	})
	return deleted, err
}

// deletionFinisher is the actor that completes the deletions that others have begun.
var deletionFinisher = event.Itself("the queue's deletion had been begun, or its connection has gone")

// DeleteAbandoned deletes the queues that should have gone while the cluster could
// agree on nothing, or whose deleter was lost halfway. One that was closed within the grace
// is left to its deleter, so that the event names who that is.
func (b *Broker) DeleteAbandoned(grace time.Duration) error {
	var due []*queue.Queue
	b.live.RLock()
	for _, q := range b.queuesByID {
		s, def := q.Server(), q.Definition()
		if s != nil && (s.HasBeenClosedFor(grace) || def.Owner != 0 && !b.clients.has(def.Owner)) {
			due = append(due, q)
		}
	}
	b.live.RUnlock()
	// Below topology.LevelCloseQueue, a closed leader that has been replaced would
	// delete what its successor has confirmed.
	return b.deleteAll(deletionFinisher, slices.DeleteFunc(due, func(q *queue.Queue) bool {
		s := q.Server()
		return s == nil || s.AwaitFlush() != nil || q.Server() != s
	}))
}
