package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	// largeChange is the number of steps at which an entry takes no further plan. A plan
	// that has as many by itself costs too much to be sent without a claimed turn.
	largeChange = 1024
	// claimRetry is how long a claim may be on its way before it counts as lost.
	claimRetry = 500 * time.Millisecond
)

// errNoChange gives a request back whose plan, on a later version, fails or changes nothing.
var errNoChange = errors.New("there is nothing to propose")

// proposer puts this node's changes into the metadata group, on one goroutine. All that
// come while an entry is on its way, or while other nodes have their turns, share the next.
type proposer struct {
	cluster *Cluster
	work    store.Signal

	mu sync.Mutex
	// waiting has at most one request for each goroutine that is making a change.
	waiting []*request

	// The rest belongs to the goroutine.
	wasBeaten bool      // its last entry proved stale
	claimedAt time.Time // zero once that turn has come
}

// request is a change that a caller waits for.
type request struct {
	// ctx ends when the caller gives up. building is held during a build, which writes the caller's results.
	ctx      context.Context
	building sync.Mutex
	build    func(*topology.Plan) error
	attempt  *attempt // is among those results
	// first is the caller's own plan, on the version base. It is nil once that is past.
	first   *topology.Plan
	base    uint64
	isLarge bool
	// refusal is what the latest build returned.
	refusal error
	done    chan verdict
}

type verdict struct {
	version uint64
	err     error
}

// submit returns the version that has the outcome of build, which has made the attempt's plan on the version base.
func (p *proposer) submit(ctx context.Context, a *attempt, build func(*topology.Plan) error, base uint64) (uint64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &request{ctx: ctx, build: build, attempt: a, first: a.plan, base: base, isLarge: len(a.plan.Changes) >= largeChange, done: make(chan verdict, 1)}
	p.mu.Lock()
	p.waiting = append(p.waiting, r)
	p.mu.Unlock()
	p.work.Wake()
	select {
	case v := <-r.done:
		return v.version, v.err
	case <-ctx.Done():
	case <-p.cluster.ctx.Done():
	}
	r.building.Lock()
	defer r.building.Unlock()
	cancel()
	return 0, errNoMajority
}

func (r *request) isAbandoned() bool { return r.ctx.Err() != nil }

// pending returns the requests whose callers still wait, in order.
func (p *proposer) pending() []*request {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = slices.DeleteFunc(p.waiting, (*request).isAbandoned)
	return slices.Clone(p.waiting)
}

