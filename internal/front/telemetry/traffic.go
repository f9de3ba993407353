package telemetry

import (
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/broker/queue"
)

// StowMQ counts what passes through a queue or an exchange for each node, and not for
// each channel. So the families that RabbitMQ splits by channel too are written here
// without that label, and have the same sums. As in RabbitMQ, no vhost filters those.

// readUsedQueues reads the queues that read finds to be in use here. withIdle adds those that
// are served here, so that each queue has a series of 0 before its first message.
func readUsedQueues[T comparable](s *scrape, wants func(string) bool, withIdle bool, read func(*queue.Queue) T) (rows []row[T]) {
	if !s.perObject {
		return nil
	}
	var unused T
	for def, q := range s.queues(wants) {
		if counts := read(q); counts != unused || withIdle && q.Server() != nil {
			rows = append(rows, row[T]{s.queueLabels(def), counts})
		}
	}
	return rows
}

func (s *scrape) writeQueueEvents() {
	s.writeEvents("queue_", readUsedQueues(s, s.wants, true, (*queue.Queue).Events))
}

func (s *scrape) writeChannelEvents() {
	s.writeEvents("channel_", readUsedQueues(s, everyVHost, false, (*queue.Queue).Events))
}

func (s *scrape) writeEvents(object string, rows []row[queue.EventCounts]) {
	ofNode := s.Broker.Counters.Events()
	for _, f := range eventFamilies {
		counted(s, s.prefix+object+f.ofObject, rows, func(c *queue.EventCounts) uint64 { return c[f.event] }, ofNode[f.event], f.help)
	}
}

func (s *scrape) writeQueuePublishes() {
	s.writeInflows("queue_messages_published_total", readUsedQueues(s, s.wants, true, (*queue.Queue).Published))
}

func (s *scrape) writeQueueInflows() {
	s.writeInflows("queue_exchange_messages_published_total", s.readInflows(s.wants, func(vhost, exchange, queue string) string {
		return labels("vhost", vhost, "exchange", exchange, "queue", queue)
	}))
}

func (s *scrape) writeChannelInflows() {
	s.writeInflows("queue_messages_published_total", s.readInflows(everyVHost, func(vhost, exchange, queue string) string {
		return labels("queue_vhost", vhost, "queue", queue, "exchange_vhost", vhost, "exchange", exchange)
	}))
}

func (s *scrape) readInflows(wants func(string) bool, label func(vhost, exchange, queue string) string) (rows []row[uint64]) {
	if !s.perObject {
		return nil
	}
	for def, q := range s.queues(wants) {
		counts := q.PublishedByExchange()
		for _, exchange := range slices.Sorted(maps.Keys(counts)) {
			rows = append(rows, row[uint64]{label(def.VHost, exchange, def.Name), counts[exchange]})
		}
	}
	return rows
}

func (s *scrape) writeInflows(name string, rows []row[uint64]) {
	counted(s, s.prefix+name, rows, func(count *uint64) uint64 { return *count }, s.Broker.Counters.Copies.Load(), "Clients' messages routed to queues.")
}

func (s *scrape) writeExchangeTraffic() {
	s.writeTraffic("exchange_", s.wants)
	// A confirm does not know its exchange, so only the node has this count.
	if !s.perObject {
		single(s, s.prefix+"exchange_messages_confirmed_total", s.Broker.Counters.Confirmed.Load(), "Publishes confirmed.")
	}
}

func (s *scrape) writeChannelTraffic() {
	s.writeTraffic("channel_", everyVHost)
	counted(s, s.prefix+"channel_messages_confirmed_total", s.readChannels(), func(ch *channelReading) uint64 { return ch.Confirmed },
		s.Broker.Counters.Confirmed.Load(), "Publishes confirmed.")
}

type trafficReading struct{ published, returned, dropped uint64 }

func (s *scrape) writeTraffic(object string, wants func(string) bool) {
	c, rows, name := &s.Broker.Counters, s.readTraffic(wants), s.prefix+object+"messages_"
	counted(s, name+"published_total", rows, func(t *trafficReading) uint64 { return t.published }, c.Published.Load(), "Messages published.")
	counted(s, name+"unroutable_returned_total", rows, func(t *trafficReading) uint64 { return t.returned }, c.Returned.Load(), "Publishes that matched no queue and were returned.")
	counted(s, name+"unroutable_dropped_total", rows, func(t *trafficReading) uint64 { return t.dropped }, c.Unroutable(), "Publishes that matched no queue and were dropped.")
}

func (s *scrape) readTraffic(wants func(string) bool) (rows []row[trafficReading]) {
	if !s.perObject {
		return nil
	}
	for def := range s.state.Exchanges() {
		x := s.Broker.Exchange(def.VHost, def.Name)
		if x == nil || !wants(def.VHost) {
			continue
		}
		if t := (trafficReading{x.In.Load(), x.Returned.Load(), x.Dropped.Load()}); t != (trafficReading{}) {
			rows = append(rows, row[trafficReading]{labels("vhost", def.VHost, "exchange", def.Name), t})
		}
	}
	return rows
}
