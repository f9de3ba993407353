package broker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/model/durability"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Queue is a live queue. In a cluster every node has one for each queue, and
// one of them at a time serves it.
type Queue struct {
	vhost *vhost
	// record is replaced when the queue is altered or placed anew.
	record  atomic.Pointer[topology.Queue]
	options atomic.Pointer[policy.QueueOptions]
	// configuring keeps a new core from missing a change of options.
	configuring sync.Mutex
	// storesAll makes every message persistent, whatever its delivery mode.
	storesAll bool
	// deleted is set, under Broker.changing, when nothing can find the queue any more.
	deleted atomic.Bool

	// service is nil unless the queue is served here.
	service atomic.Pointer[service]
	// ids is nil unless the queue is a plain one here that deduplicates, or did.
	ids atomic.Pointer[dedup.Local]
	// proxy reaches the queue wherever it is served. It is nil if the queue can
	// only ever be a plain one here, and then service never changes.
	proxy *remote.Proxy
	// writers counts those between enter and leave.
	writers atomic.Int32
	// figures are the last that another node reported.
	figures atomic.Pointer[remote.Stats]

	lapses    durability.Watch
	expiry    expiry
	awaited   bool        // by the undertaker, under its lock
	inTransit atomic.Bool // some of its dead letters await their receipt
	clock     risingClock // of a holding queue
}

// newQueue makes a plain queue of streams, or without them one that is served
// through the cluster.
func newQueue(v *vhost, def *topology.Queue, streams []*store.Stream) *Queue {
	b := v.broker
	q := &Queue{vhost: v, storesAll: def.Type == policy.Quorum}
	q.record.Store(def)
	q.options.Store(policy.ForQueue(def.Type, def.Arguments.Table(), policy.Applied{}))
	if streams != nil {
		q.service.Store((&service{queue: q, core: lazyqueue.New(b.store, streams, q.Owner()), streams: streams}).withSchedule())
	}
	// Any but an exclusive queue can be made durable, and then replicated by a policy.
	if b.cluster != nil && (def.Owner == 0 || streams == nil) {
		q.proxy = b.cluster.Remote().Proxy(def.ID, func() remote.Location { return b.cluster.Locate(q.Definition()) })
	}
	return q
}

// Definition returns what the queue is now, and where.
func (q *Queue) Definition() *topology.Queue { return q.record.Load() }

// Options returns what the queue's arguments and policies add up to.
func (q *Queue) Options() *policy.QueueOptions { return q.options.Load() }

// Stats returns the exact figures of a queue that is served here, and otherwise
// those of the last RefreshFigures, which are zero if no node served it.
func (q *Queue) Stats() lazyqueue.Stats {
	if s := q.service.Load(); s != nil {
		return s.core.Stats()
	}
	if figures := q.figures.Load(); figures != nil {
		return figures.Stats
	}
	return lazyqueue.Stats{}
}

// OldestReady returns when the oldest ready message arrived, if that is known.
func (q *Queue) OldestReady() (time.Time, bool) {
	if s := q.service.Load(); s != nil {
		return s.core.OldestReady()
	}
	if figures := q.figures.Load(); figures != nil {
		return figures.OldestReady, !figures.OldestReady.IsZero()
	}
	return time.Time{}, false
}

// Available tells whether the queue is served here, or was served elsewhere at
// the last RefreshFigures.
func (q *Queue) Available() bool { return q.service.Load() != nil || q.figures.Load() != nil }

// inspect returns exact figures from wherever the queue is served. It counts as a use.
func (q *Queue) inspect() (lazyqueue.Stats, error) {
	if q.proxy == nil {
		q.touch()
		return q.Stats(), nil
	}
	return q.proxy.Stats(context.Background(), true)
}

func (q *Queue) deadLettersRefusals() bool {
	options := q.Options()
	return options.Overflow == policy.RejectPublishDeadLetter && options.DeadLetter
}

// configure applies the vhost's policies. It is called with Broker.changing held.
func (q *Queue) configure() {
	def := q.Definition()
	options := policy.ForQueue(def.Type, def.Arguments.Table(), q.vhost.policies.Applied(def.Type, def.Name))
	q.configuring.Lock()
	q.options.Store(options)
	if s := q.service.Load(); s != nil {
		s.core.Configure(coreSettings(options.Settings))
		s.deduplicate(options.Deduplication)
	}
	q.configuring.Unlock()
	q.touch()
}

// explain turns the error of a core or a proxy into one for the client.
func (q *Queue) explain(err error) error {
	switch def := q.Definition(); {
	case errors.Is(err, lazyqueue.ErrDeleted):
		return topology.Missing(def)
	case errors.Is(err, lazyqueue.ErrExclusive):
		return amqp.Errorf(amqp.AccessRefused, "%s in exclusive use", def)
	case errors.Is(err, lazyqueue.ErrInUse):
		return amqp.Errorf(amqp.PreconditionFailed, "%s in use", def)
	case errors.Is(err, lazyqueue.ErrNotEmpty):
		return amqp.Errorf(amqp.PreconditionFailed, "%s not empty", def)
	case !errors.Is(err, remote.ErrUnavailable):
		return err
	case def.Replicated():
		return amqp.Errorf(amqp.InternalError, "%s has no leader: a majority of its members cannot be reached", def)
	default:
		return amqp.Errorf(amqp.NotFound, "home node '%s' of %s is down or inaccessible", q.vhost.broker.State().NodeName(def.Home), def)
	}
}

// queueOwner keeps lazyqueue.Owner's methods out of Queue's own.
type queueOwner Queue

func (o *queueOwner) Dying() { o.vhost.broker.undertaker.await((*Queue)(o)) }

func (o *queueOwner) Dropped(reason lazyqueue.Reason, count int) {
	o.vhost.broker.Counters.died[reason].Add(uint64(count))
}

// expiry deletes a queue that has gone unused for its x-expires.
type expiry struct {
	mu      sync.Mutex
	timer   *time.Timer
	due     time.Time // zero if the queue does not expire
	stopped bool
}

// touch notes that the queue has been used.
func (q *Queue) touch() {
	e := &q.expiry
	e.mu.Lock()
	defer e.mu.Unlock()
	expires := q.Options().Expires
	if expires == policy.Unset || e.stopped || q.service.Load() == nil {
		e.due = time.Time{}
		return
	}
	wait := time.Duration(expires) * time.Millisecond
	e.due = time.Now().Add(wait)
	if e.timer == nil {
		e.timer = time.AfterFunc(wait, q.expire)
	} else {
		e.timer.Reset(wait)
	}
}

func (e *expiry) isDue() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.due.IsZero() && !time.Now().Before(e.due)
}

func (e *expiry) stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopped, e.due = true, time.Time{}
	if e.timer != nil {
		e.timer.Stop()
	}
}

func (q *Queue) expire() {
	if q.service.Load() != nil && q.deleteIfUnused(q.expiry.isDue) != nil {
		q.touch() // the cluster cannot agree on anything now
	}
}
