package cluster

import "github.com/stowmq/stowmq/internal/cluster/consensus"

// OwnReplica describes this node's replica of a queue, if it has one. It asks no other node.
func (c *Cluster) OwnReplica(queueID uint64) (consensus.Status, bool) {
	m := c.replicas.get(queueID)
	if m == nil {
		return consensus.Status{}, false
	}
	return m.status(), true
}

// OwnDefinitions is OwnReplica for the group that replicates the definitions.
func (c *Cluster) OwnDefinitions() consensus.Status { return c.meta.group.Status() }

// ID returns what tells the cluster from any other, for as long as it exists.
func (c *Cluster) ID() string { return c.id.Cluster }
