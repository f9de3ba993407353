package broker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Subscription is the hold that a consumer or a get has on a queue's messages.
// Its methods do not wait, apart from DeleteIfUnused.
type Subscription struct {
	queue.Subscription
	queue   *queue.Queue
	timeout int64

	// These are for a consumer's permission. See watchConsumer.
	client   *Client
	receiver lazyqueue.Receiver
	revoked  atomic.Bool
}

// readable returns a queue that the client may read.
func (c *Client) readable(name string) (*queue.Queue, error) {
	name = lineBreaks.Replace(name)
	if err := c.mayUseQueue(auth.Read, name); err != nil {
		return nil, err
	}
	q, err := c.findQueue(name)
	if err != nil {
		return nil, err
	}
	return q, c.mayTouch(q.Definition())
}

func (c *Client) findQueue(name string) (*queue.Queue, error) {
	q := c.broker.Queue(c.vhost.name, name)
	if q == nil && c.broker.cluster != nil {
		// Only a node that has caught up with a majority knows that there is none.
		if err := c.broker.CatchUp(); err != nil {
			return nil, err
		}
		q = c.broker.Queue(c.vhost.name, name)
	}
	if q == nil {
		return nil, topology.Missing(c.queueRef(name))
	}
	return q, nil
}

// Purge discards a queue's ready and waiting messages, and returns how many there were.
func (c *Client) Purge(name string) (int64, error) {
	q, err := c.readable(name)
	if err != nil {
		return 0, err
	}
	if def := q.Definition(); def.IsStream() {
		return 0, topology.NotOfStreams("queue.purge", def)
	}
	if err := c.reviewPurge(q); err != nil {
		return 0, err
	}
	count, err := q.Backend().Purge(context.Background())
	wasGone := errors.Is(err, lazyqueue.ErrDeleted)
	err = q.Explain(err)
	if !wasGone {
		c.recordOnQueue(event.QueuePurged, q, count, err)
	}
	return count, err
}

// Consume adds a consumer to a queue. It gets nothing until it is started.
func (c *Client) Consume(name string, args amqp.Table, options lazyqueue.ConsumerOptions) (*Subscription, error) {
	return c.consume(name, args, options, (*queue.Queue).Backend)
}

// ConsumeInPlace is Consume through queue.Queue.InPlace.
func (c *Client) ConsumeInPlace(name string, args amqp.Table, options lazyqueue.ConsumerOptions) (*Subscription, error) {
	return c.consume(name, args, options, (*queue.Queue).InPlace)
}

func (c *Client) consume(name string, args amqp.Table, options lazyqueue.ConsumerOptions, backend func(*queue.Queue) queue.Backend) (*Subscription, error) {
	q, err := c.readable(name)
	if err != nil {
		return nil, err
	}
	parsed, err := policy.ParseConsumerArguments(q.Definition().String(), args)
	if err != nil {
		return nil, err
	}
	options.Priority = parsed.Priority
	if err := adaptToType(q.Definition(), args, &options); err != nil {
		return nil, err
	}
	s := &Subscription{queue: q, timeout: parsed.Timeout, receiver: options.Receiver}
	s.Subscription, err = backend(q).Consume(context.Background(), options)
	if err != nil {
		return nil, q.Explain(err)
	}
	c.watchConsumer(s)
	return s, nil
}

// StreamChecker is a Receiver whose protocol has rules of its own for the consumers of stream queues.
type StreamChecker interface {
	CheckStream(*topology.Queue) error
}

// adaptToType sees to it that options have a Stream if, and only if, they are for a stream queue.
func adaptToType(def *topology.Queue, args amqp.Table, options *lazyqueue.ConsumerOptions) error {
	if !def.IsStream() {
		// Its consumer would settle, and so lose, the messages that it has not asked for.
		if options.Stream != nil && !options.Stream.Filter.WantsAll() {
			return amqp.Errorf(amqp.NotImplemented, "%s is no stream, and cannot filter its messages", def)
		}
		options.Stream = nil
		return nil
	}
	if err := policy.CheckStreamConsumerArguments(def.String(), args); err != nil {
		return err
	}
	if options.Stream == nil {
		parsed, err := streamread.ParseArguments(def.String(), args, time.Now())
		if err != nil {
			return err
		}
		options.Stream = &parsed
	}
	options.Exclusive = false // as in RabbitMQ: no consumer takes anything from another
	if checker, ok := options.Receiver.(StreamChecker); ok {
		return checker.CheckStream(def)
	}
	return nil
}

// Fetched is a message that Get has taken.
type Fetched struct {
	// Delivery's Block must be released.
	lazyqueue.Delivery
	// Subscription takes the answer.
	Subscription *Subscription
	Remaining    int64
}

// Get takes a queue's next message. It returns false if there is none.
func (c *Client) Get(name string) (Fetched, bool, error) {
	q, err := c.readable(name)
	if err != nil {
		return Fetched{}, false, err
	}
	return c.fetch(q)
}

func (c *Client) fetch(q *queue.Queue) (Fetched, bool, error) {
	if def := q.Definition(); def.IsStream() {
		return Fetched{}, false, topology.NotOfStreams("basic.get", def)
	}
	got, err := q.Backend().Get(context.Background())
	switch {
	case err == nil:
		return Fetched{got.Delivery, &Subscription{Subscription: got.Subscription, queue: q, timeout: policy.Unset}, got.Remaining}, true, nil
	case errors.Is(err, lazyqueue.ErrEmpty):
		q.Count(queue.GotEmpty, 1)
		return Fetched{}, false, nil
	default:
		return Fetched{}, false, q.Explain(err)
	}
}

// Queue returns the queue.
func (s *Subscription) Queue() *queue.Queue { return s.queue }

// Timeout returns how long a delivery may stay unanswered, where 0 is for ever.
// The consumer's own setting beats the queue's, which beats fallback.
func (s *Subscription) Timeout(fallback time.Duration) time.Duration {
	for _, ms := range [...]int64{s.timeout, s.queue.Options().ConsumerTimeout} {
		if ms != policy.Unset {
			return time.Duration(ms) * time.Millisecond
		}
	}
	return fallback
}

// Cancel ends a consumer, and tells whether DeleteIfUnused must follow. What the
// consumer holds stays held. Only the goroutine that drains its outlet may call it.
func (s *Subscription) Cancel() bool {
	s.client.consumers.Delete(s)
	return s.Subscription.Cancel() && s.queue.Definition().AutoDelete
}

// DeleteIfUnused deletes the auto-delete queue that a cancelled consumer has left unused.
func (s *Subscription) DeleteIfUnused() { s.queue.DeleteIfUnused() }
