package endpoint

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/lazyqueue"
)

// maxConsumers is how many consumers a channel may have.
const maxConsumers = 1 << 16

// Consumer is the part of a Receiver that all protocols share. The protocol sets
// the exported fields before Consume. A get has one too, which is never started.
type Consumer struct {
	Tag              string
	NoAck, Exclusive bool
	Arguments        amqp.Table
	// Stream is how it reads a stream queue, or nil if Arguments say that.
	Stream *streamread.Options
	// Credited has it limited by SetCredit, which starts at none, in place of a prefetch.
	Credited bool

	channel      *Channel
	subscription *broker.Subscription // nil for a consumer of direct replies
	prefetch     int
	credit       credit
	// These count its deliveries that wait for an answer, and those that it has acked.
	unacked int
	acked   uint64
	// lost is set when the broker has cancelled it.
	lost bool
}

func (k *Consumer) consumer() *Consumer { return k }

// ReadsStream tells whether its queue is a stream queue, once it is subscribed.
func (k *Consumer) ReadsStream() bool {
	return k.subscription != nil && k.subscription.Queue().Definition().IsStream()
}

// Prefetch returns what SetPrefetch and SetSharedPrefetch have set.
func (ch *Channel) Prefetch() (own, shared int) { return ch.prefetch, ch.sharedPrefetch }

// SetPrefetch limits the unacked messages of each later consumer, where 0 is no limit.
func (ch *Channel) SetPrefetch(count int) { ch.prefetch = count }

// SetSharedPrefetch limits those of all the channel's consumers together.
func (ch *Channel) SetSharedPrefetch(count int) {
	ch.sharedPrefetch = count
	ch.conn.outlet.SetLimit(&ch.credit, count)
}

// Consume subscribes to a queue, or to direct replies. Deliveries follow done.
func (ch *Channel) Consume(queue string, receiver Receiver, done func(error)) {
	k := receiver.consumer()
	k.channel = ch
	limit := min(cmp.Or(ch.conn.server.options.MaxConsumers, maxConsumers), maxConsumers)
	switch {
	case ch.consumers[k.Tag] != nil || ch.listensAs(k.Tag):
		done(amqp.Errorf(amqp.NotAllowed, "attempt to reuse consumer tag '%s'", k.Tag))
	case ch.countConsumers() >= limit:
		done(amqp.Errorf(amqp.NotAllowed, "reached maximum (%d) of consumers per channel", limit))
	case queue == broker.ReplyQueue:
		done(ch.listenForReplies(receiver))
	default:
		ch.subscribe(queue, receiver, done)
	}
}

// countConsumers counts those that share a limit with the channel's.
func (ch *Channel) countConsumers() (count int) {
	for _, part := range withLinks(ch.top()) {
		count += len(part.consumers)
	}
	return count
}

func (ch *Channel) subscribe(queue string, receiver Receiver, done func(error)) {
	k := receiver.consumer()
	options := lazyqueue.ConsumerOptions{Receiver: receiver, Outlet: ch.conn.outlet, Exclusive: k.Exclusive, Stream: k.Stream}
	if k.Credited {
		k.credit.allowance = lazyqueue.Allowance()
		options.Shared = &k.credit.allowance
	} else if !k.NoAck {
		k.prefetch = ch.prefetch
		options.Prefetch, options.Shared = ch.prefetch, &ch.credit
	}
	var subscription *broker.Subscription
	ch.run(operation{
		work: func() (err error) {
			subscription, err = ch.client.Consume(queue, k.Arguments, options)
			return err
		},
		done: func(err error) {
			if err != nil {
				done(err)
				return
			}
			if ch.consumers == nil {
				ch.consumers = make(map[string]*Consumer)
			}
			k.subscription, ch.consumers[k.Tag] = subscription, k
			ch.conn.server.Usage.Consumers.Add(1)
			k.announce(event.ConsumerCreated)
			done(nil)
			switch {
			case ch.closed: // by done
			case k.lost:
				k.notifyLost()
			default:
				subscription.Start()
			}
		},
		undo: func() {
			if subscription.Cancel() {
				subscription.DeleteIfUnused()
			}
		},
	})
}

// Cancel ends a consumer, if there is one with the tag. What it holds can still
// be answered. An auto-delete queue that it leaves unused is gone before done.
func (ch *Channel) Cancel(tag string, done func(error)) {
	if ch.listensAs(tag) {
		ch.stopReplies()
	}
	k := ch.consumers[tag]
	if k == nil || !k.stop() {
		done(nil)
		return
	}
	ch.Run(k.deleteUnusedQueue, done)
}

func (k *Consumer) deleteUnusedQueue() error {
	k.subscription.DeleteIfUnused()
	return nil
}

// stop ends one consumer of a channel that stays open, and returns what cancel does.
// What is on its way is sent, or given back, before the next consumer is served.
func (k *Consumer) stop() bool {
	c := k.channel.conn
	c.commit()
	k.subscription.Pause()
	c.outlet.Drain()
	c.commit()
	return k.cancel()
}

// cancel ends a paused consumer, and tells whether its queue may have to be deleted.
func (k *Consumer) cancel() bool {
	ch, s := k.channel, k.subscription
	delete(ch.consumers, k.Tag)
	ch.conn.server.Usage.Consumers.Add(-1)
	k.announce(event.ConsumerDeleted)
	k.noteAutoAck()
	if s.Forwarded() {
		ch.unflushed.add(s.Queue(), false)
	}
	return s.Cancel()
}

// noteAutoAck lets the durability check know of a consumer that sends no acks.
func (k *Consumer) noteAutoAck() {
	if k.NoAck {
		k.channel.client.NoteAutoAck(k.subscription)
	}
}

// Cancelled implements part of lazyqueue.Receiver.
func (k *Consumer) Cancelled() {
	k.channel.conn.Post(func() {
		// If the client has yet to hear that it is subscribed, that comes first.
		k.lost = true
		if k.channel.consumers[k.Tag] == k {
			k.notifyLost()
		}
	})
}

func (k *Consumer) notifyLost() {
	c := k.channel.conn
	unused := k.stop()
	if unused && k.subscription.Revoked() {
		c.start(nil, operation{work: k.deleteUnusedQueue})
	}
	k.channel.protocol.ConsumerCancelled(k.Tag)
}
