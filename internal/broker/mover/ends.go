package mover

import (
	"context"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Delivery is an original that a relay's source has handed over. Its bytes belong to the
// relay, and are replaced rather than written through.
type Delivery struct {
	Route       amqp.Route
	Props, Body []byte
	Redelivered bool
	// Failures is the delivery-count that a source over AMQP 1.0 has sent, which Props do not hold.
	Failures uint32
	// IsMoved is set for a dead letter of this broker, whose copy is no duplicate of its publish.
	IsMoved bool
	// HasOwnUserID is set by a Rewrite if this broker has checked the user_id when it took the
	// original, and the copy says nothing else in that user's name.
	HasOwnUserID bool
	// Fault says why it cannot be passed on, if it cannot. It then stays at the source.
	Fault error

	// Tag and Ref are what a source knows it by.
	Tag uint64
	Ref lazyqueue.Ref
}

// Size is about the memory that the delivery takes.
func (d *Delivery) Size() int { return len(d.Route) + len(d.Props) + len(d.Body) + deliveryOverhead }

const deliveryOverhead = 256

// Source is a consumer of a queue, on this broker or another. Only its relay's goroutine calls it.
type Source interface {
	// Open comes first. From then on w is woken when there is more to take, fewer are
	// unsaved, or the source has failed.
	Open(ctx context.Context, w store.Waiter) error
	// Start begins to consume, at first or once all from before Stop have been settled.
	Start(ctx context.Context) error
	// Stop ends that. Deliveries that are on their way still arrive.
	Stop()
	// Take appends those that have arrived, in order. held is the Size of all that the relay has,
	// by which the source bounds its memory. An error is final.
	Take(into []Delivery, held int) ([]Delivery, error)
	// Settle ends originals. areOldest says that every earlier one is settled.
	Settle(originals []Delivery, areOldest bool)
	// Unsaved counts the settled originals that a crash would bring back, as far as it can know.
	Unsaved() int
}

// LocalSource is a Source on this broker.
type LocalSource interface {
	Source
	// Join tells whether SettleIn may follow, and comes before all else in b.
	Join(b *queue.Batch) bool
	// SettleIn is Settle as part of b's atomic group.
	SettleIn(b *queue.Batch, originals []Delivery)
}

// Outcome is what has become of one copy.
type Outcome struct {
	// Refusal says why it may not have been taken. It is nil if the original may go.
	Refusal error
	// isSettled is set if the original has gone already, in the copy's own atomic group.
	isSettled bool
}

// Demands are what a relay asks of its destination.
type Demands struct {
	// Confirms has each outcome wait until the copy is safe. Without it, one that has been
	// written has a good outcome, whatever the destination then does with it.
	Confirms bool
	// DropsUnroutable gives a good outcome to a copy that reaches no queue.
	DropsUnroutable bool
	Aim             Aim
}

// Aim is how exactly a relay's user has said where the copies belong, each more so than the last.
// Only a destination on this broker can heed it.
type Aim uint8

const (
	// AsPublished treats a copy as any other publish.
	AsPublished Aim = iota
	// AtQueue sends it to the queue that its key names, and to none that its CC header does.
	// That may name the source, which would get the copy back for ever.
	AtQueue
	// AtQueueWithRoom is AtQueue, but the queue pushes no message out to make room for a copy.
	AtQueueWithRoom
	// AsMove is AtQueueWithRoom for messages that are only to change places. The queue takes
	// none for a duplicate, since it may be where they have come from.
	AsMove
)

// Destination is a publisher, to this broker or another. Only its relay's goroutine calls it.
type Destination interface {
	// Start comes first. From then on w is woken when there are outcomes, there is room
	// for more, or the destination has failed.
	Start(ctx context.Context, w store.Waiter, demands Demands) error
	// Send publishes as many of the first as it can now, and returns how many that was. It
	// sends none behind one whose outcome it knows to be bad.
	Send(ctx context.Context, from Source, originals []Delivery) int
	// Outcomes appends those that are known, in the order of sending. unanswered are the
	// originals that have been sent and have had none. An error is final.
	Outcomes(into []Outcome, unanswered []Delivery) ([]Outcome, error)
	// Blocked returns the alarm for which it takes nothing, or "".
	Blocked() string
}

// UnroutableError is the refusal of a copy that reaches no queue.
func UnroutableError(route amqp.Route) error {
	exchange, key := amqp.SplitRoute(route)
	if len(exchange) == 0 {
		return amqp.Errorf(amqp.NoRoute, "the destination has no queue '%s'", key)
	}
	return amqp.Errorf(amqp.NoRoute, "exchange '%s' of the destination routes the key '%s' to no queue", exchange, key)
}
