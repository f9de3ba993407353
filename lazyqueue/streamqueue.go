package lazyqueue

import (
	"errors"
	"sort"

	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
)

// A stream queue is a Queue whose messages stay ready until its limits take them. They all lie
// in its first lane, and a message's offset is its seq there. A consumer takes nothing: it has a
// place in that lane, and its answers only make room for more. See streamreader.go, streampace.go and streamtrim.go.
//
// Unlike any other queue it shows a message only once that is durable. Otherwise a consumer
// could note offset 7 as done, a crash could erase that message, and the consumer would then
// skip the one that gets offset 7 after the restart.

// ErrStream refuses to take a message out of a stream queue.
var ErrStream = errors.New("a stream keeps its messages until its limits drop them")

// streamQueue is the state that only a stream queue has. It is guarded by the queue's lock.
type streamQueue struct {
	// store is what consumers wait for, unless the queue is replicated, and what deep ones yield to.
	store *store.Store
	// durableEnd is the offset below which consumers may read.
	durableEnd uint64
	isSyncing  bool

	readers  streamReaders
	pacing   streamPacing
	trimming streamTrimming
}

// StreamStats describe a stream queue. They are zero for any other.
type StreamStats struct {
	// First is the offset of the oldest message, or Next if there is none.
	First uint64
	// Next is the offset that the next message will get.
	Next uint64
	// Lag is how many messages the consumer that is furthest behind has yet to come to.
	Lag uint64
	// Segments is how many of the log's hold some of its messages.
	Segments int
}

// MakeStream turns a new queue over st into a stream queue, before anything else is done with it.
// It calls trimmed, with no lock held, for the messages that its limits drop.
func (q *Queue) MakeStream(st *store.Store, trimmed func(count int64)) {
	q.stream = &streamQueue{store: st, trimming: streamTrimming{trimmed: trimmed}}
}

// IsStream tells whether MakeStream has been called.
func (q *Queue) IsStream() bool { return q.stream != nil }

// LimitStream replaces the limits of a stream queue. It does nothing to any other.
func (q *Queue) LimitStream(limits retention.Limits) {
	if q.stream == nil {
		return
	}
	q.lock()
	defer q.unlock()
	q.stream.trimming.limits = limits
	q.advance()
}

// advanceStream is advance for a stream queue. It only sets goroutines to work.
func (q *Queue) advanceStream(t *headPass) {
	s, end := q.stream, q.lanes[0].tail.End
	switch {
	case q.replicated: // a replica's lane has only what a majority has synced
		q.showUpTo(end)
	case end > s.durableEnd && !s.isSyncing && q.consumers.count() > 0:
		s.isSyncing = true
		go q.followSyncs()
	}
	q.planTrim(t)
}

// followSyncs shows consumers what has arrived, once that is durable.
func (q *Queue) followSyncs() {
	_, err := q.awaitDurableEnd()
	q.lock()
	defer q.unlock()
	// After a failure nothing more becomes durable, so there is no use in starting again.
	q.stream.isSyncing = err != nil
	q.advance()
}

// awaitDurableEnd waits until all that has arrived so far may be read, and returns its end.
func (q *Queue) awaitDurableEnd() (uint64, error) {
	s, end := q.stream, q.lanes[0].stream.Tail().End
	if !q.replicated {
		if err := s.store.Wait(s.store.Flush()); err != nil {
			return 0, err
		}
	}
	q.lock()
	defer q.unlock()
	q.collectArrivals()
	q.showUpTo(end)
	return end, nil
}

func (q *Queue) showUpTo(end uint64) {
	if s := q.stream; end > s.durableEnd {
		s.durableEnd = end
		q.wakeReadersAtEnd()
	}
}

// keptFrom returns the first unbroken range of a stream queue's messages from first up to end.
// Only damage and its repair leave gaps.
func (q *Queue) keptFrom(first, end uint64) (r rangeset.Range, ok bool) {
	r = firstWithin(&q.lanes[0].ready, rangeset.Range{First: first, End: end})
	return r, r.End > 0
}

// offsetOf returns the offset at which a consumer starts. It waits for the disk.
func (q *Queue) offsetOf(start streamread.Start) (uint64, error) {
	end, err := q.awaitDurableEnd()
	switch start.From {
	case streamread.First:
		return 0, err
	case streamread.Last:
		return max(end, 1) - 1, err
	case streamread.Offset:
		return start.Offset, err
	case streamread.Time:
		return q.searchTime(start.Time, end), err
	default:
		return end, err
	}
}

// searchTime returns the offset of the first message below end that arrived at or after a
// time, or else end. It reads one message for each bit of the stream's length.
func (q *Queue) searchTime(since int64, end uint64) uint64 {
	reader := store.NewReader()
	defer reader.Close()
	// A message that has gone, or is damaged, takes the time of the next that can be read.
	isLateEnough := func(offset uint64) bool {
		for {
			q.lock()
			kept, ok := q.keptFrom(offset, end)
			q.mu.Unlock()
			if !ok {
				return true
			}
			e, err := reader.Read(q.lanes[0].stream, kept.First)
			if damage, isDamage := errors.AsType[*store.DamageError](err); isDamage {
				offset = max(kept.First+1, damage.End)
			} else if errors.Is(err, store.ErrGone) && !q.isDeleted() {
				offset = kept.First + 1
			} else {
				return err != nil || e.Time >= since
			}
		}
	}
	return uint64(sort.Search(int(end), func(offset int) bool { return isLateEnough(uint64(offset)) }))
}

func (q *Queue) isDeleted() bool {
	q.lock()
	defer q.mu.Unlock()
	return q.deleted
}

// noteUnreadable deals with an error of a read that was made without the lock, and tells
// whether reading may go on.
func (q *Queue) noteUnreadable(offset uint64, err error) bool {
	l := &q.lanes[0]
	switch {
	case q.deleted, errors.Is(err, store.ErrClosed):
		return false
	case !l.ready.Contains(offset): // it was trimmed meanwhile
		return true
	}
	return q.failToRead(l, offset, err) == again
}

func (q *Queue) streamStats() StreamStats {
	l := &q.lanes[0]
	s := StreamStats{First: l.tail.End, Next: l.tail.End, Segments: l.stream.RunCount()}
	if first, ok := l.ready.First(); ok {
		s.First = first
	}
	for _, c := range q.consumers.members() {
		if c.reader != nil && c.reader.next < s.Next {
			s.Lag = max(s.Lag, s.Next-max(c.reader.next, s.First))
		}
	}
	return s
}
