package ctl

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

// This file has what commands say on a node that cannot reach a majority of its cluster.

// unknown stands for a figure that no node within reach can give.
const unknown = "unknown"

func figureText[N int | int64](figure *N) string {
	if figure == nil {
		return unknown
	}
	return strconv.FormatInt(int64(*figure), 10)
}

// figureColumns are those that every served queue has a number for.
var figureColumns = strings.Fields(`messages messages_ready messages_unacknowledged messages_dlx busy_keys messages_persistent message_bytes
	message_bytes_ready message_bytes_unacknowledged message_bytes_persistent consumers memory consumer_capacity consumer_utilisation`)

// markUnknown fills in the figures that rows lack, since a script may take an empty cell for 0.
func markUnknown(columns []column, rows []row) {
	for _, col := range columns {
		if !slices.Contains(figureColumns, col.field) {
			continue
		}
		for _, r := range rows {
			if isAbsent(r[col.field]) {
				r[col.field] = mustJSON(unknown)
			}
		}
	}
}

func describeWait(p mgmtapi.NodePhase) string {
	return "Node " + p.Node + " is waiting for " + strings.Join(p.WaitingFor.Names(), ", ")
}

// warnOfMinority follows any command that such a node has answered.
func (c *call) warnOfMinority() {
	if p, err := c.phase(); err == nil && len(p.WaitingFor) > 0 {
		_ = c.out.Flush() // so that the warning comes last; c.out keeps the error
		c.warn(describeWait(p) + ". Without a majority, what it shows may be out of date and lacks what they hold.")
	}
}

// needMajority is for a command that would otherwise speak for nodes that it has not heard from.
func (c *call) needMajority() error {
	if c.lacksMajority {
		return failf(statusUnavailable, "The node cannot reach a majority of the cluster")
	}
	return nil
}

func (c *call) printAbsences(absent mgmtapi.Absences) {
	if len(absent) > 0 {
		c.section("Waiting for", linesOf(absent, func(a mgmtapi.Absence) string {
			return "Node: " + a.Node + ", address: " + a.Address + ", reason: " + a.Reason
		})...)
	}
}

// printWaitingStatus is cluster_status for a node that cannot finish its boot without others.
func (c *call) printWaitingStatus(p mgmtapi.NodePhase) {
	absent := p.WaitingFor.Names()
	reached := slices.DeleteFunc(slices.Clone(p.Nodes), func(node string) bool { return slices.Contains(absent, node) })
	if c.formatter == formatJSON {
		c.printJSON(mustJSON(row{
			"booting": mustJSON(true), "disk_nodes": mustJSON(p.Nodes), "running_nodes": mustJSON([]string{}),
			"reached_nodes": mustJSON(reached), "waiting_for": mustJSON(p.WaitingFor),
		}))
		return
	}
	c.banner("Cluster status of node %s ...", p.Node)
	c.say("Basics\n\n%s, and serves no clients yet", describeWait(p))
	c.section("Disk Nodes", p.Nodes...)
	c.section("Reached Nodes", reached...)
	c.printAbsences(p.WaitingFor)
}
