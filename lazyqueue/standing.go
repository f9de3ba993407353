package lazyqueue

import "slices"

// Phase is how far a message that has arrived has come. The package comment describes the states.
type Phase uint8

// The phases.
const (
	PhaseReady Phase = iota
	PhaseWaiting
	PhaseDying
	// PhaseTaken is a message that is held, or one that has been settled. The queue counts
	// these and does not know them one by one, so only the store can tell which it is.
	PhaseTaken
)

// Standing is what a queue knows of one message.
type Standing struct {
	Phase Phase
	// Due is when a waiting message is ready again, in Unix milliseconds.
	Due int64
	// Deliveries counts the one under way too. It is at most 1 unless the queue retains, or has a delivery limit or a backoff.
	Deliveries uint32
}

// StandingOf looks at a message that the queue's streams have or had.
func (q *Queue) StandingOf(p Place) Standing {
	q.lock()
	defer q.mu.Unlock()
	l := &q.lanes[p.Lane]
	returns := l.attempts[p.Seq].Count
	var seen uint32
	if l.mayHaveBeenSeen(p.Seq) {
		seen = 1
	}
	if r, waits := q.retryAt(p); waits {
		return Standing{Phase: PhaseWaiting, Due: r.due, Deliveries: returns}
	}
	switch {
	case p.Seq >= l.tail.End || l.ready.Contains(p.Seq):
		return Standing{Phase: PhaseReady, Deliveries: max(returns, seen)}
	case l.isHeldDeadLetter(p.Seq) || slices.ContainsFunc(q.dead.orNone().untaken, func(d DeadLetter) bool { return d.Ref.Place() == p }):
		return Standing{Phase: PhaseDying, Deliveries: seen}
	}
	return Standing{Phase: PhaseTaken, Deliveries: returns + 1}
}
