package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// This file keeps a cluster from going on beside a survivor that was forced to leave it.
//
// The survivor's cluster has a new id, so nothing passes between the two. But old members
// that come back may be a majority of the old one, and would confirm messages that the
// new one never sees. So each greeting names the clusters that the caller's replaces. A
// member of one of those notes that in its directory, and never serves from it again.

// maxReplaced bounds the clusters that one remembers to have replaced.
const maxReplaced = 16

var errForcing = fmt.Errorf("%w: 'stowmq force-alone' was interrupted in this data directory; run it again", ErrRefused)

func replacedError(by string) error {
	return fmt.Errorf("%w: node %q is in a cluster that was forced to go on without this one. "+
		"Save what this data directory holds with 'stowmq backup', and empty it to join", ErrRefused, by)
}

// noteReplaced stops this node for good. Package peer calls it, before it reports the failure of a ping.
func (c *Cluster) noteReplaced(by string) {
	if c.replacedBy() != "" {
		return
	}
	if err := c.updateNodeRecord(func(id *nodeRecord) { id.ReplacedBy = by }); err != nil {
		c.log.Error("Cannot mark the data directory as that of a replaced cluster", "error", err)
	}
	c.broker.Events().Record(event.Event{
		Kind: event.NodeRetired, Actor: event.Itself(fmt.Sprintf("the cluster of node '%s' was forced to go on without it", by)), Name: c.id.Name, IsTrouble: true,
	})
	c.fail(replacedError(by))
}

func (c *Cluster) replacedBy() string {
	c.savedMu.Lock()
	defer c.savedMu.Unlock()
	return c.saved.ReplacedBy
}

// checkNotReplaced waits until each other node has been tried once. A majority may
// answer sooner than a survivor does.
func (c *Cluster) checkNotReplaced(ctx context.Context) error {
	isUntried := func(n *topology.Node) bool { return !c.network.Up(n.Number) && c.network.Failure(n.Number) == nil }
	if err := poll(ctx, func() bool { return !slices.ContainsFunc(c.nodes(), isUntried) }); err != nil {
		return err
	}
	if by := c.replacedBy(); by != "" {
		return replacedError(by)
	}
	return nil
}

// peersThatCount returns the configured peers whose refusal would say something about this
// node. After a forcing, old members may answer at the addresses of those that have yet to join.
func (c *Cluster) peersThatCount() []config.Peer {
	if len(c.id.Replaces) == 0 {
		return c.options.Config.Peers
	}
	nodes := c.nodes()
	return slices.DeleteFunc(slices.Clone(c.options.Config.Peers), func(p config.Peer) bool {
		return !slices.ContainsFunc(nodes, func(n *topology.Node) bool { return n.Name == p.Name && n.Generation > 0 })
	})
}

func (s *seeker) isSurvivor() bool { return s.lone && len(s.replaces) > 0 }

// withoutReplaced leaves out the answers from clusters that the seeker's own data
// replaces, or that the cluster of another answer does.
func withoutReplaced(answers []probedPeer, replaced []string) []probedPeer {
	for _, a := range answers {
		replaced = slices.Concat(replaced, a.Replaces)
	}
	return slices.DeleteFunc(answers, func(a probedPeer) bool { return slices.Contains(replaced, a.Cluster) })
}
