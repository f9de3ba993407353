package ctl

import (
	"cmp"
	"strconv"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/version"
)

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
	return text + ", leaders: " + figureText(n.Leaders) + ", replicas: " + strconv.Itoa(n.Replicas) +
		", unreplicated queues: " + strconv.Itoa(n.Queues) + ", status: " + nodeState(n)
}

type clusterStatus struct {
	Name         string                    `json:"cluster_name"`
	All          []string                  `json:"disk_nodes"`
	Running      []string                  `json:"running_nodes"`
	Leader       string                    `json:"metadata_leader"`
	Maintenance  map[string]string         `json:"maintenance_status"`
	Alarms       []alarmView               `json:"alarms"`
	Listeners    map[string][]listenerView `json:"listeners"`
	Versions     map[string]nodeVersion    `json:"versions"`
	Cores        map[string]int            `json:"cpu_cores"`
	FeatureFlags []row                     `json:"feature_flags"`
	// These are always empty: a node that is cut off counts as down, and each has a disk.
	Partitions struct{}  `json:"partitions"`
	InMemory   [0]string `json:"ram_nodes"`
	Tags       [0]string `json:"cluster_tags"`
	// FeatureLevel and KnownLevels are absent on a lone broker.
	FeatureLevel int            `json:"feature_level,omitempty"`
	KnownLevels  map[string]int `json:"known_feature_levels,omitempty"`
	// WaitingFor is absent while the node has a majority.
	WaitingFor mgmtapi.Absences `json:"waiting_for,omitempty"`
}

type nodeVersion struct {
	Product string `json:"rabbitmq_name"`
	Version string `json:"rabbitmq_version"`
}

func summarize(own *mgmtapi.NodeStatus, nodes []mgmtapi.Node) clusterStatus {
	s := clusterStatus{
		Name: own.ClusterName, Maintenance: make(map[string]string), KnownLevels: make(map[string]int),
		Listeners: make(map[string][]listenerView), Versions: make(map[string]nodeVersion), Cores: make(map[string]int),
	}
	for _, l := range viewListeners(own.ClusterListeners) {
		s.Listeners[l.Node] = append(s.Listeners[l.Node], l)
	}
	var alarms []mgmtapi.Alarm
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
		s.Versions[n.Name], s.Cores[n.Name] = nodeVersion{version.Product, n.RabbitMQVersion}, n.Processors
		if n.MemoryAlarm {
			alarms = append(alarms, mgmtapi.Alarm{Node: n.Name, Resource: "memory"})
		}
		if n.DiskAlarm {
			alarms = append(alarms, mgmtapi.Alarm{Node: n.Name, Resource: "disk"})
		}
	}
	s.Alarms = viewAlarms(alarms)
	return s
}

func printClusterStatus(c *call) error {
	p, err := c.phase()
	if err != nil {
		return err
	}
	if p.Phase == mgmtapi.Booting && len(p.WaitingFor) > 0 {
		c.printWaitingStatus(p)
		return nil
	}
	own, err := c.status()
	if err != nil {
		return err
	}
	nodes, err := get[[]mgmtapi.Node](c, path("nodes"))
	if err != nil {
		return err
	}
	s := summarize(&own, nodes)
	s.WaitingFor = p.WaitingFor
	s.FeatureFlags, err = get[[]row](c, path("feature-flags"))
	if err != nil {
		return err
	}
	if c.formatter == formatJSON {
		c.printJSON(mustJSON(s))
		return nil
	}
	c.banner("Cluster status of node %s ...", own.Node)
	c.say("Basics\n\nCluster name: %s\nMetadata leader: %s", s.Name, cmp.Or(s.Leader, "(none)"))
	c.section("Disk Nodes", s.All...)
	c.section("Running Nodes", s.Running...)
	c.printAbsences(s.WaitingFor)
	c.section("Nodes", linesOf(nodes, describeNode)...)
	c.section("Maintenance status", linesOf(s.All, func(name string) string { return "Node: " + name + ", status: " + s.Maintenance[name] })...)
	c.section("Alarms", linesOf(s.Alarms, alarmView.String)...)
	c.section("Network Partitions")
	c.section("Listeners", linesOf(viewListeners(own.ClusterListeners), func(l listenerView) string {
		return "Node: " + l.Node + ", interface: " + l.details()
	})...)
	if s.FeatureLevel != 0 {
		c.section("Feature level", append([]string{"Cluster: " + strconv.Itoa(s.FeatureLevel)}, linesOf(s.All, s.describeLevel)...)...)
	}
	c.section("Feature flags", linesOf(s.FeatureFlags, func(r row) string { return "Flag: " + r.text("name") + ", state: " + r.text("state") })...)
	return nil
}

func (s *clusterStatus) describeLevel(node string) string {
	if known, ok := s.KnownLevels[node]; ok {
		return "Node: " + node + ", knows up to: " + strconv.Itoa(known)
	}
	return "Node: " + node + ", does not answer"
}
