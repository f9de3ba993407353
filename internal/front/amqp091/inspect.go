package amqp091

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// ConnectionInfo describes an open connection at one moment.
type ConnectionInfo struct {
	Name, User, VHost, Mechanism string
	// State is running, blocked (by an alarm), blocking (it will be if it
	// publishes) or flow (it publishes faster than the disk writes).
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
	Channels []ChannelInfo

	conn *connection
}

// ChannelInfo describes an open channel.
type ChannelInfo struct {
	Number                    uint16
	Confirm, Transactional    bool
	Prefetch, GlobalPrefetch  int
	Unacked, Unconfirmed      int
	Uncommitted, AcksInFlight int
	Totals
	Consumers []ConsumerInfo
}

// Totals count a channel's messages.
type Totals struct {
	Published, Confirmed, Returned, Delivered, Acked uint64
}

// ConsumerInfo describes a consumer.
type ConsumerInfo struct {
	Tag, Queue               string
	NoAck, Exclusive, Active bool
	Prefetch                 int
	Timeout                  time.Duration
	Arguments                amqp.Table
}

// Connections describes the open connections, in order of name. Each one does
// that on its own loop, so the message path takes no lock for its sake.
func (s *Server) Connections() []ConnectionInfo {
	all := s.all()
	infos := make([]ConnectionInfo, len(all))
	onEach(all, func(i int, c *connection) { infos[i] = c.describe() })
	infos = slices.DeleteFunc(infos, func(info ConnectionInfo) bool { return info.conn == nil })
	slices.SortFunc(infos, func(a, b ConnectionInfo) int { return cmp.Compare(a.Name, b.Name) })
	return infos
}

// NoteAutoAckConsumers notes those that are subscribed now. The others were
// noted as they left, so that a delivery need not be.
func (s *Server) NoteAutoAckConsumers() {
	onEach(s.all(), func(_ int, c *connection) {
		for _, ch := range c.channels {
			for _, k := range ch.consumers {
				k.noteAutoAck()
			}
		}
	})
}

// onEach calls visit for those that are open, each on its own loop, and waits.
func onEach(connections []*connection, visit func(int, *connection)) {
	var visited sync.WaitGroup
	for i, c := range connections {
		visited.Add(1)
		posted := c.post(func() {
			defer visited.Done()
			if c.state == running {
				visit(i, c)
			}
		})
		if !posted {
			visited.Done()
		}
	}
	visited.Wait()
}

// Close closes the connection with 320 and an operator's explanation. It does not wait.
func (info *ConnectionInfo) Close(explanation string) {
	info.conn.evict(amqp.Errorf(amqp.ConnectionForced, "%s", explanation))
}

func (c *connection) describe() ConnectionInfo {
	info := ConnectionInfo{
		Name: c.name(), User: c.login.user, VHost: c.login.vhost, Mechanism: c.login.mechanism, State: "running",
		Peer: c.socket.RemoteAddr(), Local: c.socket.LocalAddr(), TLS: c.socket.TLS(),
		ClientProperties: c.login.properties, ConnectedAt: c.login.connectedAt,
		Heartbeat: c.pulse.interval, FrameMax: c.frameMax, ChannelMax: c.channelMax,
		BytesIn: c.socket.BytesIn(), BytesOut: c.socket.BytesOut(),
		ClientID: c.client.ID(), conn: c,
	}
	switch {
	case c.flow.stalled == untilAlarmClears:
		info.State = "blocked"
	case c.server.options.Alarms.Reason() != "":
		info.State = "blocking"
	case c.flow.stalled == untilLogCatchesUp:
		info.State = "flow"
	}
	for _, ch := range c.channels {
		if !ch.released {
			info.Channels = append(info.Channels, ch.describe())
		}
	}
	slices.SortFunc(info.Channels, func(a, b ChannelInfo) int { return cmp.Compare(a.Number, b.Number) })
	return info
}

func (ch *channel) describe() ChannelInfo {
	info := ChannelInfo{
		Number: ch.id, Confirm: ch.confirming, Transactional: ch.tx != nil,
		Prefetch: ch.prefetch, GlobalPrefetch: ch.sharedPrefetch,
		Unacked: ch.unacked.count, Unconfirmed: ch.unconfirmed(), Totals: ch.totals,
	}
	if ch.tx != nil {
		info.Uncommitted, info.AcksInFlight = len(ch.tx.publishes), len(ch.tx.answers)
	}
	for _, k := range ch.consumers {
		s := k.subscription
		info.Consumers = append(info.Consumers, ConsumerInfo{
			Tag: k.tag, Queue: s.Queue().Definition().Name, NoAck: k.noAck, Exclusive: k.exclusive, Active: s.Active(),
			Prefetch: k.prefetch, Timeout: s.Timeout(ch.conn.server.options.ConsumerTimeout), Arguments: k.arguments,
		})
	}
	slices.SortFunc(info.Consumers, func(a, b ConsumerInfo) int { return cmp.Compare(a.Tag, b.Tag) })
	return info
}
