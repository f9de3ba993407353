package cluster

import (
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// maxNodes bounds a cluster. Every node votes on the definitions and pings every other.
const maxNodes = 31

func refuse(format string, args ...any) error {
	return amqp.Errorf(amqp.PreconditionFailed, format, args...)
}

func findNode(state *topology.State, name string) (*topology.Node, error) {
	if n := state.Node(name); n != nil && !n.Forgotten {
		return n, nil
	}
	return nil, amqp.Errorf(amqp.NotFound, "no node '%s' in the cluster", name)
}

// checkAddress returns the address of a node in its usual form.
func checkAddress(state *topology.State, name, address string) (string, error) {
	peer, err := config.ParsePeer(name + "=" + address)
	if err != nil || peer.Name != name {
		return "", refuse("a node needs a name, and an address of the form HOST:PORT")
	}
	for _, other := range state.Nodes() {
		if other.Address == peer.Addr && other.Name != name {
			return "", refuse("node '%s' has that address", other.Name)
		}
	}
	return peer.Addr, nil
}

// AddNode lets a node join, which it does when it is started with an empty data
// directory. Queues get a member there only if a policy asks for one.
func (c *Cluster) AddNode(by event.Actor, name, address string) error {
	return c.change(by, func(plan *topology.Plan) error {
		address, err := checkAddress(plan.State, name, address)
		added := topology.Node{Name: name, Address: address, Number: uint32(topology.Count(plan.AllNodes()) + 1)}
		switch old := plan.Node(name); {
		case err != nil:
			return err
		case old != nil && !old.Forgotten:
			if old.Address != address {
				return refuse("node '%s' is in the cluster already, at %s", name, old.Address)
			}
			return nil
		case len(plan.Nodes()) >= maxNodes:
			return refuse("a cluster has at most %d nodes", maxNodes)
		case old != nil:
			added.Number, added.Generation, added.Moved = old.Number, old.Generation, true
		}
		plan.Restore(&added)
		return nil
	})
}

// stopped returns a node that is down.
func (c *Cluster) stopped(state *topology.State, name string) (*topology.Node, error) {
	n, err := findNode(state, name)
	if err == nil && c.network.Up(n.Number) {
		return nil, refuse("node '%s' is running; stop it first", name)
	}
	return n, err
}

// ReplaceNode writes off the data directory of a node that is down, and gives it
// a new address unless that is "". Its replicas are rebuilt when it starts again.
// A node that returns to its old address with an empty directory needs no call.
func (c *Cluster) ReplaceNode(by event.Actor, name, address string) error {
	return c.change(by, func(plan *topology.Plan) error {
		n, err := c.stopped(plan.State, name)
		if err != nil {
			return err
		}
		replaced := *n
		if address != "" {
			replaced.Address, err = checkAddress(plan.State, name, address)
			if err != nil {
				return err
			}
			replaced.Moved = true
		}
		renew(plan, replaced)
		return nil
	})
}

// Forgetting builds the plan that removes a node that is down, for good. Its members move
// to other nodes where there are any. If a durable queue cannot do without it, it
// refuses, or with deleteQueues deletes that queue.
func (c *Cluster) Forgetting(name string, deleteQueues bool) func(*topology.Plan) error {
	return func(plan *topology.Plan) error {
		n, err := c.stopped(plan.State, name)
		if err != nil {
			return err
		}
		forgotten := topology.Node{Name: n.Name, Number: n.Number, Generation: n.Generation + 1, Forgotten: true}
		plan.Restore(&forgotten)
		placer := c.placer(plan)
		for _, q := range plan.AllQueues() {
			_, isMember := q.ReplicaOn(n.Number)
			switch {
			case !isMember && (q.Replicated() || q.Home != n.Number):
			case isMember && len(q.Members)+len(q.Leaving) > 1:
				plan.Place(q, q.Lost(n.Number))
				placer.grow(plan.Current(q), policy.Copies{Count: int64(len(q.Members))})
			case q.Durable && !deleteQueues:
				return refuse("%s cannot do without node '%s', and would be deleted", q, name)
			case q.IsHolding():
				plan.Recreate(q)
			default:
				plan.Delete(q)
			}
		}
		for _, x := range slices.Collect(plan.Exchanges()) {
			if x.Home == n.Number {
				placer.placeHistory(x)
			}
		}
		return nil
	}
}

func (c *Cluster) changeMembers(by event.Actor, vhost, queue, node string, edit func(*topology.Plan, *topology.Queue, *topology.Node) error) error {
	return c.change(by, func(plan *topology.Plan) error {
		q := plan.AnyQueue(vhost, queue)
		if q == nil {
			return topology.Missing(&topology.Queue{VHost: vhost, Name: queue})
		}
		n, err := findNode(plan.State, node)
		if err != nil {
			return err
		}
		if !q.HasReplicatedType() && !q.Replicated() {
			return refuse("%s is neither a quorum queue nor mirrored by a policy", q)
		}
		return edit(plan, q, n)
	})
}

// AddMember gives a queue a replica on a node, unless it has one. The replica
// catches up in the background, and votes once it has.
func (c *Cluster) AddMember(by event.Actor, vhost, queue, node string) error {
	return c.changeMembers(by, vhost, queue, node, func(plan *topology.Plan, q *topology.Queue, n *topology.Node) error {
		if slices.Contains(q.Nodes(), n.Number) {
			return nil
		}
		if _, leaving := q.ReplicaOn(n.Number); leaving {
			return refuse("node '%s' has yet to leave %s", node, q)
		}
		if !q.Replicated() && !c.network.Up(q.Home) {
			return refuse("the only member of %s is down", q)
		}
		plan.Place(q, q.With(n.Number))
		return nil
	})
}

// RemoveMember takes a queue's replica off a node, if it has one there. The
// replica is erased once the rest of the group can do without it.
func (c *Cluster) RemoveMember(by event.Actor, vhost, queue, node string) error {
	return c.changeMembers(by, vhost, queue, node, func(plan *topology.Plan, q *topology.Queue, n *topology.Node) error {
		placer, nodes := c.placer(plan), q.Nodes()
		switch mirrors := placer.mirrors(q); {
		case !slices.Contains(nodes, n.Number):
		case len(nodes) == 1:
			return refuse("node '%s' is the last member of %s", node, q)
		case int64(len(nodes)) <= mirrors.Count || slices.Contains(mirrors.Nodes, node):
			return refuse("a policy keeps %s on node '%s'", q, node)
		default:
			plan.Place(q, q.Without(n.Number))
		}
		return nil
	})
}
