package mgmt

import (
	"net/http"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/version"
)

// Control is what an operator can do to the process around the broker.
type Control struct {
	// Shutdown asks the process to stop, and does not wait.
	Shutdown func()
}

var operatorRoutes = []route{
	{get, "/api/stowmq/status", operator, cheap, getStatus},
	{post, "/api/stowmq/shutdown", operator, cheap, shutDown},
	{post, "/api/stowmq/authenticate", operator, cheap, checkPassword},
	{get, "/api/stowmq/metadata", operator, cheap, getMetadataStatus},
	{put, "/api/stowmq/nodes/{node}", operator, cheap, addNode},
	{del, "/api/stowmq/nodes/{node}", operator, cheap, forgetNode},
	{post, "/api/stowmq/nodes/{node}/replace", operator, cheap, replaceNode},
	{post, "/api/stowmq/nodes/{node}/drain", operator, cheap, drainNode},
	{post, "/api/stowmq/nodes/{node}/revive", operator, cheap, reviveNode},
}

func getStatus(c *call) error {
	dir, err := filepath.Abs(c.Config.DataDir)
	if err != nil {
		return err
	}
	totals, queues := c.totals(new(c.sumNodeStats()))
	return c.show(mgmtapi.Status{
		PID: os.Getpid(), Version: version.Version, RabbitMQVersion: version.RabbitMQ,
		Node: c.Config.NodeName, Nodes: c.nodeNames(), ClusterName: c.ClusterName(), DataDir: dir,
		Listeners: c.listeners(), Alarms: c.alarms(), Resources: c.resources(),
		Totals: mgmtapi.StatusTotals{ObjectTotals: totals, VHosts: topology.Count(c.state.VHosts()), Messages: backlogOf(queues).Messages},
	})
}

func shutDown(c *call) error {
	c.Control.Shutdown()
	return c.done(false, nil)
}

func checkPassword(c *call) error {
	var body mgmtapi.Credentials
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	user := c.Broker.Authenticate(body.Username, body.Password, netip.IPv6Loopback())
	if user == nil {
		return &failure{http.StatusUnauthorized, "not_authorized", "invalid credentials"}
	}
	return c.show(whoAmI{user.Name, user.Tags, true})
}

func addNode(c *call) error { return c.addressNode((*cluster.Cluster).AddNode) }

func replaceNode(c *call) error { return c.addressNode((*cluster.Cluster).ReplaceNode) }

func (c *call) addressNode(change func(c *cluster.Cluster, name, address string) error) error {
	var body mgmtapi.NodeAddress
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
