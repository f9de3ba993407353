package endpoint

import (
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/event"
)

// This file tells the event exchange of connections, channels and consumers. It builds
// nothing unless something is bound to that.

// WantsNotices tells whether AnnounceOpen is worth its details.
func (c *Conn) WantsNotices() bool { return c.server.broker.Events().WantsNotices() }

// AnnounceOpen follows a Login, with what the protocol knows of the connection.
func (c *Conn) AnnounceOpen(details ...amqp.Field) {
	by := c.client.Actor()
	c.client.Announce(event.ConnectionCreated, c.client.ConnectionName(), append(details, event.Text("pid", connectionID(c.client)), event.Text("user", by.User))...)
}

func (c *Conn) announceClosed(client *broker.Client) {
	if c.WantsNotices() {
		client.Announce(event.ConnectionClosed, client.ConnectionName(),
			event.Text("pid", connectionID(client)), event.Table("client_properties", c.ClientProperties))
	}
}

// connectionID stands where RabbitMQ names a process, by which the events of one connection or channel are matched.
func connectionID(client *broker.Client) string { return fmt.Sprintf("<%x>", client.ID()) }

func (ch *Channel) pid() string { return fmt.Sprintf("<%x.%d>", ch.client.ID(), ch.id) }

func (ch *Channel) announce(kind event.Kind) {
	if !ch.conn.WantsNotices() {
		return
	}
	ch.client.Announce(kind, fmt.Sprintf("%s (%d)", ch.client.ConnectionName(), ch.id),
		event.Text("pid", ch.pid()), event.Number("number", int64(ch.id)), event.Text("connection", connectionID(ch.client)),
		event.Text("user", ch.client.Actor().User), event.Number("consumer_count", int64(len(ch.consumers))))
}

func (k *Consumer) announce(kind event.Kind) {
	ch := k.channel
	if !ch.conn.WantsNotices() {
		return
	}
	ch.client.Announce(kind, "",
		event.Text("consumer_tag", k.Tag), event.Text("queue", k.subscription.Queue().Definition().Name), event.Text("channel", ch.pid()),
		event.Flag("ack_required", !k.NoAck), event.Flag("exclusive", k.Exclusive), event.Number("prefetch_count", int64(k.prefetch)),
		event.Table("arguments", k.Arguments))
}
