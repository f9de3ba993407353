package replica

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	// entryBytes is the size at which an entry takes no further calls' operations.
	entryBytes = 256 << 10
	// settleDelay is how long settles wait for an entry to ride along in. One of their own
	// would cost a round of messages and syncs, and the next publish would wait for those.
	settleDelay = 10 * time.Millisecond
	// maxUnconfirmed bounds the publishes in progress. Callers hold back long before.
	maxUnconfirmed = 512 << 20
	// maxOpsSize, for one call, keeps an entry from failing for its size, which is the
	// one way in which it could fail while later ones succeed.
	maxOpsSize = consensus.MaxProposal - 2*entryBytes
)

var (
	errBacklog    = errors.New("too many publishes await replication")
	errTooLarge   = errors.New("the messages are too large to replicate together")
	errShut       = errors.New("the queue's gate is shut")
	errUnreadable = errors.New("a message is unreadable")
)

// Leader is a queue while it is served here. When that ends, Serving stops
// returning it, and then its core is retired, which cancels the consumers. A
// later Leader has a new core, in which all unsettled messages are ready.
type Leader struct {
	replica *Replica
	term    uint64
	streams []*store.Stream
	core    *lazyqueue.Queue
	propose func() // proposeAll, allocated once

	journal *dedup.Journal
	ids     atomic.Pointer[dedupTable] // nil unless the queue deduplicates, or did

	forwardersMu sync.Mutex
	forwarders   forwarders

	unconfirmed atomic.Int64 // bytes of messages

	mu sync.Mutex
	// entries collects operations until the worker comes by, so that they batch themselves.
	entries   []*entry
	spare     []*entry
	isDue     bool // the worker has been asked to come by
	reading   bool // a reader has been announced
	retired   bool
	retention leaderRetention
	// settleTimer makes the entries due. It is running if settlesWait is set.
	settleTimer *time.Timer
	settlesWait bool
}

func newLeader(r *Replica) *Leader {
	l := &Leader{replica: r, term: r.term, streams: r.streams.Load().list, journal: r.streams.Load().ids}
	l.propose, l.forwarders = l.proposeAll, r.streams.Load().forwarders.clone()
	// Every message is stored as persistent, so the transient lanes stay empty.
	unused := r.store.NewStream(false)
	var lanes []*store.Stream
	for _, stream := range l.streams {
		lanes = append(lanes, stream, unused)
	}
	l.core = lazyqueue.NewReplicated((*coreOwner)(l), lanes, (*coreOwner)(l))
	r.owner.Lead(l)
	return l
}

// Core returns the queue, for everything but publishing. Pass the batches that
// it fills to Commit. Where a local queue would wait for a ticket, call Flush.
func (l *Leader) Core() *lazyqueue.Queue { return l.core }

// isRetired reports whether the queue is no longer served through l.
func (l *Leader) isRetired() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.retired
}

// Publish copies messages into the log, as one atomic group. It calls done
// exactly once: when a majority has synced them and they are ready in the core,
// with the indexes of any that a length limit refused; or with an error, after
// which they may or may not be in the queue. Publishes succeed in order. An
// immediate failure calls done before Publish returns.
//
// Duplicates are left out, and succeed no earlier than their originals. So does a
// stamped batch that this or an earlier leader has taken, with the same refusals.
// Where a stamped batch may or may not be in the queue, the error is a remote.ErrUndecided.
// All members must know stamps: see topology.LevelResend.
//
// It does nothing but return false if the leader is retired or the queue closed, if an earlier
// batch of the same forwarder is missing, and while a new leader reads its deduplication ids.
// Waiting for those would hold up the publishes to other queues that are behind these on their connection.
func (l *Leader) Publish(stamp remote.Stamp, messages []codec.Message, done remote.Completion) (taken bool) {
	err := l.publish(stamp, messages, done)
	switch {
	case errors.Is(err, consensus.ErrNotLeader), errors.Is(err, errShut), errors.Is(err, errGap), errors.Is(err, errLoading):
		return false
	case err != nil:
		done(nil, err)
	}
	return true
}

