package server

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/amqp091"
	"github.com/stowmq/stowmq/internal/front/amqp10"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/netio"
)

var errDrained = amqp.Errorf(amqp.ConnectionForced, "Node was put into maintenance mode")

// clientPorts is why an instance's AMQP ports are open or closed. They are closed
// while it is drained, since a load balancer's plain check takes an open port for a
// node that serves, and while an operator has suspended them.
type clientPorts struct {
	mu            sync.Mutex // orders the changes
	drained, open atomic.Bool
}

// setDrained also closes the clients that are connected.
func (in *instance) setDrained(drained bool) error {
	in.ports.mu.Lock()
	defer in.ports.mu.Unlock()
	in.ports.drained.Store(drained)
	if !drained {
		in.sessions.Refuse(nil)
		return in.adjustPorts()
	}
	// The ports come first, so that those who reconnect at once are sent elsewhere.
	defer in.sessions.Refuse(errDrained)
	return in.adjustPorts()
}

func (in *instance) suspendListeners(suspend bool) error {
	in.ports.mu.Lock()
	defer in.ports.mu.Unlock()
	if in.process.suspended.Swap(suspend) != suspend {
		in.log.Warn("An operator has changed the AMQP listeners", "suspended", suspend)
	}
	return in.adjustPorts()
}

// adjustPorts needs ports.mu. If another program has taken a port, the next call tries it again.
func (in *instance) adjustPorts() error {
	if in.ports.drained.Load() || in.process.suspended.Load() {
		in.ports.open.Store(false)
		in.sockets.Suspend()
		return nil
	}
	err := in.sockets.Resume()
	in.ports.open.Store(err == nil)
	return err
}

// listen opens the AMQP ports, and the HTTP ports unless they are open already.
func (in *instance) listen(memoryLimit int64) error {
	cfg, loops := in.config, cores
	room, err := netio.ConnectionRoom(reservedDescriptors+4*loops, len(cfg.AMQPSAddrs) > 0)
	if err != nil {
		return err
	}
	maxConnections := max(room-refusalRoom, 1)
	if cfg.MaxConnections > 0 {
		maxConnections = min(maxConnections, cfg.MaxConnections)
	}
	in.sessions = amqpport.NewServer(amqpport.Options{
		Broker: in.broker, Alarms: in.alarms, Logger: in.log, ClusterName: in.clusterName, NodeName: cfg.NodeName, Loops: loops,
		AuthMechanisms: cfg.AuthMechanisms, CertLoginFrom: cfg.CertLoginFrom, CertLoginName: cfg.CertLoginName, Anonymous: cfg.Anonymous,
		Heartbeat: cfg.Heartbeat, HandshakeTimeout: cfg.HandshakeTimeout, ConsumerTimeout: cfg.ConsumerTimeout,
		FrameMax: cfg.FrameMax, ChannelMax: cfg.ChannelMax, MaxConnections: maxConnections,
		MaxChannels: cfg.MaxChannels, MaxConsumers: cfg.MaxConsumers,
		MaxMessageSize: cfg.MaxMessageSize, MaxTransactionSize: cfg.MaxTransactionSize,
		// Each of these bytes is copied once more, into the log.
		MaxUnfinishedBytes: cmp.Or(cfg.MaxUnfinishedBytes, memoryLimit/4),
	}, amqp091.Protocol(), amqp10.Protocol())
	in.sockets, err = netio.New(netio.Options{
		Accept: in.sessions.Accept, Loops: loops, Logger: in.log, HandshakeTimeout: cmp.Or(cfg.TLSHandshakeTimeout, cfg.HandshakeTimeout),
		MaxConns: min(room, maxConnections+refusalRoom), ProxyProtocol: cfg.ProxyProtocol,
		// A publish's three frames are left unread until all have arrived.
		MaxCarry: 3 * cfg.FrameMax,
	})
	if err != nil {
		return err
	}
	in.followCluster()
	if err := in.process.web.open(); err != nil {
		return err
	}
	return bindAll("AMQP", cfg.AMQPAddrs, cfg.AMQPSAddrs, &cfg.TLS, in.log, in.sockets.Listen)
}
