// Package remote lets a node use a queue wherever it is served. A Server offers
// this node's queues to the cluster; a Client has a Proxy for each queue, which
// finds the server and follows it when it changes.
//
// A Client has at most two connections to each node, itself included. One
// carries publishes, so that a node that is slow to store them can push back.
// The other carries everything else, in order: a request sees the answers and
// cancels that were made before it. To see its publishes, wait for them first.
//
// The invariants are:
//
//   - Every Forward completes exactly once, and those of one Proxy reach the
//     queue in order. A batch without a Stamp is sent again only if it is certain
//     that it was not taken. One with a Stamp is sent until a server tells its
//     outcome, and the queue takes it once.
//   - The counts that a Proxy returns, and its word that a queue is empty, are
//     committed state of the present leader. Those of Client.Stats may be stale.
//   - The server knows every message that is out with a client, and requeues
//     it when the connection ends. An answer counts only on the attachment that
//     delivered the message.
//   - A Client's connections are always read: each consumer has a window of
//     bytes, so one that is slow holds up no other.
//
// Any goroutine may call any method unless it says otherwise. Those that take a
// context wait; the others never block, and suit an event loop.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Errors of a Proxy, beside lazyqueue's. ErrDeleted there means that the queue is gone.
var (
	// ErrUnavailable means that no server was found in time. A publish was not stored.
	ErrUnavailable = errors.New("no node serves the queue")
	// ErrLost means that the server went away, and may or may not have acted.
	ErrLost = errors.New("the node that served the queue was lost")
	// ErrUndecided is how a server completes a stamped batch whose outcome only its
	// successor can tell. The Proxy asks that, and never reports this error.
	ErrUndecided = errors.New("the queue's leader has changed during the publish")
	// ErrTooLarge means that a batch exceeds what one frame can carry.
	ErrTooLarge = errors.New("the messages are too large to forward together")
)

// NotHereError is how a Host says that another node serves a queue, or will.
type NotHereError struct {
	Try uint32 // the node to ask, or 0 if that is not known
}

func (e *NotHereError) Error() string {
	return fmt.Sprintf("the queue is not served here (try node number %d)", e.Try)
}

// DeletedError is lazyqueue.ErrDeleted for a publish. It gives the messages back, since
// their publisher may have asked for that, and the caller has kept no copy.
type DeletedError struct{ Messages []codec.Message }

func (*DeletedError) Error() string { return lazyqueue.ErrDeleted.Error() }

func (*DeletedError) Unwrap() error { return lazyqueue.ErrDeleted }

// Completion hears what became of a batch of messages. If err is nil, they are
// as safe as their queue makes them, apart from those that it refused, whose
// indexes rise. It may be called on any goroutine, even before the call that was
// given it returns, and must not block.
type Completion func(refused []int, err error)

// Host is what a Server needs of its node.
type Host interface {
	// Resolve returns the queue if it is served here now. Otherwise it returns a
	// *NotHereError, or lazyqueue.ErrDeleted if it is certain that the queue has
	// existed and is gone. It is called for each batch, possibly
	// with locks of this package held, and must not block.
	Resolve(queue uint64) (Served, error)
	// Receive takes messages that were sent to this node with Client.Send, under
	// the rules of Served.Publish, except that it always takes them.
	Receive(to Address, messages []codec.Message, done Completion)
}

// Served is a queue for as long as this node serves it with one core. To end
// that, retire the core: its consumers then look for the queue again.
type Served interface {
	Core() *lazyqueue.Queue
	// Publish stores messages in order, and calls done exactly once. The messages
	// are valid during the call. It may block, which holds back all publishes from
	// the same node. An error for done, but for ErrUndecided, reaches the publisher.
	// If the queue cannot take them here and now, it does nothing but return false,
	// and the publisher tries again. A stamped batch may be taken only by a queue
	// whose later servers will recognise it, and give it the same outcome.
	Publish(stamp Stamp, messages []codec.Message, done Completion) (taken bool)
	// Commit takes the batch that the core's Answer has filled, and leaves it
	// empty. It must not block, and may be called after the core is retired.
	Commit(*store.Batch)
	// Flush calls done exactly once, when all that was committed so far
	// is durable, or with the reason why it may never be. It must not block.
	Flush(done func(error))
	// Purge is the core's, and calls done as Flush does, once the purge is durable.
	Purge(done func(error)) int64
	// OpenForDelivery comes before each consume and get, and counts as a use of
	// the queue. It waits until messages may be taken: see AnnounceReader.
	OpenForDelivery() error
	// Retire is the core's, for a queue that is to be deleted, and may wait. If it succeeds, the
	// host sees to it that the queue goes even if the caller is lost.
	Retire(ifUnused, ifEmpty bool) (int64, error)
	// IsClosing tells whether Retire has stopped the core. It must not block.
	IsClosing() bool
	// Run does a request that another node's host has given to Proxy.Run, and
	// reports. It may wait. If the core is retired it returns lazyqueue.ErrDeleted.
	Run(ctx context.Context, request json.RawMessage) (json.RawMessage, error)
	// Deduplication describes the ids that the queue holds. It must not block.
	Deduplication() dedup.Stats
	// Touch notes a use of the queue. It must not block.
	Touch()
	// ConsumerGone reports the end of a consumer and how many are left. If lost is
	// set its connection broke, and it comes back if its node lives. It must not block.
	ConsumerGone(left int, lost bool)
}

// Address names something other than a queue that takes messages on a node.
type Address struct {
	Kind  AddressKind
	VHost string
	Name  string
}

// AddressKind says what an Address names.
type AddressKind uint8

// The kinds of address.
const (
	Exchange AddressKind = iota + 1
	Reply
)

// Location is where a queue may be served.
type Location struct {
	// Nodes are the candidates, the likeliest first. The slice is only read.
	Nodes []uint32
	// Replicated says that another node will take over from one that is down.
	Replicated bool
}

// A Locator returns what this node knows of a queue's place. It is called with
// the Proxy's locks held, and must neither block nor call the Proxy.
type Locator func() Location

// Stats describe a queue at one moment.
type Stats struct {
	lazyqueue.Stats
	// OldestReady is when the oldest ready message arrived. It is zero if there
	// is none, and filled in only by Client.Stats.
	OldestReady time.Time `json:",omitzero"`
	// Deduplication too is filled in only by Client.Stats.
	Deduplication dedup.Stats `json:",omitzero"`
}
