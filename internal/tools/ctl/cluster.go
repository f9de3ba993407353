package ctl

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var clusterCommands = []command{
	{name: "cluster_status", summary: "Show the cluster's nodes, what they lead, and their alarms", run: printClusterStatus},
	{name: "metadata_store_status", summary: "Show the members of the group that holds the definitions", run: func(c *call) error {
		return c.printMembers(path("stowmq", "metadata"))
	}},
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
	s, err := c.status()
	if err != nil {
		return err
	}
	if len(c.args) > 0 {
		s.Node = c.args[0]
	}
	c.banner(banner, s.Node)
	return send(c, http.MethodPost, path("stowmq", "nodes", s.Node, action), row{})
}

func nodeState(n mgmtapi.Node) string {
	switch {
	case n.Running:
		return "running"
	case !n.Joined:
		return "yet to join"
	case n.Failure != "":
		return "down (" + n.Failure + ")"
	}
	return "down"
}

func describeNode(n mgmtapi.Node) string {
	text := "Node: " + n.Name
	if n.Address != "" {
		text += ", address: " + n.Address
	}
	return text + ", leaders: " + strconv.Itoa(n.Leaders) + ", replicas: " + strconv.Itoa(n.Replicas) +
		", unreplicated queues: " + strconv.Itoa(n.Queues) + ", status: " + nodeState(n)
}

type clusterStatus struct {
	Name        string            `json:"cluster_name"`
	All         []string          `json:"disk_nodes"`
	Running     []string          `json:"running_nodes"`
	Leader      string            `json:"metadata_leader"`
	Maintenance map[string]string `json:"maintenance_status"`
	Alarms      []mgmtapi.Alarm   `json:"alarms"`
	// Partitions is always empty: a node that is cut off counts as down.
	Partitions struct{} `json:"partitions"`
	// FeatureLevel and KnownLevels are absent on a lone broker.
	FeatureLevel int            `json:"feature_level,omitempty"`
	KnownLevels  map[string]int `json:"known_feature_levels,omitempty"`
}

func summarize(name string, nodes []mgmtapi.Node) clusterStatus {
	s := clusterStatus{Name: name, Maintenance: make(map[string]string), Alarms: []mgmtapi.Alarm{}, KnownLevels: make(map[string]int)}
	for _, n := range nodes {
		s.All = append(s.All, n.Name)
		if n.Running {
			s.Running = append(s.Running, n.Name)
		}
		if n.MetadataLeader {
			s.Leader = n.Name
		}
		s.Maintenance[n.Name] = "not under maintenance"
		if n.BeingDrained {
			s.Maintenance[n.Name] = "marked for maintenance"
		}
		s.FeatureLevel = n.FeatureLevel
		if n.KnownFeatureLevel != 0 {
			s.KnownLevels[n.Name] = n.KnownFeatureLevel
		}
		if n.Process == nil { // it has not answered
			continue
		}
		if n.MemoryAlarm {
			s.Alarms = append(s.Alarms, mgmtapi.Alarm{Node: n.Name, Resource: "memory"})
		}
		if n.DiskAlarm {
			s.Alarms = append(s.Alarms, mgmtapi.Alarm{Node: n.Name, Resource: "disk"})
		}
	}
	return s
}

func printClusterStatus(c *call) error {
	own, err := c.status()
	if err != nil {
		return err
	}
	nodes, err := get[[]mgmtapi.Node](c, path("nodes"))
	if err != nil {
		return err
	}
	s := summarize(own.ClusterName, nodes)
	if c.formatter == formatJSON {
		c.printJSON(mustJSON(s))
		return nil
	}
	c.banner("Cluster status of node %s ...", own.Node)
	c.say("Basics\n\nCluster name: %s\nMetadata leader: %s", s.Name, cmp.Or(s.Leader, "(none)"))
	c.section("Disk Nodes")
	for _, name := range s.All {
		c.say("%s", name)
	}
	c.section("Running Nodes")
	for _, name := range s.Running {
		c.say("%s", name)
	}
	c.section("Nodes")
	printEach(c, "nodes", nodes, describeNode)
	c.section("Maintenance status")
	for _, name := range s.All {
		c.say("Node: %s, status: %s", name, s.Maintenance[name])
	}
	c.section("Alarms")
	printEach(c, "alarms", s.Alarms, describeAlarm)
	if s.FeatureLevel != 0 {
		c.printFeatureLevel(&s)
	}
	return nil
}

func (c *call) printFeatureLevel(s *clusterStatus) {
	c.section("Feature level")
	c.say("Cluster: %d", s.FeatureLevel)
	for _, name := range s.All {
		if known, ok := s.KnownLevels[name]; ok {
			c.say("Node: %s, knows up to: %d", name, known)
		} else {
			c.say("Node: %s, does not answer", name)
		}
	}
}
