package lazyqueue

import "time"

// Totals count what has happened to a queue since it was opened.
type Totals struct {
	Published, Delivered, Got, Redelivered, Acked, AutoAcked uint64
}

// Stats describe a queue at one moment.
type Stats struct {
	Ready, Held Amount
	// ReadyPersistent is the part of Ready that is persistent.
	ReadyPersistent Amount
	Consumers       int
	Totals
}

// Stats returns exact figures, which include all that has been committed.
func (q *Queue) Stats() Stats {
	q.mu.Lock()
	defer q.unlock()
	q.advance()
	s := Stats{Ready: q.ready, Held: q.held, Consumers: len(q.consumers.all), Totals: q.totals}
	for i := 0; i < len(q.lanes); i += lanesPerPriority {
		s.ReadyPersistent.add(int64(q.lanes[i].ready.Len()), q.lanes[i].readyBytes)
	}
	return s
}

// OldestReady returns when the oldest ready message arrived. It returns false
// if there is none, or if that is still being read from the disk.
func (q *Queue) OldestReady() (time.Time, bool) {
	q.mu.Lock()
	defer q.unlock()
	oldest := int64(never)
	for i := range q.lanes {
		if l := &q.lanes[i]; !q.deleted && !l.isEmpty() {
			// While the head is cold, its predecessor's time is the best that we know.
			if q.peek(l); l.head.known {
				oldest = min(oldest, l.head.time)
			}
		}
	}
	if oldest == never {
		return time.Time{}, false
	}
	return time.UnixMilli(oldest), true
}
