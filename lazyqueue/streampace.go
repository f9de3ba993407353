package lazyqueue

import (
	"runtime"
	"time"

	"github.com/stowmq/stowmq/internal/store"
)

// A reader that is deep in a stream always has work, and would take all the cores that it can
// get. Other clients' confirms and deliveries would then wait for one. So while the log is
// being written, a stream's deep readers share a few turns in each tick. With nobody else
// at work they go as fast as they can, and a reader near the end is never held back.

const (
	// deepLag is how far behind a reader is deep, by the weight of deliveries.
	deepLag  = 8 << 20
	paceTick = time.Millisecond
	// busyFor is how long after a commit the log counts as being written.
	busyFor = 50 * time.Millisecond
	// catchUpFactor is how many messages a deep reader may read at once for each that arrives.
	// So pacing never keeps it from gaining on the publishers.
	catchUpFactor = 2
)

// streamPacing is guarded by the queue's lock.
type streamPacing struct {
	// waiting are in line for a tick, which is due while there are any.
	waiting []*streamReader
	// turns is how many the last tick has left.
	turns int

	ticket    store.Ticket // that was durable when last looked at
	busyUntil time.Time
}

// readerPace is what a reader has earned by arrivals, up to the offset end.
type readerPace struct{ earned, end uint64 }

// isPaced tells whether a reader's next turn must be one of a tick's.
func (q *Queue) isPaced(r *streamReader) bool {
	s := q.stream
	arrived := s.durableEnd - r.pace.end
	r.pace = readerPace{r.pace.earned + catchUpFactor*arrived, s.durableEnd}
	weight := uint64(q.ready.Bytes/max(q.ready.Count, 1)) + deliveryOverhead
	if s.durableEnd-r.next <= deepLag/weight {
		r.pace.earned = 0
		return false
	}
	now := time.Now()
	if ticket := s.store.Durable(); ticket != s.pacing.ticket {
		s.pacing.ticket, s.pacing.busyUntil = ticket, now.Add(busyFor)
	}
	return r.pace.earned == 0 && now.Before(s.pacing.busyUntil)
}

// awaitTick keeps a reader out of line until its tick.
func (q *Queue) awaitTick(r *streamReader) {
	p := &q.stream.pacing
	r.isDue, p.waiting = true, append(p.waiting, r)
	if len(p.waiting) == 1 {
		time.AfterFunc(paceTick, q.tick)
	}
}

// tick gives a turn for every two cores.
func (q *Queue) tick() {
	q.lock()
	defer q.mu.Unlock()
	p := &q.stream.pacing
	p.turns = max(runtime.GOMAXPROCS(0)/2, 1)
	released := p.waiting[:min(p.turns, len(p.waiting))]
	for _, r := range released {
		r.isDue = false
		q.giveTurn(r)
	}
	clear(released)
	p.waiting = p.waiting[len(released):]
	if len(p.waiting) > 0 {
		time.AfterFunc(paceTick, q.tick)
	}
}

// chargeTurn follows a turn in which a reader has gone through count messages.
func (q *Queue) chargeTurn(r *streamReader, wasPaced bool, count uint64) {
	r.pace.earned -= min(r.pace.earned, count)
	if wasPaced && count > 0 { // a read that was cold has yet to cost anything
		q.stream.pacing.turns--
	}
}
