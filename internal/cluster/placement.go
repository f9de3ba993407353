package cluster

import (
	"cmp"
	"slices"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

// placer completes a plan by saying where its queues and histories go. It has
// no effect beyond the plan.
type placer struct {
	plan  *topology.Plan
	nodes []*topology.Node
	// self is the node that the plan was made on.
	self     uint32
	up       func(node uint32) bool
	policies map[string]*topology.PolicySet // by vhost
	// load counts the queues that began on each node, once a plan that spreads needs it.
	load map[share]int
}

// share is a node's part of the replicated queues, or of the others.
type share struct {
	node       uint32
	replicated bool
}

func newPlacer(plan *topology.Plan, self uint32, up func(uint32) bool) *placer {
	return &placer{plan: plan, nodes: plan.Nodes(), self: self, up: up, policies: make(map[string]*topology.PolicySet)}
}

// complete places what is new, and grows the queues that a new policy, a new
// node or becoming durable gives more mirrors.
func (p *placer) complete() {
	review := false
	for _, change := range slices.Clone(p.plan.Changes) {
		switch r := change.Subject().(type) {
		case *topology.Queue:
			// One that has a home already is declared for messages that lie there.
			if change.Old == nil && r.Home == 0 && p.plan.Find(r) == topology.Record(r) {
				p.placeNew(r)
			} else if old, _ := change.Old.(*topology.Queue); old != nil && r.Durable && !old.Durable {
				p.grow(r, p.mirrors(r))
			}
		case *topology.Exchange:
			if change.Old == nil {
				p.placeHistory(p.plan.Exchange(r.VHost, r.Name))
			}
		case *topology.Policy:
			review = true
		case *topology.Node:
			old, _ := change.Old.(*topology.Node)
			review = review || old == nil || old.Forgotten
		}
	}
	if review {
		for _, q := range slices.Collect(p.plan.Queues()) {
			p.grow(q, p.mirrors(q))
		}
	}
}

// placeNew edits the record, which nothing but the plan has seen.
func (p *placer) placeNew(q *topology.Queue) {
	wanted := p.initialCopies(q)
	q.Placement = topology.Placement{Home: p.firstHome(q, wanted)}
	others := p.choose(q, wanted)
	if len(others) == 0 {
		return
	}
	founders, later := p.splitFounders(append([]uint32{q.Home}, others...))
	q.Generation = 1
	for _, node := range founders {
		q.Members = append(q.Members, topology.NewReplica(q.Generation, node))
	}
	q.Founders = q.Members
	for _, node := range later {
		q.Placement = q.With(node)
	}
}

// splitFounders says which of a new queue's members vote from its start. All do, unless it could
// then have no leader until more nodes join the cluster, as on a survivor that goes on alone.
func (p *placer) splitFounders(members []uint32) (founders, later []uint32) {
	for _, node := range members {
		if slices.ContainsFunc(p.nodes, func(n *topology.Node) bool { return n.Number == node && n.Generation == 0 }) {
			later = append(later, node)
		} else {
			founders = append(founders, node)
		}
	}
	if len(founders) > len(later) || len(founders) == 0 {
		return members, nil
	}
	return founders, later
}

// firstHome returns the node that holds a new queue, or first leads it. That is the one
// that was asked, unless the plan spreads its queues or a locator asks for balance. Then it is
// the node in service where the fewest of the same kind began. A transient or exclusive queue
// stays, since it ends with its node.
func (p *placer) firstHome(q *topology.Queue, wanted policy.Copies) uint32 {
	spread := p.plan.Spread || p.plan.House.Balances(q)
	if !spread || !q.Durable || q.Owner != 0 {
		return p.self
	}
	fit := slices.DeleteFunc(slices.Clone(p.nodes), func(n *topology.Node) bool {
		return n.Boot == 0 || n.Drained || !p.up(n.Number) || len(wanted.Nodes) > 0 && !slices.Contains(wanted.Nodes, n.Name)
	})
	if len(fit) == 0 {
		return p.self
	}
	if p.load == nil {
		p.load = make(map[share]int)
		for _, other := range p.plan.AllQueues() {
			p.load[share{other.Home, other.Replicated()}]++
		}
	}
	replicated := wanted.Count > 1
	least := slices.MinFunc(fit, func(a, b *topology.Node) int {
		return cmp.Compare(p.load[share{a.Number, replicated}], p.load[share{b.Number, replicated}])
	})
	p.load[share{least.Number, replicated}]++
	return least.Number
}

// placeHistory gives all the histories of a vhost one home, so that one node
// can route a message that passes through several.
func (p *placer) placeHistory(x *topology.Exchange) {
	if x == nil || x.Routing() != router.RecentHistory {
		return
	}
	placed := *x
	placed.Home = p.self
	for other := range p.plan.Exchanges(x.VHost) {
		if slices.ContainsFunc(p.nodes, func(n *topology.Node) bool { return n.Number == other.Home }) {
			placed.Home = other.Home
			break
		}
	}
	p.plan.Restore(&placed)
}

// takeOver makes a lone broker's queues and histories those of its node.
func (p *placer) takeOver() {
	for _, q := range p.plan.AllQueues() {
		p.plan.Place(q, topology.Placement{Home: p.self})
		p.grow(p.plan.Current(q), p.initialCopies(q))
	}
	for _, x := range slices.Collect(p.plan.Exchanges()) {
		p.placeHistory(x)
	}
}

func (p *placer) initialCopies(q *topology.Queue) policy.Copies {
	switch q.Type {
	case policy.Quorum:
		return p.plan.House.InitialGroup(q)
	case policy.Stream:
		return p.plan.House.InitialCopies(q, p.applied(q))
	}
	return p.mirrors(q)
}

// mirrors returns the copies that policies ask for.
func (p *placer) mirrors(q *topology.Queue) policy.Copies {
	if !q.Durable || q.Type != policy.Classic {
		return policy.Copies{Count: 1}
	}
	return policy.Mirrors(p.applied(q))
}

func (p *placer) applied(q *topology.Queue) policy.Applied {
	if p.policies[q.VHost] == nil {
		// The broker logs a policy that cannot be applied.
		p.policies[q.VHost] = p.plan.PolicySet(q.VHost, func(string, error) {})
	}
	return p.policies[q.VHost].Applied(q.Type, q.Name)
}

// mirrorOwn converts the queues that policies have asked for while this node was away.
func (p *placer) mirrorOwn() {
	for _, q := range slices.Collect(p.plan.Queues()) {
		if !q.Replicated() && q.Home == p.self {
			p.grow(q, p.mirrors(q))
		}
	}
}

// grow gives an existing queue members until it has the copies wanted. A queue
// whose only copy is down has to wait: should that node need a repair or a new
// disk, the group would have no member to begin with.
func (p *placer) grow(q *topology.Queue, wanted policy.Copies) {
	others := p.choose(q, wanted)
	if len(others) == 0 || !q.Replicated() && !p.up(q.Home) {
		return
	}
	placement := q.Placement
	for _, node := range others {
		placement = placement.With(node)
	}
	p.plan.Place(q, placement)
}

// choose returns the further nodes that a queue needs: those that are named,
// then those that are in service. The queue's random id spreads the load.
func (p *placer) choose(q *topology.Queue, wanted policy.Copies) []uint32 {
	if wanted.Count <= 1 && len(wanted.Nodes) == 0 { // as for most queues at each change of a policy
		return nil
	}
	have := q.Nodes()
	free := slices.DeleteFunc(slices.Clone(p.nodes), func(n *topology.Node) bool {
		_, taken := q.ReplicaOn(n.Number)
		return taken || slices.Contains(have, n.Number)
	})
	if len(free) == 0 {
		return nil
	}
	first := q.ID % uint64(len(free))
	free = slices.Concat(free[first:], free[:first])
	const named, inService, other = 0, 1, 2
	rank := func(n *topology.Node) int {
		switch {
		case slices.Contains(wanted.Nodes, n.Name):
			return named
		case p.up(n.Number) && !n.Drained:
			return inService
		}
		return other
	}
	slices.SortStableFunc(free, func(a, b *topology.Node) int { return cmp.Compare(rank(a), rank(b)) })
	var chosen []uint32
	for _, n := range free {
		// Named nodes beside the queue's own can make an even number.
		if count := int64(len(have) + len(chosen)); count < wanted.Count || rank(n) == named || len(wanted.Nodes) > 0 && count%2 == 0 {
			chosen = append(chosen, n.Number)
		}
	}
	return chosen
}

// renew writes off a node's data directory. Its replicas are replaced by new
// ones, which start empty.
func renew(plan *topology.Plan, node topology.Node) *topology.Node {
	if node.Boot != 0 {
		for _, q := range plan.AllQueues() {
			if _, has := q.ReplicaOn(node.Number); has {
				renewReplica(plan, q, node.Number)
			}
		}
	}
	node.Generation++
	node.Boot = 0
	plan.Restore(&node)
	return &node
}

// renewReplica replaces a queue's replica on a node. If it was the only one,
// there is nothing to copy from, and the queue starts again without messages.
func renewReplica(plan *topology.Plan, q *topology.Queue, node uint32) {
	placement := q.Lost(node)
	switch {
	case len(placement.Members)+len(placement.Leaving) == 0:
		plan.Recreate(q)
	case slices.Contains(q.Nodes(), node):
		plan.Place(q, placement.With(node))
	default:
		plan.Place(q, placement)
	}
}
