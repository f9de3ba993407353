package amqp091

import (
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/lazyqueue"
)

// settle takes a basic.ack, basic.nack or basic.reject.
func (ch *channel) settle(payload []byte) error {
	s, err := amqp.ParseSettlement(payload)
	if err != nil {
		return err
	}
	answer := lazyqueue.Ack
	switch {
	case !s.Rejected:
	case !s.Requeue:
		answer = lazyqueue.Reject
	case amqp.PeekMethod(payload) == amqp.IDBasicReject:
		answer = lazyqueue.Fail
	default:
		answer = lazyqueue.Requeue
	}
	known := ch.unacked.take(s.DeliveryTag, s.Multiple, func(d *delivery) {
		if ch.tx != nil {
			ch.tx.answers = append(ch.tx.answers, txAnswer{*d, answer})
		} else {
			ch.conn.answer(d.consumer, answer, d.ref)
		}
	})
	if !known {
		return amqp.Errorf(amqp.PreconditionFailed, "unknown delivery tag %d", s.DeliveryTag)
	}
	return nil
}

func (ch *channel) recover(requeue, noWait bool) error {
	if !requeue {
		return amqp.Errorf(amqp.NotImplemented, "requeue=false")
	}
	ch.requeueAll(lazyqueue.Requeue)
	ch.reply(noWait, &amqp.BasicRecoverOk{})
	return nil
}

// requeueAll returns every unacked message to its queue.
func (ch *channel) requeueAll(answer lazyqueue.Answer) {
	c := ch.conn
	if ch.unacked.count == 0 {
		return
	}
	ch.unacked.take(0, true, func(d *delivery) { c.answer(d.consumer, answer, d.ref) })
	c.passAnswers()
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

func (ch *channel) watchDeadline(deadline time.Duration) {
	t, c := &ch.ackTimer, ch.conn
	if deadline == 0 || t.due != 0 && t.due <= deadline {
		return
	}
	t.due = deadline
	if wait := deadline - c.now(); t.timer == nil {
		t.timer = time.AfterFunc(wait, func() { c.post(ch.checkDeadlines) })
	} else {
		t.timer.Reset(wait)
	}
}

func (ch *channel) checkDeadlines() {
	c := ch.conn
	ch.ackTimer.due = 0
	switch d := ch.unacked.mostUrgent(); {
	case d == nil:
	case d.deadline > c.now():
		ch.watchDeadline(d.deadline)
	default:
		timeout := d.consumer.subscription.Timeout(c.server.options.ConsumerTimeout)
		ch.fail(amqp.Errorf(amqp.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.id, timeout.Milliseconds()))
	}
}