func (p *proposer) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx := p.cluster.ctx; ctx.Err() == nil; {
		pause := p.advance()
		if pause == 0 {
			continue
		}
		timer.Reset(pause)
		select {
		case <-p.work:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// advance does what can be done now, and returns how long nothing more can, unless it is woken.
func (p *proposer) advance() (pause time.Duration) {
	m := &p.cluster.meta
	requests, standing := p.pending(), m.turns.standing()
	switch {
	case len(requests) == 0 && !standing.hasPlace:
		return time.Hour
	case m.group.Leader() == 0:
		// A proposal that waits in a minority could take effect long after its caller has been told that it failed.
		return pollInterval
	case len(requests) > 0 && p.needsClaim(requests[0], standing):
		if time.Since(p.claimedAt) >= claimRetry {
			p.claimedAt = time.Now()
			p.announce(baseClaim)
		}
		return claimRetry
	case standing.wait > 0:
		return standing.wait
	case len(requests) == 0:
		p.claimedAt = time.Time{}
		m.turns.leave(p.cluster.id.Number)
		p.announce(basePass)
	default:
		p.claimedAt = time.Time{}
		p.takeTurn(requests)
	}
	return 0
}

func (p *proposer) needsClaim(next *request, s standing) bool {
	return !s.hasClaimed && (p.wasBeaten || next.isLarge) || !s.hasPlace && s.wait > 0
}

// announce proposes an entry that only moves the line of turns.
func (p *proposer) announce(base uint64) {
	data, _ := json.Marshal(command{Node: p.cluster.id.Number, Base: base}) // numbers always encode
	p.cluster.meta.group.Propose(data, func(err error) {
		// A lost claim is made again in any case. The others would wait out a lost pass.
		if base == basePass && errors.Is(err, consensus.ErrNotLeader) {
			p.announce(base)
		}
	})
}

// takeTurn proposes one entry for the first of the requests and as many more as can share it.
func (p *proposer) takeTurn(requests []*request) {
	c := p.cluster
	cmd := command{ID: topology.NewID(), Node: c.id.Number}
	_, err := c.broker.Plan(func(present *topology.Plan) (err error) {
		cmd.Base = c.meta.version.Load()
		requests, err = p.gather(&cmd, present, requests)
		return err
	})
	if err == nil && len(cmd.Steps) > 0 {
		err = p.propose(cmd, requests)
	}
	p.wasBeaten = errors.Is(err, errStale)
	if p.wasBeaten {
		return
	}
	p.mu.Lock()
	p.waiting = slices.Delete(p.waiting, 0, len(requests))
	p.mu.Unlock()
	for _, r := range requests {
		switch {
		case err != nil:
			r.done <- verdict{err: err}
		case len(cmd.Steps) > 0:
			r.done <- verdict{cmd.Base + 1, r.refusal}
		default:
			r.done <- verdict{err: errNoChange}
		}
	}
}

// gather builds each plan on the outcome of the one before, and returns the requests that the entry answers.
func (p *proposer) gather(cmd *command, outcome *topology.Plan, requests []*request) ([]*request, error) {
	var merger topology.Merger
	for i, r := range requests {
		if len(cmd.Steps) >= largeChange || i > 0 && r.isLarge {
			return requests[:i], nil
		}
		plan := r.planAfter(outcome, cmd)
		if plan == nil {
			continue
		}
		if !merger.Admit(plan) {
			return requests[:i], nil
		}
		steps := plan.Steps()
		switch err := p.cluster.checkLevel(outcome.FeatureLevel(), plan, steps); {
		case err == nil:
			cmd.Steps, outcome = append(cmd.Steps, steps...), plan
		case i == 0:
			return requests[:1], err
		default: // it is refused when it is the first
			return requests[:i], nil
		}
	}
	return requests, nil
}

// planAfter returns the request's plan to follow the steps that cmd has so far, or nil if it changes nothing.
func (r *request) planAfter(outcome *topology.Plan, cmd *command) *topology.Plan {
	r.building.Lock()
	defer r.building.Unlock()
	if r.isAbandoned() {
		return nil
	}
	plan := r.first
	r.first = nil
	if plan == nil || r.base != cmd.Base || len(cmd.Steps) > 0 {
		plan = outcome.Sequel()
		r.refusal = r.build(plan)
	}
	if r.refusal != nil || len(plan.Changes) == 0 {
		return nil
	}
	r.attempt.isSent = true
	return plan
}

// propose sends an entry until it has been applied or has proved stale.
func (p *proposer) propose(cmd command, requests []*request) error {
	c := p.cluster
	c.meta.peers.expect(cmd.Base + 1)
	for {
		data, err := json.Marshal(cmd)
		if err != nil {
			return err
		}
		switch err := wait(c.ctx, func(done func(error)) { c.meta.group.Propose(data, done) }); {
		case c.meta.lastOwn.Load() == cmd.ID:
			return nil
		case errors.Is(err, errStale):
			return err
		case !errors.Is(err, consensus.ErrNotLeader):
			return errNoMajority
		}
		isWanted := func() bool { return slices.ContainsFunc(requests, func(r *request) bool { return !r.isAbandoned() }) }
		if poll(c.ctx, func() bool { return c.meta.group.Leader() != 0 || !isWanted() }) != nil || !isWanted() {
			return errNoMajority
		}
		if slices.ContainsFunc(requests, (*request).isAbandoned) {
			return p.findOutcome(cmd)
		}
	}
}

// findOutcome is for an entry that must not be sent again, since one of its callers has been
// told that it failed. Unless the new leader has it, it counts as stale, so the rest are planned anew.
func (p *proposer) findOutcome(cmd command) error {
	c := p.cluster
	switch err := wait(c.ctx, c.meta.group.Barrier); {
	case c.meta.lastOwn.Load() == cmd.ID:
		return nil
	case err != nil:
		return errNoMajority
	}
	return errStale
}
