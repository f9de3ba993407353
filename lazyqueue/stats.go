package lazyqueue

import (
	"time"
	"unsafe"

	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
)

// Totals count what has happened to a queue since it was opened.
type Totals struct {
	Published, Delivered, Got, Redelivered, Acked, AutoAcked uint64
}

// Stats describe a queue at one moment.
type Stats struct {
	Ready, Held Amount
	// Waiting are those whose backoff is not over.
	Waiting Amount
	// DeadLetters are those that are held, and Dying counts those on their way.
	DeadLetters Amount
	Dying       int64
	// ReadyPersistent is the part of Ready that is persistent.
	ReadyPersistent Amount
	Consumers       int
	// BusyKeys counts the keys that have a message held, waiting or dying.
	BusyKeys int
	// HasRoom tells whether a consumer could be given a message at once.
	HasRoom bool
	// NextPriority is that of the consumer which would be given it.
	NextPriority int64 `json:",omitzero"`
	// Memory estimates the bytes of the queue's bookkeeping. Bodies and the
	// index belong to the store, and are not in it.
	Memory int64
	Stream StreamStats `json:",omitzero"`
	// Retained are the messages that have ended and are kept. They are in no other figure.
	Retained store.Retained `json:",omitzero"`
	Totals
}

// Total returns all messages that are still to be acknowledged, and the held dead letters.
func (s *Stats) Total() Amount {
	total := s.Ready
	for _, part := range [...]Amount{s.Held, s.Waiting, s.DeadLetters} {
		total.add(part.Count, part.Bytes)
	}
	return total
}

// Stats returns exact figures, which include all that has been committed.
func (q *Queue) Stats() Stats {
	q.lock()
	defer q.unlock()
	q.advance()
	s := Stats{Ready: q.ready, Held: q.held, Waiting: q.waiting.Amount, Consumers: q.consumers.count(), Totals: q.totals}
	dead := q.dead.orNone()
	s.DeadLetters, s.Dying, s.Retained = dead.held, dead.dying, q.retained()
	s.HasRoom, s.Memory = len(q.consumers.waiting) > 0, q.memory()
	if s.HasRoom {
		s.NextPriority = q.consumers.waiting[0].priority
	}
	if q.stream != nil {
		s.Stream = q.streamStats()
	}
	if q.groups != nil {
		s.BusyKeys = len(q.groups.lines.busy)
	}
	for i := 0; i < len(q.lanes); i += lanesPerPriority {
		s.ReadyPersistent.add(int64(q.lanes[i].ready.Len()), q.lanes[i].readyBytes)
	}
	return s
}

// These are about what an entry of a lane's attempts takes, and one of a tree.
const attemptBytes, treeItemBytes = 40, 64

func (q *Queue) memory() int64 {
	dead := q.dead.orNone()
	total := int(unsafe.Sizeof(*q)) + int(q.held.Count)*int(unsafe.Sizeof(Ref{})) +
		q.consumers.count()*int(unsafe.Sizeof(Consumer{})) + int(dead.dying+dead.held.Count)*int(unsafe.Sizeof(DeadLetter{})) +
		int(q.waiting.Count)*treeItemBytes
	for i := range q.lanes {
		l := &q.lanes[i]
		ranges := l.ready.Ranges()
		if l.hasOvertaken() {
			ranges += l.overtaken.Ranges()
		}
		total += int(unsafe.Sizeof(*l)) + ranges*int(unsafe.Sizeof(rangeset.Range{})) + len(l.attempts)*attemptBytes
	}
	if g := q.groups; g != nil {
		total += (g.lines.byPlace.Len() + g.lines.byKey.Len() + g.lines.free.Len() + 2*len(g.out)) * treeItemBytes
	}
	return int64(total)
}

// OldestReady returns when the oldest ready message arrived. It returns false
// if there is none, or if that is still being read from the disk.
func (q *Queue) OldestReady() (time.Time, bool) {
	q.lock()
	defer q.unlock()
	oldest := int64(never)
	for i := range q.lanes {
		if l := &q.lanes[i]; !q.deleted && !l.isEmpty() {
			// While the head is cold, its predecessor's time is the best that we know.
			q.peek(l)
			if l.head.known {
				oldest = min(oldest, l.head.time)
			}
		}
	}
	if oldest == never {
		return time.Time{}, false
	}
	return time.UnixMilli(oldest), true
}
