package topology

import (
	"iter"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// Cluster is there once the nodes have formed a cluster. A lone broker has none.
type Cluster struct {
	// ID tells it from other clusters that share its secret.
	ID string `json:"id"`
	// FeatureLevel is 0 until it has risen above LevelFirst.
	FeatureLevel FeatureLevel `json:"feature_level,omitempty"`
}

// Node is a member of the cluster, or was one.
type Node struct {
	Name string `json:"name"`
	// Number is from 1, and is never given to another name.
	Number  uint32 `json:"number"`
	Address string `json:"address"`
	// Moved is set once an operator has changed Address, which from then on
	// beats the nodes' own lists of peers.
	Moved bool `json:"moved,omitempty"`
	// Generation counts the data directories that the node has joined with. It
	// is 0 until the first.
	Generation uint32 `json:"generation,omitempty"`
	// Boot names the node's latest start. It is 0 until the present directory
	// has served, and only a node that has served has replicas of queues.
	Boot uint64 `json:"boot,omitempty"`
	// Drained keeps leaders and clients away from it.
	Drained bool `json:"drained,omitempty"`
	// Forgotten is set on a node that has been removed. The record stays to
	// keep its number taken.
	Forgotten bool `json:"forgotten,omitempty"`
}

// Replica names one copy of a replicated state: its generation, then its node.
// A copy that is lost is replaced by a later generation, so none votes twice.
type Replica uint64

// NewReplica returns the replica of a generation on a node.
func NewReplica(generation, node uint32) Replica { return Replica(generation)<<32 | Replica(node) }

// Node returns the number of the replica's node.
func (r Replica) Node() uint32 { return uint32(r) }

// Placement is where in a cluster a queue's messages are.
type Placement struct {
	// Home is the node of a queue that is not replicated. For one that is, it
	// is where the queue began.
	Home uint32 `json:"home,omitempty"`
	// Members are the replicas that the queue should have.
	Members []Replica `json:"members,omitempty"`
	// Founders are the replicas that its group began with. A sole founder
	// brought the messages that the queue had until then.
	Founders []Replica `json:"founders,omitempty"`
	// Leaving are former members that the group may still count on.
	Leaving []Replica `json:"leaving,omitempty"`
	// Generation is that of the latest replica.
	Generation uint32 `json:"generation,omitempty"`
}

// Replicated tells whether the queue is a consensus group.
func (p *Placement) Replicated() bool { return len(p.Founders) > 0 }

// Nodes returns the nodes of the queue's members, or its home.
func (p *Placement) Nodes() []uint32 {
	if !p.Replicated() {
		return []uint32{p.Home}
	}
	nodes := make([]uint32, len(p.Members))
	for i, r := range p.Members {
		nodes[i] = r.Node()
	}
	return nodes
}

// ReplicaOn returns the replica that a node should be running, if any.
func (p *Placement) ReplicaOn(node uint32) (Replica, bool) {
	for _, r := range slices.Concat(p.Members, p.Leaving) {
		if r.Node() == node {
			return r, true
		}
	}
	return 0, false
}

// Has tells whether a replica is a member, or is leaving.
func (p *Placement) Has(r Replica) bool {
	return slices.Contains(p.Members, r) || slices.Contains(p.Leaving, r)
}

// HasDropped tells a replica that the queue has had, and has no more, from one
// that is newer than this record.
func (p *Placement) HasDropped(r Replica) bool { return uint32(r>>32) <= p.Generation && !p.Has(r) }

// With returns the placement with a new member on a node. A queue that was not
// replicated becomes so.
func (p Placement) With(node uint32) Placement {
	if !p.Replicated() {
		p.Generation = 1
		p.Founders = []Replica{NewReplica(1, p.Home)}
		p.Members = p.Founders
	}
	p.Generation++
	p.Members = append(slices.Clone(p.Members), NewReplica(p.Generation, node))
	return p
}

// Without returns the placement with a node's member leaving.
func (p Placement) Without(node uint32) Placement {
	if i := slices.IndexFunc(p.Members, func(r Replica) bool { return r.Node() == node }); i >= 0 {
		p.Leaving = append(slices.Clone(p.Leaving), p.Members[i])
		p.Members = slices.Delete(slices.Clone(p.Members), i, i+1)
	}
	return p
}

// Lost returns the placement without any replica on a node.
func (p Placement) Lost(node uint32) Placement {
	there := func(r Replica) bool { return r.Node() == node }
	p.Members = slices.DeleteFunc(slices.Clone(p.Members), there)
	p.Leaving = slices.DeleteFunc(slices.Clone(p.Leaving), there)
	return p
}

// Place gives an existing queue another placement.
func (p *Plan) Place(q *Queue, placement Placement) {
	placed := *q
	placed.Placement = placement
	p.set(&placed)
}

// Recreate replaces a queue with an empty one that has the same definition and
// bindings, and has yet to be placed.
func (p *Plan) Recreate(q *Queue) {
	bindings := slices.Collect(p.bindingsToQueue(q))
	for _, b := range bindings {
		p.remove(b)
	}
	p.remove(q)
	empty := *q
	empty.ID, empty.Placement = NewID(), Placement{}
	p.Restore(&empty)
	for _, b := range bindings {
		p.Restore(b)
	}
}

// Cluster returns the cluster's record, or nil.
func (s *State) Cluster() *Cluster { return get[*Cluster](s, kindCluster) }

// Node looks up a node, which may have been forgotten.
func (s *State) Node(name string) *Node { return get[*Node](s, kindNode, name) }

// AllNodes lists the nodes, the forgotten ones included.
func (s *State) AllNodes() iter.Seq[*Node] { return list[*Node](s, kindNode) }

// Nodes returns the members of the cluster, by name.
func (s *State) Nodes() []*Node {
	return slices.DeleteFunc(slices.Collect(s.AllNodes()), func(n *Node) bool { return n.Forgotten })
}

// NodeName returns the name of the node that has a number, or "".
func (s *State) NodeName(number uint32) string {
	for n := range s.AllNodes() {
		if n.Number == number {
			return n.Name
		}
	}
	return ""
}

// NotInEffect returns the keys of a policy's definition that are stored but
// change nothing. Those for mirroring take effect in a cluster only.
func (s *State) NotInEffect(definition amqp.Table) []string {
	keys := policy.NotInEffect(definition)
	if s.Cluster() != nil {
		keys = slices.DeleteFunc(keys, policy.IsForMirroring)
	}
	return keys
}