// publish leaves done to an entry, unless it fails.
func (l *Leader) publish(stamp remote.Stamp, messages []codec.Message, done remote.Completion) error {
	if !stamp.IsZero() {
		// The handler of a broken connection may still be at work on the batch
		// that the next connection brings again.
		l.forwardersMu.Lock()
		defer l.forwardersMu.Unlock()
		hasHad, refused, err := l.forwarders.recall(stamp, len(messages))
		if err != nil {
			return err
		}
		if hasHad {
			return l.answerAgain(refused, done)
		}
	}
	var gate queue.Gate
	if !gate.Enter(l.core) {
		return errShut
	}
	err := l.admit(&gate, stamp, messages, done)
	if err != nil {
		gate.Leave()
	}
	return err
}

// admit passes the gate on to the entry that takes the messages, unless it fails.
func (l *Leader) admit(gate *queue.Gate, stamp remote.Stamp, messages []codec.Message, done remote.Completion) error {
	if l.unconfirmed.Load() > maxUnconfirmed {
		return errBacklog
	}
	if opsSize(messages) > maxOpsSize {
		return errTooLarge
	}
	ids, err := l.lockIDs()
	if err != nil {
		return err
	}
	defer ids.unlock()
	var refused, leftOut []int
	for i := range messages {
		switch gate.Admit(&messages[i], ids.of(&messages[i]), queue.Refuse) {
		case queue.Accepted:
		case queue.Full:
			refused, leftOut = append(refused, i), append(leftOut, i)
		default:
			leftOut = append(leftOut, i)
		}
	}
	now := time.Now().UnixMilli()

	return l.extend(func(e *entry) {
		before := len(e.data)
		for i := range messages {
			if len(leftOut) > 0 && leftOut[0] == i {
				leftOut = leftOut[1:]
				continue
			}
			m := &messages[i]
			e.data = appendMessage(e.data, l.priorityOf(m), m, now)
		}
		e.data = ids.appendOps(e.data, now)
		if !stamp.IsZero() {
			made := progressOf(stamp, len(messages), refused)
			e.data = appendForwarded(e.data, stamp.Node, made)
			l.forwarders.add(stamp.Node, made)
		}
		e.bytes += int64(len(e.data) - before)
		l.unconfirmed.Add(int64(len(e.data) - before))
		e.gate.Join(*gate)
		e.waiters, e.read = append(e.waiters, waiter{published: done, refused: refused, isStamped: !stamp.IsZero()}), true
	})
}

// opsSize returns more than the size of the operations that publish messages.
func opsSize(messages []codec.Message) (size int) {
	const overhead = 128
	for i := range messages {
		size += len(messages[i].Route) + len(messages[i].Props) + len(messages[i].Body) + overhead
	}
	return size
}

// priorityOf returns the index of the stream that takes a message.
func (l *Leader) priorityOf(m *codec.Message) int {
	if len(l.streams) == 1 || l.replica.hasOnePriority() {
		return 0
	}
	return l.core.StoredPriority(amqp.PriorityOf(m.Props))
}

// Commit proposes the changes that the core added to b, commits whatever else b
// holds to the local store, and returns the ticket for that. So b must not hold
// the changes of another replicated queue. A retired leader
// drops its changes, so those messages are delivered again.
func (l *Leader) Commit(b *store.Batch) store.Ticket {
	l.mu.Lock()
	b.TakeMarks(l.takeMark)
	l.mu.Unlock()
	return l.replica.store.Commit(b)
}

func (l *Leader) takeMark(m store.Mark) bool {
	priority := slices.Index(l.streams, m.Stream)
	if priority < 0 || l.retired {
		return priority >= 0
	}
	e := l.open()
	if m.Kind == store.MarkSettle {
		e.data = l.appendEnding(e.data, priority, m)
		l.proposeSoon()
		return true
	}
	l.proposeNow()
	switch {
	case m.Kind == store.MarkAttempts:
		e.data = appendAttempts(e.data, priority, m.Seq, store.Attempts{Count: uint32(m.Count), BodySize: uint32(m.Bytes), NotBefore: m.NotBefore})
	case m.Seq == math.MaxUint64:
		// An open-ended mark would not mean the same on a replica that restarts,
		// so from here on each publish moves the mark along.
		l.reading, e.read = true, true
	case priority > 0 && l.replica.hasOnePriority():
		// Leaving this out can only flag messages as redelivered that were not.
	default:
		e.data = appendOp(e.data, opDelivered, priority, m.Seq)
	}
	return true
}

