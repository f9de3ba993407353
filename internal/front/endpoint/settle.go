package endpoint

import (
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Settle answers the delivery with a tag, or with multiple all up to it, where
// tag 0 means all.
func (ch *Channel) Settle(tag uint64, multiple bool, answer lazyqueue.Answer) error {
	known := ch.unacked.take(tag, multiple, func(run []delivery) {
		if ch.tx == nil {
			ch.conn.answer(run, answer)
			return
		}
		for _, d := range run {
			ch.tx.answers = append(ch.tx.answers, txAnswer{d, answer})
		}
	})
	if !known {
		return amqp.Errorf(amqp.PreconditionFailed, "unknown delivery tag %d", tag)
	}
	return nil
}

// SettleRange answers those deliveries from tag first to last that have no answer
// yet, on a channel without transactions. It returns how many they were.
func (ch *Channel) SettleRange(first, last uint64, answer lazyqueue.Answer) int {
	before := ch.unacked.count
	ch.unacked.takeRange(first, last, func(run []delivery) { ch.conn.answer(run, answer) })
	return before - ch.unacked.count
}

// Unacked returns how many deliveries have no answer yet.
func (ch *Channel) Unacked() int { return ch.unacked.count }

// Recover returns every unacked message to its queue, at once even in a transaction.
func (ch *Channel) Recover() {
	ch.conn.commit()
	ch.requeueAll(lazyqueue.Requeue)
}

func (ch *Channel) requeueAll(answer lazyqueue.Answer) {
	ch.unacked.take(0, true, func(run []delivery) { ch.conn.answer(run, answer) })
	ch.conn.passAnswers()
}

// answer ends one consumer's hold on messages, by the next commit.
func (c *Conn) answer(run []delivery, answer lazyqueue.Answer) {
	c.beginAnswers(run[0].consumer, answer)
	refs := c.loop.refs
	for i := range run {
		refs = append(refs, run[i].ref)
	}
	c.loop.refs = refs
}

// answerAtOnce is answer for deliveries that never wait for the client.
func (c *Conn) answerAtOnce(to *Consumer, answer lazyqueue.Answer, run []lazyqueue.Delivery) {
	c.beginAnswers(to, answer)
	refs := c.loop.refs
	for i := range run {
		refs = append(refs, run[i].Ref)
	}
	c.loop.refs = refs
}

func (c *Conn) beginAnswers(to *Consumer, answer lazyqueue.Answer) {
	if l := c.loop; l.answered != to || l.answer != answer {
		c.passAnswers()
		l.answered, l.answer = to, answer
	}
}

func (c *Conn) passAnswers() {
	l := c.loop
	if len(l.refs) == 0 {
		return
	}
	ch, s := l.answered.channel, l.answered.subscription
	if l.answer == lazyqueue.Ack {
		l.events.Add(s.Queue(), queue.Acked, len(l.refs))
		ch.totals.Acked += uint64(len(l.refs))
		l.answered.acked += uint64(len(l.refs))
	}
	s.Answer(c.batch(), l.answer, l.refs)
	if s.Forwarded() {
		ch.unflushed.add(s.Queue(), l.answer == lazyqueue.Ack || l.answer == lazyqueue.Reject)
	}
	l.answered, l.refs = nil, l.refs[:0]
}

// timeout is how long the consumer may keep a delivery, where 0 is for ever.
func (k *Consumer) timeout() time.Duration {
	return k.subscription.Timeout(k.channel.conn.server.options.ConsumerTimeout)
}

// ackTimer closes a channel that keeps a delivery for too long. It is set for
// the earliest deadline and never moved later, so an ack does not touch it.
type ackTimer struct {
	timer *time.Timer
	due   time.Duration // 0 while it is not set
}

func (t *ackTimer) stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

func (ch *Channel) watchDeadline(deadline time.Duration) {
	t, c := &ch.ackTimer, ch.conn
	if deadline == 0 || t.due != 0 && t.due <= deadline {
		return
	}
	t.due = deadline
	wait := deadline - c.now()
	if t.timer == nil {
		t.timer = time.AfterFunc(wait, func() { c.Post(ch.checkDeadlines) })
	} else {
		t.timer.Reset(wait)
	}
}

func (ch *Channel) checkDeadlines() {
	c := ch.conn
	ch.ackTimer.due = 0
	switch d := ch.unacked.mostUrgent(); {
	case d == nil:
	case d.deadline > c.now():
		ch.watchDeadline(d.deadline)
	default:
		ch.protocol.Fail(amqp.Errorf(amqp.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.id, d.consumer.timeout().Milliseconds()))
	}
}
