package queue

import (
	"context"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// A queue is deleted in two steps. Close, on the node that serves it, decides that
// it goes and ends its traffic. Then its definition is deleted, and each node calls Drop.

// Conditions must hold for a queue to be closed.
type Conditions struct{ IfUnused, IfEmpty bool }

// ClosedKey is in the catalog of a node that has a copy of a closed queue.
func ClosedKey(queue uint64) string { return "closed/" + strconv.FormatUint(queue, 10) }

// Close shuts the queue for good unless a condition forbids that, and returns how many
// messages were ready or waiting. By then every publish that it had accepted is
// among those, and the dead letters that it owed to other queues are safe.
func (s *Server) Close(c Conditions) (int64, error) {
	return s.close(func() error {
		// A dead letter that turns out to have no route is still a message.
		if left := s.core.Stats(); c.IfEmpty && left.Ready.Count == 0 && left.Dying > 0 {
			s.mover.Await()
		}
		return s.shut(c)
	})
}

// Retire implements remote.Served.
func (s *Server) Retire(ifUnused, ifEmpty bool) (int64, error) {
	return s.Close(Conditions{ifUnused, ifEmpty})
}

func (s *Server) shut(c Conditions) error {
	s.shutMu.Lock()
	defer s.shutMu.Unlock()
	_, err := s.core.Retire(c.IfUnused, c.IfEmpty)
	s.closing = s.closing || err == nil
	return err
}

func (s *Server) close(shut func() error) (int64, error) {
	s.closeMu.Lock()
	defer s.closeMu.Unlock()
	if s.closed.Load() {
		return 0, nil
	}
	if err := shut(); err != nil {
		return 0, err
	}
	s.core.AwaitPublishes()
	s.mover.Finish()
	// The node that asked may be slow to delete the definition. Were a new leader, or
	// this node after a restart, to confirm messages meanwhile, they would go with it.
	if err := await(s.log.MarkClosed); err != nil {
		return 0, err
	}
	s.closedAt.Store(time.Now().UnixNano())
	s.closed.Store(true)
	left := s.countLeft()
	return left.Ready.Count + left.Waiting.Count, nil
}

// IsClosing tells whether the queue takes no more messages, because it is to be deleted.
func (s *Server) IsClosing() bool {
	s.shutMu.Lock()
	defer s.shutMu.Unlock()
	return s.closing
}

// IsClosed tells whether nothing but the deletion of its definition is left to do.
func (s *Server) IsClosed() bool { return s.closed.Load() }

// HasBeenClosedFor is IsClosed, unless this server has closed the queue more lately.
func (s *Server) HasBeenClosedFor(d time.Duration) bool {
	return s.IsClosed() && time.Since(time.Unix(0, s.closedAt.Load())).Abs() >= d
}

// DeleteIfUnused deletes the queue if it has no consumer, and waits. There is nobody to tell of a failure.
func (q *Queue) DeleteIfUnused() {
	if _, err := q.Backend().Close(context.Background(), Conditions{IfUnused: true}); err == nil {
		q.vhost.Delete(q)
	}
}

// BeginDrop ends the traffic of a queue whose definition is about to be deleted, and
// that need not have been closed. It waits for batches, so the caller must hold none of their locks.
func (q *Queue) BeginDrop() {
	q.expiry.stop()
	if s := q.server.Load(); s != nil {
		_ = s.shut(Conditions{}) // fails only if it is shut already
		s.stop()
	}
	if log := q.localLog(); log != nil {
		log.core.AwaitPublishes()
	}
}

// Drop follows BeginDrop. It adds to b the removal of what this node keeps of the queue,
// and counts the messages that go with it unless Close has. Call release once b is committed and the
// queue cannot be found.
func (q *Queue) Drop(b *store.Batch) (release func()) {
	if q.host.Cluster != nil {
		b.Delete(ClosedKey(q.Definition().ID))
	}
	log := q.localLog()
	if log != nil && !log.claim() {
		log = nil
	}
	switch s := q.server.Load(); {
	case log != nil:
		log.server.countLeft()
		log.drop(b)
	case s == nil, s.IsClosed():
	default:
		// A leader's publishes wait for a majority, which the caller must not.
		go func() {
			s.core.AwaitPublishes()
			s.countLeft()
		}()
	}
	return func() {
		q.deleted.Store(true)
		q.dropIndex()
		q.Backend().drop()
		if log != nil {
			log.release()
		}
	}
}

// countLeft counts the messages that go with the queue, once. A server that found the
// queue closed does not: its node may be elected between the old leader's dropping the
// queue and its own, and would count them again. For a queue that goes unclosed, with its
// vhost or its exchange, there is no such election unless two nodes are seconds behind.
func (s *Server) countLeft() lazyqueue.Stats {
	left := s.core.Stats()
	if !s.isCounted.Swap(true) {
		s.queue.host.Counters.Drop(QueueDeleted, left.Total().Count+left.Dying)
		if !s.queue.isHolding {
			s.queue.host.Counters.QueuesDeleted.Add(1)
		}
	}
	return left
}

// ShutDown ends the queue for a clean stop of the broker, and adds to b how far it
// has delivered. Call finish on each queue once all are shut down.
func (q *Queue) ShutDown(b *store.Batch) (finish func()) {
	q.expiry.stop()
	s := q.server.Load()
	if s == nil {
		return func() {}
	}
	log := q.localLog()
	if log != nil {
		log.closeIDs()
		s.core.Close(b)
	}
	return func() {
		s.mover.Await() // or what was rejected just now would be delivered again
		s.stop()
	}
}
