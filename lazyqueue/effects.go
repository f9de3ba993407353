package lazyqueue

import (
	"sync"

	"github.com/stowmq/stowmq/internal/store"
)

// effects is what an operation leaves to be done when it drops the queue's lock.
type effects struct {
	batch      *store.Batch
	reading    []*cursor
	wake       []*Outlet
	cancelled  []*Consumer
	activity   []ActivityWatcher
	gets       []store.Waiter
	dropped    [Reasons]int
	keyRelease *keyRelease // in the caller's batch
	dying      bool
}

var batches = sync.Pool{New: func() any { return new(store.Batch) }}

// batch returns the store batch that unlock commits.
func (q *Queue) batch() *store.Batch {
	if q.after.batch == nil {
		q.after.batch = batches.Get().(*store.Batch)
	}
	return q.after.batch
}

// unlock drops the queue's lock and carries out the effects gathered under it.
func (q *Queue) unlock() {
	after := &q.after
	if after.batch != nil {
		// Staged under the lock, so that whoever sees these messages gone and
		// then flushes the store has made that durable.
		q.store.Commit(after.batch)
		batches.Put(after.batch)
	}
	for _, c := range after.reading {
		c.Release()
		c.reading = false
	}
	var few [8]*Outlet
	wake := append(few[:0], after.wake...)
	clear(after.wake)
	gets, cancelled, activity, dropped, dying := after.gets, after.cancelled, after.activity, after.dropped, after.dying
	*after = effects{reading: after.reading[:0], wake: after.wake[:0]}
	q.mu.Unlock()

	for _, outlet := range wake {
		outlet.waiter.Wake()
	}
	for _, w := range gets {
		w.Wake()
	}
	for _, c := range cancelled {
		c.receiver.Cancelled()
	}
	for _, watcher := range activity {
		watcher.ActivityChanged()
	}
	for reason, count := range dropped {
		if count > 0 {
			q.owner.Dropped(Reason(reason), count)
		}
	}
	if dying {
		q.owner.Dying()
	}
}
