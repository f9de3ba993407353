package telemetry

import (
	"bufio"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/front/amqp091"
	"github.com/stowmq/stowmq/internal/version"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Sources are what is measured.
type Sources struct {
	Broker        *broker.Broker
	Sessions      *amqp091.Server
	Alarms        *alarm.Monitor
	Commits       *Commits
	Backups       *backup.Service
	Node, Cluster string
	Started       time.Time
	Status        cluster.Status
	Replicas      []Replica
}

// Write writes all metrics. The series of single queues reveal their names, so
// unless perQueue is set they are folded into one series without labels.
func (s Sources) Write(out *bufio.Writer, perQueue bool) {
	p := &page{out: out}
	p.family("rabbitmq_identity_info", "The names of the node and its cluster.")
	p.sample(labels("rabbitmq_node", s.Node, "rabbitmq_cluster", s.Cluster), 1)
	p.family("stowmq_build_info", "The running release.")
	p.sample(labels("version", version.Version), 1)
	s.writeProcess(p)
	s.writeMessages(p)
	s.writeConnections(p)
	s.writeStore(p)
	s.writeBackups(p)
	s.writeQueues(p, perQueue)
	s.writeDelayed(p, perQueue)
	s.writeNodes(p)
	s.writeReplicas(p, perQueue)
}

func (s Sources) writeMessages(p *page) {
	const global = "rabbitmq_global_messages_"
	c := &s.Broker.Counters
	e := c.Events()
	delivered, deliveredNoAck, got, gotNoAck := e[queue.Delivered], e[queue.DeliveredNoAck], e[queue.Got], e[queue.GotNoAck]
	single(p, global+"received_total", c.Published.Load(), "Messages published.")
	single(p, global+"confirmed_total", c.Confirmed.Load(), "Publishes confirmed.")
	single(p, global+"routed_total", c.Routed.Load(), "Publishes that matched a queue.")
	single(p, global+"unroutable_dropped_total", c.Unroutable(), "Publishes that matched no queue and were dropped.")
	single(p, global+"unroutable_returned_total", c.Returned.Load(), "Publishes that matched no queue and were returned.")
	single(p, global+"delivered_total", delivered+deliveredNoAck+got+gotNoAck, "Messages delivered in any way.")
	single(p, global+"delivered_consume_manual_ack_total", delivered, "Deliveries to consumers that acknowledge.")
	single(p, global+"delivered_consume_auto_ack_total", deliveredNoAck, "Deliveries to consumers that do not acknowledge.")
	single(p, global+"delivered_get_manual_ack_total", got, "Gets that are to be acknowledged.")
	single(p, global+"delivered_get_auto_ack_total", gotNoAck, "Gets that are not to be acknowledged.")
	single(p, global+"get_empty_total", e[queue.GotEmpty], "Gets from an empty queue.")
	single(p, global+"redelivered_total", e[queue.Redelivered], "Deliveries marked as redelivered.")
	single(p, global+"acknowledged_total", e[queue.Acked], "Deliveries acknowledged.")
	for _, reason := range []lazyqueue.Reason{lazyqueue.Rejected, lazyqueue.Expired, lazyqueue.Overflowed, lazyqueue.DeliveryLimit} {
		single(p, global+"dead_lettered_"+reason.String()+"_total", c.DeadLettered(reason), "Dead letters of this kind that reached a queue.")
	}
	single(p, "stowmq_messages_redriven_total", c.Redriven.Load(), "Dead letters moved back to a queue that they died in.")
	single(p, "stowmq_messages_deduplicated_total", c.Duplicates.Load(), "Duplicates that a queue confirmed and did not store.")
	single(p, "stowmq_messages_refused_total", c.Refused.Load(), "Publishes refused by a full queue.")
	p.family("stowmq_messages_dropped_total", "Messages discarded, by reason.")
	for reason, count := range c.Dropped() {
		p.sample(labels("reason", reason), float64(count))
	}
}

func (s Sources) writeConnections(p *page) {
	connections, channels := s.Sessions.Open()
	churn := &s.Sessions.Churn
	single(p, "rabbitmq_connections", connections, "Open connections.")
	single(p, "stowmq_connections_limit", s.Sessions.MaxConnections(), "Limit on open connections.")
	single(p, "rabbitmq_connections_opened_total", churn.ConnectionsOpened.Load(), "Connections opened.")
	single(p, "rabbitmq_connections_closed_total", churn.ConnectionsClosed.Load(), "Connections closed.")
	single(p, "rabbitmq_channels", channels, "Open channels.")
	single(p, "rabbitmq_channels_opened_total", churn.ChannelsOpened.Load(), "Channels opened.")
	single(p, "rabbitmq_channels_closed_total", churn.ChannelsClosed.Load(), "Channels closed.")
}

func (s Sources) writeBackups(p *page) {
	single(p, "stowmq_backups_completed_total", s.Backups.Completed.Load(), "Backups that this node has sent whole.")
	single(p, "stowmq_backups_failed_total", s.Backups.Failed.Load(), "Backups that failed, or whose reader left or stalled.")
	single(p, "stowmq_backup_last_timestamp_seconds", s.Backups.LastTaken.Load(), "The instant of the latest whole backup since the start, or 0.")
}

func (s Sources) writeStore(p *page) {
	stats, ratio := s.Broker.Store().Stats(), 1.0
	if stored := s.Commits.StoredBytes.Load(); stored > 0 {
		ratio = float64(s.Commits.RawBytes.Load()) / float64(stored)
	}
	p.histogram(s.Commits.duration, "Time that a sync takes.")
	p.histogram(s.Commits.perSync, "Messages that share a sync.")
	single(p, "stowmq_compression_ratio", ratio, "Bytes committed for each byte stored.")
	single(p, "stowmq_store_disk_bytes", stats.DiskBytes, "Size of the data directory.")
	single(p, "stowmq_store_live_bytes", stats.LiveBytes, "Estimated size of the records still needed, before compression.")
	single(p, "stowmq_store_cache_bytes", stats.CacheBytes, "Size of the block cache.")
	single(p, "stowmq_store_segments", stats.Segments, "Segments in the log.")
	single(p, "stowmq_store_written_bytes_total", stats.WrittenBytes, "Bytes written by commits and compactions.")
	single(p, "stowmq_store_checkpoints_total", stats.Checkpoints, "Checkpoints written.")
	single(p, "stowmq_store_compactions_total", stats.Compactions, "Compactions finished.")
	single(p, "stowmq_store_damaged_blocks_total", stats.DamagedBlocks, "Blocks that failed their checksum.")
}

type queueReading struct {
	labels string
	lazyqueue.Stats
	age float64
	ids int
}

var queueFamilies = []struct {
	name, help string
	value      func(*queueReading) int64
}{
	{"rabbitmq_queue_messages", "Ready, unacknowledged and delayed messages, and held dead letters.", func(q *queueReading) int64 { return q.Total().Count }},
	{"rabbitmq_queue_messages_ready", "Messages waiting for a consumer.", func(q *queueReading) int64 { return q.Ready.Count }},
	{"rabbitmq_queue_messages_unacked", "Messages delivered and not yet acknowledged.", func(q *queueReading) int64 { return q.Held.Count }},
	{"rabbitmq_queue_messages_delayed", "Messages waiting for a retry.", func(q *queueReading) int64 { return q.Waiting.Count }},
	{"stowmq_queue_dead_letters_held", "Dead letters that wait for a route, for room or for a node.", func(q *queueReading) int64 { return q.DeadLetters.Count }},
	{"rabbitmq_queue_messages_bytes", "Size of ready, unacknowledged and delayed bodies.", func(q *queueReading) int64 { return q.Total().Bytes }},
	{"stowmq_queue_deduplication_ids", "Ids held to recognise duplicates.", func(q *queueReading) int64 { return int64(q.ids) }},
	{"rabbitmq_queue_consumers", "Consumers.", func(q *queueReading) int64 { return int64(q.Consumers) }},
}

func (s Sources) writeQueues(p *page, perQueue bool) {
	var queues []queueReading
	consumers, oldest := 0, 0.0
	for def := range s.Broker.State().Queues() {
		q := s.Broker.Queue(def.VHost, def.Name)
		if q == nil {
			continue
		}
		// Each queue is reported by one node, so that sums over a cluster are right.
		if q.Server() == nil {
			continue
		}
		reading := queueReading{Stats: q.Stats(), ids: q.Deduplication().IDs}
		if arrived, ok := q.OldestReady(); ok {
			reading.age = max(time.Since(arrived).Round(time.Millisecond).Seconds(), 0)
		}
		if perQueue {
			reading.labels = labels("vhost", def.VHost, "queue", def.Name)
		}
		queues, consumers, oldest = append(queues, reading), consumers+reading.Consumers, max(oldest, reading.age)
	}
	single(p, "rabbitmq_queues", len(queues), "Queues that this node serves.")
	single(p, "rabbitmq_consumers", consumers, "Consumers of all queues.")
	single(p, "stowmq_leftover_dead_letters", s.Broker.Leftovers(), "Dead letters of deleted queues that only this node has.")
	single(p, "rabbitmq_queues_created_total", s.Broker.Counters.QueuesCreated.Load(), "Queues created or recovered.")
	single(p, "rabbitmq_queues_deleted_total", s.Broker.Counters.QueuesDeleted.Load(), "Queues deleted.")

	write := func(name, help string, folded float64, value func(*queueReading) float64) {
		p.family(name, help)
		if !perQueue {
			p.sample("", folded)
			return
		}
		for i := range queues {
			p.sample(queues[i].labels, value(&queues[i]))
		}
	}
	for _, f := range queueFamilies {
		var sum int64
		for i := range queues {
			sum += f.value(&queues[i])
		}
		write(f.name, f.help, float64(sum), func(q *queueReading) float64 { return float64(f.value(q)) })
	}
	write("stowmq_queue_oldest_message_age_seconds", "Age of the oldest ready message.", oldest, func(q *queueReading) float64 { return q.age })
}
