package broker

import (
	"context"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// forecast follows messages past the moment of a change: to the queues that their dead
// letters reach, and to the time when a new TTL or expiry takes them.
type forecast struct {
	broker *Broker
	plan   *topology.Plan
	// arrivals are the dead letters that each queue has been found to get so far, by its id.
	arrivals map[uint64]lazyqueue.Amount
}

var horizon = preview.Horizon.Milliseconds()

// questionAhead asks what some options remove within the horizon, and where that goes.
func questionAhead(o *policy.QueueOptions) *excessQuestion {
	question := &excessQuestion{Settings: o.Settings}
	if o.MessageTTL != policy.Unset {
		question.MessageTTL = max(o.MessageTTL-horizon, 0)
	}
	if o.DeadLetter && !o.HoldDeadLetters {
		question.Death = &message.Death{Exchange: o.DeadLetterExchange, Key: o.DeadLetterKey, HasKey: o.HasDeadLetterKey}
	}
	return question
}

// kept returns how many of the messages that a queue with some options removes live on as dead letters.
func (f *forecast) kept(ctx context.Context, source *policy.QueueOptions, removed excess) (kept int64) {
	if holdsDeadLetters(source) {
		return removed.Count
	}
	for _, id := range slices.Sorted(maps.Keys(removed.Routed)) {
		if q := f.broker.QueueByID(id); q != nil {
			kept += f.keptBy(ctx, q, source, removed.Routed[id])
		}
	}
	if kept > 0 && kept == removed.Count-removed.Unread { // all that were read are kept, so the rest are likely to be
		kept = removed.Count
	}
	return kept
}

// keptBy returns by how many messages a queue grows that gets some dead letters. A policy for a
// whole vhost limits the dead-letter queue too.
func (f *forecast) keptBy(ctx context.Context, q *queue.Queue, source *policy.QueueOptions, arriving lazyqueue.Amount) int64 {
	def := f.plan.Current(q.Definition())
	if def == nil {
		return 0
	}
	if def.IsHolding() {
		return arriving.Count
	}
	options := optionsUnder(policiesAfter(f.plan, def.VHost), def)
	// What goes on to another exchange is followed no further. What goes back to the same one is dropped as a cycle.
	passesOn := options.DeadLetter && options.Overflow != policy.RejectPublish && !sharesDeadLetterTarget(options, source)
	switch {
	case isSoon(options.Expires):
		return 0
	case passesOn:
		return arriving.Count
	case isSoon(options.MessageTTL):
		return 0
	}
	f.broker.RefreshStats(ctx, []*queue.Queue{q})
	has, earlier, kept := q.Stats().Ready, f.arrivals[def.ID], arriving.Count
	if options.MaxLength != policy.Unset {
		kept = min(kept, options.MaxLength-has.Count-earlier.Count)
	}
	if room := options.MaxBytes - has.Bytes - earlier.Bytes; options.MaxBytes != policy.Unset && room < arriving.Bytes {
		kept = min(kept, room/max(arriving.Bytes/arriving.Count, 1))
	}
	f.arrivals[def.ID] = lazyqueue.Amount{Count: earlier.Count + arriving.Count, Bytes: earlier.Bytes + arriving.Bytes}
	return max(kept, 0)
}

func isSoon(milliseconds int64) bool { return milliseconds != policy.Unset && milliseconds <= horizon }

// addLaterLosses completes the cost of an altered queue, which has what the change removes at once.
func (f *forecast) addLaterLosses(cost *preview.QueueCost, stats *lazyqueue.Stats) {
	now, next := cost.Old, cost.New
	left := stats.Total().Count - cost.Lost - cost.DeadLettered
	if isLower(next.Expires, now.Expires) && stats.Consumers == 0 {
		cost.Effect = preview.Expires
	}
	switch def := f.plan.Current(cost.Queue); {
	case cost.Effect == preview.Expires && isSoon(next.Expires):
		loseAll(cost, stats)
	case isLower(next.Expires, now.Expires), isLower(next.MessageTTL, now.MessageTTL), divertsExpired(next, now), cost.Queue.Durable && !def.Durable:
		cost.AtRisk = max(left, 0)
	case keepsShorter(next.StreamLimits, now.StreamLimits):
		cost.AtRisk = max(stats.Ready.Count-cost.Lost, 0)
	case isShorter(&next.Settings, &now.Settings):
		// Those that wait for a retry count against the limit once they are ready.
		cost.AtRisk = stats.Waiting.Count
		if next.MaxBytes == policy.Unset {
			cost.AtRisk = max(min(cost.AtRisk, stats.Ready.Count+stats.Waiting.Count-next.MaxLength), 0)
		}
	case isLower(next.DeliveryLimit, now.DeliveryLimit):
		cost.AtRisk = stats.Waiting.Count
	}
}
