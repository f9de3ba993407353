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
	notices    *notices    // nil unless there are any, which keeps every queue smaller
	keyRelease *keyRelease // in the caller's batch
	dropped    [Reasons]uint32
	dying      bool
}

// notices are for consumers and gets, and are rare.
type notices struct {
	cancelled []*Consumer
	activity  []ActivityWatcher
	gets      []store.Waiter
}

// notices returns those that unlock sends.
func (q *Queue) notices() *notices {
	if q.after.notices == nil {
		q.after.notices = new(notices)
	}
	return q.after.notices
}

func (n *notices) send() {
	for _, w := range n.gets {
		w.Wake()
	}
	for _, c := range n.cancelled {
		c.receiver.Cancelled()
	}
	for _, watcher := range n.activity {
		watcher.ActivityChanged()
	}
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
	notices, dropped, dying := after.notices, after.dropped, after.dying
	*after = effects{reading: after.reading[:0], wake: after.wake[:0]}
	q.mu.Unlock()

	for _, outlet := range wake {
		outlet.waiter.Wake()
	}
	if notices != nil {
		notices.send()
	}
	for reason, count := range dropped {
		if count > 0 {
			q.owner.Dropped(Reason(reason), int(count))
		}
	}
	if dying {
		q.owner.Dying()
	}
}
