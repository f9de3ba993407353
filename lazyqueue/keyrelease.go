package lazyqueue

import (
	"sync"

	"github.com/stowmq/stowmq/internal/store"
)

// keyRelease frees the keys of some messages once a caller's batch has settled
// them. If their successors went out sooner, those could be settled earlier in
// the log, and a crash would bring back a message without the ones after it.
type keyRelease struct {
	queue *Queue
	refs  []Ref
}

var keyReleases = sync.Pool{New: func() any { return new(keyRelease) }}

// freeKey frees a message's key when b, which settles it, has been committed.
func (q *Queue) freeKey(b *store.Batch, ref Ref) {
	after := &q.after
	if b == after.batch { // which is committed before the queue takes another answer
		q.groups.settle(ref.Place())
		return
	}
	if after.keyRelease == nil {
		after.keyRelease = keyReleases.Get().(*keyRelease)
		after.keyRelease.queue = q
		b.Then(after.keyRelease)
	}
	after.keyRelease.refs = append(after.keyRelease.refs, ref)
}

// Wake implements store.Waiter.
func (k *keyRelease) Wake() {
	q := k.queue
	q.lock()
	defer q.unlock()
	if q.groups != nil {
		for _, ref := range k.refs {
			q.groups.settle(ref.Place())
		}
		q.advance()
	}
	*k = keyRelease{refs: k.refs[:0]}
	keyReleases.Put(k)
}
