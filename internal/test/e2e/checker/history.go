// Package checker judges a broker by what its clients saw, and by nothing else.
// The clients record one History, and Check lists the promises that it breaks.
//
// The order of a history must prove cause and effect. So a client records what it
// does before it does it, and what it hears after it has heard it. A delivery may
// be recorded long after it was made, as when its node is paused, and no rule
// takes a late one for a fault. No rule depends on when nodes failed, either,
// since a busy machine has elections that nobody scheduled.
//
// A publisher uses one channel at a time, and sends a message again only once it
// has given up on an answer. Any goroutine may call a History.
package checker

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// Kind says what a client did or heard.
type Kind uint8

// The kinds of event.
const (
	// Sent is a publish, the first or a repeat.
	Sent Kind = iota + 1
	// Confirmed is the basic.ack or commit-ok for a message's latest publish.
	Confirmed
	// RolledBack is the rollback of a message's only publish.
	RolledBack
	Delivered
	Acked
	// AckCommitted is the commit-ok of a transaction that held an ack.
	AckCommitted
	// Requeued is a nack or reject with requeue, and Rejected one without.
	Requeued
	Rejected
)

var kindNames = [...]string{
	Sent: "sent", Confirmed: "seen confirmed", RolledBack: "rolled back", Delivered: "received",
	Acked: "acked", AckCommitted: "committed", Requeued: "requeued", Rejected: "rejected",
}

// The reasons for which a queue dead-letters a message, as x-death has them.
const (
	DeathRejected      = "rejected"
	DeathExpired       = "expired"
	DeathDeliveryLimit = "delivery_limit"
)

// Event is one thing that a client did or heard.
type Event struct {
	Kind Kind
	At   time.Time
	// Client names a publisher, or one subscription of a consumer.
	Client string
	// Queue is the one that a publish is meant for, or that made a delivery.
	Queue string
	// Body tells one message from another.
	Body string

	// These describe a publish.
	Key        string
	Priority   uint8
	Delay, TTL time.Duration

	// These describe a delivery.
	Redelivered bool
	Attempts    int    // x-delivery-count
	Death       string // the reason of its latest death, if it has had one
}

func (e Event) String() string {
	text := fmt.Sprint(kindNames[e.Kind], " by ", e.Client)
	switch e.Kind {
	case Sent:
		return fmt.Sprintf("%s: key %q, priority %d, delay %v, TTL %v", text, e.Key, e.Priority, e.Delay, e.TTL)
	case Delivered:
		return fmt.Sprintf("%s: redelivered %t, attempts %d, death %q", text, e.Redelivered, e.Attempts, e.Death)
	default:
		return text
	}
}

// Queue is what a queue was declared with.
type Queue struct {
	Deduplicates bool
	OrdersByKey  bool
	// SingleActive queues must have no backoff, and consumers that neither requeue
	// nor cancel: each of those lets later messages pass.
	SingleActive    bool
	DeadLetterQueue string
	TTL             time.Duration
	// Backoff is the first wait of any requeue. The nth is n times as long.
	Backoff       time.Duration
	DeliveryLimit int // 0 for none
}

// History collects the events of all clients. The zero value is empty.
type History struct {
	mu     sync.Mutex
	events []Event
}

// Record adds an event that happens now.
func (h *History) Record(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e.At = time.Now()
	h.events = append(h.events, e)
}

// Events returns those so far, which the caller must not change.
func (h *History) Events() []Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.events)
}
