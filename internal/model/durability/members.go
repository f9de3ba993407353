package durability

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// fewestSafe is the fewest members that survive the loss of one.
const fewestSafe = 3

// Members is what is known of the copies of queues, beyond their definitions.
type Members struct {
	// House gives a quorum queue its size, unless it has an argument for that.
	House topology.HouseRules
	// MeansCluster is set if a lone broker's configuration names the nodes of a cluster.
	MeansCluster bool
	// Voters has, by the id of each replicated queue, the nodes that are up and vote for it.
	Voters map[uint64][]string
}

// wantedCopies is no more than the cluster has nodes, unless those are too few to be safe.
func (c *checker) wantedCopies(q *topology.Queue) int {
	var asked policy.Copies
	applied := c.policies.Applied(q.Type, q.Name)
	_, asksAsStream := policy.StreamCopies(q.Arguments.Table(), applied)
	switch isLone := c.state.Cluster() == nil; {
	case !q.HasReplicatedType() && isLone: // the policy has a finding of its own
	case !q.HasReplicatedType():
		asked = policy.Mirrors(applied)
	case !isLone, c.members.MeansCluster, c.members.House.QuorumCopies > 1, policy.AsksForGroupSize(q.Arguments.Table()), asksAsStream && q.IsStream():
		asked = c.members.House.InitialCopies(q, applied)
	}
	return int(min(asked.Count, int64(max(len(c.nodes), fewestSafe))))
}

// checkMembers reports under o, which is q or the delayed exchange that q holds for.
func (c *checker) checkMembers(o object, q *topology.Queue) {
	wanted, placed, voters := c.wantedCopies(q), q.Nodes(), c.members.Voters[q.ID]
	have := len(voters)
	if !q.Replicated() {
		have = 1
	}
	if !q.Durable || have >= wanted {
		return
	}
	var absent, additions []string
	for _, n := range c.nodes {
		switch isMember := slices.Contains(placed, n.Number); {
		case isMember && q.Replicated() && !slices.Contains(voters, n.Name):
			absent = append(absent, n.Name)
		case !isMember && len(placed)+len(additions) < wanted:
			additions = append(additions, commandOn("add_member", q.VHost, q.Name, n.Name))
		}
	}
	remedy := fmt.Sprintf("run a cluster of %d nodes", wanted)
	if len(additions) > 0 {
		remedy = strings.Join(additions, " && ")
	} else if len(absent) > 0 {
		remedy = "start these nodes, or let them catch up: " + strings.Join(absent, ", ")
	}
	c.add(o.finding(tooFewMembers, fmt.Sprintf("%s has %d of its %d members, so it survives fewer lost nodes than it should", o, have, wanted), remedy))
}
