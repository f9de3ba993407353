package queue

import (
	"context"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/idindex"
)

// Cluster is what queues need of the cluster that their broker is a node of.
// None of its methods waits.
type Cluster interface {
	// Self returns this node's number.
	Self() uint32
	// NodeName returns the name of a node.
	NodeName(node uint32) string
	// Up tells whether a node answers.
	Up(node uint32) bool
	// HasQuorum tells whether this node reaches a majority, and has caught up with
	// it since it started. Only then can its definitions be up to date.
	HasQuorum() bool
	// FeatureLevel says what may be written to replicated logs.
	FeatureLevel() topology.FeatureLevel
	// ReplicateNext puts a queue that is to be replicated ahead of the others that are.
	ReplicateNext(queue uint64)
	// ReplicaStreams returns the messages of this node's replica of a queue, or nil if it has none.
	ReplicaStreams(queue uint64) []*store.Stream
	// Remote returns the way to the other nodes' queues.
	Remote() *remote.Client
	// Locate says where a queue may be served.
	Locate(*topology.Queue) remote.Location
}

// Host is what all the queues of one broker share.
type Host struct {
	Store    *store.Store
	Counters *Counters
	IDs      *idindex.Index
	// Cluster is nil on a lone broker.
	Cluster Cluster

	options optionsCache
}

// HasQuorum is Cluster.HasQuorum, and always true of a lone broker.
func (h *Host) HasQuorum() bool { return h.Cluster == nil || h.Cluster.HasQuorum() }

// IsHere tells whether a record's home is this broker. One without a home was
// declared on it while it was alone.
func (h *Host) IsHere(home uint32) bool {
	return home == 0 || h.Cluster != nil && home == h.Cluster.Self()
}

// Unrouted returns the result of a message for which this node finds no queue.
// While it is cut off, the others may have bound one that it has not heard of.
func (h *Host) Unrouted() Result {
	if h.HasQuorum() {
		return Unroutable
	}
	return Unknown
}

// Wait waits until a ticket is durable, or returns what clients are to be told.
func (h *Host) Wait(ticket store.Ticket) error {
	if err := h.Store.Wait(ticket); err != nil {
		return StorageFailure(err)
	}
	return nil
}

// whenDurable calls done, which must not block, with what Wait would return.
func (h *Host) whenDurable(ticket store.Ticket, done func(error)) {
	h.Store.Notify(ticket, &callback{func() {
		if h.Store.Durable() >= ticket {
			done(nil)
		} else {
			done(StorageFailure(h.Store.Err()))
		}
	}})
}

// callback is a store.Waiter.
type callback struct{ call func() }

func (c *callback) Wake() { c.call() }

// await starts something and waits for its end.
func await(start func(done func(error))) error {
	ended := make(chan error, 1)
	start(func(err error) { ended <- err })
	return <-ended
}

// AwaitLog waits while the log is behind.
func (h *Host) AwaitLog() {
	if written := store.NewSignal(); h.Store.Err() == nil && h.Store.Congested(written) {
		<-written
	}
}

// StorageFailure is what clients are told when the store has failed.
func StorageFailure(cause error) *amqp.Error {
	return amqp.Errorf(amqp.InternalError, "cannot write to the data directory: %v", cause)
}

// RefreshStats fetches what Stats and OldestReady report for those of queues
// that other nodes serve, with one request to each node.
func (h *Host) RefreshStats(ctx context.Context, queues []*Queue) {
	var elsewhere []*Queue
	var proxies []*remote.Proxy
	for _, q := range queues {
		if b, ok := q.Backend().(*remoteBackend); ok && q.server.Load() == nil {
			elsewhere, proxies = append(elsewhere, q), append(proxies, b.proxy)
		}
	}
	if len(proxies) == 0 {
		return
	}
	for i, stats := range h.Cluster.Remote().Stats(ctx, proxies) {
		elsewhere[i].reported.Store(stats)
	}
}
