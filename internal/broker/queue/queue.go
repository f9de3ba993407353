// Package queue is a live queue as the rest of the broker uses it, wherever it is
// served. It owns the two decisions that a confirm rests on: whether a queue takes
// a message (Gate.Admit), and when that message is safe (Receipt).
//
// Every node has a Queue for each queue of the cluster, and reaches its messages
// through a Backend. The one node that has them also has a Server, which is a
// lazyqueue.Queue together with the Log that makes its changes durable.
//
// The invariants are:
//
//   - A message enters a queue only through a Gate, and no gate opens once the
//     queue is closed. Closing waits for the gates that are open, so it sees and
//     counts every message that was accepted.
//   - In a cluster a closed queue stays closed, through restarts and elections,
//     and its publishes count as unroutable only once its deletion is agreed.
//   - Whatever a queue discards is counted under a reason.
//
// Any goroutine may call a Queue, a Server or a Receipt, and a Batch belongs to one.
// Methods that take a context, or say so, wait. The others suit an event loop.
package queue

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/model/durability"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

// VHost is what a queue needs of the broker around it.
type VHost interface {
	// Queue returns the live queue of a name, or nil.
	Queue(name string) *Queue
	// HasExchange tells whether an exchange exists.
	HasExchange(name string) bool
	// NewMover returns the mover for a new server.
	NewMover(*Server) Mover
	// DeadLetterRefused adds to b the dead letter of a message that q has no room for.
	DeadLetterRefused(b *Batch, q *Queue, m *message.Message)
	// Delete deletes the definition of a queue that has closed itself, and waits.
	Delete(*Queue)
	// Serve decodes and serves a Request from another node, and returns its response.
	Serve(ctx context.Context, s *Server, request json.RawMessage) (json.RawMessage, error)
}

// Queue is a live queue.
type Queue struct {
	host  *Host
	vhost VHost
	// record is replaced when the queue is altered or placed anew.
	record  atomic.Pointer[topology.Queue]
	options atomic.Pointer[policy.QueueOptions]
	// configuring is held while options or the server are replaced. Otherwise a new
	// leader could read the old options just after Configure had found no server to tell.
	configuring sync.Mutex
	// storesAll makes every message persistent, whatever its delivery mode.
	storesAll, isHolding bool
	deleted              atomic.Bool

	backend atomic.Pointer[Backend]
	// server is nil unless the queue is served here.
	server atomic.Pointer[Server]
	// reported is what the node that serves it said at the last RefreshStats.
	reported atomic.Pointer[remote.Stats]

	inflow  inflow
	outflow atomic.Pointer[outflow] // nil until a client of this node reads the queue

	unsafeUses durability.Watch
	expiry     expiry
	clock      risingClock // of a holding queue
}

// New returns a queue. With streams it is served here, unreplicated.
func (h *Host) New(v VHost, def *topology.Queue, streams []*store.Stream) *Queue {
	q := &Queue{host: h, vhost: v, storesAll: def.HasReplicatedType(), isHolding: def.IsHolding()}
	q.record.Store(def)
	q.options.Store(h.options.get(def, policy.Applied{}))
	if streams == nil {
		q.setBackend(newRemoteBackend(q))
		return q
	}
	// Any but an exclusive queue can be made durable, and then replicated by a policy.
	mayMove := h.Cluster != nil && def.Owner == 0
	log := &localLog{queue: q, core: lazyqueue.New(h.Store, streams, q.Owner()), streams: streams, mayMove: mayMove}
	log.server = newServer(q, log.core, log)
	q.server.Store(log.server)
	if mayMove {
		log.backend = homeBackend{newRemoteBackend(q), log}
	} else {
		log.backend = localBackend{log}
	}
	q.backend.Store(&log.backend)
	return q
}

// Backend returns the way to the queue's messages.
func (q *Queue) Backend() Backend { return *q.backend.Load() }

func (q *Queue) setBackend(b Backend) { q.backend.Store(&b) }

// Definition returns what the queue is now, and where.
func (q *Queue) Definition() *topology.Queue { return q.record.Load() }

// Redefine replaces the definition. Configure must follow if its arguments differ.
func (q *Queue) Redefine(def *topology.Queue) { q.record.Store(def) }

