package mover

import (
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// original is a message that is to be moved, as its source knows it. Only a dead letter's has a Reason.
type original = lazyqueue.DeadLetter

// messageCopy is an original together with the copy that is on its way.
type messageCopy struct {
	original
	// Message is what it becomes, in bytes of its own.
	Message *message.Message
	// visited are the queues that a dead letter must not enter again.
	visited []string
	// noRoute is what to count it as, if it reaches no queue.
	noRoute queue.DropReason
}

// decision is what follows from a copy's result.
type decision uint8

const (
	// settleOriginal ends the original.
	settleOriginal decision = iota
	// retryLater keeps it, and sends another copy later. Those behind it wait, if they go to the same queue.
	retryLater
	// leaveInSource gives it up, with those behind it that go to the same queue. They stay in the source.
	leaveInSource
)

// job is what differs between the kinds of move. None of its methods waits.
type job interface {
	// Next takes the originals that are due out of the source's hands, in order.
	Next() []original
	// Copy makes the copy of an original, whose bytes are valid during the call.
	Copy(original, *codec.Message) messageCopy
	// Route returns the queues that a copy is for. If it used a table, it leaves the route in r.
	Route(b *queue.Batch, c *messageCopy, r *routing.Route) ([]*queue.Queue, *routing.Table)
	// Limit says how the copies meet a full queue.
	Limit() queue.Limit
	// Decide is asked about the result at one queue, and about that of all together.
	Decide(queue.Result) decision
	// Hold hears that originals have to wait for a queue, or for a route if that is nil.
	// It may hear that of one original many times.
	Hold(b *store.Batch, items []original, target *queue.Queue)
	// End does as it has decided with an original whose copies have all had their answer.
	End(b *store.Batch, c *messageCopy, result queue.Result)
	// Skip is End for an original that cannot be read.
	Skip(b *store.Batch, item original, err error)
}
