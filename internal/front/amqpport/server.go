// Package amqpport serves the AMQP ports. It owns what the versions of AMQP share above package
// endpoint: the options, the choice of a protocol by the client's first bytes, SASL mechanisms,
// heartbeats, and how a connection is described to operators. It knows no frames.
//
// A Conn belongs to its event loop. Any goroutine may call a Server.
package amqpport

import (
	"log/slog"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

// Options configure a server. They mean what their namesakes in config.Config do.
type Options struct {
	Broker *broker.Broker
	Alarms *alarm.Monitor
	Logger *slog.Logger
	// ClusterName is asked at each handshake.
	ClusterName func() string
	NodeName    string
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
	options   Options
	protocols []Protocol
}

// NewServer returns a server without connections. The first protocol also gets the
// clients whose header is that of none, and tells them its own.
func NewServer(o Options, protocols ...Protocol) *Server {
	return &Server{options: o, protocols: protocols, Server: endpoint.NewServer(endpoint.Options{
		Broker: o.Broker, Alarms: o.Alarms, Loops: o.Loops,
		ConsumerTimeout: o.ConsumerTimeout, MaxConnections: o.MaxConnections, MaxChannels: o.MaxChannels, MaxConsumers: o.MaxConsumers,
		MaxTransactionSize: o.MaxTransactionSize, MaxUnfinishedBytes: o.MaxUnfinishedBytes,
	})}
}
