package amqpport

import (
	"log/slog"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

// heartbeat is what the timer's last tick saw of the traffic.
type heartbeat struct {
	// interval is half of the time for which the client may be silent, or 0 if there is no limit.
	interval          time.Duration
	tick, silence     time.Duration
	bytesIn, bytesOut uint64
}

// SetHeartbeat comes before Enter. The client may then be silent for two intervals, or with 0 for
// ever. The broker is silent for at most one interval, and for at most maxSilence unless that is 0.
func (c *Conn) SetHeartbeat(interval, maxSilence time.Duration) {
	// A frame that is sent just after one tick spares the next its heartbeat.
	c.heartbeat = heartbeat{interval: interval, tick: interval / 2}
	if maxSilence > 0 && (interval == 0 || maxSilence < interval) {
		c.heartbeat.tick = maxSilence / 2
	}
}

func (c *Conn) startHeartbeats() {
	c.Timer.Stop()
	if c.heartbeat.tick > 0 {
		c.Timer.Reset(c.heartbeat.tick)
	}
}

// TickHeartbeat is OnTimer for an open connection. It sends frame if nothing else has
// been sent. If the client has been silent for too long, it returns the reason to hang up.
func (c *Conn) TickHeartbeat(frame []byte) *amqp.Error {
	h := &c.heartbeat
	if h.tick == 0 {
		return nil // the handshake's timer had already fired
	}
	// While we do not read, the client's heartbeats cannot reach us.
	// If that is for its unread output, taking some of it is its sign of life.
	stall := c.Endpoint.Stall()
	notListening := stall != endpoint.NotStalled && (stall != endpoint.UntilOutputDrains || c.Socket.BytesOut() != h.bytesOut)
	h.silence += h.tick
	if in := c.Socket.BytesIn(); in != h.bytesIn || notListening {
		h.bytesIn, h.silence = in, 0
	}
	if h.interval > 0 && h.silence > 2*h.interval {
		c.Log(slog.LevelWarn, "Client missed its heartbeats", "interval", h.interval)
		return amqp.Errorf(amqp.ConnectionForced, "missed heartbeats from client, timeout: %v", h.interval)
	}
	if c.Socket.BytesOut() == h.bytesOut && c.Socket.Unsent() == 0 {
		out := c.Socket.Out()
		*out = append(*out, frame...)
		c.Socket.Flush()
	}
	h.bytesOut = c.Socket.BytesOut()
	c.Timer.Reset(h.tick)
	return nil
}
