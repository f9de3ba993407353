package mgmt

import (
	"cmp"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/front/telemetry"
	"github.com/stowmq/stowmq/internal/version"
	"github.com/stowmq/stowmq/router"
)

type nodeView struct {
	Name         string   `json:"name"`
	Type         string   `json:"type"`
	Running      bool     `json:"running"`
	BeingDrained bool     `json:"being_drained"`
	Partitions   []string `json:"partitions"`
	Address      string   `json:"cluster_address,omitempty"`
	// Joined is false for a node that has been added or replaced and has yet to start.
	Joined         bool   `json:"joined"`
	Failure        string `json:"failure,omitempty"`
	MetadataLeader bool   `json:"metadata_leader"`
	Queues         int    `json:"unreplicated_queues"`
	Replicas       int    `json:"queue_replicas"`
	Leaders        int    `json:"queue_leaders"`
	// FeatureLevel is the cluster's, and KnownFeatureLevel the highest of the node's
	// release. A lone broker has neither, and a node that is down only the first.
	FeatureLevel      int `json:"feature_level,omitempty"`
	KnownFeatureLevel int `json:"known_feature_level,omitempty"`
	// process is absent if the node does not answer.
	*process
}

type process struct {
	PID             string       `json:"os_pid"`
	RabbitMQVersion string       `json:"rabbitmq_version"`
	Processors      int          `json:"processors"`
	DataDir         string       `json:"db_dir"`
	Sockets         int64        `json:"sockets_used"`
	SocketLimit     int64        `json:"sockets_total"`
	ExchangeTypes   []capability `json:"exchange_types"`
	AuthMechanisms  []capability `json:"auth_mechanisms"`
	resources
}

type resources struct {
	// Uptime is in milliseconds.
	Uptime          int64  `json:"uptime"`
	MemoryUsed      int64  `json:"mem_used"`
	MemoryLimit     int64  `json:"mem_limit"`
	MemoryAlarm     bool   `json:"mem_alarm"`
	DiskFree        int64  `json:"disk_free"`
	DiskFreeLimit   int64  `json:"disk_free_limit"`
	DiskAlarm       bool   `json:"disk_free_alarm"`
	Descriptors     uint64 `json:"fd_used"`
	DescriptorLimit uint64 `json:"fd_total"`
}

func (a *API) resources() resources {
	s := a.Alarms.Status()
	open, limit := telemetry.Descriptors()
	return resources{
		time.Since(a.started).Milliseconds(), s.MemoryUsed, s.MemoryLimit, s.Memory, s.DiskFree, s.DiskFreeLimit, s.Disk, open, limit,
	}
}

// nodeReport is what a node says of itself.
type nodeReport struct {
	Node            string
	Process         process
	Listeners       []listener
	Alarms          []alarmView
	Channels        int64
	Messages, Churn counters
	Storage         storage
}

func (a *API) report(struct{}) nodeReport {
	connections, channels := a.Sessions.Open()
	commits := a.Commits
	return nodeReport{
		Node: a.Config.NodeName, Listeners: a.listeners(), Alarms: a.alarms(), Channels: channels,
		Process: process{
			PID: strconv.Itoa(os.Getpid()), RabbitMQVersion: version.RabbitMQ, Processors: runtime.GOMAXPROCS(0), DataDir: a.Config.DataDir,
			Sockets: connections, SocketLimit: a.Sessions.MaxConnections(),
			ExchangeTypes: capabilities(router.Types()), AuthMechanisms: capabilities(a.Config.AuthMechanisms), resources: a.resources(),
		},
		Messages: a.rates.messages.read(struct{}{}, messageCountNames, a.messageCounts()),
		Churn:    a.rates.churn.read(struct{}{}, churnCountNames, a.churnCounts()),
		Storage: storage{
			commits.Syncs.Load(), time.Duration(commits.SyncTime.Load()).Seconds(), commits.SyncedMessages.Load(),
			commits.RawBytes.Load(), commits.StoredBytes.Load(), a.Broker.Store().Stats().DiskBytes,
		},
	}
}

// sumReports adds up the nodes that answer. Of Process it fills in only Sockets.
func (c *call) sumReports() nodeReport {
	sum := nodeReport{
		Listeners: []listener{}, Alarms: []alarmView{}, Messages: counters{names: messageCountNames}, Churn: counters{names: churnCountNames},
	}
	for _, r := range reportService.askAll(c, struct{}{}) {
		sum.Listeners, sum.Alarms = append(sum.Listeners, r.Listeners...), append(sum.Alarms, r.Alarms...)
		sum.Process.Sockets += r.Process.Sockets
		sum.Channels += r.Channels
		sum.Messages.add(r.Messages)
		sum.Churn.add(r.Churn)
		sum.Storage.add(r.Storage)
	}
	return sum
}

func (c *call) viewNodes() (views []nodeView) {
	status, processes := c.clusterStatus(), make(map[string]*process)
	for _, r := range reportService.askAll(c, struct{}{}) {
		processes[r.Node] = &r.Process
	}
	for _, n := range status.Nodes {
		views = append(views, nodeView{
			Name: n.Name, Type: "disc", Running: n.Up, BeingDrained: n.Drained, Partitions: []string{},
			Address: n.Address, Joined: n.Joined, Failure: n.Failure, MetadataLeader: n.Name == status.Metadata.Leader,
			Queues: n.Queues, Replicas: n.Replicas, Leaders: n.Leaders, process: processes[n.Name],
			FeatureLevel: int(status.FeatureLevel), KnownFeatureLevel: int(n.KnownLevel),
		})
	}
	return views
}

func listNodes(c *call) error { return list(c, c.viewNodes(), itself) }

func getNode(c *call) error {
	for _, view := range c.viewNodes() {
		if view.Name == c.params["node"] {
			return c.show(view)
		}
	}
	return errNotFound
}

type alarmView struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
}

func (a *API) alarms() []alarmView {
	alarms, status := []alarmView{}, a.Alarms.Status()
	if status.Memory {
		alarms = append(alarms, alarmView{a.Config.NodeName, "memory"})
	}
	if status.Disk {
		alarms = append(alarms, alarmView{a.Config.NodeName, "disk"})
	}
	return alarms
}

type listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
}

func (a *API) listeners() []listener {
	all := []listener{}
	add := func(protocol string, addrs []string) {
		for _, addr := range addrs {
			host, port, _ := net.SplitHostPort(addr) // it has been listened on
			number, _ := strconv.Atoi(port)
			all = append(all, listener{a.Config.NodeName, protocol, cmp.Or(host, "::"), number})
		}
	}
	add("amqp", a.Config.AMQPAddrs)
	add("amqp/ssl", a.Config.AMQPSAddrs)
	add("http", a.Config.HTTPAddrs)
	add("https", a.Config.HTTPSAddrs)
	return all
}
