package broker

import (
	"context"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// countingLimit is how long a change may wait for its losses to be counted.
const countingLimit = 2 * time.Second

// threat is a live queue that a plan may take messages from.
type threat struct {
	queue *queue.Queue
	// next is what the queue's options would be. It is nil if the queue would be deleted.
	next *policy.QueueOptions
}

// Losses returns the messages that a plan would remove if it were carried out now: by
// deleting queues, and by giving them a shorter length limit or TTL. It changes nothing,
// and may wait for other nodes and for the disk.
func (b *Broker) Losses(ctx context.Context, plan *topology.Plan) []event.Loss {
	threats := b.threats(plan)
	if len(threats) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, countingLimit)
	defer cancel()
	queues := make([]*queue.Queue, len(threats))
	for i, t := range threats {
		queues[i] = t.queue
	}
	b.RefreshStats(ctx, queues)
	var losses []event.Loss
	for _, t := range threats {
		if l := b.count(ctx, t); l.Messages > 0 || l.MayBeMore {
			losses = append(losses, l)
		}
	}
	return losses
}

func (b *Broker) count(ctx context.Context, t threat) event.Loss {
	q, stats := t.queue, t.queue.Stats()
	loss := event.Loss{Queue: q.Definition(), MayBeMore: !q.Available()}
	if t.next == nil {
		loss.Messages = stats.Total().Count + stats.Dying
		return loss
	}
	loss.Policies = []string{t.next.Policy, t.next.Operator, q.Options().Policy, q.Options().Operator}
	if stats.Ready.Count > 0 {
		r, err := b.ask(ctx, q, request{Excess: &t.next.Settings})
		loss.Messages, loss.MayBeMore = r.Excess.Count, err != nil || r.Excess.IsPartial
	}
	return loss
}

// excess is the answer to a request.Excess.
type excess struct {
	Count     int64
	IsPartial bool
}

// countExcess stops in time for the part that it has counted to reach the node that has asked.
func countExcess(ctx context.Context, s *queue.Server, settings policy.Settings) excess {
	ctx, cancel := context.WithTimeout(ctx, countingLimit/2)
	defer cancel()
	count, err := s.Excess(ctx, settings)
	return excess{count, err != nil}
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

func (b *Broker) threats(plan *topology.Plan) (threats []threat) {
	var ruled []string // the vhosts whose policies change
	var altered []*topology.Queue
	for _, c := range plan.Changes {
		switch r := c.Subject().(type) {
		case *topology.Policy:
			if !slices.Contains(ruled, r.VHost) {
				ruled = append(ruled, r.VHost)
			}
		case *topology.Queue:
			if changesRules(c) {
				altered = append(altered, r)
			} else if c.New == nil {
				if q := b.QueueByID(r.ID); q != nil {
					threats = append(threats, threat{queue: q})
				}
			}
		}
	}
	for _, def := range altered {
		if !slices.Contains(ruled, def.VHost) {
			threats = append(threats, b.tightened(plan, def.VHost, def)...)
		}
	}
	for _, vhost := range ruled {
		threats = append(threats, b.tightened(plan, vhost, slices.Collect(plan.Queues(vhost))...)...)
	}
	return threats
}

// tightened returns those of a vhost's queues to which a plan gives a stricter limit.
func (b *Broker) tightened(plan *topology.Plan, vhost string, defs ...*topology.Queue) (threats []threat) {
	policies := plan.PolicySet(vhost, func(string, error) {}) // applying the plan tells of those
	for _, def := range defs {
		q := b.QueueByID(def.ID)
		if q == nil {
			continue
		}
		next := policy.ForQueue(def.Type, def.Arguments.Table(), policies.Applied(def.Type, def.Name))
		if isStricter(&next.Settings, &q.Options().Settings) {
			threats = append(threats, threat{q, next})
		}
	}
	return threats
}

func isStricter(next, now *policy.Settings) bool {
	isLower := func(next, now int64) bool { return next != policy.Unset && (now == policy.Unset || next < now) }
	length, bytes := now.MaxLength, now.MaxBytes
	if now.Overflow != policy.DropHead { // such a queue may be over its limit
		length, bytes = policy.Unset, policy.Unset
	}
	return isLower(next.MessageTTL, now.MessageTTL) ||
		next.Overflow == policy.DropHead && (isLower(next.MaxLength, length) || isLower(next.MaxBytes, bytes))
}
