package mgmt

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/topology"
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

// vhostListing shows vhosts with the sums of their queues.
func (c *call) vhostListing(names []string) *listing {
	states := make(map[string]string)
	for _, n := range c.clusterStatus().Nodes {
		states[n.Name] = "nodedown"
		if n.Up {
			states[n.Name] = "running"
		}
	}
	s, queues := c.readQueues(names...), make(map[string][]*queue.Queue)
	for _, q := range s.queues {
		vhost := q.Definition().VHost
		queues[vhost] = append(queues[vhost], q)
	}
	brief := func(name string) vhostView {
		v := *c.state.VHost(name)
		v.DefaultQueueType = cmp.Or(v.DefaultQueueType, c.Config.DefaultQueueType)
		return vhostView{VHost: definitions.FromVHost(&v), ClusterState: states}
	}
	full := func(i int) any {
		view, sum := brief(names[i]), s.sum(queues[names[i]])
		view.vhostFigures = &vhostFigures{backlogOf(sum), sum}
		return view
	}
	return &listing{items: indexes(len(names)), view: full, brief: func(i int) any { return brief(names[i]) }}
}

func listVHosts(c *call) error { return c.vhostListing(c.vhosts(c.mayObserve)).serve(c) }

func getVHost(c *call) error {
	return c.show(c.vhostListing([]string{c.params["vhost"]}).view(0))
}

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
