package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

// This file raises the feature level.
//
// It is not enough that every member runs a new release when the level rises. One
// of them could be stopped a moment later, with a new entry in its log that it has
// yet to apply, and be started with the first release, which would take that entry
// for damage and erase its replicas. So each member first requires the level: it
// marks its data directory so that no older release opens it, and refuses older
// peers. The level rises only when all have done so. From then on an older release
// finds no directory that it can open and no member that will talk to it.
//
// A cluster that is founded with a lone broker's data begins at its founder's level, which the
// founder requires before any other node can join. That data may have streams, which an older node
// would let consumers empty, and retained messages, which a lower level would send to no member.

// FeatureLevel returns the level up to which entries may be written to any group's
// log. It never falls, and costs one atomic load.
func (c *Cluster) FeatureLevel() topology.FeatureLevel {
	return topology.FeatureLevel(c.meta.level.Load())
}

// newNetwork returns a peer.Node that speaks the protocol versions which a directory allows.
func (c *Cluster) newNetwork(cfg peer.Config, id *nodeRecord) *peer.Node {
	cfg.Replaces, cfg.OnReplaced = id.Replaces, c.noteReplaced
	cfg.Key, cfg.Logger = c.options.Key, c.log
	cfg.OldestVersion, cfg.NewestVersion = int(id.RequiredLevel), int(c.options.KnownLevel)
	return peer.New(cfg)
}

// keepRaisingLevel runs until the cluster has the highest level that this node knows.
func (c *Cluster) keepRaisingLevel() {
	peerChanged := store.NewSignal()
	c.network.Watch(func(uint32, bool) { peerChanged.Wake() })
	for c.FeatureLevel() < c.options.KnownLevel {
		c.raiseLevel()
		select {
		case <-peerChanged:
		case <-time.After(choreInterval):
		case <-c.ctx.Done():
			return
		}
	}
}

// raiseLevel makes one attempt. A member that is down, or has yet to join, may
// come back with any release, and so holds the level where it is.
func (c *Cluster) raiseLevel() {
	nodes := c.nodes()
	if slices.ContainsFunc(nodes, func(n *topology.Node) bool { return !c.network.Up(n.Number) }) {
		return
	}
	level, reports := c.options.KnownLevel, c.selfStatuses(c.ctx)
	for _, n := range nodes {
		level = min(level, reports[n.Name].KnownLevel)
	}
	if level <= c.FeatureLevel() {
		return
	}
	generations := callAll[uint32](c.ctx, c, requireLevelService, level)
	_ = c.change(event.Itself("all nodes know a higher feature level"), func(plan *topology.Plan) error { // the next attempt follows in any case
		// A node may have been added since the calls, or have rejoined with an empty
		// directory and an older release. Both are changes of the definitions, so
		// either this plan sees them or it proves stale.
		mayBeOlder := func(n *topology.Node) bool { return n.Generation == 0 || generations[n.Name] != n.Generation }
		if plan.FeatureLevel() < level && !slices.ContainsFunc(plan.Nodes(), mayBeOlder) {
			raised := *plan.Cluster()
			raised.FeatureLevel = level
			plan.Restore(&raised)
		}
		return nil
	})
}

// requireLevel shuts older releases out of this node's data directory and its
// connections, for good. It returns the generation of that directory.
func (c *Cluster) requireLevel(_ context.Context, level topology.FeatureLevel) (uint32, error) {
	if level > c.options.KnownLevel {
		return 0, fmt.Errorf("this node knows feature levels up to %d, not %d", c.options.KnownLevel, level)
	}
	return c.id.Generation, c.updateNodeRecord(func(id *nodeRecord) {
		id.RequiredLevel = max(id.RequiredLevel, level)
		c.network.RequireVersion(int(level))
	})
}

// checkLevel refuses a plan that some member might be unable to apply. Every entry
// of the definitions passes here. The plan was built on a state of level before.
func (c *Cluster) checkLevel(before topology.FeatureLevel, plan *topology.Plan, steps []topology.Step) error {
	after := plan.FeatureLevel()
	if after < before || after > before && after > c.requiredLevel() {
		return refuse("the cluster's feature level cannot go from %d to %d", before, after)
	}
	if err := after.Check(steps); err != nil {
		return refuse("this change needs a newer release on every node: %v", err)
	}
	return nil
}

// halt stops the node at an entry or a snapshot that it cannot apply.
func (c *Cluster) halt(group consensus.GroupID, cause error) {
	subject := fmt.Sprint("group ", group)
	if group == metadataGroup {
		subject = "the definitions"
	} else if q := c.broker.QueueByID(uint64(group)); q != nil {
		subject = q.Definition().String()
	}
	c.fail(fmt.Errorf("%w: %s: %w", ErrHalted, subject, cause))
}
