package lazyqueue

import (
	"errors"

	"github.com/stowmq/stowmq/internal/store"
)

// This file is for a queue that has no consumers, because its owner reads the
// persistent stream of priority 0 in an order of its own.

// Discard settles ready messages of that stream in b, which the caller commits.
func (q *Queue) Discard(b *store.Batch, first, count uint64, bodyBytes int64) {
	q.lock()
	defer q.mu.Unlock()
	q.collectArrivals()
	q.removeRange(&q.lanes[0], first, first+count, bodyBytes)
	b.Settle(q.lanes[0].stream, first, count, bodyBytes)
}

// SkipUnreadable takes the error of reading a message of that stream, and tells
// whether the owner may go on past it, as a consumer would.
func (q *Queue) SkipUnreadable(seq uint64, err error) bool {
	q.lock()
	defer q.unlock()
	switch {
	case q.deleted || errors.Is(err, store.ErrClosed):
		return false
	case q.replicated:
		q.after.dropped[Unreadable]++
		return false
	}
	q.collectArrivals()
	q.skipDamage(&q.lanes[0], seq, err)
	return true
}
