// Package lazyqueue is one queue: the order of its messages, which of them are
// ready and which are out with a consumer, its consumers, and its limits.
//
// Messages stay in the store. A queue has two streams for each priority, one
// persistent and one transient, and remembers only ranges of their sequence
// numbers, so its memory does not depend on its depth. An idle queue has no
// goroutine, no file, and no timer unless a message is due to expire or to be
// retried.
//
// A message is in exactly one state: ready, held (delivered or withdrawn, and not
// yet answered), waiting (for its next attempt), dying (to be dead-lettered) or
// settled. The store counts the first four as live, so a crash makes them ready
// again, apart from those whose wait is not over and dead letters that are held.
// A message that is parked behind another of its key is ready, and so are all
// those of a stream queue, which streamqueue.go describes.
//
// Any goroutine may call a Queue, and no method waits for the disk unless it
// says so. Locks nest as queue, outlet, store; two queue locks are never held
// at once, and connections are woken only after the queue's lock is dropped.
package lazyqueue

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
)

// Errors that queue operations return.
var (
	ErrDeleted   = errors.New("queue is deleted")
	ErrInUse     = errors.New("queue has consumers")
	ErrNotEmpty  = errors.New("queue is not empty")
	ErrExclusive = errors.New("queue is in exclusive use")
	ErrEmpty     = errors.New("queue is empty")
	// ErrBusy means that the next message is not at hand yet. The caller's
	// waiter is woken when it is worth asking again.
	ErrBusy = errors.New("next message is not at hand")
)

// Owner hears of messages that leave a queue undelivered. Its methods are
// called with no queue lock held, and must not block.
type Owner interface {
	// Dying asks for calls of TakeDeadLetters, or of DrainDying, until none is left.
	Dying()
	// Dropped reports messages that were discarded.
	Dropped(reason Reason, count int)
}

// Queue is an ordered set of stored messages and the consumers that take them.
type Queue struct {
	store     Committer
	owner     Owner
	settings  atomic.Pointer[Settings]
	publishes publishGate

	mu sync.Mutex // taken only by lock
	// lanes holds the persistent and then the transient lane of each priority,
	// lowest first. The slice and its streams never change.
	lanes []lane
	// top is the highest priority that may have a ready message.
	top int
	// turn counts from 0 to fairTurn, as messages are taken.
	turn uint8

	hasReaders, deleted, released, replicated bool

	ready    Amount
	held     Amount
	waiting  waitingRoom
	reserved Amount // admitted under a length limit, and not yet in the store
	totals   Totals
	groups   *groups      // nil without a group header
	stream   *streamQueue // nil unless it is a stream queue

	consumers roster
	dead      *deadLetters   // nil until the first, since most queues never have one
	waiters   []store.Waiter // of gets that were answered ErrBusy

	timer    *time.Timer
	timerDue int64 // unix ms; 0 while the timer is stopped

	readerTicket store.Ticket
	replicatedAt *time.Time // when NewReplicated made it

	after effects
}

// Amount is a number of messages and the size of their bodies.
type Amount struct {
	Count, Bytes int64
}

func (a *Amount) add(count, bytes int64) {
	a.Count += count
	a.Bytes += bytes
}

// Ref names a message that the queue has handed out.
type Ref struct {
	seq  uint64
	size uint32
	lane uint16
}

// Committer takes the changes that a queue makes to its streams, and empties
// the batch. It is the store, or something that replicates the changes first.
// It is called under the queue's lock.
type Committer interface {
	Commit(*store.Batch) store.Ticket
	Flush() store.Ticket
}

// New returns a queue over streams, whose live messages are ready or waiting.
// Nothing expires, overflows or ends its wait until the first call of Configure.
func New(st Committer, streams []*store.Stream, owner Owner) *Queue {
	q := &Queue{store: st, owner: owner, lanes: make([]lane, len(streams))}
	q.settings.Store(&defaultSettings)
	for i, stream := range streams {
		l := &q.lanes[i]
		l.open(uint16(i), stream)
		q.noteReady(l, int64(l.ready.Len()), l.readyBytes)
		q.resumeWaits(l)
	}
	q.resumeHeldDeadLetters()
	return q
}

// NewReplicated is like New for a queue that has copies elsewhere. It stops at
// a message that it cannot read, rather than skip it, and reports it to the
// owner as Unreadable.
func NewReplicated(c Committer, streams []*store.Stream, owner Owner) *Queue {
	q := New(c, streams, owner)
	q.replicated, q.replicatedAt = true, new(time.Now())
	return q
}

