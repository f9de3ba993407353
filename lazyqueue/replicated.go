package lazyqueue

import "github.com/stowmq/stowmq/internal/store"

// Committer takes the changes that a queue makes to its streams, and empties
// the batch. It is the store, or something that replicates the changes first.
// It is called under the queue's lock.
type Committer interface {
	Commit(*store.Batch) store.Ticket
	Flush() store.Ticket
}

// NewReplicated is like New for a queue that has copies elsewhere. It stops at
// a message that it cannot read, rather than skip it, and reports it to the
// owner as Unreadable.
func NewReplicated(c Committer, streams []*store.Stream, owner Owner) *Queue {
	q := New(c, streams, owner)
	q.replicated = true
	return q
}
