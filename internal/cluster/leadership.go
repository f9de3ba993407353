package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// This file moves leaders: off a node that is drained or is stopping, and to spread them.

// handOverLimit is how long a node that is stopping waits for others to take over.
const handOverLimit = time.Second

// Drain readies a node to be stopped: it closes its clients, takes no new ones,
// and hands over what it leads. It returns when that is done. The node stays
// drained until it is revived or restarted.
func (c *Cluster) Drain(ctx context.Context, by event.Actor, name string) error {
	if err := c.setDrained(by, name, true); err != nil {
		return err
	}
	_, err := Call[struct{}](ctx, c, name, shedService, struct{}{})
	return err
}

// Revive undoes Drain. Leaders return only with Rebalance.
func (c *Cluster) Revive(by event.Actor, name string) error { return c.setDrained(by, name, false) }

func (c *Cluster) setDrained(by event.Actor, name string, drained bool) error {
	return c.change(by, func(plan *topology.Plan) error {
		n, err := findNode(plan.State, name)
		if err == nil && n.Drained != drained {
			changed := *n
			changed.Drained = drained
			plan.Restore(&changed)
		}
		return err
	})
}

func (c *Cluster) shed(ctx context.Context, _ struct{}) (struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c.shedLeaderships()
	if poll(ctx, func() bool { return !c.hasLeadershipsToShed() }) != nil {
		return struct{}{}, refuse("node '%s' still leads queues, and goes on handing them over", c.id.Name)
	}
	return struct{}{}, nil
}

// leaderTransfer is a queue's leadership on its way to another replica.
type leaderTransfer struct {
	Queue uint64
	To    consensus.ReplicaID
}

// Rebalance spreads the leaders of the replicated queues among queues evenly
// over their members that are in service, and returns how many it has moved. It
// moves what it can, and then fails if a queue has no leader or has kept one that was to go.
func (c *Cluster) Rebalance(ctx context.Context, queues []*topology.Queue) (moved int, err error) {
	if err := c.confirmMajority(); err != nil {
		return 0, err
	}
	ids := replicatedIDs(queues)
	leaders, load := c.awaitLeaders(ctx, ids), make(map[uint32]int)
	for _, n := range c.nodes() {
		if c.network.Up(n.Number) && !n.Drained {
			load[n.Number] = 0
		}
	}
	for _, l := range leaders {
		if _, inService := load[l.Leader]; inService {
			load[l.Leader]++
		}
	}
	transfers := make(map[uint32][]leaderTransfer)
	for _, id := range ids {
		l := leaders[id]
		candidates := slices.DeleteFunc(l.Members, func(m consensus.Member) bool {
			_, inService := load[m.Replica.Node()]
			return !inService || !m.Voter
		})
		if len(candidates) == 0 {
			continue
		}
		successor := slices.MinFunc(candidates, func(a, b consensus.Member) int { return cmp.Compare(load[a.Replica.Node()], load[b.Replica.Node()]) }).Replica
		if load[l.Leader] > load[successor.Node()]+1 {
			load[l.Leader]--
			load[successor.Node()]++
			transfers[l.Leader] = append(transfers[l.Leader], leaderTransfer{id, successor})
		}
	}
	planned := 0
	for node, list := range transfers {
		planned += len(list)
		done, err := peer.Call[int](ctx, c.network, node, handOverService, list)
		moved += done
		if err != nil {
			return moved, err
		}
	}
	switch {
	case len(leaders) < len(ids):
		return moved, amqp.Errorf(amqp.InternalError, "%d of %d queues have no leader, and were left out", len(ids)-len(leaders), len(ids))
	case moved < planned:
		return moved, amqp.Errorf(amqp.InternalError, "%d of %d leaders have not moved in time", planned-moved, planned)
	}
	return moved, nil
}

