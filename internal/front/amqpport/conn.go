package amqpport

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/front/endpoint"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/netio"
)

// CloseTimeout is how long a client has to answer a close and to read the last output.
const CloseTimeout = 3 * time.Second

// Protocol is a version of AMQP.
type Protocol struct {
	// Name is the one that operators see.
	Name string
	Way  event.Way
	// Headers are the first bytes by which a client chooses it.
	Headers []string
	// Accept takes over a connection whose header is still unread.
	Accept func(*Conn) Handler
}

// Handler is a protocol's part of a connection.
type Handler interface {
	netio.Handler
	endpoint.Protocol
	// OnTimer follows Conn.Timer.
	OnTimer()
	// Sessions describes those of AMQP 1.0.
	Sessions() []SessionInfo
}

// Conn is the part of a connection that the protocols share.
type Conn struct {
	Options  *Options
	Socket   *netio.Conn
	Endpoint *endpoint.Conn
	// Timer in turn limits the handshake, drives the heartbeats and limits the close.
	Timer *time.Timer

	// The protocol sets these during the handshake.
	Properties           amqp.Table
	ContainerID          string
	FrameMax, ChannelMax int

	// protocol and handler are nil until the header has arrived.
	protocol *Protocol
	handler  Handler
	server   *Server

	connectedAt            time.Time
	user, vhost, mechanism string
	// principal is kept from Authenticate to Enter.
	principal *auth.Principal
	heartbeat heartbeat
}

// Accept is a netio.Options.Accept.
func (s *Server) Accept(socket *netio.Conn) netio.Handler {
	c := &Conn{Options: &s.options, Socket: socket, FrameMax: s.options.FrameMax, server: s, connectedAt: time.Now()}
	c.Endpoint = s.NewConn(socket, c)
	c.Timer = time.AfterFunc(s.options.HandshakeTimeout, func() { c.Endpoint.Post(c.onTimer) })
	return c
}

// choose returns the protocol of a client that has sent input, or nil if it is too early to tell.
func (s *Server) choose(input []byte) *Protocol {
	for i := range s.protocols {
		for _, header := range s.protocols[i].Headers {
			switch start := string(input[:min(len(input), len(header))]); {
			case start == header:
				return &s.protocols[i]
			case strings.HasPrefix(header, start):
				return nil
			}
		}
	}
	return &s.protocols[0]
}

// OnData implements netio.Handler.
func (c *Conn) OnData(p []byte) int {
	if c.handler == nil {
		c.protocol = c.server.choose(p)
		if c.protocol == nil {
			return 0
		}
		c.handler = c.protocol.Accept(c)
	}
	return c.handler.OnData(p)
}

// OnWake implements netio.Handler.
func (c *Conn) OnWake() {
	if c.handler == nil {
		c.Endpoint.OnWake()
	} else {
		c.handler.OnWake()
	}
}

// OnClose implements netio.Handler.
func (c *Conn) OnClose(err error) {
	if c.handler != nil {
		c.handler.OnClose(err)
	}
	c.Timer.Stop()
	c.Endpoint.OnClose()
}

// Blocked implements endpoint.Protocol.
func (c *Conn) Blocked(reason string) { c.handler.Blocked(reason) }

// Evict implements endpoint.Protocol.
func (c *Conn) Evict(reason *amqp.Error) {
	if c.handler == nil {
		c.HangUp()
	} else {
		c.handler.Evict(reason)
	}
}

func (c *Conn) onTimer() {
	if c.handler == nil {
		_ = c.TimeOutHandshake() // no protocol is known in which to tell the client
		c.HangUp()
	} else {
		c.handler.OnTimer()
	}
}

// TimeOutHandshake logs that the handshake has taken too long, and returns the reason for the client.
func (c *Conn) TimeOutHandshake() *amqp.Error {
	c.Log(slog.LevelInfo, "Handshake timed out")
	return amqp.Errorf(amqp.ConnectionForced, "handshake took longer than the limit of %v", c.Options.HandshakeTimeout)
}

// HangUp ends the conversation, and closes the socket once the output has gone.
func (c *Conn) HangUp() {
	c.Timer.Stop()
	c.Endpoint.HangUp()
	c.Socket.CloseAfterFlush(CloseTimeout)
}

// Log writes a line about the connection.
func (c *Conn) Log(level slog.Level, message string, args ...any) {
	log := c.Options.Logger.With("connection", c.name(), "user", c.user, "vhost", c.vhost)
	log.Log(context.Background(), level, message, args...)
}

func (c *Conn) name() string {
	return c.Socket.RemoteAddr().String() + " -> " + c.Socket.LocalAddr().String()
}
