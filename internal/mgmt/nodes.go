package mgmt

import (
	"cmp"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/telemetry"
	"github.com/stowmq/stowmq/internal/version"
	"github.com/stowmq/stowmq/router"
)

type nodeView struct {
	Name            string       `json:"name"`
	Type            string       `json:"type"`
	Running         bool         `json:"running"`
	BeingDrained    bool         `json:"being_drained"`
	Partitions      []string     `json:"partitions"`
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

func (a *API) viewNode() nodeView {
	connections, _ := a.Sessions.Open()
	return nodeView{
		Name: a.Config.NodeName, Type: "disc", Running: true, Partitions: []string{}, PID: strconv.Itoa(os.Getpid()),
		RabbitMQVersion: version.RabbitMQ, Processors: runtime.GOMAXPROCS(0), DataDir: a.Config.DataDir,
		Sockets: connections, SocketLimit: a.Sessions.MaxConnections(),
		ExchangeTypes: capabilities(router.Types()), AuthMechanisms: capabilities(a.Config.AuthMechanisms), resources: a.resources(),
	}
}

func listNodes(c *call) error { return list(c, []nodeView{c.viewNode()}, itself) }

func getNode(c *call) error {
	if c.params["node"] != c.Config.NodeName {
		return errNotFound
	}
	return c.show(c.viewNode())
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
