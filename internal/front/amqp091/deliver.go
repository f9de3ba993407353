package amqp091

import (
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// maxUnackedForGet is how many messages a channel may hold and still get another.
const maxUnackedForGet = 1_000_000

// Receive implements lazyqueue.Receiver.
func (k *consumer) Receive(d *lazyqueue.Delivery) {
	ch := k.channel
	c := ch.conn
	if ch.released || c.client == nil {
		c.answer(k, lazyqueue.Restore, d.Ref)
		return
	}
	ch.lastTag++
	out := c.socket.Out()
	*out = amqp.AppendDeliver(*out, ch.id, k.tag, ch.lastTag, d.Redelivered, message.PublicRoute(d.Route))
	ch.sendContent(k, d)
	if k.noAck {
		c.turn.deliveredNoAck++
	} else {
		c.turn.delivered++
	}
}

func (ch *channel) get(m *amqp.BasicGet) error {
	c := ch.conn
	if err := ch.fillInQueue(m); err != nil {
		return err
	}
	if c.socket.Congested() {
		c.stall(untilOutputDrains, nil)
		return nil
	}
	held := ch.unacked.count
	if ch.tx != nil {
		held += len(ch.tx.answers)
	}
	if held >= maxUnackedForGet {
		return amqp.Errorf(amqp.PreconditionFailed, "channel has reached the limit of %d unacknowledged messages", maxUnackedForGet)
	}
	ch.await(m.ID(), func() result {
		f, found, err := ch.client.Get(m.Queue)
		if !found {
			return ch.replied(err, false, &amqp.BasicGetEmpty{})
		}
		return result{
			done: func() { ch.sendFetched(&f, m.NoAck) },
			undo: func() {
				f.Block.Release()
				stage := c.server.broker.NewStage()
				f.Subscription.Answer(stage, lazyqueue.Restore, []lazyqueue.Ref{f.Ref})
				stage.Finish()
			},
		}
	})
	return nil
}

func (ch *channel) sendFetched(f *broker.Fetched, noAck bool) {
	defer f.Block.Release()
	exchange, key := amqp.SplitRoute(f.Route)
	ch.lastTag++
	ch.send(&amqp.BasicGetOk{
		DeliveryTag: ch.lastTag, Redelivered: f.Redelivered,
		Exchange: string(exchange), RoutingKey: string(key), MessageCount: wireCount(f.Remaining),
	})
	ch.sendContent(&consumer{channel: ch, subscription: f.Subscription, noAck: noAck}, &f.Delivery)
	if counters := &ch.conn.server.broker.Counters; noAck {
		counters.GotNoAck.Add(1)
		ch.client.NoteAutoAck(f.Subscription)
	} else {
		counters.Got.Add(1)
	}
}

// sendContent follows the method that gave d the channel's last tag, and notes
// that an answer is due.
func (ch *channel) sendContent(k *consumer, d *lazyqueue.Delivery) {
	c, props := ch.conn, d.Props
	if d.Redelivered {
		c.turn.redelivered++
		if d.Attempts > 0 {
			props = message.WithDeliveryCount(props, d.Attempts)
		}
	}
	if out := c.socket.Out(); len(d.Body) <= bodyPiece {
		*out = amqp.AppendContent(*out, ch.id, props, d.Body, c.frameMax)
	} else {
		*out = amqp.AppendContentHeader(*out, ch.id, uint64(len(d.Body)), props)
		d.Block.Retain()
		c.socket.Stream(&bodySource{block: d.Block, rest: d.Body, channel: ch.id, frameMax: c.frameMax})
	}
	ch.totals.Delivered++
	if k.noAck {
		c.answer(k, lazyqueue.AutoAck, d.Ref)
		return
	}
	var deadline time.Duration
	if timeout := k.subscription.Timeout(c.server.options.ConsumerTimeout); timeout > 0 {
		deadline = c.now() + timeout
		ch.watchDeadline(deadline)
	}
	ch.unacked.add(delivery{tag: ch.lastTag, ref: d.Ref, consumer: k, deadline: deadline})
}

// bodyPiece is the most of a body that is framed at a time.
const bodyPiece = 256 << 10

// bodySource sends a large body from the store's own copy as the socket takes
// it, so that many slow consumers of one message do not each buffer it.
type bodySource struct {
	block    *store.Block
	rest     []byte
	channel  uint16
	frameMax int
}

func (s *bodySource) Next(dst []byte) ([]byte, bool) {
	n := min(len(s.rest), bodyPiece)
	dst = amqp.AppendBody(dst, s.channel, s.rest[:n], s.frameMax)
	s.rest = s.rest[n:]
	return dst, len(s.rest) == 0
}

func (s *bodySource) Close() { s.block.Release() }
