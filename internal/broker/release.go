package broker

import (
	"errors"

	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/schedule"
	"github.com/stowmq/stowmq/lazyqueue"
)

// releaser routes the messages of a holding queue as they fall due, for as long
// as one service serves it. It implements schedule.Holder.
type releaser struct {
	*service
	broker *Broker
	stream *store.Stream
	route  route
}

// Release returns only when the messages are settled, so one queue that cannot be
// reached holds up all that falls due later. That keeps the order, and the memory bounded.
func (r *releaser) Release(due []schedule.Message) int {
	b := r.broker
	// Bindings that are out of date could make a message unroutable.
	if b.cluster != nil && !b.cluster.InService() || b.store.Err() != nil || !r.enter() {
		return 0
	}
	h, count := r.beginHandover(), 0
	for ; count < len(due) && !h.stage.Full() && r.release(h.stage, &due[count].Message); count++ {
		r.core.Discard(h.settles, due[count].Seq, 1, int64(len(due[count].Body)))
	}
	e := h.finish()
	if r.leave(); e != nil {
		e.complete(r.schedule.Stopped, r.resends)
	}
	b.letLogCatchUp()
	return count
}

// release stages one message, unless its exchange is gone.
func (r *releaser) release(s *Stage, stored *store.Message) bool {
	b, v, exchange, m, result := r.broker, r.queue.vhost, r.queue.Definition().HoldsFor, &s.Message, &r.route
	m.LoadReleased(stored)
	if v.router.RouteFrom(exchange, forRouter(m), result); len(result.Histories) > 0 && !s.hasHistory {
		s.holdHistory()
		v.router.RouteFrom(exchange, forRouter(m), result)
	}
	if !result.Found || r.schedule.Stopped() { // another exchange may have its name by now
		return false
	}
	s.makeRoom(result.Queues, len(m.Body))
	s.passOn(v, m, result, result.Queues, false)
	if len(result.Queues) == 0 {
		b.Counters.lost[lostDelayedUnroutable].Add(1)
		b.warnDelayed.Do(func() {
			b.log.Warn("Delayed message reached no queue when it was due, and was dropped", "vhost", v.name, "exchange", exchange, "routing_key", string(m.Key))
		})
	}
	return true
}

// resends tells whether messages that have missed their queue are worth another try.
func (r *releaser) resends(m miss) bool {
	b := r.broker
	switch {
	case m.err == nil: // only a queue that dead-letters them refuses these
		return false
	case errors.Is(m.err, lazyqueue.ErrDeleted):
		b.Counters.lost[lostDelayedUnroutable].Add(uint64(len(m.messages)))
		return false
	}
	b.warnDelayed.Do(func() {
		b.log.Warn("Delayed messages wait for a queue that cannot be reached", "vhost", r.queue.vhost.name,
			"exchange", r.queue.Definition().HoldsFor, "queue", m.queue.Definition().Name, "error", m.err)
	})
	return true
}

func (r *releaser) Replace(sorted []store.Message, originals []schedule.Span) bool {
	if !r.enter() {
		return false
	}
	var batch store.Batch
	for _, span := range originals {
		r.core.Discard(&batch, span.First, span.Count, span.BodyBytes)
	}
	if r.leader != nil {
		done := make(chan error, 1)
		r.leader.Replace(sorted, &batch, func(err error) { done <- err })
		return <-done == nil
	}
	target := []*store.Stream{r.stream}
	for i := range sorted {
		batch.Append(target, &sorted[i])
	}
	ticket := r.broker.store.Commit(&batch)
	r.core.Arrived(lazyqueue.Amount{})
	r.leave()
	return r.broker.wait(ticket) == nil
}

func (r *releaser) Unreadable(seq uint64, err error) bool { return r.core.SkipUnreadable(seq, err) }

// enter keeps a plain queue from becoming replicated until leave, and returns
// false if it has already.
func (r *releaser) enter() bool { return r.leader != nil || r.queue.enter() != nil }

func (r *releaser) leave() {
	if r.leader == nil {
		r.queue.leave()
	}
}
