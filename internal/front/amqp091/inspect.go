package amqp091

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

	conn *endpoint.Conn
}

// Connections describes the open connections, in order of name.
func (s *Server) Connections() []ConnectionInfo {
	var mu sync.Mutex
	var infos []ConnectionInfo
	s.Visit(func(_ *endpoint.Conn, p endpoint.Protocol) {
		info := p.(*connection).describe()
		mu.Lock()
		defer mu.Unlock()
		infos = append(infos, info)
	})
	slices.SortFunc(infos, func(a, b ConnectionInfo) int { return cmp.Compare(a.Name, b.Name) })
	return infos
}

// Close closes the connection with 320 and an operator's explanation. It does not wait.
func (info *ConnectionInfo) Close(explanation string) {
	info.conn.Evict(amqp.Errorf(amqp.ConnectionForced, "%s", explanation))
}

func (c *connection) describe() ConnectionInfo {
	return ConnectionInfo{
		Name: c.name(), User: c.login.user, VHost: c.login.vhost, Mechanism: c.login.mechanism, State: c.endpoint.State(),
		Peer: c.socket.RemoteAddr(), Local: c.socket.LocalAddr(), TLS: c.socket.TLS(),
		ClientProperties: c.login.properties, ConnectedAt: c.login.connectedAt,
		Heartbeat: c.heartbeat.interval, FrameMax: c.frameMax, ChannelMax: c.channelMax,
		BytesIn: c.socket.BytesIn(), BytesOut: c.socket.BytesOut(),
		ClientID: c.endpoint.Client().ID(), Channels: c.endpoint.Channels(), conn: c.endpoint,
	}
}
