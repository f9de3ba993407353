package endpoint

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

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

func (t *Totals) add(other Totals) {
	t.Published += other.Published
	t.Confirmed += other.Confirmed
	t.Returned += other.Returned
	t.Delivered += other.Delivered
	t.Acked += other.Acked
}

// ConsumerInfo describes a consumer.
type ConsumerInfo struct {
	Tag, Queue               string
	NoAck, Exclusive, Active bool
	Prefetch, Unacked        int
	Acked                    uint64
	Timeout                  time.Duration
	Arguments                amqp.Table
}

// Open returns how many connections and channels are open, without waking any.
func (s *Server) Open() (connections, channels int64) {
	// Reading the closes first keeps the differences from being negative.
	closedConnections, closedChannels := s.Churn.ConnectionsClosed.Load(), s.Churn.ChannelsClosed.Load()
	return int64(s.Churn.ConnectionsOpened.Load() - closedConnections), int64(s.Churn.ChannelsOpened.Load() - closedChannels)
}

// MaxConnections returns how many connections may be open.
func (s *Server) MaxConnections() int64 { return int64(s.options.MaxConnections) }

// Visit calls visit for each connection that has logged in, and waits. Each call
// is on the connection's own loop, so the message path takes no lock for its sake.
func (s *Server) Visit(visit func(*Conn, Protocol)) {
	var visited sync.WaitGroup
	for _, c := range s.all() {
		visited.Add(1)
		posted := c.Post(func() {
			defer visited.Done()
			c.countBytes()
			if c.client != nil {
				visit(c, c.protocol)
			}
		})
		if !posted {
			visited.Done()
		}
	}
	visited.Wait()
}

// NoteAutoAckConsumers notes those that are subscribed now. The others were
// noted as they left, so that a delivery need not be.
func (s *Server) NoteAutoAckConsumers() {
	s.Visit(func(c *Conn, _ Protocol) {
		for _, ch := range withLinks(c.channels...) {
			for _, k := range ch.consumers {
				k.noteAutoAck()
			}
		}
	})
}

// State is running, blocked (by an alarm), blocking (it will be if it publishes)
// or flow (it publishes faster than the disk writes).
func (c *Conn) State() string {
	switch {
	case c.flow.stall == UntilAlarmClears:
		return "blocked"
	case c.server.options.Alarms.Reason() != "":
		return "blocking"
	case c.flow.stall == UntilLogCatchesUp:
		return "flow"
	default:
		return "running"
	}
}

// Channels describes the open channels, in order of number.
func (c *Conn) Channels() (infos []ChannelInfo) {
	for _, ch := range c.channels {
		infos = append(infos, ch.describe())
	}
	slices.SortFunc(infos, func(a, b ChannelInfo) int { return cmp.Compare(a.Number, b.Number) })
	return infos
}

func (ch *Channel) describe() ChannelInfo {
	info := ChannelInfo{
		Number: ch.id, Transactional: ch.tx != nil,
		Prefetch: ch.prefetch, GlobalPrefetch: ch.sharedPrefetch,
	}
	if ch.tx != nil {
		info.Uncommitted, info.AcksInFlight = len(ch.tx.publishes), len(ch.tx.answers)
	}
	for _, part := range withLinks(ch) {
		info.include(part)
	}
	slices.SortFunc(info.Consumers, func(a, b ConsumerInfo) int { return cmp.Compare(a.Tag, b.Tag) })
	return info
}

func (info *ChannelInfo) include(ch *Channel) {
	info.Confirm = info.Confirm || ch.confirming
	info.Unacked += ch.unacked.count
	info.Unconfirmed += ch.unconfirmed.count()
	info.add(ch.totals)
	for _, k := range ch.consumers {
		s := k.subscription
		info.Consumers = append(info.Consumers, ConsumerInfo{
			Tag: k.Tag, Queue: s.Queue().Definition().Name, NoAck: k.NoAck, Exclusive: k.Exclusive, Active: s.Active(),
			Prefetch: k.prefetch, Unacked: k.unacked, Acked: k.acked, Timeout: k.timeout(), Arguments: k.Arguments,
		})
	}
}
