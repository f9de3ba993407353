package mgmt

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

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
	backlogSum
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
		shape := definitions.FromVHost(&v)
		shape.Protected = new(definitions.Bool(v.Protected))
		return vhostView{VHost: shape, Tracing: c.Broker.IsTraced(name), ClusterState: states}
	}
	full := func(i int) any {
		view, sum := brief(names[i]), s.sum(queues[names[i]])
		view.vhostFigures = &vhostFigures{sum.backlog(), sum.counters}
		return view
	}
	return &listing{items: indexes(len(names)), view: full, brief: func(i int) any { return brief(names[i]) }}
}

func listVHosts(c *call) error { return c.vhostListing(c.vhosts(c.mayObserve)).serve(c) }

func getVHost(c *call) error {
	return c.show(c.vhostListing([]string{c.params["vhost"]}).view(0))
}

// putVHost replaces the description and the tags. What keeps messages safe, which is
// the default queue type and the protection, stays unless the body names it.
func putVHost(c *call) error {
	var body struct {
		definitions.VHost
		QueueType *string `json:"default_queue_type"`
		// OldQueueType is how RabbitMQ 3.11 spelled it.
		OldQueueType *string           `json:"defaultqueuetype"`
		Tracing      *definitions.Bool `json:"tracing"`
	}
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	body.Name = c.params["name"]
	queueType := cmp.Or(body.QueueType, body.OldQueueType)
	if queueType != nil {
		body.DefaultQueueType = *queueType
	}
	var created bool
	err := c.change(func(plan *topology.Plan) error {
		old, kept := plan.VHost(body.Name), new(topology.VHost)
		created = old == nil
		if !created {
			kept.Protected = old.Protected
			if queueType == nil {
				kept.DefaultQueueType = old.DefaultQueueType
			}
		}
		if err := plan.Put(body.Record(kept)); err != nil || !created || c.isOperator || !c.user.HasInternalRights() {
			return err
		}
		return plan.Put(&topology.Permission{VHost: body.Name, User: c.user.Name, Configure: ".*", Write: ".*", Read: ".*"})
	})
	if err == nil && body.Tracing != nil {
		err = c.setTracing(body.Name, bool(*body.Tracing))
	}
	return c.done(created, err)
}

func deleteVHost(c *call) error {
	name := c.params["vhost"]
	err := c.change(func(plan *topology.Plan) error { return plan.DeleteVHost(name) })
	if errors.Is(err, topology.ErrProtected) {
		return &failure{http.StatusPreconditionFailed, "precondition_failed", fmt.Sprintf("Refusing to delete virtual host '%s' because %v", name, err)}
	}
	return c.done(false, err)
}

// protectVHost turns the protection on for a POST, and off for a DELETE.
func protectVHost(c *call) error {
	return c.done(false, c.change(func(plan *topology.Plan) error {
		old := plan.VHost(c.params["vhost"])
		if old == nil {
			return errNotFound
		}
		changed := *old
		changed.Protected = c.r.Method == http.MethodPost
		return plan.Put(&changed)
	}))
}
