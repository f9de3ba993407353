package cluster

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// This file has the events that are no change of definitions. Each is recorded by one
// node: an election by its winner, and a loss by the node that has suffered it.

// leaderWatch notices when a group's leadership comes to this node. It belongs to one goroutine.
type leaderWatch struct {
	// last is the latest node that was seen to lead, or 0.
	last uint32
	// isNew is set for a group that is not older than the watch, whose first leader is no change.
	isNew bool
}

// noteLeader records e if this node has taken over.
func (c *Cluster) noteLeader(w *leaderWatch, leader uint32, e event.Event) {
	before := w.last
	if leader == 0 || leader == before {
		return
	}
	w.last = leader
	if leader != c.id.Number || before == 0 && w.isNew {
		return
	}
	e.Actor, e.Class, e.Details = event.Itself(""), event.Election, amqp.Table{event.Text("leader", c.id.Name)}
	if before != 0 {
		e.Details = append(e.Details, event.Text("old_leader", c.broker.State().NodeName(before)))
	}
	c.broker.Events().Record(e)
}

// recordLostQueues follows the first boot of a data directory. The unreplicated queues of
// this node that it did not hold then were in one that is gone.
func (c *Cluster) recordLostQueues(held *topology.State) {
	var events []event.Event
	state := c.broker.State()
	for _, q := range state.AllQueues() {
		if q.Durable && !q.Replicated() && q.Home == c.id.Number && held.Current(q) == nil {
			e := event.Lost(q, state)
			e.Actor = event.Itself("its node has joined with an empty data directory")
			events = append(events, e)
		}
	}
	c.broker.Events().Record(events...)
}
