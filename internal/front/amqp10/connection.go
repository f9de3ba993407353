// Package amqp10 speaks AMQP 1.0. It owns the handshake, sessions with their windows, links
// with their credit, and addresses. It turns a client's frames into calls of package endpoint,
// which decides what they mean and when they are safe, and encodes what comes back.
//
// A session is an endpoint.Channel, and each of its links a channel within that. The broker
// answers on the client's own channel numbers and handles.
//
// A connection's state is touched only on its event loop. A frame at which the endpoint stalls
// is left unread and is handled again later, so nothing counts a frame before it has been taken.
// A message that fits one frame is published and delivered with no allocation.
package amqp10

import (
	"log/slog"

	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/front/endpoint"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/netio"
)

type state uint8

const (
	awaitingSASLHeader state = iota
	awaitingSASLInit
	awaitingSASLResponse
	authenticating // the login is with the broker
	awaitingHeader
	awaitingOpen
	opening // the client's open is with the broker
	running
	leaving // the client's close is with the broker
	closing // our close awaits its answer
	closed
)

// connection is one client's connection. It implements amqpport.Handler.
type connection struct {
	port     *amqpport.Conn
	socket   *netio.Conn
	endpoint *endpoint.Conn
	state    state
	// mechanism is kept while a challenge awaits its response.
	mechanism string
	// maxOutgoingFrame is the largest frame that both sides allow.
	maxOutgoingFrame int
	// backlogBytes is the size of what waits for the windows of all its sessions.
	backlogBytes int
	// isAlarmed is what followAlarm has last seen.
	isAlarmed bool

	sessions map[uint16]*session
	recent   *session // spares most frames the lookup
	// read is nil except during a read that has a message.
	read *readBuffers
}

// Protocol is AMQP 1.0, for an amqpport.Server.
func Protocol() amqpport.Protocol {
	return amqpport.Protocol{Name: "AMQP 1-0", Way: event.AMQP10, Headers: []string{wire.HeaderSASL, wire.HeaderAMQP}, Accept: accept}
}

func accept(port *amqpport.Conn) amqpport.Handler {
	return &connection{port: port, socket: port.Socket, endpoint: port.Endpoint, maxOutgoingFrame: wire.MinMaxFrameSize}
}

// OnData implements netio.Handler.
func (c *connection) OnData(p []byte) int {
	used := 0
	c.followAlarm()
	c.endpoint.BeginRead()
	for c.state != closed && !c.stalled() {
		n := c.readFrame(p[used:])
		if n == 0 {
			break
		}
		used += n
	}
	c.endpoint.EndRead()
	c.releaseBuffers()
	if c.state == closed {
		return len(p)
	}
	return used
}

// OnWake implements netio.Handler.
func (c *connection) OnWake() {
	c.followAlarm()
	c.endpoint.OnWake()
}

// OnClose implements netio.Handler.
func (c *connection) OnClose(err error) {
	if c.state == running {
		c.port.Log(slog.LevelInfo, "Client went away without closing its connection", "error", err)
	}
	c.state = closed
	c.dropSessions()
}

var emptyFrame = []byte(wire.EmptyFrame)

// OnTimer implements amqpport.Handler.
func (c *connection) OnTimer() {
	switch {
	case c.state < opening:
		c.closeWith(slog.LevelDebug, c.port.TimeOutHandshake())
		c.hangUp()
	case c.state == running:
		reason := c.port.TickHeartbeat(emptyFrame)
		if reason != nil {
			c.closeWith(slog.LevelDebug, wire.Errorf(wire.ResourceLimitExceeded, "%s", reason.Detail))
			c.hangUp()
		}
	case c.state == closing:
		c.hangUp()
	}
}

// Evict implements endpoint.Protocol.
func (c *connection) Evict(reason *amqp.Error) { c.closeWith(slog.LevelDebug, reason) }

func (c *connection) stalled() bool { return c.endpoint.Stall() != endpoint.NotStalled }

