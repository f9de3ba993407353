package ctl

import (
	"net/http"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

const quorumPollInterval = 250 * time.Millisecond

var memberCommands = []command{
	{name: "quorum_status", usage: "QUEUE", summary: "Show a queue's members, with their roles and lag", run: inVHost(func(c *call) error {
		c.banner("Status of quorum queue %s in vhost %s ...", c.args[0], c.vhost)
		return c.explainQueue(c.printMembers(path("queues", "quorum", c.vhost, c.args[0], "status")))
	})},
	{name: "add_member", usage: "QUEUE NODE", summary: "Give a queue a replica on a node", run: inVHost(func(c *call) error {
		c.banner("Adding a replica for queue %s on node %s...", c.args[0], c.args[1])
		return c.changeMember(http.MethodPost, "add")
	})},
	{name: "delete_member", usage: "QUEUE NODE", summary: "Take a queue's replica off a node", run: inVHost(func(c *call) error {
		c.banner("Deleting a replica of queue %s on node %s...", c.args[0], c.args[1])
		return c.changeMember(http.MethodDelete, "delete")
	})},
	{
		name: "grow", usage: "NODE all|even", summary: "Give a replica on a node to all queues with members, or to those with an even number",
		flags: patternFlags, run: func(c *call) error {
			c.banner("Growing %s quorum queues on %s...", c.args[1], c.args[0])
			growth := mgmtapi.Growth{QueueFilter: c.queueFilter(""), Strategy: c.args[1]}
			return send(c, http.MethodPost, path("queues", "quorum", "replicas", "on", c.args[0], "grow"), growth)
		},
	},
	{name: "shrink", usage: "NODE", summary: "Take all replicas off a node", run: func(c *call) error {
		c.banner("Shrinking quorum queues on %s...", c.args[0])
		return c.delete(path("queues", "quorum", "replicas", "on", c.args[0], "shrink"))
	}},
	{name: "rebalance", usage: "[all|quorum|classic]", summary: "Spread the queues' leaders evenly over the nodes", flags: patternFlags, run: rebalance},
	{name: "await_online_quorum_plus_one", summary: "Wait until nothing loses its quorum if this node stops", timeout: 2 * time.Minute, run: awaitSpareVoters},
}

func patternFlags(f *pflag.FlagSet) {
	f.String("vhost-pattern", ".*", "only in virtual hosts that match `REGEX`")
	f.String("queue-pattern", ".*", "only queues that match `REGEX`")
}

func (c *call) queueFilter(queueType string) mgmtapi.QueueFilter {
	return mgmtapi.QueueFilter{VHostPattern: c.text("vhost-pattern"), QueuePattern: c.text("queue-pattern"), Type: queueType}
}

func (c *call) changeMember(method, action string) error {
	return c.explainQueue(send(c, method, path("queues", "quorum", c.vhost, c.args[0], "replicas", action), mgmtapi.Member{Node: c.args[1]}))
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
		if kind != "quorum" && kind != "classic" {
			return usagef("the type of queue must be all, quorum or classic")
		}
	}
	c.banner("Re-balancing leaders of replicated queues...")
	if err := send(c, http.MethodPost, path("rebalance", "queues"), c.queueFilter(kind)); err != nil {
		return err
	}
	return c.list(path("nodes"), "node=name leaders=queue_leaders")
}

func checkQuorumCritical(c *call) error {
	return c.check(path("health", "checks", "node-is-quorum-critical"), "No queue depends on this node for its quorum")
}

func awaitSpareVoters(c *call) error {
	c.banner("Will wait for a quorum + 1 of nodes to be online for all quorum queues ...")
	for {
		if err := checkQuorumCritical(c); !hasStatus(err, http.StatusServiceUnavailable) {
			return err
		}
		select {
		case <-c.ctx.Done():
			return c.ctx.Err()
		case <-time.After(quorumPollInterval):
		}
	}
}