// Flush calls done exactly once: when all that was published and committed
// before it is synced on a majority and applied here, or with an error. It also
// proves that this replica still led after the call.
func (l *Leader) Flush(done func(error)) { l.submit(nil, done) }

// HasUnproposed tells whether changes wait for an entry. They are lost if the replica stops before a Flush.
func (l *Leader) HasUnproposed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries) > 0
}

// MarkClosed is Flush, and makes IsClosed true on every replica. All members must
// know the operation: see topology.LevelCloseQueue.
func (l *Leader) MarkClosed(done func(error)) { l.submit(appendOp(nil, opClose, 0), done) }

// IsClosed tells whether this or an earlier leader has closed the queue, for its deletion.
func (l *Leader) IsClosed() bool { return l.replica.isClosed() }

// Replace publishes messages and makes the settles that the core added to b, in
// one entry, so that every replica has both or neither. No length limit applies,
// no message is a duplicate, and none is retained. It calls done as Flush does, and leaves in b
// whatever else that holds.
func (l *Leader) Replace(messages []codec.Message, b *store.Batch, done func(error)) {
	now := time.Now().UnixMilli()
	var ops []byte
	for i := range messages {
		ops = appendMessage(ops, l.priorityOf(&messages[i]), &messages[i], now)
	}
	b.TakeMarks(func(m store.Mark) bool {
		priority := slices.Index(l.streams, m.Stream)
		if priority < 0 || m.Kind != store.MarkSettle {
			return false
		}
		ops = appendSettle(ops, priority, m.Seq, m.Count, m.Bytes)
		return true
	})
	l.submit(ops, done)
}

// submit adds operations, which may bring messages, to one entry, and has done called with its outcome.
func (l *Leader) submit(ops []byte, done func(error)) {
	if len(ops) > maxOpsSize {
		done(errTooLarge)
		return
	}
	err := l.extend(func(e *entry) {
		e.data, e.waiters = append(e.data, ops...), append(e.waiters, waiter{flushed: done})
		e.read = e.read || len(ops) > 0
	})
	if err != nil {
		done(err)
	}
}

// retire runs on the worker. What was submitted before it is still proposed,
// and succeeds if the term goes on. If it does, exact marks say how far the core delivered.
func (l *Leader) retire(termGoesOn bool) {
	_, _ = l.core.Retire(false, false) // fails only if it is retired already
	var marks store.Batch
	if termGoesOn {
		l.proposeAll()
		l.core.Close(&marks)
	}
	l.mu.Lock()
	marks.TakeMarks(l.takeMark)
	l.retired, l.reading = true, false
	l.mu.Unlock()
	if ids := l.ids.Load(); ids != nil {
		ids.table.Close()
	}
	l.proposeAll()
}

// coreOwner is a Leader as its core sees it. It passes on what the core
// reports, and halts the replica if that is damage.
type coreOwner Leader

func (o *coreOwner) Commit(b *store.Batch) store.Ticket { return (*Leader)(o).Commit(b) }

// Flush has no ticket to give: the local store cannot vouch for a majority.
func (*coreOwner) Flush() store.Ticket { return 0 }

func (o *coreOwner) Dying() { o.replica.owner.Dying((*Leader)(o)) }

func (o *coreOwner) Dropped(reason lazyqueue.Reason, count int) {
	if reason != lazyqueue.Unreadable {
		o.replica.owner.Dropped(reason, count)
	} else {
		(*Leader)(o).unreadable(errUnreadable)
	}
}

// unreadable halts the replica, unless a read has failed for another cause than damage.
func (l *Leader) unreadable(err error) {
	if r := l.replica; !l.isRetired() && r.store.Err() == nil {
		r.group.Fail(err)
	}
}
