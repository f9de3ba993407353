// Package amqp091 speaks AMQP 0-9-1. It owns frames, methods and the
// handshake: it turns a client's frames into calls of package endpoint, which
// decides what they mean and when they are safe, and encodes what comes back.
//
// A connection's state is touched only on its event loop. Publishes, acks and
// deliveries are parsed and encoded where they lie, and allocate nothing. A frame
// at which the endpoint stalls is left unread, and is handled again later.
package amqp091

import (
	"log/slog"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/front/endpoint"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/netio"
)

type state uint8

const (
	awaitingHeader state = iota
	awaitingStartOk
	authenticating // connection.start-ok is with the broker
	awaitingTuneOk
	awaitingOpen
	opening // connection.open is with the broker
	running
	leaving // the client's connection.close is with the broker
	closing // our connection.close awaits its answer
	closed
)

// connection is one client's AMQP connection. It implements amqpport.Handler.
type connection struct {
	port     *amqpport.Conn
	socket   *netio.Conn
	endpoint *endpoint.Conn
	state    state
	// isRenewing is set while connection.update-secret is with the broker.
	isRenewing bool

	// The client has said that it understands these.
	wantsBlocked, wantsCancel bool

	channels map[uint16]*channel
	recent   *channel // spares most frames the lookup
}

// Protocol is AMQP 0-9-1, for an amqpport.Server.
func Protocol() amqpport.Protocol {
	return amqpport.Protocol{Name: "AMQP 0-9-1", Way: event.AMQP091, Headers: []string{amqp.ProtocolHeader}, Accept: accept}
}

func accept(port *amqpport.Conn) amqpport.Handler {
	return &connection{port: port, socket: port.Socket, endpoint: port.Endpoint}
}

// OnData implements netio.Handler.
func (c *connection) OnData(p []byte) int {
	used := 0
	if c.state == awaitingHeader {
		used = c.readProtocolHeader(p)
	}
	c.endpoint.BeginRead()
	for c.state != awaitingHeader && c.state != closed && !c.stalled() {
		n := c.readFrames(p[used:])
		if n == 0 {
			break
		}
		used += n
	}
	c.endpoint.EndRead()
	if c.state == closed {
		return len(p)
	}
	return used
}

// OnWake implements netio.Handler.
func (c *connection) OnWake() { c.endpoint.OnWake() }

// OnClose implements netio.Handler.
func (c *connection) OnClose(err error) {
	if c.state == running {
		c.port.Log(slog.LevelInfo, "Client went away without closing its connection", "error", err)
	}
	c.state = closed
}

var heartbeatFrame = amqp.AppendHeartbeat(nil)

// OnTimer implements amqpport.Handler.
func (c *connection) OnTimer() {
	switch {
	case c.state < opening:
		c.fail(c.port.TimeOutHandshake())
		c.hangUp()
	case c.state == running:
		reason := c.port.TickHeartbeat(heartbeatFrame)
		if reason != nil {
			c.fail(reason)
			c.hangUp()
		}
	case c.state == closing:
		c.hangUp()
	}
}

// Sessions implements amqpport.Handler.
func (*connection) Sessions() []amqpport.SessionInfo { return nil }

func (c *connection) stalled() bool { return c.endpoint.Stall() != endpoint.NotStalled }

// readFrames handles the frame at the start of p, or a whole publish, and
// returns the bytes used. Zero means that it has to wait.
func (c *connection) readFrames(p []byte) int {
	frame, size, err := amqp.ParseFrame(p, c.port.FrameMax)
	if err != nil {
		// There is no telling where the next frame starts.
		c.fail(amqp.AsError(err))
		c.hangUp()
		return 0
	}
	if size == 0 {
		return 0
	}
	var ch *channel
	switch {
	case c.isRenewing && c.state == running:
		c.endpoint.StallUnlessIdle()
	case c.state != running || frame.Channel == 0 || frame.Type == amqp.FrameHeartbeat:
		err = c.handleFrame(frame)
	case c.endpoint.Evicting():
	default:
		ch = c.channel(frame.Channel)
		if ch == nil {
			err = c.openChannel(frame)
		} else {
			size, err = ch.handleFrame(frame, p, size)
		}
	}
	if err != nil {
		c.raise(ch, amqp.AsError(err))
	}
	if c.stalled() {
		return 0
	}
	return size
}

func (c *connection) channel(id uint16) *channel {
	if c.recent == nil || c.recent.id != id {
		c.recent = c.channels[id]
	}
	return c.recent
}

func (c *connection) send(channel uint16, m amqp.Method) {
	out := c.socket.Out()
	*out = amqp.AppendMethod(*out, channel, m)
}

// withMethod names the method that caused err, if there is an err.
func withMethod(id amqp.MethodID, err error) error {
	if err == nil {
		return nil
	}
	return amqp.AsError(err).In(id)
}
