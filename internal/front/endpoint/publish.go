package endpoint

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/message"
)

// SelectConfirms has the channel's later publishes confirmed.
func (ch *Channel) SelectConfirms() error {
	if ch.tx != nil {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.SetConfirms(true)
	return nil
}

// SetConfirms says whether the later publishes of a channel without transactions are confirmed.
// Only those that are get a tag.
func (ch *Channel) SetConfirms(on bool) {
	if ch.confirming != on {
		ch.conn.commit()
		ch.confirming = on
	}
}

// Publish takes a whole message that MayPublish has let begin. Its bytes stay
// valid until EndRead. If the error is broker.ErrUnchecked, the message has not
// been taken, and CheckPermissions must be the next call.
func (ch *Channel) Publish(route amqp.Route, props, body []byte, mandatory bool) error {
	loop := ch.conn.loop
	loop.published = true
	m := &loop.message
	if err := m.Parse(route, props, body); err != nil {
		return err
	}
	if m.Properties.Has(amqp.PropReplyTo) {
		if err := ch.addressReplies(m); err != nil {
			return err
		}
	}
	if ch.publisher == nil {
		ch.publisher = ch.client.NewPublisher()
		ch.publisher.OnLoop, ch.publisher.Channel = true, ch.id
	}
	if err := ch.publisher.Route(m); err != nil {
		return err
	}
	if ch.tx != nil {
		return ch.holdPublish(m, mandatory)
	}
	ch.publisher.Unconfirmed = !ch.confirming
	ch.notePublish(m, mandatory, ch.publisher.Publish(ch.conn.batch(), m, mandatory))
	return nil
}

// PublishAgain directly follows a Publish or PublishAgain that has taken its message, and
// takes one from the same read that differs only in its body. If it returns false it has
// done nothing, and the message needs MayPublish and Publish.
func (ch *Channel) PublishAgain(body []byte) bool {
	loop := ch.conn.loop
	m := &loop.message
	m.Body = body
	if ch.tx != nil || !ch.publisher.PublishAgain(ch.conn.batch(), m) {
		return false
	}
	ch.notePublish(m, false, queue.Stored)
	return true
}

// CheckPermissions stalls while the user's patterns are matched, off the loop,
// against the message that Publish has just turned away. The routes of the
// channel's next publishes, as far as they have arrived, are checked in the same
// trip. They need to be valid only during the call.
func (ch *Channel) CheckPermissions(upcoming []amqp.Route) {
	check := ch.publisher.NewCheck(&ch.conn.loop.message, upcoming)
	ch.conn.start(ch, operation{work: func() error {
		check()
		return nil
	}})
	// The whole connection waits, so that its other channels do not overtake the
	// publish, and a client that hangs up right after it is still read to the end.
	ch.StallIfBusy()
}

func (ch *Channel) returnPublish(tag uint64, m *message.Message) {
	ch.totals.Returned++
	ch.protocol.Return(tag, m)
}
