package lazyqueue

import (
	"cmp"
	"time"

	"github.com/tidwall/btree"

	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	// With maxWaiting messages waiting, a queue makes no first deliveries. Only
	// those that are held or due already can then add to them.
	maxWaiting = 250_000
	// maxDuePerPass bounds the time for which ending waits holds the lock.
	maxDuePerPass = 4096
)

// retry is a message that waits.
type retry struct {
	due int64 // unix ms
	ref Ref
}

func (a retry) isBefore(b retry) bool {
	return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.ref.seq, b.ref.seq), cmp.Compare(a.ref.lane, b.ref.lane)) < 0
}

// waitingRoom holds the messages that wait for a retry. The zero value is empty.
type waitingRoom struct {
	Amount
	*retries // nil while it is empty
}

type retries struct {
	byDue *btree.BTreeG[retry]
	// byLane has their seqs, for scans.
	byLane map[uint16]*rangeset.Set
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

func (w *waitingRoom) admit(r retry) {
	if w.retries == nil {
		w.retries = &retries{newTree(retry.isBefore), make(map[uint16]*rangeset.Set)}
	}
	if w.byLane[r.ref.lane] == nil {
		w.byLane[r.ref.lane] = new(rangeset.Set)
	}
	w.byDue.Set(r)
	w.byLane[r.ref.lane].Add(r.ref.seq, r.ref.seq+1)
	w.add(1, int64(r.ref.size))
}

// first needs a room that is not empty.
func (w *waitingRoom) first() retry {
	r, _ := w.byDue.Min()
	return r
}

// dismiss takes out one that is in the room.
func (w *waitingRoom) dismiss(r retry) Ref {
	r, _ = w.byDue.Delete(r)
	w.byLane[r.ref.lane].Remove(r.ref.seq, r.ref.seq+1)
	w.add(-1, -int64(r.ref.size))
	if w.Count == 0 {
		w.retries = nil
	}
	return r.ref
}

// noSeqs is never changed.
var noSeqs rangeset.Set

// inLane returns the seqs of a lane's waiting messages, which the caller must not change.
func (w *waitingRoom) inLane(lane uint16) *rangeset.Set {
	if w.retries == nil || w.byLane[lane] == nil {
		return &noSeqs
	}
	return w.byLane[lane]
}

func (w *waitingRoom) all(yield func(retry) bool) {
	if w.retries != nil {
		w.byDue.Scan(yield)
	}
}

func (s *Settings) actsOnReturns() bool { return s.DeliveryLimit != Unlimited || s.Backoff.isOn() }

// shownAttempts returns the count that a delivery carries. A queue that retains counts
// returns for its endings, and its consumers are not to notice that.
func (q *Queue) shownAttempts(l *lane, seq uint64) uint32 {
	if !q.settings.Load().actsOnReturns() && l.stream.Retention().IsSet() {
		return 0
	}
	return l.attempts[seq].Count
}

// requeue takes back a message that was answered Requeue or Fail.
func (q *Queue) requeue(ref Ref, answer Answer) {
	s := q.settings.Load()
	l := &q.lanes[ref.lane]
	if !s.actsOnReturns() && !l.stream.Retention().IsSet() {
		q.restore(ref)
		return
	}
	attempts := store.Attempts{Count: l.attempts[ref.seq].Count + 1, BodySize: ref.size}
	if s.DeliveryLimit != Unlimited && int64(attempts.Count) > s.DeliveryLimit {
		q.markDead(ref, DeliveryLimit)
		return
	}
	if wait := s.Backoff.wait(answer, attempts.Count); wait > 0 {
		// The clock is rounded up, so that no wait is short.
		attempts.NotBefore = time.Now().Add(time.Millisecond-1).UnixMilli() + wait
		q.waiting.admit(retry{attempts.NotBefore, ref})
	} else {
		q.restore(ref)
	}
	l.setAttempts(q.batch(), ref.seq, attempts)
}

func (q *Queue) retryAt(p Place) (retry, bool) {
	if !q.waiting.inLane(p.Lane).Contains(p.Seq) {
		return retry{}, false
	}
	attempts := q.lanes[p.Lane].attempts[p.Seq]
	return retry{attempts.NotBefore, p.Ref(int(attempts.BodySize))}, true
}

// putBack takes back a message that was answered Restore. One that was withdrawn
// while it waited goes on waiting.
func (q *Queue) putBack(ref Ref) {
	l := &q.lanes[ref.lane]
	if due := l.attempts[ref.seq].NotBefore; due > 0 && !l.isHeldDeadLetter(ref.seq) && due > time.Now().UnixMilli() {
		q.waiting.admit(retry{due, ref})
	} else {
		q.restore(ref)
	}
}

// resumeWaits has those of a new lane's messages wait whose time has not come.
func (q *Queue) resumeWaits(l *lane) {
	now := time.Now().UnixMilli()
	for seq, attempts := range l.attempts {
		if attempts.NotBefore > now && !l.isHeldDeadLetter(seq) {
			q.waiting.admit(retry{attempts.NotBefore, q.remove(l, seq, attempts.BodySize)})
		}
	}
}

// endWaits makes the messages ready that are due.
func (q *Queue) endWaits(t *headPass) {
	for ended := 0; q.waiting.Count > 0; ended++ {
		if due := q.waiting.first().due; due > t.now() || ended == maxDuePerPass {
			t.due = min(t.due, due)
			return
		}
		q.restore(q.waiting.dismiss(q.waiting.first()))
	}
}

// mayDeliver tells whether the limit on waiting messages lets a ready one go out.
func (q *Queue) mayDeliver(l *lane, seq uint64) bool {
	return q.waiting.Count < maxWaiting || l.attempts[seq].Count > 0
}
