package lazyqueue

import (
	"cmp"
	"slices"

	"github.com/stowmq/stowmq/internal/store"
)

const (
	// With maxDying dead letters on their way, or maxHeldDeadLetters held, the
	// queue neither delivers nor lets more die. Only rejects of messages that are
	// out already can then add to them.
	maxDying           = 8192
	maxHeldDeadLetters = 250_000
)

// A held dead letter is stored as a message that waits for a retry in the year
// 10000 or so, so that the log, replicas and backups keep it as they keep those.
// The time beyond heldMark has its place in line and its reason.
const (
	heldMark   = store.HeldDeadLetter
	reasonBits = 4
)

// DeadLetter is a message that has died, and has yet to be passed on.
type DeadLetter struct {
	Ref    Ref
	Reason Reason

	deliveries uint32
}

// deadLetters is a queue's account of its dead letters, from death to settlement.
type deadLetters struct {
	// untaken have not been through TakeDeadLetters, and are oldest first.
	untaken []DeadLetter
	// Each dead letter, taken or not, is counted in one of these.
	dying int64
	held  Amount
	// lastHeld is the place in line of the one that was held last.
	lastHeld int64
	// refused is set if the last DrainDying could not forward the first.
	refused bool
}

// orNone returns a copy to read, also of the account that a queue has yet to open.
func (d *deadLetters) orNone() deadLetters {
	if d == nil {
		return deadLetters{}
	}
	return *d
}

func (q *Queue) needDeadLetters() *deadLetters {
	if q.dead == nil {
		q.dead = new(deadLetters)
	}
	return q.dead
}

// stopsQueue tells whether there are too many for the queue to go on.
func (d *deadLetters) stopsQueue() bool {
	return d != nil && (d.dying >= maxDying || d.stopsQueueForLong())
}

// stopsQueueForLong is stopsQueue for dead letters that have nowhere to go.
func (d *deadLetters) stopsQueueForLong() bool {
	return d != nil && (d.held.Count >= maxHeldDeadLetters || d.refused && d.dying >= maxDying)
}

// markDead disposes of a message that is neither ready nor out with a consumer any more.
func (q *Queue) markDead(ref Ref, reason Reason) { q.markDeadIn(q.batch(), ref, reason) }

func (q *Queue) markDeadIn(b *store.Batch, ref Ref, reason Reason) {
	d := deadLetterOf(ref, reason, q.lanes[ref.lane].attempts[ref.seq].Count)
	if !q.settings.Load().DeadLetter {
		q.settle(b, ref, d.ending(false))
		q.after.dropped[reason]++
		return
	}
	q.lanes[ref.lane].forgetAttempts(ref.seq)
	dead := q.needDeadLetters()
	q.after.dying = q.after.dying || len(dead.untaken) == 0
	dead.untaken = append(dead.untaken, d)
	dead.dying++
}

// HasDeadLetters tells whether TakeDeadLetters would return any.
func (q *Queue) HasDeadLetters() bool {
	q.lock()
	defer q.mu.Unlock()
	return len(q.dead.orNone().untaken) > 0
}

// TakeDeadLetters returns those that it has not returned before, oldest first.
// They stay in the store until EndDeadLetter.
func (q *Queue) TakeDeadLetters() []DeadLetter {
	q.lock()
	defer q.mu.Unlock()
	dead := q.needDeadLetters()
	return dead.take(len(dead.untaken))
}

func (d *deadLetters) take(n int) []DeadLetter {
	taken := d.untaken[:n:n]
	d.untaken = d.untaken[n:]
	if len(d.untaken) == 0 {
		d.untaken = nil
	}
	return taken
}

// HoldDeadLetters notes that some that were taken cannot be passed on for now.
// Once b is committed they stay dead through a restart, where others are ready again.
func (q *Queue) HoldDeadLetters(b *store.Batch, letters []DeadLetter) {
	q.lock()
	defer q.unlock()
	for _, d := range letters {
		l := &q.lanes[d.Ref.lane]
		if l.isHeldDeadLetter(d.Ref.seq) {
			continue
		}
		q.dead.dying--
		q.dead.held.add(1, int64(d.Ref.size))
		q.dead.lastHeld++
		mark := store.Attempts{Count: 1, BodySize: d.Ref.size, NotBefore: heldMark + q.dead.lastHeld<<reasonBits + int64(d.Reason)}
		l.setAttempts(b, d.Ref.seq, mark)
	}
	q.advance()
	q.retryGets()
}

func (l *lane) isHeldDeadLetter(seq uint64) bool { return l.attempts[seq].NotBefore >= heldMark }

// resumeHeldDeadLetters finds those of a new queue's messages that were held.
func (q *Queue) resumeHeldDeadLetters() {
	for i := range q.lanes {
		l := &q.lanes[i]
		for seq, mark := range l.attempts {
			if !l.isHeldDeadLetter(seq) {
				continue
			}
			ref := q.remove(l, seq, mark.BodySize)
			reason := min(Reason(mark.NotBefore%(1<<reasonBits)), DeliveryLimit)
			dead := q.needDeadLetters()
			dead.untaken = append(dead.untaken, deadLetterOf(ref, reason, 0))
			dead.held.add(1, int64(ref.size))
			dead.lastHeld = max(dead.lastHeld, (mark.NotBefore-heldMark)>>reasonBits)
		}
	}
	markOf := func(d DeadLetter) int64 { return q.lanes[d.Ref.lane].attempts[d.Ref.seq].NotBefore }
	slices.SortFunc(q.dead.orNone().untaken, func(a, b DeadLetter) int { return cmp.Compare(markOf(a), markOf(b)) })
}

// EndDeadLetter settles one that was taken, in b, so that a caller who puts its
// copy in b moves it atomically. With the reason Unreadable it is reported to the
// owner instead, and stays in the store for a repair.
func (q *Queue) EndDeadLetter(b *store.Batch, d DeadLetter) { q.endDeadLetter(b, d, true) }

// DropDeadLetter is EndDeadLetter for one of which no queue has taken a copy.
func (q *Queue) DropDeadLetter(b *store.Batch, d DeadLetter) { q.endDeadLetter(b, d, false) }

func (q *Queue) endDeadLetter(b *store.Batch, d DeadLetter, isPassedOn bool) {
	q.lock()
	defer q.unlock()
	wasStopped := q.dead.stopsQueue()
	if q.lanes[d.Ref.lane].isHeldDeadLetter(d.Ref.seq) {
		q.dead.held.add(-1, -int64(d.Ref.size))
	} else {
		q.dead.dying--
	}
	if d.Reason != Unreadable {
		q.settle(b, d.Ref, d.ending(isPassedOn))
	} else {
		q.after.dropped[Unreadable]++
		if q.groups != nil {
			q.freeKey(b, d.Ref)
		}
	}
	if wasStopped && !q.dead.stopsQueue() {
		// Not at once: a queue that sheds its backlog would then stop again after each one.
		b.Then((*readWaiter)(q))
	}
}
