package ctl

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var clusterCommands = []command{
	{name: "cluster_status", summary: "Show the cluster's nodes, what they lead, and their alarms", run: printClusterStatus},
	{name: "metadata_store_status", summary: "Show the members of the group that holds the definitions", run: func(c *call) error {
		return c.printMembers(path("stowmq", "metadata"))
	}},
	{name: "await_online_nodes", usage: "COUNT", summary: "Wait until so many of the cluster's nodes run", timeout: bootTimeout, run: awaitNodes},
	{name: "discover_peers", summary: "List the cluster's nodes, which are configured and not discovered", run: func(c *call) error {
		p, err := c.phase()
		if err == nil {
			c.printLines(p.Nodes, mustJSON(p.Nodes))
		}
		return err
	}},
	reloadSecretCommand,
	{name: "add_node", usage: "NODE HOST:PORT", summary: "Let a node join, which it does when it starts with an empty data directory", run: func(c *call) error {
		c.banner("Adding node %s at %s to the cluster ...", c.args[0], c.args[1])
		return put(c, path("stowmq", "nodes", c.args[0]), mgmtapi.NodeAddress{Address: c.args[1]})
	}},
	{name: "replace_node", usage: "NODE [HOST:PORT]", summary: "Write off a stopped node's data, and expect it at a new address if one is given", run: replaceNode},
	{
		name: "forget_cluster_node", usage: "NODE", summary: "Remove a stopped node for good", run: forgetNode,
		flags: func(f *pflag.FlagSet) {
			f.Bool("delete-queues", false, "also delete the durable queues that cannot do without it, with their messages")
		},
	},
	{name: "drain", usage: "[NODE]", summary: "Close a node's clients, refuse new ones and hand over what it leads", run: func(c *call) error {
		return c.maintain("drain", "Will put node %s into maintenance mode. The node will no longer serve any client traffic!")
	}},
	{name: "revive", usage: "[NODE]", summary: "Undo drain", run: func(c *call) error {
		return c.maintain("revive", "Will put node %s back into regular operating mode. The node will again serve client traffic.")
	}},
}

func awaitNodes(c *call) error {
	wanted, err := strconv.Atoi(c.args[0])
	if err != nil || wanted < 1 {
		return failf(statusData, "The count must be a positive number of nodes")
	}
	if err := c.nodeBanner("Will wait for at least " + strconv.Itoa(wanted) + " nodes to join the cluster of %s."); err != nil {
		return err
	}
	err = c.pollSlowly(func() (bool, error) {
		nodes, err := get[[]mgmtapi.Node](c, path("nodes"))
		return len(slices.DeleteFunc(nodes, func(n mgmtapi.Node) bool { return !n.Running })) >= wanted, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return failf(statusSoftware, "Timed out while waiting. Not enough nodes joined %s's cluster.", c.reached)
	}
	return err
}

func replaceNode(c *call) error {
	c.banner("Replacing node %s ...", c.args[0])
	var body mgmtapi.NodeAddress
	if len(c.args) > 1 {
		body.Address = c.args[1]
	}
	return send(c, http.MethodPost, path("stowmq", "nodes", c.args[0], "replace"), body)
}

func forgetNode(c *call) error {
	c.banner("Removing node %s from the cluster", c.args[0])
	return c.delete(path("stowmq", "nodes", c.args[0]) + "?delete_queues=" + c.text("delete-queues"))
}

// maintain acts on the node in the arguments, or else on this one.
func (c *call) maintain(action, banner string) error {
	node, err := c.nodeName()
	if err != nil {
		return err
	}
	if len(c.args) > 0 {
		node = c.args[0]
	}
	c.banner(banner, node)
	return c.post(path("stowmq", "nodes", node, action))
}
