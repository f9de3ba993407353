package cluster

import (
	"context"
	"errors"
	"sync"

	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// change is broker.Broker.Change for the whole cluster. It returns once every
// node that is up has the outcome.
func (c *Cluster) change(by event.Actor, build func(*topology.Plan) error) error {
	return c.changeWithin(c.ctx, by, build)
}

// attempt is what has become of a change so far.
type attempt struct {
	// plan is the latest that was built, and losses are those of the latest that was counted.
	plan   *topology.Plan
	losses []event.Loss
	// isSent is set once an entry may have left this node.
	isSent bool
}

// changeWithin records the change's events here, and no other node does.
func (c *Cluster) changeWithin(ctx context.Context, by event.Actor, build func(*topology.Plan) error) error {
	agreeing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var a attempt
	version, err := c.agree(agreeing, &a, func(plan *topology.Plan) error {
		err := build(plan)
		if err == nil && len(plan.Changes) > 0 {
			c.placer(plan).complete()
		}
		a.plan, a.isSent = plan, false
		return err
	})
	switch {
	case err == nil:
		c.broker.RecordChange(by, a.plan, a.losses)
		c.awaitAll(ctx, version)
	case a.isSent && errors.Is(err, errNoMajority):
		c.broker.RecordUnconfirmed(by, a.plan, a.losses)
	}
	return err
}

func (c *Cluster) placer(plan *topology.Plan) *placer {
	return newPlacer(plan, c.id.Number, c.network.Up)
}

// agree returns a version that has the outcome of build. The version check
// proves that a change was planned on the latest state. An outcome without a
// change needs a barrier for that.
func (c *Cluster) agree(ctx context.Context, a *attempt, build func(*topology.Plan) error) (uint64, error) {
	for isCurrent := false; ; {
		var base uint64
		plan, err := c.broker.Plan(func(plan *topology.Plan) error {
			base = c.meta.version.Load()
			return build(plan)
		})
		if err == nil && len(plan.Changes) > 0 {
			a.losses = c.broker.Losses(ctx, plan)
			version, err := c.meta.proposer.submit(ctx, a, build, base)
			if !errors.Is(err, errNoChange) {
				return version, err
			}
			continue
		}
		if !isCurrent && wait(ctx, c.meta.barrier.pass) != nil {
			return 0, errNoMajority
		}
		if isCurrent || c.meta.version.Load() == base {
			return base, err
		}
		isCurrent = true
	}
}

// sharedBarrier has all who come during one barrier share the next.
type sharedBarrier struct {
	begin func(done func(error))

	mu      sync.Mutex
	running bool
	next    []func(error)
}

func (b *sharedBarrier) pass(done func(error)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.next = append(b.next, done)
	if !b.running {
		b.runNext()
	}
}

func (b *sharedBarrier) runNext() {
	sharers := b.next
	b.next, b.running = nil, len(sharers) > 0
	if !b.running {
		return
	}
	b.begin(func(err error) {
		for _, done := range sharers {
			done(err)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.runNext()
	})
}
