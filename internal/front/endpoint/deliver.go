package endpoint

import (
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// maxUnackedForGet is how many messages a channel may hold and still get another.
const maxUnackedForGet = 1_000_000

// Take gives deliveries their tags, which count up from first, and the properties that the
// client is to see. If it returns false they have gone back to their queue, and must not be sent.
func (k *Consumer) Take(run []lazyqueue.Delivery) (first uint64, ok bool) {
	ch := k.channel
	// A revoked consumer's cancel may still be among the tasks.
	if ch.closed || k.subscription != nil && k.subscription.Revoked() {
		k.Refuse(run)
		return 0, false
	}
	if k.NoAck {
		return k.take(run, queue.DeliveredNoAck), true
	}
	return k.take(run, queue.Delivered), true
}

// Refuse is Take for deliveries that the protocol cannot send. They go back to their queue, unless they are direct replies.
func (k *Consumer) Refuse(run []lazyqueue.Delivery) {
	c := k.channel.conn
	if k.subscription == nil {
		c.server.broker.Counters.Drop(queue.ReplyUndeliverable, int64(len(run)))
	} else {
		c.answerAtOnce(k, lazyqueue.Restore, run)
	}
}

// TakeTags returns the first of the tags for so many deliveries. Take calls it for those of a consumer.
func (ch *Channel) TakeTags(count int) (first uint64) {
	top := ch.top()
	first = top.lastTag + 1
	top.lastTag += uint64(count)
	return first
}

func (k *Consumer) take(run []lazyqueue.Delivery, kind queue.Event) (first uint64) {
	ch := k.channel
	c := ch.conn
	first = ch.TakeTags(len(run))
	k.credit.taken += len(run)
	ch.totals.Delivered += uint64(len(run))
	var from *queue.Queue
	if k.subscription != nil {
		from = k.subscription.Queue()
	}
	c.loop.events.Add(from, kind, len(run))
	for i := range run {
		d := &run[i]
		if d.Redelivered {
			c.loop.events.Add(from, queue.Redelivered, 1)
			if d.Attempts > 0 {
				d.Props = message.WithDeliveryCount(d.Props, d.Attempts)
			}
		}
		if c.server.addsSendingTime {
			d.Props = message.WithSendingTime(d.Props, time.Now())
		}
	}
	ch.client.TraceDeliveries(ch.id, from, run)
	switch {
	case k.subscription == nil: // a direct reply lies in no queue
	case k.NoAck:
		c.answerAtOnce(k, lazyqueue.AutoAck, run)
	default:
		var deadline time.Duration
		if timeout := k.timeout(); timeout > 0 {
			deadline = c.now() + timeout
			ch.watchDeadline(deadline)
		}
		ch.unacked.add(k, first, run, deadline)
	}
	return first
}

// Fetched is a message that Get has taken.
type Fetched struct {
	*lazyqueue.Delivery
	Tag uint64
	// Remaining is how many ready messages the queue has left.
	Remaining int64
}

// Get takes a queue's next message, which is valid during done, and nil if there
// is none. It stalls while the client does not read its output.
func (ch *Channel) Get(name string, noAck bool, done func(*Fetched, error)) {
	c := ch.conn
	if c.socket.Congested() {
		c.stall(UntilOutputDrains, nil)
		return
	}
	held := ch.unacked.count
	if ch.tx != nil {
		held += len(ch.tx.answers)
	}
	if held >= maxUnackedForGet {
		done(nil, amqp.Errorf(amqp.PreconditionFailed, "channel has reached the limit of %d unacknowledged messages", maxUnackedForGet))
		return
	}
	var f broker.Fetched
	var found bool
	ch.run(operation{
		work: func() (err error) {
			f, found, err = ch.client.Get(name)
			return err
		},
		done: func(err error) {
			if !found {
				done(nil, err)
				return
			}
			defer f.Block.Release()
			k := &Consumer{NoAck: noAck, channel: ch, subscription: f.Subscription}
			k.noteAutoAck()
			kind := queue.Got
			if noAck {
				kind = queue.GotNoAck
			}
			run := []lazyqueue.Delivery{f.Delivery}
			done(&Fetched{Delivery: &run[0], Tag: k.take(run, kind), Remaining: f.Remaining}, nil)
		},
		undo: func() {
			if found {
				f.Block.Release()
				c.server.restore(&f)
			}
		},
	})
}
