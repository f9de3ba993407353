package ctl

import (
	"net/http"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var memberCommands = []command{
	{name: "quorum_status", usage: "QUEUE", summary: "Show a queue's members, with their roles and lag", run: inVHost(func(c *call) error {
		c.banner("Status of quorum queue %s in vhost %s ...", c.args[0], c.vhost)
		return c.showMembers()
	})},
	{name: "add_member", usage: "QUEUE NODE [promotable]", summary: "Give a queue a replica on a node", run: inVHost(addMember)},
	{name: "delete_member", usage: "QUEUE NODE", summary: "Take a queue's replica off a node", run: inVHost(deleteMember)},
	{name: "stream_status", usage: "STREAM", summary: "Show a stream's members, with their roles and lag", run: inVHost(func(c *call) error {
		c.banner("Status of stream %s in vhost %s ...", c.args[0], c.vhost)
		return c.showMembers()
	})},
	{name: "add_replica", usage: "STREAM NODE", summary: "Give a stream a replica on a node, as add_member does", run: inVHost(addMember)},
	{name: "delete_replica", usage: "STREAM NODE", summary: "Take a stream's replica off a node, as delete_member does", run: inVHost(deleteMember)},
	{
		name: "grow", usage: "NODE all|even [promotable]", summary: "Give a replica on a node to all queues with members, or to those with an even number",
		flags: func(f *pflag.FlagSet) {
			patternFlags(f)
			errorsOnlyFlag(f)
		},
		run: func(c *call) error {
			if err := c.checkNewMember(c.args[0]); err != nil {
				return err
			}
			c.banner("Growing %s quorum queues on %s...", c.args[1], c.args[0])
			growth := mgmtapi.Growth{QueueFilter: c.queueFilter(""), Strategy: c.args[1]}
			return send(c, http.MethodPost, path("queues", "quorum", "replicas", "on", c.args[0], "grow"), growth)
		},
	},
	{name: "shrink", usage: "NODE", summary: "Take all replicas off a node", flags: errorsOnlyFlag, run: func(c *call) error {
		c.banner("Shrinking quorum queues on %s...", c.args[0])
		return c.delete(path("queues", "quorum", "replicas", "on", c.args[0], "shrink"))
	}},
	{name: "rebalance", usage: "[all|quorum|classic|stream]", summary: "Spread the queues' leaders evenly over the nodes", flags: patternFlags, run: rebalance},
	{name: "await_online_quorum_plus_one", summary: "Wait until nothing loses its quorum if this node stops", timeout: 2 * time.Minute, run: awaitSpareVoters},
	{name: "await_online_synchronized_mirror", summary: "The same, since a mirrored queue has a quorum here", timeout: 2 * time.Minute, run: awaitSpareVoters},
	{name: "post_upgrade", summary: "Spread the leaders of all queues, as rebalance does", run: func(c *call) error {
		c.banner("Executing post upgrade tasks...\nRebalancing queue leaders...")
		return c.spreadLeaders(mgmtapi.QueueFilter{})
	}},
}

func (c *call) showMembers() error {
	return c.explainQueueAs(statusData, c.printMembers(path("queues", "quorum", c.vhost, c.args[0], "status")))
}

func addMember(c *call) error {
	if err := c.checkNewMember(c.args[1]); err != nil {
		return err
	}
	c.banner("Adding a replica for queue %s on node %s...", c.args[0], c.args[1])
	return c.changeMember(http.MethodPost, "add")
}

func deleteMember(c *call) error {
	c.banner("Deleting a replica of queue %s on node %s...", c.args[0], c.args[1])
	return c.changeMember(http.MethodDelete, "delete")
}

func patternFlags(f *pflag.FlagSet) {
	f.String("vhost-pattern", ".*", "only in virtual hosts that match `REGEX`")
	f.String("queue-pattern", ".*", "only queues that match `REGEX`")
}

func errorsOnlyFlag(f *pflag.FlagSet) {
	f.Bool("errors-only", false, "has no effect, since only errors are printed")
}

// checkNewMember takes a third argument of voter for promotable: every replica catches up first, and then votes.
func (c *call) checkNewMember(node string) error {
	if len(c.args) > 2 && c.args[2] != "promotable" && c.args[2] != "voter" {
		return usagef("a new replica votes as soon as it has caught up, so the membership can only be promotable or voter")
	}
	p, err := c.phase()
	if err == nil && !slices.Contains(p.Nodes, node) {
		return usagef("node %s is not a member of the cluster", node)
	}
	return err
}

func (c *call) queueFilter(queueType string) mgmtapi.QueueFilter {
	return mgmtapi.QueueFilter{VHostPattern: c.text("vhost-pattern"), QueuePattern: c.text("queue-pattern"), Type: queueType}
}

func (c *call) changeMember(method, action string) error {
	return c.explainQueueAs(statusData, send(c, method, path("queues", "quorum", c.vhost, c.args[0], "replicas", action), mgmtapi.Member{Node: c.args[1]}))
}

func (c *call) printMembers(target string) error {
	rows, err := get[[]row](c, target)
	if err != nil {
		return err
	}
	var columns []column
	for _, name := range []string{"Node Name", "Raft State", "Membership", "Commit Index", "Term", "Lag"} {
		columns = append(columns, column{name, name, styleOf(name)})
	}
	return c.printRows(columns, rows)
}

func rebalance(c *call) error {
	var kind string
	if len(c.args) > 0 && c.args[0] != "all" {
		kind = c.args[0]
		if kind != "quorum" && kind != "classic" && kind != "stream" {
			return usagef("the type of queue must be all, quorum, classic or stream")
		}
	}
	c.banner("Re-balancing leaders of replicated queues...")
	return c.spreadLeaders(c.queueFilter(kind))
}

func (c *call) spreadLeaders(filter mgmtapi.QueueFilter) error {
	if err := send(c, http.MethodPost, path("rebalance", "queues"), filter); err != nil {
		return err
	}
	return c.list(path("nodes"), "node=name leaders=queue_leaders")
}

func checkQuorumCritical(c *call) error {
	return c.check(path("health", "checks", "node-is-quorum-critical"), "No queue depends on this node for its quorum")
}

func awaitSpareVoters(c *call) error {
	c.banner("Will wait for a quorum + 1 of nodes to be online for all quorum queues ...")
	return c.pollSlowly(func() (bool, error) {
		if err := checkQuorumCritical(c); !hasStatus(err, http.StatusServiceUnavailable) {
			return true, err
		}
		return false, nil
	})
}