// awaitLeaders is leaders with a moment for the elections that are under way.
func (c *Cluster) awaitLeaders(ctx context.Context, groups []uint64) map[uint64]leaderView {
	for deadline := time.Now().Add(peerPatience); ; {
		leaders := c.leaders(ctx, groups)
		if len(leaders) == len(groups) || time.Now().After(deadline) || !await.Sleep(ctx, probeInterval) {
			return leaders
		}
	}
}

// transferLeaders returns how many of the transfers have come about in time.
func (c *Cluster) transferLeaders(ctx context.Context, transfers []leaderTransfer) (done int, err error) {
	for _, transfer := range transfers {
		if m := c.replicas.get(transfer.Queue); m != nil && m.replica != nil {
			m.replica.HandOver(transfer.To)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, transfer := range transfers {
		if poll(ctx, func() bool { return c.replicas.leaderOf(transfer.Queue) == transfer.To.Node() }) == nil {
			done++
		}
	}
	return done, nil
}

// successor returns a voter that could take a group over from this node. The choice
// differs from group to group.
func (c *Cluster) successor(status consensus.Status, group uint64) (consensus.ReplicaID, bool) {
	nodes := c.nodes()
	candidates := slices.DeleteFunc(status.Members, func(m consensus.Member) bool {
		node := m.Replica.Node()
		return !m.Voter || node == c.id.Number || !c.network.Up(node) ||
			slices.ContainsFunc(nodes, func(n *topology.Node) bool { return n.Number == node && n.Drained })
	})
	if len(candidates) == 0 {
		return 0, false
	}
	return candidates[group%uint64(len(candidates))].Replica, true
}

// shedLeaderships starts to hand over all that this node leads.
func (c *Cluster) shedLeaderships() {
	if status := c.meta.group.Status(); status.Leading {
		if successor, ok := c.successor(status, 0); ok {
			c.meta.group.TransferLeader(successor)
		}
	}
	for _, m := range c.replicas.all() {
		if m.status().Leading {
			c.replicas.review(m.queue.Definition().ID)
		}
	}
}

// hasLeadershipsToShed tells whether this node leads a group that another could.
func (c *Cluster) hasLeadershipsToShed() bool {
	couldShed := func(status consensus.Status) bool {
		if !status.Leading {
			return false
		}
		_, ok := c.successor(status, 0)
		return ok
	}
	return couldShed(c.meta.group.Status()) || slices.ContainsFunc(c.replicas.all(), func(m *member) bool { return couldShed(m.status()) })
}

// stepAside spares the others an election when this node stops.
func (c *Cluster) stepAside() {
	c.replicas.leaving.Store(true)
	c.shedLeaderships()
	ctx, cancel := context.WithTimeout(c.ctx, handOverLimit)
	defer cancel()
	_ = poll(ctx, func() bool { return !c.hasLeadershipsToShed() }) // what is left gets an election
}

// flushLeaders stores the settles that wait at the leaders which nobody has taken over from.
// Without them the next start would pass on a dead letter or a delayed message again.
func (c *Cluster) flushLeaders() {
	ctx, cancel := context.WithTimeout(c.ctx, handOverLimit)
	defer cancel()
	var flushes sync.WaitGroup
	for _, m := range c.replicas.all() {
		if m.replica == nil {
			continue
		}
		if l := m.replica.Serving(); l != nil && l.HasUnproposed() {
			flushes.Go(func() { _ = wait(ctx, l.Flush) }) // a failure is as harmless as a crash
		}
	}
	flushes.Wait()
}

// drainState is whether this node is drained, and who wants to know.
type drainState struct {
	mu       sync.Mutex
	drained  bool
	listener func(drained bool)
}

func (d *drainState) isSet() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.drained
}

func (d *drainState) set(drained bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.drained != drained && d.listener != nil {
		d.listener(drained)
	}
	d.drained = drained
}

// OnDrain has f called now, and whenever this node is drained or revived. It must not block.
func (c *Cluster) OnDrain(f func(drained bool)) {
	c.drain.mu.Lock()
	defer c.drain.mu.Unlock()
	c.drain.listener = f
	f(c.drain.drained)
}
