package queue

import (
	"iter"
	"sync/atomic"

	"github.com/stowmq/stowmq/lazyqueue"
)

// Counters count what has happened since the broker was opened. The message
// path adds to them once for each batch.
type Counters struct {
	Published, Routed, Confirmed atomic.Uint64
	// Copies counts each routed publish once for each of its queues.
	Copies atomic.Uint64
	// Returned and Refused are the publishes that were given back: as
	// unroutable, or because a queue was full.
	Returned, Refused atomic.Uint64
	// Duplicates were confirmed and not stored, once for each queue that dropped one.
	Duplicates atomic.Uint64

	outflow [Sources]outflow

	// Redriven are the dead letters that were moved back.
	Redriven atomic.Uint64

	// One node counts each of these: that of the client who declares, and that which
	// served the deleted queue.
	QueuesDeclared, QueuesCreated, QueuesDeleted atomic.Uint64

	deaths       [Sources][Strategies][lazyqueue.Reasons]atomic.Uint64
	deadLettered [lazyqueue.Reasons]atomic.Uint64
	died         [lazyqueue.Reasons]atomic.Uint64
	lost         [dropReasons]atomic.Uint64
}

// EventsOf returns what this node's clients have done with the queues of one kind.
func (c *Counters) EventsOf(source Source) EventCounts { return c.outflow[source].load() }

// Events is EventsOf for all kinds together.
func (c *Counters) Events() (all EventCounts) {
	for source := range Sources {
		all.Add(c.EventsOf(source))
	}
	return all
}

// DropReason is a reason, other than a death in a queue, why a message was discarded.
type DropReason uint8

// The reasons.
const (
	NoRoute DropReason = iota
	NoDeadLetterExchange
	DeadLetterUnroutable
	DeadLetterCycle
	DeadLetterRefused
	ReplyUndeliverable
	DelayedUnroutable
	Purged
	QueueDeleted
	StreamLimit
	dropReasons
)

// String returns the reason as metrics spell it.
func (r DropReason) String() string {
	return [dropReasons]string{
		"unroutable", "no_dead_letter_exchange", "dead_letter_unroutable", "dead_letter_cycle",
		"dead_letter_refused", "reply_undeliverable", "delayed_unroutable", "purged", "queue_deleted", "stream_limit",
	}[r]
}

// Drop counts discarded messages.
func (c *Counters) Drop(reason DropReason, count int64) { c.lost[reason].Add(uint64(count)) }

// Died counts messages that have died in a queue without a dead-letter exchange.
func (c *Counters) Died(reason lazyqueue.Reason, count int) { c.died[reason].Add(uint64(count)) }

// DeadLetter counts a message that has died and reached another queue.
func (c *Counters) DeadLetter(reason lazyqueue.Reason) { c.deadLettered[reason].Add(1) }

// Unroutable returns how many messages reached no queue and were not returned.
func (c *Counters) Unroutable() uint64 { return c.lost[NoRoute].Load() }

// Dropped lists, by reason, how many messages were discarded.
func (c *Counters) Dropped() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for reason := range lazyqueue.Reasons {
			if !yield(reason.String(), c.died[reason].Load()) {
				return
			}
		}
		for reason := range dropReasons {
			if !yield(reason.String(), c.lost[reason].Load()) {
				return
			}
		}
	}
}

// DeadLettered returns how many messages that died for a reason reached another queue.
func (c *Counters) DeadLettered(reason lazyqueue.Reason) uint64 { return c.deadLettered[reason].Load() }
