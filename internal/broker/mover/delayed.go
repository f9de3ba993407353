package mover

import (
	"context"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/schedule"
	"github.com/stowmq/stowmq/lazyqueue"
)

// maxDelayedInLines is how many due messages of one exchange may wait for their queues.
// Each takes memory, and leaves a hole in the holding queue.
const maxDelayedInLines = 500_000

// delayed is the job of routing a holding queue's messages as they fall due. Its
// schedule says when that is, so it is also the schedule.Holder and the queue.Mover.
type delayed struct {
	mover    *mover
	table    *routing.Table
	schedule *schedule.Schedule
	core     *lazyqueue.Queue
	def      *topology.Queue
}

func newDelayed(p *Pool, source *queue.Server, table *routing.Table) *delayed {
	j := &delayed{table: table, core: source.Core(), def: source.Queue().Definition()}
	j.mover = newMover(p, source, j)
	j.schedule = p.schedules.New(j.core.Stream(0, true), j)
	context.AfterFunc(source.Context(), j.schedule.Stop)
	return j
}

// Wake implements queue.Mover.
func (j *delayed) Wake() {
	if j.mover.ctx.Err() == nil {
		j.schedule.Wake()
	}
}

// Await implements queue.Mover. What is not released by the next start is released then.
func (j *delayed) Await() { j.schedule.Stop() }

// Finish implements queue.Mover.
func (j *delayed) Finish() { j.schedule.Stop() }

// Release implements schedule.Holder.
func (j *delayed) Release(due []schedule.Message) int {
	m := j.mover
	m.mu.Lock()
	isCrowded := m.inLines+len(m.unrouted) >= maxDelayedInLines
	m.mu.Unlock()
	// Bindings that are out of date could make a message unroutable.
	if isCrowded || !receive(m.ctx, m.pool.started) || !m.pool.Host.HasQuorum() || m.pool.Host.Store.Err() != nil {
		return 0
	}
	copies := make([]messageCopy, 0, len(due))
	for i := range due {
		item := original{Ref: lazyqueue.Place{Seq: due[i].Seq}.Ref(len(due[i].Body))}
		if _, err := j.core.Withdraw(item.Ref); err != nil {
			return 0
		}
		copies = append(copies, released(item, &due[i].Message))
	}
	m.send(copies, func() {})
	return len(due)
}

func released(item original, stored *codec.Message) messageCopy {
	c := messageCopy{original: item, Message: new(message.Message)}
	c.Message.LoadReleased(stored)
	return c
}

// Replace implements schedule.Holder.
func (j *delayed) Replace(sorted []codec.Message, originals []schedule.Span) bool {
	var settles store.Batch
	for _, span := range originals {
		j.core.Discard(&settles, span.First, span.Count, span.BodyBytes)
	}
	done := make(chan error, 1)
	j.mover.source.Log().Replace(sorted, &settles, func(err error) { done <- err })
	return <-done == nil
}

// Unreadable implements schedule.Holder.
func (j *delayed) Unreadable(seq uint64, err error) bool { return j.core.SkipUnreadable(seq, err) }

// Next has nothing, since the schedule brings the originals.
func (*delayed) Next() []original { return nil }

func (*delayed) Copy(item original, stored *codec.Message) messageCopy {
	return released(item, new(stored.Clone()))
}

func (j *delayed) Route(b *queue.Batch, c *messageCopy, r *routing.Route) ([]*queue.Queue, *routing.Table) {
	j.table.FindFrom(b, j.def.HoldsFor, c.Message, r)
	// The server stops before its exchange is deleted, so that is what the route began at.
	// Otherwise another exchange may have its name by now.
	if j.mover.ctx.Err() != nil {
		return nil, nil
	}
	return r.Queues, j.table
}

// Limit lets them past a length limit all the same: see queue.Gate.Admit.
func (*delayed) Limit() queue.Limit { return queue.Refuse }

func (j *delayed) Decide(result queue.Result) decision {
	// Those of a deleted exchange are counted with its holding queue.
	if result == queue.Unknown || result == queue.Unroutable && j.mover.ctx.Err() != nil {
		return retryLater
	}
	return settleOriginal
}

func (j *delayed) Hold(_ *store.Batch, _ []original, target *queue.Queue) {
	p := j.mover.pool
	if target != nil {
		p.warnDelayed.Do(func() {
			p.Logger.Warn("Delayed messages wait for a queue that cannot be reached",
				"vhost", j.def.VHost, "exchange", j.def.HoldsFor, "queue", target.Definition().Name)
		})
	}
}

func (j *delayed) End(b *store.Batch, c *messageCopy, result queue.Result) {
	p := j.mover.pool
	if result == queue.Unroutable {
		p.Host.Counters.Drop(queue.DelayedUnroutable, 1)
		p.warnDelayed.Do(func() {
			log := p.Logger.With("vhost", j.def.VHost, "exchange", j.def.HoldsFor)
			if c.Message != nil {
				log = log.With("routing_key", string(c.Message.Key))
			}
			log.Warn("Delayed message reached no queue when it was due, and was dropped")
		})
	}
	j.core.Answer(b, nil, lazyqueue.Remove, []lazyqueue.Ref{c.Ref})
}

func (j *delayed) Skip(b *store.Batch, item original, err error) {
	j.core.Answer(b, nil, lazyqueue.Restore, []lazyqueue.Ref{item.Ref})
	j.core.SkipUnreadable(item.Ref.Place().Seq, err)
}
