package lazyqueue

import "github.com/stowmq/stowmq/internal/store"

// Persistent and transient messages of one priority lie in separate streams,
// so that a restart forgets the transient ones without reading anything. Their
// order in the log puts them back into one sequence.
const lanesPerPriority = 2

// StreamCount is the number of streams that a queue needs for priorities
// from 0 to maxPriority.
func StreamCount(maxPriority uint8) int { return lanesPerPriority * (int(maxPriority) + 1) }

// IsPersistentStream tells whether a queue's i-th stream holds persistent messages.
func IsPersistentStream(i int) bool { return i%lanesPerPriority == 0 }

// highestNormal is the highest priority of a normal message, under Settings.TwoPriorities.
const highestNormal = 4

// StoredPriority returns the priority, counted from 0, that the queue files a
// message under. Those above the queue's highest count as its highest.
func (q *Queue) StoredPriority(priority uint8) int {
	if priority <= highestNormal && (priority == 0 || q.settings.Load().TwoPriorities) {
		return 0
	}
	return min(int(priority), len(q.lanes)/lanesPerPriority-1)
}

// Stream returns the stream that takes a message.
func (q *Queue) Stream(priority uint8, persistent bool) *store.Stream {
	i := q.StoredPriority(priority) * lanesPerPriority
	if !persistent {
		i++
	}
	return q.lanes[i].stream
}

// StreamOf returns the stream that a message lies in, at the seq of its Place.
func (q *Queue) StreamOf(ref Ref) *store.Stream { return q.lanes[ref.lane].stream }

// Streams returns the queue's streams, by lane.
func (q *Queue) Streams() []*store.Stream {
	streams := make([]*store.Stream, len(q.lanes))
	for i := range q.lanes {
		streams[i] = q.lanes[i].stream
	}
	return streams
}

// PersistentStreams returns the stream of each priority's persistent messages, lowest first.
func (q *Queue) PersistentStreams() []*store.Stream {
	streams := make([]*store.Stream, 0, len(q.lanes)/lanesPerPriority)
	for i := 0; i < len(q.lanes); i += lanesPerPriority {
		streams = append(streams, q.lanes[i].stream)
	}
	return streams
}

// Delivered returns the seq below which a consumer may have seen a priority's
// persistent messages. While the queue has readers, the store's own mark says all.
func (q *Queue) Delivered(priority int) uint64 {
	q.lock()
	defer q.mu.Unlock()
	return q.lanes[priority*lanesPerPriority].delivered
}
