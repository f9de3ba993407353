package endpoint

import (
	"bytes"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// replyListener is a channel's consumer of direct replies.
type replyListener struct {
	receiver Receiver
	address  []byte
	stop     func()
}

func (ch *Channel) listenForReplies(receiver Receiver) error {
	switch {
	case ch.replies != nil:
		return amqp.Errorf(amqp.PreconditionFailed, "reply consumer already set")
	case !receiver.consumer().NoAck:
		return amqp.Errorf(amqp.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	if err := ch.client.CheckLogin(); err != nil {
		return err
	}
	r := &replyListener{receiver: receiver}
	address, stop := ch.client.ListenForReplies(func(m *message.Message) bool { return ch.postReply(r, m) })
	r.address, r.stop, ch.replies = []byte(address), stop, r
	return nil
}

// ReplyAddress returns the name under which the channel's consumer of direct replies gets them.
func (ch *Channel) ReplyAddress() string { return string(ch.replies.address) }

func (ch *Channel) listensAs(tag string) bool {
	return ch.replies != nil && ch.replies.receiver.consumer().Tag == tag
}

func (ch *Channel) stopReplies() {
	if ch.replies != nil {
		ch.replies.stop()
		ch.replies = nil
	}
}

// addressReplies gives a request that asks for a direct reply this channel's address.
func (ch *Channel) addressReplies(m *message.Message) error {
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

// postReply runs on the responder's goroutine. Replies are not stored, so their
// deliveries have no Block, and those for a client that does not read are dropped.
func (ch *Channel) postReply(r *replyListener, m *message.Message) bool {
	c, size := ch.conn, int64(len(m.Props)+len(m.Body))
	if ch.client.CheckLogin() != nil {
		c.Post(func() {
			if ch.replies == r {
				ch.stopReplies()
				ch.protocol.ConsumerCancelled(r.receiver.consumer().Tag)
			}
		})
		return false
	}
	waiting := c.replyBytes.Add(size) - size
	if waiting+c.unsent.Load() > maxUnsent {
		c.replyBytes.Add(-size)
		return false
	}
	d := &lazyqueue.Delivery{Route: bytes.Clone(m.Route), Props: bytes.Clone(m.Props), Body: bytes.Clone(m.Body)}
	return c.Post(func() {
		c.replyBytes.Add(-size)
		if ch.replies == r {
			r.receiver.Receive(d)
		}
	})
}
