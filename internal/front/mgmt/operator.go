package mgmt

import (
	"net/http"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/version"
)

type statusView struct {
	PID             int         `json:"pid"`
	Version         string      `json:"version"`
	RabbitMQVersion string      `json:"rabbitmq_version"`
	Node            string      `json:"node"`
	Nodes           []string    `json:"nodes"`
	ClusterName     string      `json:"cluster_name"`
	DataDir         string      `json:"data_directory"`
	Listeners       []listener  `json:"listeners"`
	Alarms          []alarmView `json:"alarms"`
	resources
	Totals statusTotals `json:"totals"`
}

type statusTotals struct {
	objectTotals
	VHosts   int   `json:"vhosts"`
	Messages int64 `json:"messages"`
}

func getStatus(c *call) error {
	dir, err := filepath.Abs(c.Config.DataDir)
	if err != nil {
		return err
	}
	totals, queues := c.totals(new(c.sumReports()))
	return c.show(statusView{
		os.Getpid(), version.Version, version.RabbitMQ, c.Config.NodeName, c.nodeNames(), c.ClusterName(), dir, c.listeners(), c.alarms(), c.resources(),
		statusTotals{totals, topology.Count(c.state.VHosts()), backlogOf(queues).Messages},
	})
}

func shutDown(c *call) error {
	c.Shutdown()
	return c.done(false, nil)
}

func checkPassword(c *call) error {
	var body struct{ Username, Password string }
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	user := c.Broker.Authenticate(body.Username, body.Password, netip.IPv6Loopback())
	if user == nil {
		return &failure{http.StatusUnauthorized, "not_authorized", "invalid credentials"}
	}
	return c.show(identity{user.Name, user.Tags, true})
}

func addNode(c *call) error { return c.addressNode((*cluster.Cluster).AddNode) }

func replaceNode(c *call) error { return c.addressNode((*cluster.Cluster).ReplaceNode) }

func (c *call) addressNode(change func(c *cluster.Cluster, name, address string) error) error {
	var body struct{ Address string }
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	if c.Cluster == nil {
		return errAlone
	}
	return c.done(false, change(c.Cluster, c.params["node"], body.Address))
}

func forgetNode(c *call) error {
	if c.Cluster == nil {
		return errAlone
	}
	return c.done(false, c.Cluster.ForgetNode(c.params["node"], c.flag("delete_queues")))
}

func drainNode(c *call) error {
	if c.Cluster == nil {
		return c.refuseClients(amqp.Errorf(amqp.ConnectionForced, "Node was put into maintenance mode"))
	}
	return c.done(false, c.Cluster.Drain(c.r.Context(), c.params["node"]))
}

func reviveNode(c *call) error {
	if c.Cluster == nil {
		return c.refuseClients(nil)
	}
	return c.done(false, c.Cluster.Revive(c.params["node"]))
}

// refuseClients drains a lone broker, or revives it if reason is nil.
func (c *call) refuseClients(reason *amqp.Error) error {
	if c.params["node"] != c.Config.NodeName {
		return errAlone
	}
	c.drainedAlone.Store(reason != nil)
	c.Sessions.Refuse(reason)
	return c.done(false, nil)
}