// readFrame handles the frame or the protocol header at the start of p, and returns
// the bytes used. Zero means that it has to wait.
func (c *connection) readFrame(p []byte) int {
	switch {
	case len(p) < wire.FrameHeaderSize:
		return 0
	case c.state == awaitingSASLHeader, c.state == awaitingHeader:
		c.takeHeader(string(p[:len(wire.HeaderAMQP)]))
		return len(wire.HeaderAMQP)
	case c.state == authenticating, c.state == opening:
		c.endpoint.StallUnlessIdle()
		return 0
	}
	var f wire.Frame
	size, err := f.Parse(p, uint32(c.port.FrameMax))
	if err != nil {
		// There is no telling where the next frame starts.
		c.fail(err)
		c.hangUp()
		return 0
	}
	if size == 0 {
		return 0
	}
	if f.Kind != wire.DescriptorTransfer && c.read != nil {
		c.read.lastPublisher = nil
	}
	switch {
	case f.Kind == 0:
	case c.state < running:
		err = c.handleHandshake(&f)
	case c.state == running:
		err = c.handleFrame(&f, len(p))
	case c.state == closing && f.Kind == wire.DescriptorClose:
		c.hangUp()
	}
	if err != nil {
		c.fail(err)
	}
	if c.stalled() {
		return 0
	}
	return size
}

// handleFrame takes a frame of an open connection, with which so much input begins.
// An error closes the connection.
func (c *connection) handleFrame(f *wire.Frame, input int) error {
	switch {
	case f.Type != wire.FrameAMQP:
		return wire.Errorf(wire.FramingError, "a SASL frame has come after the login")
	case f.Kind == wire.DescriptorClose:
		c.handleClose()
		return nil
	case c.endpoint.Evicting():
		return nil
	}
	s := c.session(f.Channel)
	switch {
	case s != nil:
		s.handleFrame(f, input)
		return nil
	case f.Kind == wire.DescriptorBegin:
		return c.begin(f)
	}
	return wire.Errorf(wire.IllegalState, "performative %#x on channel %d, which has no session", uint64(f.Kind), f.Channel)
}

func (c *connection) session(channel uint16) *session {
	if c.recent == nil || c.recent.channel != channel {
		c.recent = c.sessions[channel]
	}
	return c.recent
}

// fail closes the connection for a fault of its client.
func (c *connection) fail(err error) { c.closeWith(slog.LevelWarn, err) }

func (c *connection) closeWith(level slog.Level, err error) {
	if c.state >= leaving {
		return
	}
	reason := c.explain(err)
	c.port.Log(level, "Closing connection", "reason", reason.Error())
	if c.state < awaitingOpen { // SASL has no frame for a reason
		c.hangUp()
		return
	}
	if c.state < running {
		c.sendOpen() // a close may only follow an open
	}
	c.endpoint.Abort()
	c.state = closing
	c.dropSessions()
	out := c.socket.Out()
	*out = (&wire.Close{Error: reason}).AppendFrame(*out)
	c.port.Timer.Reset(amqpport.CloseTimeout)
}

// handleClose takes the client's close. An answer without an error is a promise that
// the outcomes which the client has sent are durable.
func (c *connection) handleClose() {
	begun := c.endpoint.Close(func(err error) {
		if c.state != leaving {
			return
		}
		if err != nil {
			c.port.Log(slog.LevelWarn, "Closing connection with an error: what it accepted may be delivered again", "reason", err)
		}
		out := c.socket.Out()
		*out = (&wire.Close{Error: c.explain(err)}).AppendFrame(*out)
		c.hangUp()
	})
	if begun {
		c.state = leaving
		c.dropSessions()
	}
}

func (c *connection) dropSessions() {
	for _, s := range c.sessions {
		s.markEnded()
	}
	c.sessions, c.recent = nil, nil
}

func (c *connection) hangUp() {
	c.state = closed
	c.port.HangUp()
}
