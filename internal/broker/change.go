package broker

import (
	"context"
	"slices"

	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

// Change carries out what build plans, as one atomic group, or nothing if build
// fails. It records the plan's events, with by as their actor. It returns once the outcome is
// durable, even if build planned nothing, since it may have found what another caller has only just declared.
//
// build may be called several times, so it must have no effect
// beyond the plan and the results that it overwrites.
func (b *Broker) Change(by event.Actor, build func(*topology.Plan) error) error {
	if b.cluster != nil {
		return b.cluster.Agree(by, build)
	}
	ticket, err := b.commitChange(by, build)
	if err != nil {
		return err
	}
	return b.host.Wait(ticket)
}

// CatchUp waits until State has every change that was made before the call, on any node.
func (b *Broker) CatchUp() error {
	return b.Change(event.Itself(""), func(*topology.Plan) error { return nil })
}

func (b *Broker) commitChange(by event.Actor, build func(*topology.Plan) error) (store.Ticket, error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	base := b.State()
	plan, err := b.planLocked(build)
	if err != nil || len(plan.Changes) == 0 {
		return b.lastChange, err
	}
	// Counting for a new limit may read a backlog, which other changes must not wait for.
	mayRead := slices.ContainsFunc(plan.Changes, changesRules)
	if mayRead {
		b.changing.Unlock()
	}
	losses := b.Losses(context.Background(), plan)
	if mayRead {
		b.changing.Lock()
	}
	if b.State() != base || b.closed {
		plan, err = b.planLocked(build)
		if err != nil || len(plan.Changes) == 0 {
			return b.lastChange, err
		}
	}
	b.apply(plan, b.NewBatch(), nil)
	// Before the sync and under the lock, so that no change is acknowledged without its
	// line, and the lines have the order of the changes.
	b.RecordChange(by, plan, losses)
	return b.lastChange, nil
}

// planLocked is called with b.changing held.
func (b *Broker) planLocked(build func(*topology.Plan) error) (*topology.Plan, error) {
	if b.closed {
		return nil, errClosed
	}
	plan := b.newPlan()
	return plan, build(plan)
}

// Preview returns the changes that Change would make.
func (b *Broker) Preview(build func(*topology.Plan) error) ([]topology.Change, error) {
	_, plan := b.draft()
	err := build(plan)
	return plan.Changes, err
}

// draft returns a plan that will be thrown away, and the state that it starts from.
func (b *Broker) draft() (*topology.State, *topology.Plan) {
	b.changing.Lock()
	defer b.changing.Unlock()
	return b.State(), b.newPlan()
}

func (b *Broker) newPlan() *topology.Plan {
	plan := b.State().Plan()
	plan.DefaultQueueType, plan.House = b.options.DefaultQueueType, b.options.HouseRules
	return plan
}
