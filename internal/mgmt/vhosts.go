package mgmt

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/definitions"
	"github.com/stowmq/stowmq/internal/topology"
)

type vhostView struct {
	definitions.VHost
	Tracing      bool              `json:"tracing"`
	ClusterState map[string]string `json:"cluster_state"`
	*vhostFigures
}

type vhostFigures struct {
	backlog
	MessageStats counters `json:"message_stats"`
}

func (c *call) briefVHost(name string) vhostView {
	v := *c.state.VHost(name)
	v.DefaultQueueType = cmp.Or(v.DefaultQueueType, c.Config.DefaultQueueType)
	return vhostView{VHost: definitions.FromVHost(&v), ClusterState: map[string]string{c.Config.NodeName: "running"}}
}

func (c *call) viewVHost(name string) vhostView {
	view := c.briefVHost(name)
	sum, _ := c.sumQueues(name)
	view.vhostFigures = &vhostFigures{backlogOf(sum), sum}
	return view
}

func listVHosts(c *call) error {
	return listing[string, vhostView]{c.vhosts(c.mayObserve), c.viewVHost, c.briefVHost}.serve(c)
}

func getVHost(c *call) error { return c.show(c.viewVHost(c.params["vhost"])) }

func putVHost(c *call) error {
	var body struct {
		definitions.VHost
		Tracing definitions.Bool `json:"tracing"`
	}
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	if body.Tracing {
		return badRequest("tracing is not supported")
	}
	body.Name = c.params["name"]
	var created bool
	err := c.Broker.Change(func(plan *topology.Plan) error {
		created = plan.VHost(body.Name) == nil
		if err := plan.Put(body.Record(plan.State)); err != nil || !created || c.isOperator {
			return err
		}
		return plan.Put(&topology.Permission{VHost: body.Name, User: c.user.Name, Configure: ".*", Write: ".*", Read: ".*"})
	})
	return c.done(created, err)
}

func deleteVHost(c *call) error { return c.remove(&topology.VHost{Name: c.params["vhost"]}) }
