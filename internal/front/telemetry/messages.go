package telemetry

import (
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/front/endpoint"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	global = "rabbitmq_global_messages_"
	// amqpProtocol is RabbitMQ's name for AMQP 0-9-1. It counts the HTTP API's messages under that too.
	amqpProtocol = "amqp091"
)

// queueTypes has RabbitMQ's name for each source.
var queueTypes = [queue.Sources]string{"rabbit_classic_queue", "rabbit_quorum_queue", "rabbit_volatile_queue", "rabbit_stream_queue"}

var deadLetterReasons = []lazyqueue.Reason{lazyqueue.Rejected, lazyqueue.Expired, lazyqueue.Overflowed, lazyqueue.DeliveryLimit}

// writeMessages writes the node's counts of messages without labels.
func (s *scrape) writeMessages() {
	c := &s.Broker.Counters
	s.writePublishers("")
	single(s, global+"routed_total", c.Routed.Load(), "Publishes that matched a queue.")
	s.writeGlobalEvents([]row[queue.EventCounts]{{"", c.Events()}})
	for _, reason := range deadLetterReasons {
		single(s, global+"dead_lettered_"+reason.String()+"_total", c.DeadLettered(reason), "Dead letters of this kind that reached a queue.")
	}
}

// writeMessagesByKind is writeMessages as RabbitMQ labels and counts them.
func (s *scrape) writeMessagesByKind() {
	c, protocol := &s.Broker.Counters, labels("protocol", amqpProtocol)
	s.writePublishers(protocol)
	s.family(global+"routed_total", "Publishes, once for each queue that they matched.")
	s.sample(protocol, float64(c.Copies.Load()))

	var rows []row[queue.EventCounts]
	for source := range queue.Sources {
		rows = append(rows, row[queue.EventCounts]{labels("protocol", amqpProtocol, "queue_type", queueTypes[source]), c.EventsOf(source)})
	}
	s.writeGlobalEvents(rows)

	for _, reason := range deadLetterReasons {
		s.family(global+"dead_lettered_"+reason.String()+"_total", "Messages that died in this way, whatever became of them.")
		for _, source := range []queue.Source{queue.ClassicQueue, queue.QuorumQueue} {
			for strategy := range queue.Strategies {
				s.sample(labels("queue_type", queueTypes[source], "dead_letter_strategy", strategy.String()), float64(c.Deaths(source, strategy, reason)))
			}
		}
	}
}

func (s *scrape) writePublishers(labels string) {
	c, usage := &s.Broker.Counters, &s.Sessions.Usage
	write := func(name string, value uint64, help string) {
		s.family(name, help)
		s.sample(labels, float64(value))
	}
	write("rabbitmq_global_publishers", uint64(usage.Publishers.Load()), "Open channels that have published.")
	write("rabbitmq_global_consumers", uint64(usage.Consumers.Load()), "Consumers on this node's connections.")
	write(global+"received_total", c.Published.Load(), "Messages published.")
	write(global+"received_confirm_total", usage.Confirmable.Load(), "Messages published on channels in confirm mode.")
	write(global+"confirmed_total", c.Confirmed.Load(), "Publishes confirmed.")
	write(global+"unroutable_dropped_total", c.Unroutable(), "Publishes that matched no queue and were dropped.")
	write(global+"unroutable_returned_total", c.Returned.Load(), "Publishes that matched no queue and were returned.")
}

// eventFamilies has the name of each event among the node's counts, and among a queue's or a channel's.
var eventFamilies = []struct {
	event                  queue.Event
	ofNode, ofObject, help string
}{
	{queue.Delivered, "delivered_consume_manual_ack_total", "messages_delivered_ack_total", "Deliveries to consumers that acknowledge."},
	{queue.DeliveredNoAck, "delivered_consume_auto_ack_total", "messages_delivered_total", "Deliveries to consumers that do not acknowledge."},
	{queue.Got, "delivered_get_manual_ack_total", "get_ack_total", "Gets that are to be acknowledged."},
	{queue.GotNoAck, "delivered_get_auto_ack_total", "get_total", "Gets that are not to be acknowledged."},
	{queue.GotEmpty, "get_empty_total", "get_empty_total", "Gets from an empty queue."},
	{queue.Redelivered, "redelivered_total", "messages_redelivered_total", "Deliveries marked as redelivered."},
	{queue.Acked, "acknowledged_total", "messages_acked_total", "Deliveries acknowledged."},
}

func (s *scrape) writeGlobalEvents(rows []row[queue.EventCounts]) {
	each(s, global+"delivered_total", rows, (*queue.EventCounts).Deliveries, "Messages delivered in any way.")
	for _, f := range eventFamilies {
		each(s, global+f.ofNode, rows, func(c *queue.EventCounts) uint64 { return c[f.event] }, f.help)
	}
}

func (s *scrape) writeSizes() {
	usage, protocol := &s.Sessions.Usage, labels("protocol", amqpProtocol)
	s.begin("rabbitmq_message_size_bytes", "histogram", "Sizes of the bodies published over AMQP.")
	var count uint64
	for class := range usage.Sizes {
		bound := "+Inf"
		if class < len(endpoint.SizeBounds) {
			bound = canonical(endpoint.SizeBounds[class])
		}
		count += usage.Sizes[class].Load()
		s.part("_bucket", labels("protocol", amqpProtocol, "le", bound), float64(count))
	}
	s.part("_sum", protocol, float64(usage.BodyBytes.Load()))
	s.part("_count", protocol, float64(count))
}

// canonical spells a bound as Prometheus 3 stores it, such as 100.0 or 1e+06. RabbitMQ's
// dashboard asks for that spelling, and Prometheus 2 keeps whichever it is given.
func canonical(bound int) string {
	text := strconv.FormatFloat(float64(bound), 'g', -1, 64)
	if !strings.Contains(text, "e") {
		text += ".0"
	}
	return text
}

// writeFates accounts for the messages that no consumer got in the usual way.
func (s *scrape) writeFates() {
	c := &s.Broker.Counters
	single(s, "stowmq_messages_redriven_total", c.Redriven.Load(), "Dead letters moved back to a queue that they died in.")
	single(s, "stowmq_messages_deduplicated_total", c.Duplicates.Load(), "Duplicates that a queue confirmed and did not store.")
	single(s, "stowmq_messages_refused_total", c.Refused.Load(), "Publishes refused by a full queue.")
	single(s, "stowmq_leftover_dead_letters", s.Broker.Leftovers(), "Dead letters of deleted queues that only this node has.")
	s.family("stowmq_messages_dropped_total", "Messages discarded, by reason.")
	for reason, count := range c.Dropped() {
		s.sample(labels("reason", reason), float64(count))
	}
}
