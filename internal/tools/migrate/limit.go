package migrate

import (
	"context"
	"errors"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
)

const deliveryCountHeader = "x-delivery-count"

// deliveryLimit keeps a run from using up the deliveries that the source allows a
// message. Whatever is handed back counts as a failed one, and comes first the next
// time. So messages are taken singly until one has never failed: that one and those
// behind it can all be handed back once.
type deliveryLimit struct {
	max         int64 // or policy.Unset
	deadLetters bool
	// passed is set once the messages that have failed before are gone.
	passed bool
	// lastChance is on its way, and the source gives it up if it is handed back.
	lastChance *amqp091.Delivery
}

// findLimit returns the strictest limit that the source's queue may have.
func findLimit(source *layout, name definitions.Object) deliveryLimit {
	l := deliveryLimit{max: policy.Unset, deadLetters: true}
	for _, t := range source.queues[name].treatments {
		if isTighter(l.max, t.DeliveryLimit) {
			l.max = t.DeliveryLimit
		}
		l.deadLetters = l.deadLetters && len(source.deadLetterRoute(t).queues) > 0
	}
	return l
}

// dropsAtOnce tells whether even a message that has never failed is lost if it is handed back.
func (l *deliveryLimit) dropsAtOnce() bool { return l.max == 0 && !l.deadLetters }

func (l *deliveryLimit) takesSingly() bool { return l.dropsAtOnce() || l.max > 0 && !l.passed }

// note sees each delivery, before its headers are changed.
func (l *deliveryLimit) note(d *amqp091.Delivery) {
	var failures int64
	if d.Redelivered { // otherwise the header is the publisher's
		failures, _ = d.Headers[deliveryCountHeader].(int64)
	}
	l.passed = l.passed || failures == 0
	if l.takesSingly() && failures >= l.max {
		l.lastChance = d
	}
}

// handBack precedes the end of a channel that has messages which the target has not taken.
func (m *migration) handBack(ctx context.Context, q *queue, l *deliveryLimit) {
	switch {
	case l.lastChance != nil:
		m.progress("Copying a message that is at its delivery limit to the end of %s at the source", q.object())
		// An ack for the original would have the next one sent, and handed back.
		if err := m.requeueAsNew(ctx, q, l.lastChance); err != nil {
			m.warn("a message of %s, with message_id %q, has passed its delivery limit of %d and could not be copied, so the source drops or dead-letters it: %v",
				q.object(), l.lastChance.MessageId, l.max, err)
		} else {
			m.warn("a message of %s has passed its delivery limit of %d, so a copy of it is now at the end of that queue at the source", q.object(), l.max)
		}
	case l.max != policy.Unset:
		m.warn("messages were handed back to %s, which counts towards its delivery limit of %d: mend the cause before the next run", q.object(), l.max)
	}
}

// requeueAsNew returns when the source has confirmed a copy of d in the same queue.
func (m *migration) requeueAsNew(ctx context.Context, q *queue, d *amqp091.Delivery) error {
	exchange, key, message := d.Exchange, d.RoutingKey, republished(d)
	if !m.source.isStowMQ() { // it has no pinned queues, so it routes and checks the copy
		exchange, key = "", q.Name
		delete(message.Headers, "CC")
		if message.UserId != m.source.amqp.User.Username() {
			message.UserId = ""
		}
	}
	conn, err := m.source.dial(ctx, q.VHost, amqp091.Table{amqp.PinnedQueue: q.Name})
	if err != nil {
		return err
	}
	defer hangUp(conn)
	ch, err := conn.Channel()
	if err == nil {
		err = ch.Confirm(false)
	}
	if err != nil {
		return err
	}
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, message)
	if err == nil && !confirm.Wait() {
		err = errors.New("the source refused the copy")
	}
	return err
}
