package lazyqueue

import (
	"errors"

	"github.com/stowmq/stowmq/internal/store"
)

const (
	// With maxSpans spans in its lines, a queue looks no further for a free key.
	// This also bounds the holes that such deliveries leave in its streams.
	maxSpans = 500_000
	// maxSortedPerPass bounds the time for which a search holds the lock.
	maxSortedPerPass = 2048
)

// nextOfFreeKey returns the oldest message of the highest priority that no
// other of its key holds back. It sorts messages into their lines, in the order
// of the log, for as long as the unsorted ones may include a better choice,
// or one that is not ready and so blocks a key.
func (q *Queue) nextOfFreeKey(t *headPass) (*lane, uint64, outcome) {
	g := q.groups
	for ; t.sorted < maxSortedPerPass; t.sorted++ {
		best, ok := g.lines.free.Min()
		unsorted, top := g.unsorted()
		mayMatter := !ok || top > best.priority() || unsorted+g.lines.messages > q.ready.Count
		switch {
		case unsorted > 0 && mayMatter && g.lines.byPlace.Len() < maxSpans:
			if q.sortOldest() == later {
				return nil, 0, later
			}
		case ok:
			return &q.lanes[best.lane], best.first, found
		default:
			return nil, 0, none
		}
	}
	t.due = t.now()
	return nil, 0, later
}

// unsorted returns how many messages are unsorted, and their highest priority.
func (g *groups) unsorted() (count int64, top int) {
	for i := range g.lanes {
		if n := g.lanes[i].unsorted.Len(); n > 0 {
			count, top = count+int64(n), i/lanesPerPriority
		}
	}
	return count, top
}

// sortOldest takes the oldest unsorted message, of which there must be one.
func (q *Queue) sortOldest() outcome {
	g := q.groups
	var oldest *groupLane
	for i := range g.lanes {
		gl := &g.lanes[i]
		if gl.unsorted.Len() == 0 {
			continue
		}
		if result := q.peekUnsorted(&q.lanes[i], gl); result != found {
			return result
		}
		if oldest == nil || gl.head.order < oldest.head.order {
			oldest = gl
		}
	}
	message, previous := oldest.head, g.sorted
	oldest.unsorted.Remove(message.first, message.end())
	g.sorted = message
	follows := previous.key == message.key && previous.lane == message.lane && previous.end() == message.first
	if !q.lanes[message.lane].ready.Contains(message.first) {
		g.lines.block(message.key)
		g.noteOut(message)
	} else if !follows || !g.lines.extend(previous.place()) {
		g.lines.add(message)
	}
	return found
}

// peekUnsorted makes gl.head the first unsorted message of a lane that has one.
func (q *Queue) peekUnsorted(l *lane, gl *groupLane) outcome {
	seq, _ := gl.unsorted.First()
	if gl.head.count > 0 && gl.head.first == seq {
		return found
	}
	e, err := q.readWith(&gl.cursor, l, seq)
	switch {
	case err == nil:
		gl.head = keySpan{key: q.groups.keyOf(e.Props), order: e.Order, first: seq, count: 1, lane: l.index}
		return found
	case errors.Is(err, store.ErrCold):
		return later
	case l.ready.Contains(seq) && q.failToRead(l, seq, err) == later:
		return later
	}
	gl.unsorted.Remove(seq, seq+1)
	return again
}
