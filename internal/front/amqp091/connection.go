package amqp091

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/endpoint"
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

// connection is one client's AMQP connection. It implements netio.Handler and
// endpoint.Protocol.
type connection struct {
	server   *Server
	socket   *netio.Conn
	endpoint *endpoint.Conn
	state    state
	// isRenewing is set while connection.update-secret is with the broker.
	isRenewing bool

	login      login
	frameMax   int
	channelMax int
	// timer in turn limits the handshake, drives the heartbeats and limits the close.
	timer     *time.Timer
	heartbeat heartbeat

	channels map[uint16]*channel
	recent   *channel // spares most frames the lookup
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
		c.logAt(slog.LevelInfo, "Client went away without closing its connection", "error", err)
	}
	c.state = closed
	c.timer.Stop()
	c.endpoint.OnClose()
}

func (c *connection) stalled() bool { return c.endpoint.Stall() != endpoint.NotStalled }

// readFrames handles the frame at the start of p, or a whole publish, and
// returns the bytes used. Zero means that it has to wait.
func (c *connection) readFrames(p []byte) int {
	frame, size, err := amqp.ParseFrame(p, c.frameMax)
	if err != nil {
		// There is no telling where the next frame starts.
		c.fail(asProtocolError(err))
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
		c.raise(ch, asProtocolError(err))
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

func (c *connection) logAt(level slog.Level, message string, args ...any) {
	log := c.server.options.Logger.With("connection", c.name(), "user", c.login.user, "vhost", c.login.vhost)
	log.Log(context.Background(), level, message, args...)
}

func (c *connection) name() string {
	return c.socket.RemoteAddr().String() + " -> " + c.socket.LocalAddr().String()
}

func asProtocolError(err error) *amqp.Error {
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		return e
	}
	return amqp.Errorf(amqp.InternalError, "%v", err)
}

// withMethod names the method that caused err, if there is an err.
func withMethod(id amqp.MethodID, err error) error {
	if err == nil {
		return nil
	}
	return asProtocolError(err).In(id)
}
