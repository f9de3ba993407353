package lazyqueue

import (
	"context"
	"time"

	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
)

// trimDelay is how long a stream queue stays beyond its limits. One record then drops a
// second's worth of messages, and a consumer that keeps up misses none however low the limits are.
const trimDelay = time.Second

// streamTrimming is how a stream queue keeps to its limits.
type streamTrimming struct {
	limits  retention.Limits
	trimmed func(count int64)
	// oldest is a time, in Unix milliseconds, before which none of its messages arrived.
	oldest    int64
	isPlanned bool
}

// cut is the oldest messages of a stream queue, up to an offset.
type cut struct {
	end uint64
	Amount
	// oldest is when the last message that was looked at arrived, or 0.
	oldest int64
}

// planTrim has the queue trimmed soon if it may be beyond its limits, and else woken when it will be.
func (q *Queue) planTrim(t *headPass) {
	s := &q.stream.trimming
	if s.isPlanned || q.ready.Count == 0 {
		return
	}
	if s.limits.Surplus(uint64(q.ready.Count), q.ready.Bytes) == 0 {
		if s.limits.Age == 0 {
			return
		}
		if s.oldest >= s.limits.Cutoff(t.now()) {
			q.wakeAt(s.oldest + s.limits.Age.Milliseconds() + 1)
			return
		}
	}
	s.isPlanned = true
	end := q.lanes[0].tail.End
	time.AfterFunc(trimDelay, func() { q.trimStream(end) })
}

// trimStream drops the messages below end that are beyond the limits. It waits for the disk.
func (q *Queue) trimStream(end uint64) {
	s, l := &q.stream.trimming, &q.lanes[0]
	q.lock()
	limits, deleted := s.limits, q.deleted
	q.mu.Unlock()
	if deleted {
		return
	}
	c, err := q.findCut(context.Background(), limits, end)

	var dropped int64
	q.lock()
	// The limits may have been raised meanwhile, to save these very messages.
	if first, _ := l.ready.First(); c.Count > 0 && first < c.end && s.limits == limits && !q.deleted {
		q.batch().Settle(l.stream, first, c.end-first, c.Bytes)
		dropped = q.removeRange(l, first, c.end, c.Bytes)
	}
	if s.limits == limits {
		s.oldest = max(s.oldest, c.oldest)
	}
	s.isPlanned = err != nil && !q.noteUnreadable(c.end, err)
	q.advance()
	q.unlock()
	if dropped > 0 {
		s.trimmed(dropped)
	}
}

// StreamExcess returns how many messages a stream queue would drop now under other limits.
// It changes nothing, and may wait for the disk. With an error it returns the count so far.
func (q *Queue) StreamExcess(ctx context.Context, limits retention.Limits) (int64, error) {
	c, err := q.findCut(ctx, limits, q.lanes[0].stream.Tail().End)
	return c.Count, err
}

// findCut returns the messages below end that are beyond limits. It takes whole segments by
// their totals, so it reads through two at most. An error is about the message at the cut's end.
func (q *Queue) findCut(ctx context.Context, limits retention.Limits, end uint64) (c cut, err error) {
	q.lock()
	q.collectArrivals()
	kept, all := q.lanes[0].ready.Clone(), q.ready
	q.mu.Unlock()
	stream, cutoff := q.lanes[0].stream, limits.Cutoff(time.Now().UnixMilli())
	// isTooLong tells whether the stream is too long even without the cut and some more.
	isTooLong := func(more Amount) bool {
		return limits.Surplus(uint64(all.Count-c.Count-more.Count), all.Bytes-c.Bytes-more.Bytes) > 0
	}
	reader := store.NewReader()
	defer reader.Close()
	for span := range kept.Within(0, end) {
		for c.end = span.First; c.end < span.End; {
			if err := ctx.Err(); err != nil {
				return c, err
			}
			runEnd, bytes, isWhole := stream.WholeRun(c.end)
			if isWhole && runEnd <= span.End {
				run := Amount{int64(runEnd - c.end), bytes}
				if isTooLong(run) || arrivedBefore(reader, stream, runEnd-1, cutoff) {
					c.end = runEnd
					c.add(run.Count, run.Bytes)
					continue
				}
			}
			for runEnd = min(max(runEnd, c.end+1), span.End); c.end < runEnd; c.end++ {
				e, err := reader.Read(stream, c.end)
				if err != nil {
					return c, err
				}
				c.oldest = e.Time
				if e.Time >= cutoff && !isTooLong(Amount{}) {
					return c, nil
				}
				c.add(1, int64(len(e.Body)))
			}
		}
	}
	return c, nil
}

// arrivedBefore is false of a message that cannot be read.
func arrivedBefore(reader *store.Reader, stream *store.Stream, offset uint64, time int64) bool {
	e, err := reader.Read(stream, offset)
	return err == nil && e.Time < time
}
