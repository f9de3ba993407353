package broker

import (
	"errors"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/policy"
	"github.com/stowmq/stowmq/internal/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Subscription is the hold that a consumer or a get has on a queue's messages.
// Its methods do not wait, apart from Tidy.
type Subscription struct {
	queue    *Queue
	consumer *lazyqueue.Consumer // nil for a get
	outlet   *lazyqueue.Outlet
	timeout  int64
}

// readable returns a queue that the client may read.
func (c *Client) readable(name string) (*Queue, error) {
	name = lineBreaks.Replace(name)
	if err := c.mayUseQueue(auth.Read, name); err != nil {
		return nil, err
	}
	q := c.broker.Queue(c.vhost.name, name)
	if q == nil {
		return nil, topology.Missing(c.queueRef(name))
	}
	return q, c.mayTouch(q.def)
}

// openForDelivery is readable for a caller that is about to take messages.
func (c *Client) openForDelivery(name string) (*Queue, error) {
	q, err := c.readable(name)
	if err != nil {
		return nil, err
	}
	q.touch()
	return q, c.broker.wait(q.core.AnnounceReader())
}

// Purge discards a queue's ready messages and returns how many there were.
func (c *Client) Purge(name string) (int64, error) {
	q, err := c.readable(name)
	if err != nil {
		return 0, err
	}
	count, ticket := q.core.Purge()
	if !q.def.Durable {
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
	parsed, err := policy.ParseConsumerArguments(q.def.String(), args)
	if err != nil {
		return nil, err
	}
	options.Priority = parsed.Priority
	consumer, err := q.core.Consume(options)
	switch {
	case errors.Is(err, lazyqueue.ErrExclusive):
		return nil, amqp.Errorf(amqp.AccessRefused, "%s in exclusive use", q.def)
	case err != nil:
		return nil, topology.Missing(q.def)
	}
	return &Subscription{queue: q, consumer: consumer, outlet: options.Outlet, timeout: parsed.Timeout}, nil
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
	f.Subscription = &Subscription{queue: q, timeout: policy.Unset}
	for atHand := lazyqueue.NewSignal(); ; <-atHand {
		switch f.Remaining, err = q.core.Get(&f.Delivery, atHand); {
		case err == nil:
			return f, true, nil
		case errors.Is(err, lazyqueue.ErrEmpty):
			q.vhost.broker.Counters.GotEmpty.Add(1)
			return Fetched{}, false, nil
		case errors.Is(err, lazyqueue.ErrDeleted):
			return Fetched{}, false, topology.Missing(q.def)
		}
	}
}

// Queue returns the queue.
func (s *Subscription) Queue() *Queue { return s.queue }

// Start lets a consumer's deliveries begin.
func (s *Subscription) Start() { s.consumer.Start() }

// Active tells whether a consumer is being served.
func (s *Subscription) Active() bool { return s.consumer.Active() }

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

// Answer ends the hold on messages. Acks become part of the stage.
func (s *Subscription) Answer(stage *Stage, answer lazyqueue.Answer, refs []lazyqueue.Ref) {
	stage.last = placement{} // the next publish lists its targets anew, and must count them
	s.queue.core.Answer(&stage.batch, s.consumer, answer, refs)
}

// Cancel ends a consumer, and tells whether Tidy must follow. What the consumer
// holds stays held. Only the goroutine that drains its outlet may call it.
func (s *Subscription) Cancel() bool {
	left := s.consumer.Cancel()
	s.outlet.Forget(s.consumer)
	s.queue.touch()
	return left == 0 && s.queue.def.AutoDelete
}

// Tidy deletes the auto-delete queue that a cancelled consumer has left unused.
func (s *Subscription) Tidy() { s.queue.deleteIfUnused(func() bool { return true }) }
