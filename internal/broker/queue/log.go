package queue

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

// localLog is the Log of an unreplicated queue, whose streams only this broker writes.
type localLog struct {
	// What a publish reads comes first, so that a wide fanout pays one cache miss for it.
	backend Backend // the queue's, until its streams are detached
	queue   *Queue
	core    *lazyqueue.Queue // the server's, repeated here to spare a publish the way through the server
	// ids is nil unless the queue deduplicates, or did.
	ids atomic.Pointer[dedup.Local]

	server  *Server
	streams []*store.Stream
	// mayMove is set if other nodes can close the queue, and a policy can replicate it.
	mayMove bool

	isClaimed atomic.Bool
	// writing is read-locked around each write that is no publish, and so uses no gate. A settle
	// that came after DetachStreams would change one replica and not the others.
	writing  sync.RWMutex
	detached bool
}

// localLog returns nil unless the queue is served here, unreplicated.
func (q *Queue) localLog() *localLog {
	if s := q.server.Load(); s != nil {
		log, _ := s.log.(*localLog)
		return log
	}
	return nil
}

// Streams returns those of a queue that is served here unreplicated, and otherwise nil.
func (q *Queue) Streams() []*store.Stream {
	if log := q.localLog(); log != nil {
		return log.streams
	}
	return nil
}

// DetachStreams ends an unreplicated queue's service, so that it can become replicated.
// It waits, and returns the streams, which nothing writes any more, or nil if it has
// none here. It returns false if the queue is closing, and so must not be replicated.
func (q *Queue) DetachStreams() ([]*store.Stream, bool) {
	l := q.localLog()
	if l == nil {
		return nil, true
	}
	s := l.server
	if _, err := s.core.Retire(false, false); err != nil || !l.claim() {
		return nil, false
	}
	s.core.AwaitPublishes()
	q.setBackend(q.Backend().(homeBackend).remoteBackend)
	q.StopLeading()
	l.writing.Lock()
	l.detached = true
	l.writing.Unlock()
	l.closeIDs()
	return l.streams, true
}

// claim tells whether the caller is the first to take the streams away. A policy may
// replicate a queue just as its vhost is deleted, and only one of the two may have them.
func (l *localLog) claim() bool { return l.isClaimed.CompareAndSwap(false, true) }

// write runs f unless the streams are detached.
func (l *localLog) write(f func()) bool {
	l.writing.RLock()
	defer l.writing.RUnlock()
	if !l.detached {
		f()
	}
	return !l.detached
}

// Publish takes all of the messages or none. Were the rest of them passed on to the
// queue's next server, the sender's next ones could get there first.
func (l *localLog) Publish(stamp remote.Stamp, messages []codec.Message, done remote.Completion) bool {
	// The sender has heard before this node that the queue is to be replicated. It will
	// send the batch again if the answer is lost, and only a replica can recognise it then.
	// It must not wait while a policy converts thousands of others, or it would be nacked.
	if !stamp.IsZero() {
		l.queue.host.Cluster.ReplicateNext(l.queue.Definition().ID)
		return false
	}
	h, queues := l.queue.host, []*Queue{l.queue}
	b := h.NewBatch()
	if !b.enter(l).isOpen {
		b.Commit()
		return false
	}
	h.receive(b, messages, func(b *Batch, m *message.Message) { b.Enqueue(m, queues, Refuse) }).whenSafe(func(r Receipt, err error) {
		done(r.Having(Refused), r.failure(err))
	})
	h.AwaitLog()
	return true
}

// failure adds to err that the dead letter of a refused message may not have arrived.
// The sender then keeps its original, and sends it again.
func (r Receipt) failure(err error) error {
	if err == nil && len(r.Having(Unknown)) > 0 {
		return remote.ErrLost
	}
	return err
}

func (l *localLog) Replace(messages []codec.Message, settles *store.Batch, done func(error)) {
	core, h := l.core, l.queue.host
	stream := []*store.Stream{core.Stream(0, true)}
	for i := range messages {
		settles.Append(stream, &messages[i])
	}
	var ticket store.Ticket
	if !l.write(func() { ticket = h.Store.Commit(settles) }) {
		done(lazyqueue.ErrDeleted)
		return
	}
	core.Arrived(lazyqueue.Amount{})
	h.whenDurable(ticket, done)
}

func (l *localLog) Commit(b *store.Batch) {
	if !l.write(func() { l.queue.host.Store.Commit(b) }) {
		*b = store.Batch{} // the replica delivers these again
	}
}

func (l *localLog) Join(b *Batch) bool {
	b.Lock(l.writing.RLocker())
	return !l.detached
}

