package broker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/policy"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Queue is a live queue.
type Queue struct {
	vhost   *vhost
	def     *topology.Queue
	core    *lazyqueue.Queue
	streams []*store.Stream
	options atomic.Pointer[policy.QueueOptions]
	// storesAll makes every message persistent, whatever its delivery mode.
	storesAll bool
	expiry    expiry
	awaited   bool // by the undertaker, under its lock
}

func newQueue(v *vhost, def *topology.Queue, streams []*store.Stream) *Queue {
	q := &Queue{vhost: v, def: def, streams: streams, storesAll: def.Type == policy.Quorum}
	q.core = lazyqueue.New(v.broker.store, streams, (*queueOwner)(q))
	q.options.Store(policy.ForQueue(def.Type, def.Arguments.Table(), policy.Applied{}))
	return q
}

// Definition returns how the queue was declared.
func (q *Queue) Definition() *topology.Queue { return q.def }

// Options returns what the queue's arguments and policies add up to.
func (q *Queue) Options() *policy.QueueOptions { return q.options.Load() }

// Stats returns the queue's exact figures.
func (q *Queue) Stats() lazyqueue.Stats { return q.core.Stats() }

// OldestReady returns when the oldest ready message arrived, if that is known.
func (q *Queue) OldestReady() (time.Time, bool) { return q.core.OldestReady() }

// configure applies the vhost's policies. It is called with Broker.changing held.
func (q *Queue) configure() {
	options := policy.ForQueue(q.def.Type, q.def.Arguments.Table(), q.vhost.applied(q.def.Type, q.def.Name))
	q.options.Store(options)
	q.core.Configure(options.Settings)
	q.touch()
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
	if expires == policy.Unset || e.stopped {
		e.due = time.Time{}
		return
	}
	wait := time.Duration(expires) * time.Millisecond
	e.due = time.Now().Add(wait)
	if e.timer == nil {
		e.timer = time.AfterFunc(wait, func() { q.deleteIfUnused(e.isDue) })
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

// deleteIfUnused deletes the queue if it has no consumer and still wanted holds.
func (q *Queue) deleteIfUnused(wanted func() bool) {
	// A failure means that the broker is stopping, and its cause is logged there.
	_ = q.vhost.broker.Change(func(plan *topology.Plan) error {
		if !wanted() {
			return nil
		}
		if _, err := q.core.Retire(true, false); err == nil {
			plan.Delete(q.def)
		}
		return nil
	})
}
