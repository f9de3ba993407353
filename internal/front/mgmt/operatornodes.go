package mgmt

import (
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/event"
)

func addNode(c *call) error { return c.addressNode((*cluster.Cluster).AddNode) }

func replaceNode(c *call) error { return c.addressNode((*cluster.Cluster).ReplaceNode) }

func (c *call) addressNode(change func(c *cluster.Cluster, by event.Actor, name, address string) error) error {
	var body mgmtapi.NodeAddress
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	if c.Cluster == nil {
		return errAlone
	}
	return c.done(false, change(c.Cluster, c.by(), c.params["node"], body.Address))
}

func forgetNode(c *call) error {
	if c.Cluster == nil {
		return errAlone
	}
	return c.done(false, c.change(c.Cluster.Forgetting(c.params["node"], c.flag("delete_queues"))))
}

func drainNode(c *call) error {
	if c.Cluster == nil {
		return c.done(false, c.drainAlone(true))
	}
	return c.done(false, c.Cluster.Drain(c.r.Context(), c.by(), c.params["node"]))
}

func reviveNode(c *call) (err error) {
	node := c.params["node"]
	if c.Cluster == nil {
		err = c.drainAlone(false)
	} else {
		err = c.Cluster.Revive(c.by(), node)
	}
	if err != nil {
		return err
	}
	// Runbooks count on revive to undo suspend_listeners too. This also reports a port that has been taken meanwhile.
	return c.done(false, c.resumeOn(node))
}

func (c *call) drainAlone(drained bool) error {
	if c.params["node"] != c.Config.NodeName {
		return errAlone
	}
	was := c.Control.Drained()
	err := c.Control.Drain(drained)
	// A node's events are read off its record, which a lone broker lacks.
	switch now := c.Control.Drained(); {
	case now && !was:
		c.record(event.Event{Kind: event.NodeDrained, Name: c.Config.NodeName})
	case was && !now:
		c.record(event.Event{Kind: event.NodeRevived, Name: c.Config.NodeName})
	}
	return err
}
