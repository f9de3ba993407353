package mgmt

import (
	"cmp"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"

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
	Storage         storage
}

func (a *API) nodeStats(struct{}) nodeStats {
	connections, channels := a.Sessions.Open()
	commits := a.Commits
	return nodeStats{
		Node: a.Config.NodeName, Listeners: a.listeners(), Alarms: a.alarms(), Channels: channels,
		Process: mgmtapi.Process{
			PID: strconv.Itoa(os.Getpid()), RabbitMQVersion: version.RabbitMQ, Processors: runtime.GOMAXPROCS(0), DataDir: a.Config.DataDir,
			Sockets: connections, SocketLimit: a.Sessions.MaxConnections(),
			ExchangeTypes: capabilities(router.Types()), AuthMechanisms: capabilities(a.Config.AuthMechanisms), Resources: a.resources(),
		},
		Messages: a.rates.messages.read(struct{}{}, messageCountNames, a.messageCounts()),
		Churn:    a.rates.churn.read(struct{}{}, churnCountNames, a.churnCounts()),
		Storage: storage{
			commits.Syncs.Load(), time.Duration(commits.SyncTime.Load()).Seconds(), commits.SyncedMessages.Load(),
			commits.RawBytes.Load(), commits.StoredBytes.Load(), a.Broker.Store().Stats().DiskBytes,
		},
	}
}

// sumNodeStats adds up the nodes that answer. Of Process it fills in only Sockets.
func (c *call) sumNodeStats() nodeStats {
	sum := nodeStats{
		Listeners: []mgmtapi.Listener{}, Alarms: []mgmtapi.Alarm{}, Messages: counters{names: messageCountNames}, Churn: counters{names: churnCountNames},
	}
	for _, r := range nodeStatsService.askAll(c, struct{}{}) {
		sum.Listeners, sum.Alarms = append(sum.Listeners, r.Listeners...), append(sum.Alarms, r.Alarms...)
		sum.Process.Sockets += r.Process.Sockets
		sum.Channels += r.Channels
		sum.Messages.add(r.Messages)
		sum.Churn.add(r.Churn)
		sum.Storage.add(r.Storage)
	}
	return sum
}

func (c *call) viewNodes() (views []mgmtapi.Node) {
	status, processes := c.clusterStatus(), make(map[string]*mgmtapi.Process)
	for _, r := range nodeStatsService.askAll(c, struct{}{}) {
		processes[r.Node] = &r.Process
	}
	for _, n := range status.Nodes {
		views = append(views, mgmtapi.Node{
			Name: n.Name, Type: "disc", Running: n.Up, BeingDrained: n.Drained, Partitions: []string{},
			Address: n.Address, Joined: n.Joined, Failure: n.Failure, MetadataLeader: n.Name == status.Metadata.Leader,
			Queues: n.Queues, Replicas: n.Replicas, Leaders: n.Leaders, Process: processes[n.Name],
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
	add := func(protocol string, addrs []string) {
		for _, addr := range addrs {
			host, port, _ := net.SplitHostPort(addr) // it has been listened on
			number, _ := strconv.Atoi(port)
			all = append(all, mgmtapi.Listener{Node: a.Config.NodeName, Protocol: protocol, Address: cmp.Or(host, "::"), Port: number})
		}
	}
	add("amqp", a.Config.AMQPAddrs)
	add("amqp/ssl", a.Config.AMQPSAddrs)
	add("http", a.Config.HTTPAddrs)
	add("https", a.Config.HTTPSAddrs)
	return all
}
