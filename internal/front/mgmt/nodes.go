package mgmt

import (
	"cmp"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/telemetry"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/version"
	"github.com/stowmq/stowmq/router"
)

func (a *API) resources() mgmtapi.Resources {
	s := a.Alarms.Status()
	open, limit := telemetry.Descriptors()
	return mgmtapi.Resources{
		Uptime:     time.Since(a.started).Milliseconds(),
		MemoryUsed: s.MemoryUsed, MemoryLimit: s.MemoryLimit, MemoryAlarm: s.Memory,
		DiskFree: s.DiskFree, DiskFreeLimit: s.DiskFreeLimit, DiskAlarm: s.Disk,
		Descriptors: open, DescriptorLimit: limit,
	}
}

// nodeStats is what a node says of itself.
type nodeStats struct {
	Node            string
	Process         mgmtapi.Process
	Listeners       []mgmtapi.Listener
	Alarms          []mgmtapi.Alarm
	Channels        int64
	Messages, Churn counters
	// Activity has processCountNames. A node of the first release sends none.
	Activity counters
	Storage  storage
}

func (a *API) nodeStats(struct{}) nodeStats {
	connections, channels := a.Sessions.Open()
	commits := a.Commits
	return nodeStats{
		Node: a.Config.NodeName, Listeners: a.listeners(), Alarms: a.alarms(), Channels: channels,
		Process: mgmtapi.Process{
			PID: strconv.Itoa(os.Getpid()), RabbitMQVersion: version.RabbitMQ, Processors: runtime.NumCPU(), DataDir: a.Config.DataDir,
			Sockets: connections, SocketLimit: a.Sessions.MaxConnections(),
			ExchangeTypes: capabilities(router.Types()), AuthMechanisms: capabilities(a.Config.AuthMechanisms), Resources: a.resources(),
		},
		Messages: a.rates.messages.read(struct{}{}, messageCountNames, a.messageCounts()),
		Churn:    a.rates.churn.read(struct{}{}, churnCountNames, a.churnCounts()),
		Activity: a.rates.process.read(struct{}{}, processCountNames, a.processCounts()),
		Storage: storage{
			commits.Syncs.Load(), time.Duration(commits.SyncTime.Load()).Seconds(), commits.SyncedMessages.Load(),
			commits.RawBytes.Load(), commits.StoredBytes.Load(), a.Broker.Store().Stats().DiskBytes,
		},
	}
}

// nodeSum adds up the nodes that answer, and names the others. Of Process it has only Sockets.
type nodeSum struct {
	nodeStats
	silent []string
}

func (c *call) sumNodeStats() nodeSum {
	answers, silent := nodeStatsService.poll(c, struct{}{})
	sum := nodeSum{silent: silent, nodeStats: nodeStats{
		Listeners: []mgmtapi.Listener{}, Alarms: []mgmtapi.Alarm{}, Messages: counters{names: messageCountNames}, Churn: counters{names: churnCountNames},
	}}
	for _, r := range answers {
		sum.Listeners, sum.Alarms = append(sum.Listeners, r.Listeners...), append(sum.Alarms, r.Alarms...)
		sum.Process.Sockets += r.Process.Sockets
		sum.Channels += r.Channels
		sum.Messages.add(r.Messages)
		sum.Churn.add(r.Churn)
		sum.Storage.add(r.Storage)
	}
	return sum
}

type nodeView struct {
	mgmtapi.Node
	// These are absent if the node does not answer.
	*nodeProduct
	*nodeActivity
	Contexts []webContext `json:"contexts,omitzero"`
	// Memory is given on request.
	Memory any `json:"memory,omitempty"`
}

func (c *call) viewNodes() (views []nodeView) {
	status, answers := c.clusterStatus(), nodeStatsService.askAll(c, struct{}{})
	for _, n := range status.Nodes {
		view := nodeView{Node: mgmtapi.Node{
			Name: n.Name, Type: "disc", Running: n.Up, BeingDrained: n.Drained, Partitions: []string{},
			Address: n.Address, Joined: n.Joined, Failure: n.Failure, MetadataLeader: n.Name == status.Metadata.Leader,
			Queues: n.Queues, Replicas: n.Replicas,
			FeatureLevel: int(status.FeatureLevel), KnownFeatureLevel: int(n.KnownLevel),
		}}
		if n.Up || c.Broker.HasQuorum() {
			view.Leaders = &n.Leaders
		}
		if i := slices.IndexFunc(answers, func(s nodeStats) bool { return s.Node == n.Name }); i >= 0 {
			stats := &answers[i]
			view.Process, view.nodeProduct, view.Contexts = &stats.Process, &thisProduct, c.contextsOf(stats.Listeners)
			if len(stats.Activity.names) > 0 {
				view.nodeActivity = viewActivity(stats.Activity, stats.Churn)
			}
		}
		views = append(views, view)
	}
	return views
}

func listNodes(c *call) error { return list(c, c.viewNodes(), itself) }

func getNode(c *call) error {
	views := c.viewNodes()
	i := slices.IndexFunc(views, func(v nodeView) bool { return v.Name == c.params["node"] })
	if i < 0 {
		return errNotFound
	}
	if c.flag("memory") {
		views[i].Memory = viewMemory(c, memoryUse.inBytes)
	}
	return c.show(views[i])
}

// checkNode fails if the path names a node that does not exist.
func (c *call) checkNode() error {
	if node, named := c.params["node"]; named && !slices.Contains(c.nodeNames(), node) {
		return errNotFound
	}
	return nil
}

// resetStatistics has nothing to do. RabbitMQ's rebuilds a database of copies that
// can go stale, while figures here are read from their sources.
func resetStatistics(c *call) error { return c.done(false, c.checkNode()) }

// startVHost has nothing to do, since a vhost runs wherever its node does.
func startVHost(c *call) error {
	if !slices.ContainsFunc(c.clusterStatus().Nodes, func(n cluster.NodeStatus) bool { return n.Name == c.params["node"] && n.Up }) {
		return badRequest("Node %s is not running", c.params["node"])
	}
	return c.done(false, nil)
}

func (a *API) alarms() []mgmtapi.Alarm {
	alarms, status := []mgmtapi.Alarm{}, a.Alarms.Status()
	if status.Memory {
		alarms = append(alarms, mgmtapi.Alarm{Node: a.Config.NodeName, Resource: "memory"})
	}
	if status.Disk {
		alarms = append(alarms, mgmtapi.Alarm{Node: a.Config.NodeName, Resource: "disk"})
	}
	return alarms
}

func (a *API) listeners() []mgmtapi.Listener {
	all := []mgmtapi.Listener{}
	configured := a.Config.Listeners()
	if a.Cluster != nil {
		configured = append(configured, config.Listener{Protocol: "clustering", Addr: a.Config.Cluster.Addr})
	}
	for _, l := range configured {
		host, port, _ := net.SplitHostPort(l.Addr) // it has been listened on
		number, _ := strconv.Atoi(port)
		all = append(all, mgmtapi.Listener{Node: a.Config.NodeName, Protocol: l.Protocol, Address: cmp.Or(host, "::"), Port: number, TLS: l.TLS != nil})
	}
	return all
}