func (l *localLog) Flush(done func(error)) {
	h := l.queue.host
	h.whenDurable(h.Store.Flush(), func(err error) {
		if failure := h.Store.Err(); err == nil && failure != nil { // a failed store ignores commits
			err = StorageFailure(failure)
		}
		done(err)
	})
}

func (l *localLog) OpenForDelivery() error {
	var ticket store.Ticket
	if !l.write(func() { ticket = l.core.AnnounceReader() }) {
		return lazyqueue.ErrDeleted
	}
	return l.queue.host.Wait(ticket)
}

// MarkClosed writes nothing for a queue that only this node can delete: that comes
// later in the same log, and a restart in between forgets that anyone had asked.
func (l *localLog) MarkClosed(done func(error)) {
	if !l.mayMove {
		done(nil)
		return
	}
	var b store.Batch
	b.Put(ClosedKey(l.queue.Definition().ID), nil)
	l.Commit(&b)
	// Even for a transient queue: the cluster may have agreed to make it durable, which a restart would then apply.
	l.Flush(done)
}

func (l *localLog) IsClosed() bool {
	if !l.mayMove {
		return false
	}
	_, isClosed := l.queue.host.Store.Get(ClosedKey(l.queue.Definition().ID))
	return isClosed
}

func (l *localLog) Retain(limits retention.Limits) {
	if slices.ContainsFunc(l.streams, func(st *store.Stream) bool { return st.Retention() != limits }) {
		var b store.Batch
		b.Retain(limits, l.streams...)
		l.Commit(&b)
	}
}

// Deduplicate waits for the disk only in recovery.
func (l *localLog) Deduplicate(settings dedup.Settings, total *atomic.Uint64) {
	switch ids := l.ids.Load(); {
	case ids == nil:
		l.ids.Store(dedup.OpenLocal(dedup.OpenJournal(l.queue.host.Store, l.queue.Definition().ID), settings, total))
	case settings.On():
		ids.Table().Configure(settings)
	default:
		l.eraseIDs()
	}
}

func (l *localLog) Deduplication() dedup.Stats { return l.ids.Load().Table().Stats() }

// closeIDs leaves the journal of ids to the queue's replica, or to the next start.
func (l *localLog) closeIDs() {
	l.queue.configuring.Lock()
	defer l.queue.configuring.Unlock()
	if ids := l.ids.Swap(nil); ids != nil {
		ids.Table().Close()
	}
}

// eraseIDs follows the deletion of the queue, or of its setting. If a crash comes
// between the two, the next start makes up for it.
func (l *localLog) eraseIDs() {
	if ids := l.ids.Swap(nil); ids != nil {
		ids.Erase()
	}
}

func (l *localLog) drop(b *store.Batch) {
	for _, stream := range l.streams {
		b.Drop(stream)
	}
}

func (l *localLog) release() {
	for _, stream := range l.streams {
		stream.Release()
	}
	l.eraseIDs()
}

// replicatedLog adds to a leader's Log what a replica cannot know: routes, and the feature level.
type replicatedLog struct {
	Log
	queue *Queue
}

// Commit leaves out the marks of held dead letters while a member runs the first
// release. As the leader that would take them for retries, and never pass them on.
func (l *replicatedLog) Commit(b *store.Batch) {
	if l.queue.host.Cluster.FeatureLevel() == topology.LevelFirst {
		b.TakeMarks(func(m store.Mark) bool { return m.Kind == store.MarkAttempts && m.NotBefore >= store.HeldDeadLetter })
	}
	l.Log.Commit(b)
}

func (l *replicatedLog) Publish(stamp remote.Stamp, messages []codec.Message, done remote.Completion) bool {
	q, h := l.queue, l.queue.host
	var kept []codec.Message
	switch {
	case q.Options().Overflow == policy.DropHead:
		return l.Log.Publish(stamp, messages, done)
	case q.deadLettersRefusals():
		for _, m := range messages {
			kept = append(kept, m.Clone())
		}
	}
	return l.Log.Publish(stamp, messages, func(refused []int, err error) {
		if len(refused) == 0 || kept == nil {
			h.Counters.Refused.Add(uint64(len(refused)))
			done(refused, err)
			return
		}
		for i, index := range refused {
			kept[i] = kept[index]
		}
		// A batch that is sent again comes here again: the last leader may have died before this step.
		// Not on the replica's worker, which must not wait for a history's lock.
		go func() {
			receipt := h.receive(h.NewBatch(), kept[:len(refused)], func(b *Batch, m *message.Message) { b.refuse(q, m) })
			receipt.whenSafe(func(r Receipt, err error) { done(refused, r.failure(err)) })
		}()
	})
}
