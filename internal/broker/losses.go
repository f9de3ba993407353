package broker

import (
	"context"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// countingLimit is how long a change may wait for its losses to be counted.
const countingLimit = 2 * time.Second

// affectedQueue is a live queue that an action does something to.
type affectedQueue struct {
	queue  *queue.Queue
	effect preview.Effect
	// next is what the options of an altered queue would be.
	next *policy.QueueOptions
}

// Losses returns the messages that a plan would remove if it were carried out now: by
// deleting queues, and by giving them stricter options. It changes nothing,
// and may wait for other nodes and for the disk.
func (b *Broker) Losses(ctx context.Context, plan *topology.Plan) []event.Loss {
	affected := b.affectedQueues(plan, removesAtOnce)
	if len(affected) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, countingLimit)
	defer cancel()
	var losses []event.Loss
	for _, c := range (&counter{Broker: b}).countAll(ctx, affected) {
		l := event.Loss{Queue: c.Queue, Messages: c.Lost, MayBeMore: c.MayBeMore}
		if c.New != nil {
			l.Policies = []string{c.New.Policy, c.New.Operator, c.Old.Policy, c.Old.Operator}
		}
		if l.Messages > 0 || l.MayBeMore {
			losses = append(losses, l)
		}
	}
	return losses
}

// counter counts what an action takes from queues. Unless it has a forecast, it counts as
// lost all that would leave them at once, which is what an event says.
type counter struct {
	*Broker
	forecast *forecast
}

func (c *counter) countAll(ctx context.Context, affected []affectedQueue) []preview.QueueCost {
	queues := make([]*queue.Queue, len(affected))
	for i, a := range affected {
		queues[i] = a.queue
	}
	c.RefreshStats(ctx, queues)
	costs := make([]preview.QueueCost, len(affected))
	for i, a := range affected {
		costs[i] = c.count(ctx, a)
	}
	return costs
}

func (c *counter) count(ctx context.Context, a affectedQueue) preview.QueueCost {
	q, stats := a.queue, a.queue.Stats()
	cost := preview.QueueCost{Queue: q.Definition(), Effect: a.effect}
	cost.MayBeMore = !q.Available()
	switch a.effect {
	case preview.Deleted:
		loseAll(&cost, &stats)
		cost.ConsumersCutOff = int64(stats.Consumers)
	case preview.Purged:
		cost.Lost, cost.Waiting = stats.Ready.Count+stats.Waiting.Count, stats.Waiting.Count
		cost.Retains = q.Options().Retention.IsSet()
		c.countDisplaced(ctx, q, &stats, &cost)
	default:
		cost.Old, cost.New, cost.Retains = q.Options(), a.next, a.next.Retention.IsSet()
		cost.MayBeMore = cost.MayBeMore && mayRemove(cost.New, cost.Old)
		if dropsHeldDeadLetters(cost.New, cost.Old) {
			cost.Lost, cost.HeldDeadLetters = stats.DeadLetters.Count, stats.DeadLetters.Count
		}
		if stats.Ready.Count > 0 && isStricter(&cost.New.Settings, &cost.Old.Settings) {
			c.countExcessOf(ctx, q, &cost)
		}
		c.countStream(ctx, q, &stats, &cost)
		if c.forecast != nil {
			c.countRetained(ctx, q, &stats, &cost)
			c.forecast.addLaterLosses(&cost, &stats)
		}
	}
	return cost
}

func (c *counter) countExcessOf(ctx context.Context, q *queue.Queue, cost *preview.QueueCost) {
	question := &excessQuestion{Settings: cost.New.Settings}
	if c.forecast != nil {
		question = questionAhead(cost.New)
	}
	r, err := c.ask(ctx, q, request{Excess: question})
	cost.Lost += r.Excess.Count
	cost.MayBeMore = err != nil || r.Excess.IsPartial
	if c.forecast != nil {
		cost.DeadLettered = c.forecast.kept(ctx, cost.New, r.Excess)
		cost.Lost -= cost.DeadLettered
	}
}

func loseAll(cost *preview.QueueCost, stats *lazyqueue.Stats) {
	cost.Lost, cost.DeadLettered, cost.AtRisk = stats.Total().Count+stats.Dying, 0, 0
	cost.RetainedLost, cost.Retains = stats.Retained.Count, false
	if cost.Queue.IsStream() { // whose messages stay ready while they are delivered
		cost.Lost = stats.Ready.Count
		return
	}
	cost.Unacked, cost.Waiting, cost.HeldDeadLetters = stats.Held.Count, stats.Waiting.Count, stats.DeadLetters.Count
}

