package queue

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Log makes a served queue's changes durable: in this node's store, or on a majority
// of its replicas. Those of its methods that remote.Served has mean the same.
type Log interface {
	Publish(stamp remote.Stamp, messages []codec.Message, done remote.Completion) (taken bool)
	// Replace publishes messages and commits settles as one atomic group, past any limit.
	Replace(messages []codec.Message, settles *store.Batch, done func(error))
	Commit(*store.Batch)
	// Join lets the queue's settles be part of b's own group, if that can be.
	Join(b *Batch) bool
	Flush(done func(error))
	OpenForDelivery() error
	// Retain sets the limits within which the messages that end from here on are kept.
	Retain(retention.Limits)
	// Deduplicate applies settings, and has duplicates added to total.
	Deduplicate(s dedup.Settings, total *atomic.Uint64)
	Deduplication() dedup.Stats
	// MarkClosed is Flush, and makes IsClosed true for every later server of the queue.
	MarkClosed(done func(error))
	IsClosed() bool
}

// Mover takes out of a served queue the messages that the broker itself passes on.
type Mover interface {
	// Wake says that there may be some. It does not wait.
	Wake()
	// Await comes before the end of the queue. It waits until the dead letters that there
	// are have gone, or cannot go for now. A holding queue only stops releasing.
	Await()
	// Finish is Await for a queue that is to be deleted. Those that wait for another
	// queue are put where they outlive this one.
	Finish()
}

// Server is a queue while this node serves it with one core. It implements remote.Served.
type Server struct {
	queue *Queue
	core  *lazyqueue.Queue
	log   Log
	mover Mover
	life  atomic.Pointer[lifetime] // nil until it is needed, which for an idle queue is never

	// closeMu lets one caller close the queue while the others wait for the outcome.
	closeMu sync.Mutex
	// closedAt is in Unix nanoseconds, and 0 unless this server has closed the queue.
	closedAt atomic.Int64
	// closing is set once the gate is shut for a deletion. shutMu guards it, and is held while
	// the core cancels its consumers: one that declares the queue again at once must find it set.
	shutMu  sync.Mutex
	closing bool
	// closed is set once that is durable.
	closed, isCounted atomic.Bool
}

// lifetime is a server's context, and what ends it.
type lifetime struct {
	ctx context.Context
	end context.CancelFunc
}

func newServer(q *Queue, core *lazyqueue.Queue, log Log) *Server {
	s := &Server{queue: q, core: core, log: log}
	if q.Definition().IsStream() {
		core.MakeStream(q.host.Store, func(count int64) { q.host.Counters.Drop(StreamLimit, count) })
	}
	s.mover = q.vhost.NewMover(s)
	if log.IsClosed() {
		_, _ = core.Retire(false, false) // a new core cannot refuse
		s.closing = true
		s.closed.Store(true)
		s.isCounted.Store(true)
	}
	return s
}

func (s *Server) configure() {
	options := s.queue.Options()
	s.log.Retain(options.Retention) // first, since the other settings may end messages at once
	s.core.Configure(coreSettings(options.Settings))
	s.core.LimitStream(options.StreamLimits)
	s.log.Deduplicate(options.Deduplication, &s.queue.host.Counters.Duplicates)
}

// Lead serves a replicated queue here, until StopLeading.
func (q *Queue) Lead(core *lazyqueue.Queue, log Log) {
	s := newServer(q, core, &replicatedLog{log, q})
	q.configuring.Lock()
	s.configure()
	old := q.server.Swap(s)
	q.configuring.Unlock()
	if old != nil {
		old.stop()
	}
	s.Start()
	q.Touch()
}

// StopLeading ends the server that Lead has made, if there is one.
func (q *Queue) StopLeading() {
	if s := q.server.Swap(nil); s != nil {
		s.stop()
	}
}

// Start looks for what the queue had to pass on before this server came.
func (s *Server) Start() {
	if s.queue.isHolding || s.core.HasDeadLetters() {
		s.mover.Wake()
	}
}

// Queue returns the queue that is served.
func (s *Server) Queue() *Queue { return s.queue }

// Core returns the queue's messages and consumers. Pass the batches that it fills to Commit.
func (s *Server) Core() *lazyqueue.Queue { return s.core }

// Log returns where the queue's changes go.
func (s *Server) Log() Log { return s.log }

// Context ends when the queue is no longer served by s.
func (s *Server) Context() context.Context { return s.needLifetime().ctx }

func (s *Server) stop() { s.needLifetime().end() }

func (s *Server) needLifetime() *lifetime {
	if s.life.Load() == nil {
		life := new(lifetime)
		life.ctx, life.end = context.WithCancel(context.Background())
		s.life.CompareAndSwap(nil, life)
	}
	return s.life.Load()
}

// arrived follows the commit of messages.
func (s *Server) arrived() {
	if s.queue.isHolding {
		s.mover.Wake()
	}
}

// Publish implements remote.Served.
func (s *Server) Publish(stamp remote.Stamp, messages []codec.Message, done remote.Completion) bool {
	if !s.queue.isHolding {
		return s.log.Publish(stamp, messages, done)
	}
	return s.log.Publish(stamp, messages, func(refused []int, err error) {
		s.arrived()
		done(refused, err)
	})
}

// Commit implements remote.Served.
func (s *Server) Commit(b *store.Batch) { s.log.Commit(b) }

// Flush implements remote.Served.
func (s *Server) Flush(done func(error)) { s.log.Flush(done) }

// AwaitFlush is Flush for a caller that can wait.
func (s *Server) AwaitFlush() error { return await(s.log.Flush) }

// Purge implements remote.Served.
func (s *Server) Purge(done func(error)) int64 {
	count, _ := s.core.Purge()
	s.queue.host.Counters.Drop(Purged, count)
	// The stream becomes durable before the definition says so.
	if s.core.Stream(0, true).Durable() {
		s.log.Flush(done)
	} else {
		done(nil)
	}
	return count
}

// OpenForDelivery implements remote.Served.
func (s *Server) OpenForDelivery() error {
	s.Touch()
	return s.log.OpenForDelivery()
}

// Run implements remote.Served.
func (s *Server) Run(ctx context.Context, request json.RawMessage) (json.RawMessage, error) {
	return s.queue.vhost.Serve(ctx, s, request)
}

// Deduplication implements remote.Served.
func (s *Server) Deduplication() dedup.Stats { return s.log.Deduplication() }

// Touch implements remote.Served.
func (s *Server) Touch() { s.queue.Touch() }

// reattachGrace is how long a consumer whose connection between nodes broke has to come back before
// its auto-delete queue goes.
const reattachGrace = 3 * time.Second

// ConsumerGone implements remote.Served.
func (s *Server) ConsumerGone(left int, lost bool) {
	s.Touch()
	if left > 0 || !s.queue.Definition().AutoDelete {
		return
	}
	var wait time.Duration
	if lost {
		wait = reattachGrace
	}
	time.AfterFunc(wait, func() {
		if !s.IsClosing() { // or the consumer went because somebody is deleting the queue already
			s.queue.DeleteIfUnused()
		}
	})
}
