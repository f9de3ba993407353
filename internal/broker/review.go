package broker

import (
	"context"
	"errors"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	// reviewLimit is how long the messages of one review may be counted for.
	reviewLimit = 5 * time.Second
	// maxReviews is how often a change is reviewed while others keep changing its objects.
	maxReviews = 3
)

// Review is shown what an action would cost before any of it is done. A dry run is one that never approves.
type Review struct {
	// Approve stops the action by returning an error, which is then the action's.
	Approve func(*preview.Cost) error
	// Clients returns what Broker.Clients says on every node, and the nodes that have not answered.
	Clients func(ClientFilter) (clients []ClientInfo, silent []string)
}

// SubmitTo has the client's changes, deletions and purges reviewed. It must come before any of them.
func (c *Client) SubmitTo(r *Review) { c.review = r }

var errPlanDiffers = errors.New("the plan is not the one that was reviewed")

// ChangeReviewed is Change, once a review has approved. That may be nil.
func (b *Broker) ChangeReviewed(by event.Actor, r *Review, build func(*topology.Plan) error) error {
	if r == nil {
		return b.Change(by, build)
	}
	for range maxReviews {
		reviewed, err := b.reviewPlan(r, build)
		if err != nil {
			return err
		}
		// Counting takes too long to hold up other changes. One of them may meanwhile delete the
		// user that this is to edit, and the same build would then bring that user back.
		fingerprint := preview.Fingerprint(reviewed)
		err = b.Change(by, func(plan *topology.Plan) error {
			err := build(plan)
			if err == nil && preview.Fingerprint(plan) != fingerprint {
				return errPlanDiffers
			}
			return err
		})
		if !errors.Is(err, errPlanDiffers) {
			return err
		}
	}
	return amqp.Errorf(amqp.PreconditionFailed, "others keep changing the same definitions")
}

func (b *Broker) reviewPlan(r *Review, build func(*topology.Plan) error) (*topology.Plan, error) {
	if b.cluster != nil && b.HasQuorum() {
		if err := b.CatchUp(); err != nil {
			return nil, err
		}
	}
	before, plan := b.draft()
	if err := build(plan); err != nil {
		return nil, err
	}
	return plan, b.submit(r, before, plan, b.affectedQueues(plan, isAffected), nil)
}

func isAffected(next *topology.Queue, options *policy.QueueOptions, q *queue.Queue) bool {
	def, now := q.Definition(), q.Options()
	return next.Durable != def.Durable || !next.Arguments.Table().Equal(def.Arguments.Table()) ||
		options.Policy != now.Policy || options.Operator != now.Operator || !options.Definition.Equal(now.Definition)
}

// submit counts the cost of an action, which closes the clients with some ids beside what its plan does.
func (b *Broker) submit(r *Review, before *topology.State, plan *topology.Plan, affected []affectedQueue, closed []uint64) error {
	ctx, cancel := context.WithTimeout(context.Background(), reviewLimit)
	defer cancel()
	c := counter{b, &forecast{b, plan, make(map[uint64]lazyqueue.Amount)}}
	cost := &preview.Cost{Before: before, Plan: plan, Queues: c.countAll(ctx, affected), LacksMajority: !b.HasQuorum()}
	c.countClients(ctx, r, cost, closed)
	return r.Approve(cost)
}

// ReviewClosing shows a review, which may be nil, what closing the connections of some clients would cost.
func (b *Broker) ReviewClosing(r *Review, clients []uint64) error {
	if r == nil {
		return nil
	}
	before, plan := b.draft()
	return b.submit(r, before, plan, nil, clients)
}

func (c *Client) reviewPurge(q *queue.Queue) error {
	if c.review == nil {
		return nil
	}
	before, plan := c.broker.draft()
	return c.broker.submit(c.review, before, plan, []affectedQueue{{queue: q, effect: preview.Purged}}, nil)
}

// reviewDeletion fails as the deletion would, if a condition does not hold.
func (c *Client) reviewDeletion(q *queue.Queue, conditions queue.Conditions) error {
	if c.review == nil {
		return nil
	}
	if conditions != (queue.Conditions{}) {
		switch stats, err := q.Backend().Stats(context.Background(), false); {
		case err != nil:
			return q.Explain(err)
		case conditions.IfUnused && stats.Consumers > 0:
			return q.Explain(lazyqueue.ErrInUse)
		case conditions.IfEmpty && stats.Total().Count > stats.Held.Count:
			return q.Explain(lazyqueue.ErrNotEmpty)
		}
	}
	_, err := c.broker.reviewPlan(c.review, func(plan *topology.Plan) error {
		if def := plan.Current(q.Definition()); def != nil {
			plan.Delete(def)
		}
		return nil
	})
	return err
}
