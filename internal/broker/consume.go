package broker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Subscription is the hold that a consumer or a get has on a queue's messages.
// Its methods do not wait, apart from Tidy.
type Subscription struct {
	queue   *Queue
	timeout int64

	// These are for a consumer's permission. See watchConsumer.
	client   *Client
	receiver lazyqueue.Receiver
	revoked  atomic.Bool

	// These are for a queue that has no proxy. A get has only a core.
	core     *lazyqueue.Queue
	consumer *lazyqueue.Consumer

	// And these for one that has: the first for a consumer, the second for a get.
	remote *remote.Consumer
	hold   remote.Hold
}

// readable returns a queue that the client may read.
func (c *Client) readable(name string) (*Queue, error) {
	name = lineBreaks.Replace(name)
	if err := c.mayUseQueue(auth.Read, name); err != nil {
		return nil, err
	}
	q := c.broker.Queue(c.vhost.name, name)
	if q == nil && c.broker.cluster != nil {
		// Only a node that has caught up with a majority knows that there is none.
		if err := c.broker.Change(func(*topology.Plan) error { return nil }); err != nil {
			return nil, err
		}
		q = c.broker.Queue(c.vhost.name, name)
	}
	if q == nil {
		return nil, topology.Missing(c.queueRef(name))
	}
	return q, c.mayTouch(q.Definition())
}

// openForDelivery is readable for a caller that is about to take messages.
func (c *Client) openForDelivery(name string) (*Queue, error) {
	q, err := c.readable(name)
	if err != nil || q.proxy != nil {
		return q, err
	}
	return q, q.service.Load().OpenForDelivery()
}

// Purge discards a queue's ready messages and returns how many there were.
func (c *Client) Purge(name string) (int64, error) {
	q, err := c.readable(name)
	if err != nil {
		return 0, err
	}
	if q.proxy != nil {
		count, err := q.proxy.Purge(context.Background())
		return count, q.explain(err)
	}
	core := q.service.Load().core
	count, ticket := core.Purge()
	if !core.Stream(0, true).Durable() { // which changes before the definition does
		return count, nil
	}
	return count, c.broker.wait(ticket)
}

// Consume adds a consumer to a queue. It gets nothing until it is started.
func (c *Client) Consume(name string, args amqp.Table, options lazyqueue.ConsumerOptions) (*Subscription, error) {
	q, err := c.openForDelivery(name)
	if err != nil {
		return nil, err
	}
	parsed, err := policy.ParseConsumerArguments(q.Definition().String(), args)
	if err != nil {
		return nil, err
	}
	options.Priority = parsed.Priority
	s := &Subscription{queue: q, timeout: parsed.Timeout, receiver: options.Receiver}
	if q.proxy != nil {
		s.remote, err = q.proxy.Consume(context.Background(), options)
	} else {
		s.core = q.service.Load().core
		s.consumer, err = s.core.Consume(options)
	}
	if err != nil {
		return nil, q.explain(err)
	}
	c.watchConsumer(s)
	return s, nil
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
	q, err := c.openForDelivery(name)
	if err != nil {
		return Fetched{}, false, err
	}
	return q.fetch()
}

func (q *Queue) fetch() (f Fetched, found bool, err error) {
	s := &Subscription{queue: q, timeout: policy.Unset}
	if q.proxy != nil {
		var got remote.Fetched
		got, err = q.proxy.Get(context.Background())
		f.Delivery, f.Remaining, s.hold = got.Delivery, got.Remaining, got.Hold
	} else {
		s.core = q.service.Load().core
		for atHand := store.NewSignal(); ; <-atHand {
			if f.Remaining, err = s.core.Get(&f.Delivery, atHand); !errors.Is(err, lazyqueue.ErrBusy) {
				break
			}
		}
	}
	switch {
	case err == nil:
		f.Subscription = s
		return f, true, nil
	case errors.Is(err, lazyqueue.ErrEmpty):
		q.vhost.broker.Counters.GotEmpty.Add(1)
		return Fetched{}, false, nil
	default:
		return Fetched{}, false, q.explain(err)
	}
}

// Queue returns the queue.
func (s *Subscription) Queue() *Queue { return s.queue }

// Forwarded tells whether answers travel through the cluster. See Flush.
func (s *Subscription) Forwarded() bool { return s.core == nil }

// Start lets a consumer's deliveries begin.
func (s *Subscription) Start() {
	if s.Forwarded() {
		s.remote.Start()
	} else {
		s.consumer.Start()
	}
}

// Pause ends a consumer's deliveries, but it keeps its place as the single active
// one until Cancel. Only the goroutine that drains its outlet may call it.
func (s *Subscription) Pause() {
	if s.Forwarded() {
		s.remote.Pause()
	} else {
		s.consumer.Pause()
	}
}

// Active tells whether a consumer is being served.
func (s *Subscription) Active() bool {
	if s.Forwarded() {
		return s.remote.Active()
	}
	return s.consumer.Active()
}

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

// Answer ends the hold on messages. Acks become part of the stage. If they are
// forwarded they leave at once, and an atomic stage's receipt waits for them.
func (s *Subscription) Answer(stage *Stage, answer lazyqueue.Answer, refs []lazyqueue.Ref) {
	if !s.Forwarded() {
		stage.last = placement{} // the next publish lists its targets anew, and must count them
		s.core.Answer(&stage.batch, s.consumer, answer, refs)
		return
	}
	var done func(error)
	if stage.Atomic {
		done = stage.needReceipt().expectAnswer()
	}
	if s.remote != nil {
		s.remote.Answer(answer, refs, done)
	} else {
		s.hold.Answer(answer, refs, done)
	}
}

// Cancel ends a consumer, and tells whether Tidy must follow. What the consumer
// holds stays held. Only the goroutine that drains its outlet may call it.
func (s *Subscription) Cancel() bool {
	s.client.consumers.Delete(s)
	if s.Forwarded() {
		s.remote.Cancel()
		return s.queue.Definition().AutoDelete
	}
	left := s.consumer.Cancel()
	s.queue.touch()
	return left == 0 && s.queue.Definition().AutoDelete
}

// Tidy deletes the auto-delete queue that a cancelled consumer has left unused.
func (s *Subscription) Tidy() { s.queue.tidy() }

// Flush waits until the answers and cancels of the queue's forwarded subscriptions
// have reached it and are durable there. It fails if the queue has no server, and
// then what it has had no answer to is delivered again.
func (q *Queue) Flush(ctx context.Context) error {
	if err := q.proxy.Flush(ctx); !errors.Is(err, lazyqueue.ErrDeleted) {
		return err
	}
	return nil
}
