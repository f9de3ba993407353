// Package amqp091 speaks AMQP 0-9-1. It owns frames, methods, the handshake and
// heartbeats: it turns a client's frames into calls of package endpoint, which
// decides what they mean and when they are safe, and encodes what comes back.
//
// A connection's state is touched only on its event loop. Publishes, acks and
// deliveries are parsed and encoded where they lie, and allocate nothing. A frame
// at which the endpoint stalls is left unread, and is handled again later.
package amqp091

import (
	"log/slog"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/endpoint"
	"github.com/stowmq/stowmq/netio"
)

// Options configure a server. They mean what their namesakes in config.Config do.
type Options struct {
	Broker *broker.Broker
	Alarms *alarm.Monitor
	Logger *slog.Logger
	// ClusterName is asked at each handshake.
	ClusterName func() string
	// Loops is the number of event loops.
	Loops int

	AuthMechanisms []string
	CertLoginFrom  string
	CertLoginName  config.AlternativeName
	Anonymous      config.Credentials

	Heartbeat, HandshakeTimeout, ConsumerTimeout           time.Duration
	FrameMax, ChannelMax, MaxConnections                   int
	MaxChannels, MaxConsumers                              int
	MaxMessageSize, MaxTransactionSize, MaxUnfinishedBytes int64
}

// Server holds the AMQP connections of one broker.
type Server struct {
	*endpoint.Server
	options Options
}

// NewServer returns a server without connections.
func NewServer(o Options) *Server {
	return &Server{options: o, Server: endpoint.NewServer(endpoint.Options{
		Broker: o.Broker, Alarms: o.Alarms, Loops: o.Loops,
		ConsumerTimeout: o.ConsumerTimeout, MaxConnections: o.MaxConnections, MaxChannels: o.MaxChannels, MaxConsumers: o.MaxConsumers,
		MaxTransactionSize: o.MaxTransactionSize, MaxUnfinishedBytes: o.MaxUnfinishedBytes,
	})}
}

// Accept is a netio.Options.Accept.
func (s *Server) Accept(socket *netio.Conn) netio.Handler {
	c := &connection{server: s, socket: socket, frameMax: s.options.FrameMax}
	c.login.connectedAt = time.Now()
	c.endpoint = s.NewConn(socket, c)
	c.timer = time.AfterFunc(s.options.HandshakeTimeout, func() { c.endpoint.Post(c.onTimer) })
	return c
}
