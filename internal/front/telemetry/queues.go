package telemetry

import (
	"iter"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// queues lists those of the wanted vhosts, wherever they are served.
func (s *scrape) queues(wants func(vhost string) bool) iter.Seq2[*topology.Queue, *queue.Queue] {
	return func(yield func(*topology.Queue, *queue.Queue) bool) {
		for def := range s.state.Queues() {
			if !wants(def.VHost) {
				continue
			}
			if q := s.Broker.Queue(def.VHost, def.Name); q != nil && !yield(def, q) {
				return
			}
		}
	}
}

func (s *scrape) queueLabels(def *topology.Queue) string {
	if !s.perObject {
		return ""
	}
	return labels("vhost", def.VHost, "queue", def.Name)
}

// queueReading is a queue that this node serves, at one moment.
type queueReading struct {
	lazyqueue.Stats
	queue *queue.Queue
	core  *lazyqueue.Queue
}

func (s *scrape) readServedQueues() (rows []row[queueReading]) {
	for def, q := range s.queues(s.wants) {
		if server := q.Server(); server != nil {
			rows = append(rows, row[queueReading]{s.queueLabels(def), queueReading{server.Core().Stats(), q, server.Core()}})
		}
	}
	return rows
}

// hasStrandedQueues tells whether this node lacks a majority, and so the figures of some queues.
func (s *scrape) hasStrandedQueues() bool {
	return !s.Broker.HasQuorum() && len(s.served()) < topology.Count(s.state.Queues())
}

// summedServed is summed for the queues that this node serves.
func summedServed[N number](s *scrape, name string, value func(*queueReading) N, help string) {
	s.unknownIf(s.missesQueues(), func() { summed(s, name, s.served(), value, help) })
}

func (s *scrape) writeDepths() {
	summedServed(s, s.prefix+"queue_messages", func(q *queueReading) int64 { return q.Total().Count }, "Ready, unacknowledged and delayed messages, and held dead letters.")
	summedServed(s, s.prefix+"queue_messages_ready", func(q *queueReading) int64 { return q.Ready.Count }, "Messages waiting for a consumer.")
	summedServed(s, s.prefix+"queue_messages_unacked", func(q *queueReading) int64 { return q.Held.Count }, "Messages delivered and not yet acknowledged.")
}

func (s *scrape) writeQueueConsumers() {
	summedServed(s, s.prefix+"queue_consumers", func(q *queueReading) int { return q.Consumers }, "Consumers.")
}

func (s *scrape) writeQueueBytes() {
	summedServed(s, s.prefix+"queue_messages_bytes", func(q *queueReading) int64 { return q.Total().Bytes }, "Size of ready, unacknowledged and delayed bodies.")
}

func (s *scrape) writeQueueFigures() {
	s.writeQueueConsumers()
	s.writeQueueBytes()
	summedServed(s, s.prefix+"queue_messages_ready_bytes", func(q *queueReading) int64 { return q.Ready.Bytes }, "Size of ready bodies.")
	summedServed(s, s.prefix+"queue_messages_unacked_bytes", func(q *queueReading) int64 { return q.Held.Bytes }, "Size of unacknowledged bodies.")
	summedServed(s, s.prefix+"queue_messages_persistent", func(q *queueReading) int64 { return q.ReadyPersistent.Count }, "Ready messages that are persistent.")
	summedServed(s, s.prefix+"queue_messages_persistent_bytes", func(q *queueReading) int64 { return q.ReadyPersistent.Bytes }, "Size of their bodies.")
	summedServed(s, s.prefix+"queue_process_memory_bytes", func(q *queueReading) int64 { return q.Memory }, "Estimated memory of the queue's bookkeeping, without bodies.")

	capacity := func(q *queueReading) float64 { return s.Capacity(q.queue.Definition().ID, q.Stats) }
	const help = "Share of the time in which a consumer had room for a message."
	summedServed(s, s.prefix+"queue_consumer_utilisation", capacity, help)
	if s.perObject {
		each(s, s.prefix+"queue_consumer_capacity", s.served(), capacity, help)
		s.writeHeadTimestamps()
	}
}

func (s *scrape) writeHeadTimestamps() {
	s.family(s.prefix+"queue_head_message_timestamp", "The timestamp property of the next ready message, if it has one.")
	for _, q := range s.served() {
		if seconds, ok := q.of.core.HeadTimestamp(); ok {
			s.sample(q.labels, float64(seconds))
		}
	}
}

func (s *scrape) writeOwnQueueFigures() {
	summedServed(s, "rabbitmq_queue_messages_delayed", func(q *queueReading) int64 { return q.Waiting.Count }, "Messages waiting for a retry.")
	summedServed(s, "stowmq_queue_dead_letters_held", func(q *queueReading) int64 { return q.DeadLetters.Count }, "Dead letters that wait for a route, for room or for a node.")
	summedServed(s, "stowmq_queue_messages_retained", func(q *queueReading) int64 { return q.Retained.Count }, "Messages that have ended and are kept.")
	summedServed(s, "stowmq_queue_messages_retained_bytes", func(q *queueReading) int64 { return q.Retained.Bytes }, "Size of their bodies.")
	summedServed(s, "stowmq_queue_deduplication_ids", func(q *queueReading) int { return q.queue.Deduplication().IDs }, "Ids held to recognise duplicates.")
	s.unknownIf(s.missesQueues(), func() {
		folded(s, "stowmq_queue_oldest_message_age_seconds", s.served(), (*queueReading).age, highest, "Age of the oldest ready message.")
	})
	s.writeStreamFigures()
}

// age is 0 for a stream queue, whose messages wait for nobody.
func (q *queueReading) age() float64 {
	arrived, ok := q.core.OldestReady()
	if !ok || q.core.IsStream() {
		return 0
	}
	return max(time.Since(arrived).Round(time.Millisecond).Seconds(), 0)
}

func (s *scrape) writeQueueInfo() {
	s.family(s.prefix+"queue_info", "1 for each queue that this node serves or has a replica of.")
	for def, q := range s.queues(s.wants) {
		if membership := s.membership(def, q); membership != "" {
			s.sample(labels("vhost", def.VHost, "queue", def.Name, "queue_type", queueTypes[q.Source()], "membership", membership), 1)
		}
	}
}

func (s *scrape) membership(def *topology.Queue, q *queue.Queue) string {
	if q.Server() != nil {
		return "leader"
	}
	if s.Cluster == nil {
		return ""
	}
	if _, isMember := s.Cluster.OwnReplica(def.ID); isMember {
		return "follower"
	}
	return ""
}