// changesRules tells whether a change can give a queue other options.
func changesRules(c topology.Change) bool {
	switch r := c.Subject().(type) {
	case *topology.Policy:
		return true
	case *topology.Queue:
		old, existed := c.Old.(*topology.Queue)
		return existed && !old.Arguments.Table().Equal(r.Arguments.Table())
	}
	return false
}

// affectedQueues returns the queues that a plan deletes, and those that it alters in a way that matters.
func (b *Broker) affectedQueues(plan *topology.Plan, matters func(next *topology.Queue, options *policy.QueueOptions, q *queue.Queue) bool) (affected []affectedQueue) {
	var ruled []string // the vhosts whose policies change
	var altered []*topology.Queue
	for _, c := range plan.Changes {
		switch r := c.Subject().(type) {
		case *topology.Policy:
			if !slices.Contains(ruled, r.VHost) {
				ruled = append(ruled, r.VHost)
			}
		case *topology.Queue:
			switch old, existed := c.Old.(*topology.Queue); {
			case c.New == nil:
				if q := b.QueueByID(r.ID); q != nil {
					affected = append(affected, affectedQueue{queue: q, effect: preview.Deleted})
				}
			case changesRules(c), existed && old.Durable != r.Durable && !r.IsHolding():
				altered = append(altered, r)
			}
		}
	}
	consider := func(vhost string, defs ...*topology.Queue) {
		policies := policiesAfter(plan, vhost)
		for _, def := range defs {
			if q := b.QueueByID(def.ID); q != nil {
				if next := optionsUnder(policies, def); matters(def, next, q) {
					affected = append(affected, affectedQueue{q, preview.Altered, next})
				}
			}
		}
	}
	for _, def := range altered {
		if !slices.Contains(ruled, def.VHost) {
			consider(def.VHost, def)
		}
	}
	for _, vhost := range ruled {
		consider(vhost, slices.Collect(plan.Queues(vhost))...)
	}
	return affected
}

func policiesAfter(plan *topology.Plan, vhost string) *topology.PolicySet {
	return plan.PolicySet(vhost, func(string, error) {}) // applying the plan tells of those
}

func optionsUnder(policies *topology.PolicySet, def *topology.Queue) *policy.QueueOptions {
	return policy.ForQueue(def.Type, def.Arguments.Table(), policies.Applied(def.Type, def.Name))
}

func removesAtOnce(_ *topology.Queue, next *policy.QueueOptions, q *queue.Queue) bool {
	return isTighter(next, q.Options())
}

// isTighter tells whether new options may remove messages as soon as they apply.
func isTighter(next, now *policy.QueueOptions) bool {
	return isStricter(&next.Settings, &now.Settings) || dropsHeldDeadLetters(next, now) || keepsLess(next.StreamLimits, now.StreamLimits)
}

// mayRemove tells whether new options remove messages that the present ones keep, at once or later.
func mayRemove(next, now *policy.QueueOptions) bool {
	return isTighter(next, now) || isLower(next.Expires, now.Expires) || isLower(next.DeliveryLimit, now.DeliveryLimit) ||
		divertsExpired(next, now)
}

// divertsExpired tells whether messages that a TTL would have dead-lettered go elsewhere, or nowhere.
func divertsExpired(next, now *policy.QueueOptions) bool {
	return next.MessageTTL != policy.Unset && now.DeadLetter && (!next.DeadLetter || !sharesDeadLetterTarget(next, now))
}

func sharesDeadLetterTarget(a, b *policy.QueueOptions) bool {
	return a.DeadLetterExchange == b.DeadLetterExchange && a.HasDeadLetterKey == b.HasDeadLetterKey && a.DeadLetterKey == b.DeadLetterKey
}

func isLower(next, now int64) bool {
	return next != policy.Unset && (now == policy.Unset || next < now)
}

func isStricter(next, now *policy.Settings) bool {
	return isLower(next.MessageTTL, now.MessageTTL) || isShorter(next, now)
}

func isShorter(next, now *policy.Settings) bool {
	length, bytes := now.MaxLength, now.MaxBytes
	if now.Overflow != policy.DropHead { // such a queue may be over its limit
		length, bytes = policy.Unset, policy.Unset
	}
	return next.Overflow == policy.DropHead && (isLower(next.MaxLength, length) || isLower(next.MaxBytes, bytes))
}

func dropsHeldDeadLetters(next, now *policy.QueueOptions) bool {
	return holdsDeadLetters(now) && !holdsDeadLetters(next)
}

func holdsDeadLetters(o *policy.QueueOptions) bool { return o.DeadLetter && o.HoldDeadLetters }
