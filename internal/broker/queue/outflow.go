package queue

import (
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// Event is something that a client does or gets as it reads a queue.
type Event uint8

// The events. A redelivery is also one of the four kinds of delivery.
const (
	Delivered Event = iota
	DeliveredNoAck
	Got
	GotNoAck
	GotEmpty
	Redelivered
	Acked
	events
)

// Source is the kind of place that a delivery comes from.
type Source uint8

// The sources, and their number.
const (
	ClassicQueue Source = iota
	QuorumQueue
	// DirectReply lies in no queue.
	DirectReply
	StreamQueue
	Sources
)

// EventCounts has a count for each Event.
type EventCounts [events]uint64

// Deliveries returns the sum of the four kinds of delivery.
func (c *EventCounts) Deliveries() uint64 {
	return c[Delivered] + c[DeliveredNoAck] + c[Got] + c[GotNoAck]
}

// Add adds other's counts.
func (c *EventCounts) Add(other EventCounts) {
	for e, count := range other {
		c[e] += count
	}
}

// outflow counts the events of this node's clients. An event is counted on its client's
// node and not on the queue's, so a cluster counts it once, and an election takes nothing away.
type outflow [events]atomic.Uint64

func (o *outflow) load() (counts EventCounts) {
	for e := range o {
		counts[e] = o[e].Load()
	}
	return counts
}

// take adds counts, and clears them.
func (o *outflow) take(counts *EventCounts) {
	for e, count := range counts {
		if count > 0 {
			o[e].Add(count)
			counts[e] = 0
		}
	}
}

// Source returns what kind of queue it is.
func (q *Queue) Source() Source {
	switch q.Definition().Type {
	case policy.Quorum:
		return QuorumQueue
	case policy.Stream:
		return StreamQueue
	}
	return ClassicQueue
}

// Events returns what this node's clients have done with the queue.
func (q *Queue) Events() EventCounts {
	if o := q.outflow.Load(); o != nil {
		return o.load()
	}
	return EventCounts{}
}

func (q *Queue) needOutflow() *outflow {
	if q.outflow.Load() == nil {
		q.outflow.CompareAndSwap(nil, new(outflow))
	}
	return q.outflow.Load()
}

// Count counts events at once. An event loop uses a Tally instead.
func (q *Queue) Count(e Event, count int) {
	q.needOutflow()[e].Add(uint64(count))
	q.host.Counters.outflow[q.Source()][e].Add(uint64(count))
}

// Tally gathers one goroutine's events, so that shared counters are touched once
// for each run of deliveries from a queue, and not for each message.
type Tally struct {
	queue    *Queue
	run      EventCounts
	bySource [Sources]EventCounts
	isDirty  bool
}

// Add counts events of a queue, which is nil for a direct reply.
func (t *Tally) Add(q *Queue, e Event, count int) {
	if q != t.queue {
		t.endRun()
		t.queue = q
	}
	t.run[e] += uint64(count)
	t.isDirty = true
}

func (t *Tally) endRun() {
	if t.queue == nil {
		t.bySource[DirectReply].Add(t.run)
		t.run = EventCounts{}
		return
	}
	t.bySource[t.queue.Source()].Add(t.run)
	t.queue.needOutflow().take(&t.run)
	t.queue = nil
}

// Flush adds what has been gathered to the queues' counts and the node's.
func (t *Tally) Flush(c *Counters) {
	if !t.isDirty {
		return
	}
	t.endRun()
	for source := range t.bySource {
		c.outflow[source].take(&t.bySource[source])
	}
	t.isDirty = false
}
