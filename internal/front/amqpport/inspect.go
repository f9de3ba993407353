package amqpport

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

// ConnectionInfo describes an open connection at one moment.
type ConnectionInfo struct {
	Name, User, VHost, Mechanism string
	// Protocol is the Name of one.
	Protocol string
	// ContainerID is how a client of AMQP 1.0 names itself.
	ContainerID string
	// State is that of endpoint.Conn.
	State                string
	Peer, Local          net.Addr
	TLS                  *tls.ConnectionState
	ClientProperties     amqp.Table
	ConnectedAt          time.Time
	Heartbeat            time.Duration
	FrameMax, ChannelMax int
	BytesIn, BytesOut    uint64
	// ClientID is the Owner of its exclusive queues.
	ClientID uint64
	Channels []endpoint.ChannelInfo
	// Sessions is nil unless the protocol has such.
	Sessions []SessionInfo

	conn *endpoint.Conn
}

// Connections describes the open connections, in order of name.
func (s *Server) Connections() []ConnectionInfo {
	var mu sync.Mutex
	var infos []ConnectionInfo
	s.Visit(func(_ *endpoint.Conn, p endpoint.Protocol) {
		info := p.(*Conn).describe()
		mu.Lock()
		defer mu.Unlock()
		infos = append(infos, info)
	})
	slices.SortFunc(infos, func(a, b ConnectionInfo) int { return cmp.Compare(a.Name, b.Name) })
	return infos
}

// Close closes the connection with an operator's explanation. It does not wait.
func (info *ConnectionInfo) Close(explanation string) {
	info.conn.Evict(amqp.Errorf(amqp.ConnectionForced, "%s", explanation))
}

func (c *Conn) describe() ConnectionInfo {
	return ConnectionInfo{
		Name: c.name(), User: c.user, VHost: c.vhost, Mechanism: c.mechanism, State: c.Endpoint.State(),
		Peer: c.Socket.RemoteAddr(), Local: c.Socket.LocalAddr(), TLS: c.Socket.TLS(),
		ClientProperties: c.Properties, ConnectedAt: c.connectedAt,
		Heartbeat: c.heartbeat.interval, FrameMax: c.FrameMax, ChannelMax: c.ChannelMax,
		BytesIn: c.Socket.BytesIn(), BytesOut: c.Socket.BytesOut(),
		ClientID: c.Endpoint.Client().ID(), Channels: c.Endpoint.Channels(), conn: c.Endpoint,
		Protocol: c.protocol.Name, ContainerID: c.ContainerID, Sessions: c.handler.Sessions(),
	}
}
