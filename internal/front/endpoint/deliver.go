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

// Take gives a delivery its tag, and the properties that the client is to see. If
// it returns false the delivery has gone back to its queue, and must not be sent.
func (k *Consumer) Take(d *lazyqueue.Delivery) (tag uint64, ok bool) {
	ch := k.channel
	// A revoked consumer's cancel may still be among the tasks.
	if ch.closed || k.subscription != nil && k.subscription.Revoked() {
		ch.conn.answer(k, lazyqueue.Restore, d.Ref)
		return 0, false
	}
	if k.NoAck {
		return k.take(d, queue.DeliveredNoAck), true
	}
	return k.take(d, queue.Delivered), true
}

func (k *Consumer) take(d *lazyqueue.Delivery, kind queue.Event) (tag uint64) {
	ch := k.channel
	c := ch.conn
	ch.lastTag++
	ch.totals.Delivered++
	var from *queue.Queue
	if k.subscription != nil {
		from = k.subscription.Queue()
	}
	c.loop.events.Add(from, kind, 1)
	if d.Redelivered {
		c.loop.events.Add(from, queue.Redelivered, 1)
		if d.Attempts > 0 {
			d.Props = message.WithDeliveryCount(d.Props, d.Attempts)
		}
	}
	if c.server.addsSendingTime {
		d.Props = message.WithSendingTime(d.Props, time.Now())
	}
	switch {
	case k.subscription == nil: // a direct reply lies in no queue
	case k.NoAck:
		c.answer(k, lazyqueue.AutoAck, d.Ref)
	default:
		var deadline time.Duration
		if timeout := k.timeout(); timeout > 0 {
			deadline = c.now() + timeout
			ch.watchDeadline(deadline)
		}
		ch.unacked.add(delivery{tag: ch.lastTag, ref: d.Ref, consumer: k, deadline: deadline})
	}
	return ch.lastTag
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
			done(&Fetched{Delivery: &f.Delivery, Tag: k.take(&f.Delivery, kind), Remaining: f.Remaining}, nil)
		},
		undo: func() {
			if found {
				f.Block.Release()
				c.server.restore(&f)
			}
		},
	})
}
