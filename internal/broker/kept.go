package broker

import (
	"context"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/lazyqueue"
)

// This file counts the losses among messages that are kept by age and size: those of a stream
// queue, and those that another queue retains.

// keepsLess tells whether new limits let go of something that the present ones keep.
func keepsLess(next, now retention.Limits) bool {
	return keepsShorter(next, now) || next.Bytes != 0 && (now.Bytes == 0 || next.Bytes < now.Bytes)
}

func keepsShorter(next, now retention.Limits) bool {
	return next.Age != 0 && (now.Age == 0 || next.Age < now.Age)
}

// countKeptExcess answers a request.KeptBeyond, in time for a partial count to reach the node that has asked.
func countKeptExcess(ctx context.Context, s *queue.Server, limits retention.Limits) excess {
	ctx, cancel := context.WithTimeout(ctx, countingLimit/2)
	defer cancel()
	countBeyond := s.RetainedExcess
	if s.Queue().Definition().IsStream() {
		countBeyond = s.StreamExcess
	}
	count, err := countBeyond(ctx, limits)
	return excess{Count: count, IsPartial: err != nil}
}

// keptBeyond returns how many kept messages are beyond some limits, and notes in cost if there may be more.
func (c *counter) keptBeyond(ctx context.Context, q *queue.Queue, limits retention.Limits, cost *preview.QueueCost) int64 {
	r, err := c.ask(ctx, q, request{KeptBeyond: &limits})
	cost.MayBeMore = cost.MayBeMore || err != nil || r.Excess.IsPartial
	return r.Excess.Count
}

// ahead returns limits that let go now of what a shorter age lets go of within a forecast's horizon.
func (c *counter) ahead(next, now retention.Limits) retention.Limits {
	if c.forecast != nil && keepsShorter(next, now) {
		next.Age = max(next.Age-preview.Horizon, time.Nanosecond)
	}
	return next
}

// countStream adds what the new limits of an altered stream queue drop.
func (c *counter) countStream(ctx context.Context, q *queue.Queue, stats *lazyqueue.Stats, cost *preview.QueueCost) {
	next, now := cost.New.StreamLimits, cost.Old.StreamLimits
	if stats.Ready.Count > 0 && keepsLess(next, now) {
		cost.Lost = c.keptBeyond(ctx, q, c.ahead(next, now), cost)
	}
}

// countRetained adds the retained messages that an altered queue forgets. Without limits it retains none.
func (c *counter) countRetained(ctx context.Context, q *queue.Queue, stats *lazyqueue.Stats, cost *preview.QueueCost) {
	switch next, now := cost.New.Retention, cost.Old.Retention; {
	case !now.IsSet():
	case !next.IsSet():
		cost.RetainedLost, cost.MayBeMore = stats.Retained.Count, cost.MayBeMore || !q.Available()
	case keepsLess(next, now) && (stats.Retained.Count > 0 || !q.Available()):
		cost.RetainedLost = c.keptBeyond(ctx, q, c.ahead(next, now), cost)
	}
}

// countDisplaced adds the retained messages that must make room for those of a purge.
func (c *counter) countDisplaced(ctx context.Context, q *queue.Queue, stats *lazyqueue.Stats, cost *preview.QueueCost) {
	limits := q.Options().Retention
	room := limits.Bytes - retention.Size(uint64(cost.Lost), stats.Ready.Bytes+stats.Waiting.Bytes)
	switch {
	case limits.Bytes == 0 || cost.Lost == 0 || stats.Retained.Count == 0:
	case room <= 0:
		cost.RetainedLost = stats.Retained.Count
	default:
		cost.RetainedLost = c.keptBeyond(ctx, q, retention.Limits{Bytes: room}, cost)
	}
}
