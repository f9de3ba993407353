package broker

import (
	"bytes"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/internal/store/schedule"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Leader is a replicated queue for as long as this node leads it. Its methods
// are as those of remote.Served.
type Leader interface {
	Core() *lazyqueue.Queue
	Publish(messages []store.Message, done remote.Completion) (taken bool)
	// Replace publishes messages and commits a batch as one atomic group.
	Replace(messages []store.Message, b *store.Batch, done func(error))
	Commit(*store.Batch)
	Flush(done func(error))
	OpenForDelivery() error
	Deduplication() dedup.Stats
	// Deduplicate applies settings, and has duplicates added to total.
	Deduplicate(s dedup.Settings, total *atomic.Uint64)
}

// service is a queue while this broker serves it with one core. It implements
// remote.Served.
type service struct {
	queue *Queue
	core  *lazyqueue.Queue
	// A plain queue lies in streams that only this broker writes. A replicated
	// one has a leader instead.
	streams []*store.Stream
	leader  Leader
	// schedule is nil unless it is a holding queue.
	schedule *schedule.Schedule
	// retired is set once the core has stopped in order that the queue be deleted.
	retired atomic.Bool
}

// enter returns the service of a plain queue, whose streams may be written
// until leave. It returns nil for any other queue.
func (q *Queue) enter() *service {
	if q.proxy == nil {
		return q.service.Load()
	}
	q.writers.Add(1)
	if s := q.service.Load(); s != nil && s.leader == nil {
		return s
	}
	q.writers.Add(-1)
	return nil
}

func (q *Queue) leave() {
	if q.proxy != nil {
		q.writers.Add(-1)
	}
}

// Surrender ends a plain queue's service, so that it can become replicated. It
// returns its streams, which nothing writes any more, or nil if it has none
// here. Committing b makes them the caller's.
func (q *Queue) Surrender(b *store.Batch) []*store.Stream {
	s := q.service.Load()
	if s == nil || s.leader != nil || !q.service.CompareAndSwap(s, nil) {
		return nil
	}
	s.stopSchedule()
	_, _ = s.core.Retire(false, false) // fails only if it is being deleted
	// A writer is a stage that is being filled, which waits for the disk at most.
	for q.writers.Load() > 0 {
		time.Sleep(time.Millisecond)
	}
	q.closeIDs()
	b.Delete(streamsPrefix + q.Definition().Key())
	return s.streams
}

// Owner returns the owner for a core that is to serve the queue.
func (q *Queue) Owner() lazyqueue.Owner { return (*queueOwner)(q) }

// Lead serves a replicated queue here, or no longer if leader is nil.
func (q *Queue) Lead(leader Leader) {
	if leader == nil {
		q.service.Swap(nil).stopSchedule()
		return
	}
	s := (&service{queue: q, core: leader.Core(), leader: leader}).withSchedule()
	q.configuring.Lock()
	s.core.Configure(coreSettings(q.Options().Settings))
	s.deduplicate(q.Options().Deduplication)
	q.service.Swap(s).stopSchedule()
	q.configuring.Unlock()
	s.wakeSchedule()
	q.touch()
	q.Owner().Dying() // in case some died before they could be found
}

// Served returns the queue if it is served here.
func (q *Queue) Served() (remote.Served, bool) {
	s := q.service.Load()
	return s, s != nil
}

func (s *service) Core() *lazyqueue.Queue { return s.core }

func (s *service) Touch() { s.queue.touch() }

// Retire has the queue deleted even if the node that asked is lost before it
// can. That ends with this service: the next one may confirm more messages.
func (s *service) Retire(ifUnused, ifEmpty bool) (int64, error) {
	count, err := s.core.Retire(ifUnused, ifEmpty)
	if err == nil {
		s.retired.Store(true)
	}
	return count, err
}

func (q *Queue) isRetired() bool {
	s := q.service.Load()
	return s != nil && s.retired.Load()
}

func (s *service) Publish(messages []store.Message, done remote.Completion) bool {
	if s.leader != nil {
		return s.leader.Publish(messages, s.mindRefusals(messages, s.mindSchedule(done)))
	}
	plain := s.queue.enter()
	if plain == nil {
		return false
	}
	defer s.queue.leave()
	plain.store(messages, done)
	return true
}

// store puts a whole batch in a plain queue that has been entered, even if that
// is surrendered meanwhile: a part that was forwarded could be overtaken.
func (s *service) store(messages []store.Message, done remote.Completion) {
	target := []*Queue{s.queue}
	s.queue.vhost.broker.takeIn(messages, done, func(stage *Stage) Outcome {
		stage.entered = s
		stage.makeRoom(target, len(stage.Message.Body))
		outcome, _ := stage.enqueue(&stage.Message, target, false)
		return outcome
	})
}

// mindRefusals has what a leader refuses counted, and dead-lettered if the
// queue asks for that.
func (s *service) mindRefusals(messages []store.Message, done remote.Completion) remote.Completion {
	if !s.core.Gated() {
		return done
	}
	q, b := s.queue, s.queue.vhost.broker
	var kept []store.Message
	if q.deadLettersRefusals() {
		for _, m := range messages {
			kept = append(kept, store.Message{Route: bytes.Clone(m.Route), Props: bytes.Clone(m.Props), Body: bytes.Clone(m.Body), TTL: m.TTL})
		}
	}
	return func(refused []int, err error) {
		b.Counters.Refused.Add(uint64(len(refused)))
		if len(refused) == 0 || kept == nil {
			done(refused, err)
			return
		}
		go func() {
			stage := b.NewStage()
			for _, i := range refused {
				stage.Message.Load(&kept[i])
				stage.deadLetter(q, &stage.Message, lazyqueue.Overflowed, false)
			}
			receipt := stage.Receipt()
			stage.Finish()
			receipt.Wait()
			done(refused, err)
		}()
	}
}

func (s *service) Commit(b *store.Batch) {
	if s.leader != nil {
		s.leader.Commit(b)
		return
	}
	if s.queue.enter() == nil {
		*b = store.Batch{} // the streams are a replica's now, which delivers these again
		return
	}
	s.queue.vhost.broker.store.Commit(b)
	s.queue.leave()
}

func (s *service) Flush(done func(error)) {
	if s.leader != nil {
		s.leader.Flush(done)
		return
	}
	b := s.queue.vhost.broker
	b.whenDurable(b.store.Flush(), func(err error) {
		if err == nil {
			err = b.store.Err() // a failed store ignores commits
		}
		done(err)
	})
}

func (s *service) awaitFlush() error {
	flushed := make(chan error, 1)
	s.Flush(func(err error) { flushed <- err })
	return <-flushed
}

func (s *service) Purge(done func(error)) int64 {
	count, ticket := s.core.Purge()
	if s.leader != nil {
		s.leader.Flush(done)
	} else {
		s.queue.vhost.broker.whenDurable(ticket, done)
	}
	return count
}

func (s *service) OpenForDelivery() error {
	if s.queue.touch(); s.leader != nil {
		return s.leader.OpenForDelivery()
	}
	if s.queue.enter() == nil {
		return lazyqueue.ErrDeleted
	}
	ticket := s.core.AnnounceReader()
	s.queue.leave()
	return s.queue.vhost.broker.wait(ticket)
}

// reattachGrace is how long a consumer whose link broke has to come back before
// its auto-delete queue goes.
const reattachGrace = 3 * time.Second

func (s *service) ConsumerGone(left int, lost bool) {
	q := s.queue
	if q.touch(); left > 0 || !q.Definition().AutoDelete {
		return
	}
	var wait time.Duration
	if lost {
		wait = reattachGrace
	}
	time.AfterFunc(wait, q.tidy)
}

// callback is a store.Waiter.
type callback struct{ call func() }

func (c *callback) Wake() { c.call() }

// whenDurable calls done, which must not block, with what wait would return.
func (b *Broker) whenDurable(ticket store.Ticket, done func(error)) {
	b.store.Notify(ticket, &callback{func() {
		if b.store.Durable() >= ticket {
			done(nil)
		} else {
			done(StorageFailure(b.store.Err()))
		}
	}})
}
