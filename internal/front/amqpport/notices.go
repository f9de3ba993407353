package amqpport

import (
	"net"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
)

// announce tells the event exchange of a connection that has just opened.
func (c *Conn) announce() {
	c.Endpoint.ClientProperties = c.Properties
	if !c.Endpoint.WantsNotices() {
		return
	}
	details := amqp.Table{
		event.Text("type", "network"), event.Text("auth_mechanism", c.mechanism), event.Flag("ssl", c.Socket.TLS() != nil),
		event.Table("client_properties", c.Properties), event.Number("connected_at", c.connectedAt.UnixMilli()),
		event.Number("timeout", int64(c.heartbeat.interval/time.Second)),
		event.Number("frame_max", int64(c.FrameMax)), event.Number("channel_max", int64(c.ChannelMax)),
	}
	if local, ok := c.Socket.LocalAddr().(*net.TCPAddr); ok {
		details = append(details, event.Text("host", event.Host(local.AddrPort().Addr())), event.Number("port", int64(local.Port)))
	}
	c.Endpoint.AnnounceOpen(details...)
}
