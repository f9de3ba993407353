package amqp091

import (
	"log/slog"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// The timer ticks twice in a heartbeat interval, and a client may be silent for
// two whole intervals.
const maxSilentTicks = 4

// pulse is a connection's one timer, which in turn limits the handshake, drives
// the heartbeats and limits the close.
type pulse struct {
	timer             *time.Timer
	interval          time.Duration
	bytesIn, bytesOut uint64
	silentTicks       int
}

func (c *connection) startHeartbeats() {
	if c.pulse.timer.Stop(); c.pulse.interval > 0 {
		c.pulse.timer.Reset(c.pulse.interval / 2)
	}
}

func (c *connection) onTimer() {
	switch {
	case c.state < opening:
		c.fail(amqp.Errorf(amqp.ConnectionForced, "handshake took longer than the limit of %v", c.server.options.HandshakeTimeout))
		c.logAt(slog.LevelInfo, "Handshake timed out")
		c.hangUp()
	case c.state == running && c.pulse.interval > 0:
		c.beat()
	case c.state == closing:
		c.hangUp()
	}
}

func (c *connection) beat() {
	p := &c.pulse
	// While we do not read, the client's heartbeats cannot reach us.
	// If that is for its unread output, taking some of it is its sign of life.
	notListening := c.flow.stalled != notStalled && (c.flow.stalled != untilOutputDrains || c.socket.BytesOut() != p.bytesOut)
	if in := c.socket.BytesIn(); in != p.bytesIn || notListening {
		p.bytesIn, p.silentTicks = in, 0
	} else if p.silentTicks++; p.silentTicks > maxSilentTicks {
		c.logAt(slog.LevelWarn, "Client missed its heartbeats", "interval", p.interval)
		c.fail(amqp.Errorf(amqp.ConnectionForced, "missed heartbeats from client, timeout: %v", p.interval))
		c.hangUp()
		return
	}
	if c.socket.BytesOut() == p.bytesOut && c.socket.Unsent() == 0 {
		out := c.socket.Out()
		*out = amqp.AppendHeartbeat(*out)
		c.socket.Flush()
	}
	p.bytesOut = c.socket.BytesOut()
	p.timer.Reset(p.interval / 2)
}
