package telemetry

import (
	"fmt"

	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

type (
	connectionReading = amqpport.ConnectionInfo
	channelReading    = endpoint.ChannelInfo
)

// readConnections labels them as channel, which is what RabbitMQ calls any process.
func (s *scrape) readConnections() (rows []row[connectionReading]) {
	for _, c := range s.connections() {
		rows = append(rows, row[connectionReading]{labels("channel", c.Name), c})
	}
	return rows
}

func (s *scrape) readChannels() (rows []row[channelReading]) {
	for _, c := range s.connections() {
		for _, ch := range c.Channels {
			r := row[channelReading]{of: ch}
			if s.perObject {
				r.labels = labels("channel", fmt.Sprintf("%s (%d)", c.Name, ch.Number))
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func (s *scrape) writeConnectionBytes() {
	// Reading the connections is what brings the node's counts up to date.
	rows, usage := s.readConnections(), &s.Sessions.Usage
	counted(s, s.prefix+"connection_incoming_bytes_total", rows, func(c *connectionReading) uint64 { return c.BytesIn }, usage.BytesIn.Load(), "Bytes received.")
	counted(s, s.prefix+"connection_outgoing_bytes_total", rows, func(c *connectionReading) uint64 { return c.BytesOut }, usage.BytesOut.Load(), "Bytes sent.")
}

func (s *scrape) writeConnectionChannels() {
	summed(s, s.prefix+"connection_channels", s.readConnections(), func(c *connectionReading) int { return len(c.Channels) }, "Open channels.")
}

// writeSessions counts what belongs to AMQP 1.0, whose sessions are among the channels too.
func (s *scrape) writeSessions() {
	var connections, sessions, senders, receivers int
	for _, c := range s.connections() {
		if c.Sessions != nil {
			connections++
		}
		sessions += len(c.Sessions)
		for _, session := range c.Sessions {
			senders, receivers = senders+len(session.Incoming), receivers+len(session.Outgoing)
		}
	}
	single(s, "stowmq_amqp10_connections", connections, "Open connections of AMQP 1.0.")
	single(s, "stowmq_amqp10_sessions", sessions, "Open sessions of AMQP 1.0.")
	links := []row[int]{{labels("role", "sender"), senders}, {labels("role", "receiver"), receivers}}
	each(s, "stowmq_amqp10_links", links, func(count *int) int { return *count }, "Attached links of AMQP 1.0, by the role of the client.")
}

func (s *scrape) writeChannels() {
	rows := s.readChannels()
	summed(s, s.prefix+"channel_consumers", rows, func(ch *channelReading) int { return len(ch.Consumers) }, "Consumers.")
	summed(s, s.prefix+"channel_messages_unacked", rows, func(ch *channelReading) int { return ch.Unacked }, "Messages delivered and not yet acknowledged.")
	summed(s, s.prefix+"channel_messages_unconfirmed", rows, func(ch *channelReading) int { return ch.Unconfirmed }, "Publishes not yet confirmed.")
	summed(s, s.prefix+"channel_messages_uncommitted", rows, func(ch *channelReading) int { return ch.Uncommitted }, "Publishes in an open transaction.")
	summed(s, s.prefix+"channel_acks_uncommitted", rows, func(ch *channelReading) int { return ch.AcksInFlight }, "Acknowledgements in an open transaction.")
	summed(s, s.prefix+"consumer_prefetch", rows, func(ch *channelReading) int { return ch.Prefetch }, "Limit on the unacknowledged messages of each consumer.")
	summed(s, s.prefix+"channel_prefetch", rows, func(ch *channelReading) int { return ch.GlobalPrefetch }, "Limit on those of all the channel's consumers together.")
}
