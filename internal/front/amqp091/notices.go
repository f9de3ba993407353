package amqp091

import (
	"net"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
)

// announce tells the event exchange of a connection that has just opened.
func (c *connection) announce() {
	c.endpoint.ClientProperties = c.login.properties
	if !c.endpoint.WantsNotices() {
		return
	}
	details := amqp.Table{
		event.Text("type", "network"), event.Text("auth_mechanism", c.login.mechanism), event.Flag("ssl", c.socket.TLS() != nil),
		event.Table("client_properties", c.login.properties), event.Number("connected_at", c.login.connectedAt.UnixMilli()),
		event.Number("timeout", int64(c.heartbeat.interval/time.Second)),
		event.Number("frame_max", int64(c.frameMax)), event.Number("channel_max", int64(c.channelMax)),
	}
	if local, ok := c.socket.LocalAddr().(*net.TCPAddr); ok {
		details = append(details, event.Text("host", event.Host(local.AddrPort().Addr())), event.Number("port", int64(local.Port)))
	}
	c.endpoint.AnnounceOpen(details...)
}
