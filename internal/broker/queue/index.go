package queue

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/store"
)

// isIndexed tells whether a queue's ids are worth an index. Any other queue is searched
// message by message, and so pays nothing until then.
func (q *Queue) isIndexed(o *policy.QueueOptions) bool {
	return o.IDHeader != "" || o.Retention.IsSet() || q.Definition().IsStream()
}

// idHeader returns the header by which a queue's messages are found, or "".
// One that orders them by key most likely holds the number of an order.
func idHeader(o *policy.QueueOptions) string { return cmp.Or(o.IDHeader, o.GroupHeader) }

// configureIndex follows a change of the queue's options. It needs q.configuring.
func (q *Queue) configureIndex(before, now *policy.QueueOptions) {
	switch {
	case q.isIndexed(now) && !q.Deleted():
		q.host.IDs.Follow((*indexSource)(q), idHeader(now))
	case q.isIndexed(before):
		q.host.IDs.Unfollow((*indexSource)(q))
	}
}

// dropIndex follows the deletion of the queue.
func (q *Queue) dropIndex() {
	q.configuring.Lock()
	defer q.configuring.Unlock()
	q.configureIndex(q.Options(), q.Options())
}

// indexSource is a Queue as the index of ids sees it.
type indexSource Queue

// Streams includes those of a replica that follows, so that it can answer as soon as it is elected.
func (q *indexSource) Streams() []*store.Stream {
	if s := q.server.Load(); s != nil {
		return s.core.Streams()
	}
	if c := q.host.Cluster; c != nil {
		return c.ReplicaStreams(q.record.Load().ID)
	}
	return nil
}
