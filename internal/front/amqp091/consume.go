package amqp091

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// maxConsumers is how many consumers a channel may have.
const maxConsumers = 1 << 16

// consumer is a basic.consume, or the holder of one basic.get. It implements
// lazyqueue.Receiver.
type consumer struct {
	channel      *channel
	subscription *broker.Subscription
	tag          string
	noAck        bool
	exclusive    bool
	prefetch     int
	arguments    amqp.Table
	lostQueue    bool
}

func (ch *channel) setPrefetch(m *amqp.BasicQos) error {
	if m.PrefetchSize != 0 {
		return amqp.Errorf(amqp.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	if m.Global {
		ch.sharedPrefetch = int(m.PrefetchCount)
	} else {
		// As in RabbitMQ, this also lifts the shared limit.
		ch.prefetch, ch.sharedPrefetch = int(m.PrefetchCount), 0
	}
	ch.conn.outlet.SetLimit(&ch.credit, ch.sharedPrefetch)
	ch.send(&amqp.BasicQosOk{})
	return nil
}

func (ch *channel) consume(m *amqp.BasicConsume) error {
	if err := ch.fillInQueue(m); err != nil {
		return err
	}
	switch tag := m.ConsumerTag; {
	case tag == "":
		m.ConsumerTag = topology.GenerateName("amq.ctag-")
	case ch.consumers[tag] != nil || ch.replies != nil && ch.replies.tag == tag:
		return amqp.Errorf(amqp.NotAllowed, "attempt to reuse consumer tag '%s'", tag)
	}
	if len(ch.consumers) >= maxConsumers {
		return amqp.Errorf(amqp.NotAllowed, "reached maximum (%d) of consumers per channel", maxConsumers)
	}
	if m.Queue == broker.ReplyQueue {
		return ch.consumeReplies(m)
	}
	k := &consumer{channel: ch, tag: m.ConsumerTag, noAck: m.NoAck, exclusive: m.Exclusive, arguments: m.Arguments}
	options := lazyqueue.ConsumerOptions{Receiver: k, Outlet: ch.conn.outlet, Exclusive: m.Exclusive}
	if !m.NoAck {
		k.prefetch = ch.prefetch
		options.Prefetch, options.Shared = ch.prefetch, &ch.credit
	}
	ch.await(m.ID(), func() result {
		subscription, err := ch.client.Consume(m.Queue, m.Arguments, options)
		return result{
			err: err,
			done: func() {
				if ch.consumers == nil {
					ch.consumers = make(map[string]*consumer)
				}
				k.subscription, ch.consumers[k.tag] = subscription, k
				ch.reply(m.NoWait, &amqp.BasicConsumeOk{ConsumerTag: k.tag})
				if subscription.Start(); k.lostQueue {
					k.notifyCancelled()
				}
			},
			undo: func() {
				if subscription.Cancel() {
					subscription.Tidy()
				}
			},
		}
	})
	return nil
}

func (ch *channel) cancel(m *amqp.BasicCancel) {
	answer := &amqp.BasicCancelOk{ConsumerTag: m.ConsumerTag}
	if ch.replies != nil && ch.replies.tag == m.ConsumerTag {
		ch.stopReplies()
	}
	k := ch.consumers[m.ConsumerTag]
	if k == nil || !k.end() {
		ch.reply(m.NoWait, answer)
		return
	}
	ch.await(m.ID(), func() result {
		k.subscription.Tidy()
		return ch.replied(nil, m.NoWait, answer)
	})
}

// end cancels the consumer, sends what was on its way to it, and tells whether
// its subscription needs tidying.
func (k *consumer) end() bool {
	delete(k.channel.consumers, k.tag)
	k.noteAutoAck()
	unused := k.subscription.Cancel()
	k.channel.conn.outlet.Drain()
	return unused
}

// cancelConsumers cancels all, and returns the subscriptions that need tidying.
func (ch *channel) cancelConsumers() (unused []*broker.Subscription) {
	ch.stopReplies()
	for _, k := range ch.consumers {
		k.noteAutoAck()
		if ch.forwarded.touch(k.subscription); k.subscription.Cancel() {
			unused = append(unused, k.subscription)
		}
	}
	ch.consumers = nil
	return unused
}

// noteAutoAck lets the durability check know of a consumer that sends no acks.
func (k *consumer) noteAutoAck() {
	if k.noAck {
		k.channel.client.NoteAutoAck(k.subscription)
	}
}

// Cancelled implements lazyqueue.Receiver.
func (k *consumer) Cancelled() {
	k.channel.conn.post(func() {
		// The queue may go even before the client has had its consume-ok.
		if k.lostQueue = true; k.channel.consumers[k.tag] == k {
			k.notifyCancelled()
		}
	})
}

func (k *consumer) notifyCancelled() {
	if k.end(); k.channel.conn.login.wantsCancel {
		k.channel.send(&amqp.BasicCancel{ConsumerTag: k.tag, NoWait: true})
	}
}
