package amqp091

import (
	"log/slog"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

// The timer ticks twice in a heartbeat interval, and a client may be silent for
// two whole intervals.
const maxSilentTicks = 4

// heartbeat is what the timer's last tick saw of the traffic.
type heartbeat struct {
	interval          time.Duration
	bytesIn, bytesOut uint64
	silentTicks       int
}

func (c *connection) startHeartbeats() {
	c.timer.Stop()
	if c.heartbeat.interval > 0 {
		c.timer.Reset(c.heartbeat.interval / 2)
	}
}

func (c *connection) onTimer() {
	switch {
	case c.state < opening:
		c.fail(amqp.Errorf(amqp.ConnectionForced, "handshake took longer than the limit of %v", c.server.options.HandshakeTimeout))
		c.logAt(slog.LevelInfo, "Handshake timed out")
		c.hangUp()
	case c.state == running && c.heartbeat.interval > 0:
		c.tickHeartbeat()
	case c.state == closing:
		c.hangUp()
	}
}

func (c *connection) tickHeartbeat() {
	h := &c.heartbeat
	// While we do not read, the client's heartbeats cannot reach us.
	// If that is for its unread output, taking some of it is its sign of life.
	notListening := c.stalled() && (c.endpoint.Stall() != endpoint.UntilOutputDrains || c.socket.BytesOut() != h.bytesOut)
	h.silentTicks++
	if in := c.socket.BytesIn(); in != h.bytesIn || notListening {
		h.bytesIn, h.silentTicks = in, 0
	}
	if h.silentTicks > maxSilentTicks {
		c.logAt(slog.LevelWarn, "Client missed its heartbeats", "interval", h.interval)
		c.fail(amqp.Errorf(amqp.ConnectionForced, "missed heartbeats from client, timeout: %v", h.interval))
		c.hangUp()
		return
	}
	if c.socket.BytesOut() == h.bytesOut && c.socket.Unsent() == 0 {
		out := c.socket.Out()
		*out = amqp.AppendHeartbeat(*out)
		c.socket.Flush()
	}
	h.bytesOut = c.socket.BytesOut()
	c.timer.Reset(h.interval / 2)
}