// Configure replaces the queue's settings and applies them to its backlog.
func (q *Queue) Configure(s Settings) {
	q.lock()
	defer q.unlock()
	before := q.settings.Load()
	if *before != s { // so queues without limits go on sharing the defaults
		q.settings.Store(new(s))
	}
	if before.GroupHeader != s.GroupHeader {
		q.regroup(s.GroupHeader)
	}
	if before.SingleActive != s.SingleActive {
		q.consumers.activate(s.SingleActive)
	}
	q.advance()
}

// resume lets the queue carry on with work that had to wait for a read, a
// deadline or the dead-letterer.
func (q *Queue) resume() {
	q.lock()
	defer q.unlock()
	q.advance()
	q.retryGets()
}

// readWaiter is a Queue as the store sees it.
type readWaiter Queue

func (w *readWaiter) Wake() { (*Queue)(w).resume() }

// retryGets has the gets that were answered ErrBusy ask again.
func (q *Queue) retryGets() {
	if len(q.waiters) > 0 {
		n := q.notices()
		n.gets, q.waiters = append(n.gets, q.waiters...), nil
	}
}

// stopTimer is for a queue with nothing left to expire. A get may have been
// waiting for that timer.
func (q *Queue) stopTimer() {
	if q.timer != nil {
		q.timer.Stop()
	}
	q.timer, q.timerDue = nil, 0
	q.retryGets()
}

// AnnounceReader records that any message may be delivered from now on. No
// message may be taken before the returned ticket is durable: that is what
// lets a restart after a crash mark them redelivered without a write for each
// delivery.
func (q *Queue) AnnounceReader() store.Ticket {
	q.lock()
	defer q.mu.Unlock()
	if q.hasReaders || q.stream != nil { // a stream queue marks nothing as redelivered
		return q.readerTicket
	}
	q.hasReaders = true
	var b store.Batch
	for i := range q.lanes {
		if IsPersistentStream(i) { // even if it is transient, since it may be made durable
			b.SetDelivered(q.lanes[i].stream, math.MaxUint64)
		}
	}
	q.readerTicket = q.store.Commit(&b)
	return q.readerTicket
}

// Close stops the queue for a clean shutdown, and adds to b exactly how far it
// has delivered.
func (q *Queue) Close(b *store.Batch) {
	q.lock()
	defer q.unlock()
	q.deleted = true
	q.stopTimer()
	for i := range q.lanes {
		if l := &q.lanes[i]; q.hasReaders && l.stream.Durable() {
			b.SetDelivered(l.stream, l.delivered)
		}
	}
}

// Purge discards the ready and the waiting messages. It returns how many there
// were, and the ticket that makes their going durable, with that of any that
// went before.
func (q *Queue) Purge() (int64, store.Ticket) {
	q.lock()
	defer q.unlock()
	if q.deleted || q.stream != nil {
		return 0, q.store.Flush()
	}
	q.collectArrivals()
	count := q.ready.Count + q.waiting.Count
	for r := range q.waiting.all {
		q.settle(q.batch(), r.ref, q.endingOf(r.ref, retention.Purged))
	}
	if q.groups != nil {
		q.groups.purge(q.lanes)
	}
	for i := range q.lanes {
		q.lanes[i].purge(q.batch())
	}
	q.ready, q.waiting = Amount{}, waitingRoom{}
	q.stopTimer()
	// A flush alone would not tell that a failed store has ignored the commit.
	return count, max(q.store.Commit(q.batch()), q.store.Flush())
}

// Retire ends the queue unless a condition forbids it, cancels its consumers,
// and returns the number of ready and waiting messages. No publish can begin
// afterwards. The caller drops the queue's streams and then calls Release.
func (q *Queue) Retire(ifUnused, ifEmpty bool) (int64, error) {
	q.lock()
	defer q.unlock()
	if q.deleted {
		return 0, ErrDeleted
	}
	q.collectArrivals()
	count := q.ready.Count + q.waiting.Count
	switch {
	case ifUnused && q.consumers.count() > 0:
		return 0, ErrInUse
	case !ifEmpty:
		q.publishes.shut()
	// A publish that is under way has been promised its place, so it counts as a message.
	case count+q.dead.orNone().held.Count > 0 || !q.publishes.shutIfIdle():
		return 0, ErrNotEmpty
	}
	q.deleted = true
	q.stopTimer()
	q.notices().cancelled = q.consumers.clear()
	return count, nil
}

// Release frees a deleted queue's messages, once those that were rejected
// before the delete have been dead-lettered.
func (q *Queue) Release() {
	q.lock()
	q.released = true
	q.freeIfDone()
	q.mu.Unlock()
	q.resume()
}

func (q *Queue) freeIfDone() {
	if !q.released || len(q.dead.orNone().untaken) > 0 {
		return
	}
	for i := range q.lanes {
		q.lanes[i].stream.Release()
	}
}