// Options returns what the queue's arguments and policies add up to, which the caller must not change.
func (q *Queue) Options() *policy.QueueOptions { return q.options.Load() }

// Configure applies the queue's arguments and the given policies.
func (q *Queue) Configure(applied policy.Applied) {
	def := q.Definition()
	q.configuring.Lock()
	options := q.host.options.get(def, applied)
	q.configureIndex(q.options.Swap(options), options)
	if s := q.server.Load(); s != nil {
		s.configure()
	}
	q.configuring.Unlock()
	q.Touch()
}

// Deleted tells whether the queue's definition has gone.
func (q *Queue) Deleted() bool { return q.deleted.Load() }

// Server returns the queue's server, or nil if it is not served here.
func (q *Queue) Server() *Server { return q.server.Load() }

// Stats returns the exact figures of a queue that is served here, and otherwise
// those of the last RefreshStats, which are zero if no node served it.
func (q *Queue) Stats() lazyqueue.Stats {
	if s := q.server.Load(); s != nil {
		return s.core.Stats()
	}
	return q.lastReport().Stats
}

// OldestReady is Stats for when the oldest ready message arrived, if that is known.
func (q *Queue) OldestReady() (time.Time, bool) {
	if s := q.server.Load(); s != nil {
		return s.core.OldestReady()
	}
	oldest := q.lastReport().OldestReady
	return oldest, !oldest.IsZero()
}

// Deduplication is Stats for the ids that the queue holds.
func (q *Queue) Deduplication() dedup.Stats {
	if s := q.server.Load(); s != nil {
		return s.Deduplication()
	}
	return q.lastReport().Deduplication
}

func (q *Queue) lastReport() remote.Stats {
	if stats := q.reported.Load(); stats != nil {
		return *stats
	}
	return remote.Stats{}
}

// Available tells whether the queue is served here, or was served elsewhere at
// the last RefreshStats.
func (q *Queue) Available() bool { return q.server.Load() != nil || q.reported.Load() != nil }

// UnsafeUses returns the queue's memory of clients that could lose its messages.
func (q *Queue) UnsafeUses() *durability.Watch { return &q.unsafeUses }

// Explain turns the error of a Backend into one for the client.
func (q *Queue) Explain(err error) error {
	switch def := q.Definition(); {
	case errors.Is(err, lazyqueue.ErrDeleted):
		return topology.Missing(def)
	case errors.Is(err, lazyqueue.ErrExclusive):
		return amqp.Errorf(amqp.AccessRefused, "%s in exclusive use", def)
	case errors.Is(err, lazyqueue.ErrStream):
		return topology.NotOfStreams("taking messages out", def)
	case errors.Is(err, lazyqueue.ErrInUse):
		return amqp.Errorf(amqp.PreconditionFailed, "%s in use", def)
	case errors.Is(err, lazyqueue.ErrNotEmpty):
		return amqp.Errorf(amqp.PreconditionFailed, "%s not empty", def)
	case !errors.Is(err, remote.ErrUnavailable):
		return err
	case def.Replicated():
		return amqp.Errorf(amqp.InternalError, "%s has no leader: a majority of its members cannot be reached", def)
	default:
		return amqp.Errorf(amqp.NotFound, "home node '%s' of %s is down or inaccessible", q.host.Cluster.NodeName(def.Home), def)
	}
}

// Owner returns the owner for a core that is to serve the queue.
func (q *Queue) Owner() lazyqueue.Owner { return (*coreOwner)(q) }

// coreOwner keeps lazyqueue.Owner's methods out of Queue's own.
type coreOwner Queue

func (o *coreOwner) Dying() {
	if s := o.server.Load(); s != nil {
		s.mover.Wake()
	}
}

func (o *coreOwner) Dropped(reason lazyqueue.Reason, count int) {
	o.host.Counters.Died(reason, count)
	(*Queue)(o).CountDeaths(reason, count)
}

// risingClock tells the time in Unix nanoseconds, and never the same time twice,
// so that messages with equal delays fall due in the order of their publishing.
type risingClock struct{ last atomic.Int64 }

func (c *risingClock) now() int64 {
	for {
		last := c.last.Load()
		if now := max(time.Now().UnixNano(), last+1); c.last.CompareAndSwap(last, now) {
			return now
		}
	}
}
