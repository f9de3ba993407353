package cluster

import (
	"context"
	"maps"

	"github.com/stowmq/stowmq/internal/cluster/replica"
	"github.com/stowmq/stowmq/internal/model/event"
)

// Scrub makes the pass that is otherwise made once a day.
func (c *Cluster) Scrub() { c.scrub() }

// AskAll returns the answers of the nodes that are up, by name.
func (c *Cluster) AskAll(ctx context.Context, service, request string) map[string]string {
	return callAll[string](ctx, c, service, request)
}

// ProposeUnchecked puts any entry into the log of the definitions, as a newer release could.
func (c *Cluster) ProposeUnchecked(entry func(base uint64) string) {
	c.meta.group.Propose([]byte(entry(c.meta.version.Load())), func(error) {})
}

// ProposeUncheckedTo does the same for a queue that has a replica here.
func (c *Cluster) ProposeUncheckedTo(queue uint64, entry []byte) {
	c.replicas.get(queue).replica.Group().Propose(entry, func(error) {})
}

// RaiseLevel makes one of the attempts that are otherwise made twice a second.
func (c *Cluster) RaiseLevel() { c.raiseLevel() }

func (c *Cluster) replicaOf(queue string) *replica.Replica {
	return c.replicas.get(c.broker.State().AnyQueue("/", queue).ID).replica
}

// LastEntry returns the index of the last entry that this node's replica of a queue has, synced or not.
func (c *Cluster) LastEntry(queue string) uint64 {
	status := c.replicaOf(queue).Group().Status()
	return status.Base + uint64(status.LogEntries)
}

// Backlog counts the messages in this node's replica of a queue.
func (c *Cluster) Backlog(queue string) int64 { return c.replicaOf(queue).Backlog().Count }

// CountKeys counts the entries of this node's catalog that have a prefix.
func (c *Cluster) CountKeys(prefix string) int { return len(maps.Collect(c.store.Catalog(prefix))) }

// Version counts the entries that have changed the definitions.
func (c *Cluster) Version() uint64 { return c.meta.version.Load() }

// ForgetNode carries out the plan of Forgetting, as the HTTP API does.
func (c *Cluster) ForgetNode(by event.Actor, name string, deleteQueues bool) error {
	return c.change(by, c.Forgetting(name, deleteQueues))
}
