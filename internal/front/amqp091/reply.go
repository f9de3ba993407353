package amqp091

import (
	"bytes"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/message"
)

// replyConsumer is a channel's consumer of direct replies.
type replyConsumer struct {
	tag     string
	address []byte
	stop    func()
}

func (ch *channel) consumeReplies(m *amqp.BasicConsume) error {
	switch {
	case ch.replies != nil:
		return amqp.Errorf(amqp.PreconditionFailed, "reply consumer already set")
	case !m.NoAck:
		return amqp.Errorf(amqp.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	r := &replyConsumer{tag: m.ConsumerTag}
	address, stop := ch.client.ListenForReplies(func(m *message.Message) bool { return ch.postReply(r, m) })
	r.address, r.stop, ch.replies = []byte(address), stop, r
	ch.reply(m.NoWait, &amqp.BasicConsumeOk{ConsumerTag: r.tag})
	return nil
}

func (ch *channel) stopReplies() {
	if ch.replies != nil {
		ch.replies.stop()
		ch.replies = nil
	}
}

// addressReplies gives a request that asks for a direct reply this channel's address.
func (ch *channel) addressReplies(m *message.Message) error {
	if string(m.Properties.Text(amqp.PropReplyTo)) != broker.ReplyQueue {
		return nil
	}
	if ch.replies == nil {
		return amqp.Errorf(amqp.PreconditionFailed, "fast reply consumer does not exist")
	}
	m.Properties.SetText(amqp.PropReplyTo, ch.replies.address)
	m.StoreProperties()
	return nil
}

// postReply runs on the responder's goroutine. Replies are not stored, so those
// for a client that does not read them are dropped.
func (ch *channel) postReply(r *replyConsumer, m *message.Message) bool {
	c, size := ch.conn, int64(len(m.Props)+len(m.Body))
	if waiting := c.replyBytes.Add(size) - size; waiting+c.unsent.Load() > maxUnsent {
		c.replyBytes.Add(-size)
		return false
	}
	route, props, body := bytes.Clone(message.PublicRoute(m.Route)), bytes.Clone(m.Props), bytes.Clone(m.Body)
	return c.post(func() {
		if c.replyBytes.Add(-size); ch.replies != r {
			return
		}
		ch.lastTag++
		out := c.socket.Out()
		*out = amqp.AppendDeliver(*out, ch.id, r.tag, ch.lastTag, false, route)
		*out = amqp.AppendContent(*out, ch.id, props, body, c.frameMax)
		ch.totals.Delivered++
		c.turn.deliveredNoAck++
	})
}
