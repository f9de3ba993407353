package cluster

import (
	"context"
	"slices"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Status describes the cluster as this node sees it.
type Status struct {
	ID string
	// FeatureLevel is as Cluster.FeatureLevel returns it.
	FeatureLevel topology.FeatureLevel
	// Metadata is the group that replicates the definitions.
	Metadata GroupStatus
	// Nodes are in order of name.
	Nodes []NodeStatus
}

// NodeStatus describes one node.
type NodeStatus struct {
	Name, Address string
	// Joined is false for a node that has been added or replaced and has yet to start.
	Joined, Up, Drained bool
	// Failure says why it is down, if that is known.
	Failure string
	// Alarm says why it blocks publishers, if it does.
	Alarm string
	// KnownLevel is the highest feature level of its release, or 0 if it does not answer.
	KnownLevel topology.FeatureLevel
	// Queues counts the queues that are on this node alone, Replicas the
	// replicated ones that it is a member of, and Leaders those that it leads.
	Queues, Replicas, Leaders int
}

// GroupStatus describes where a queue, or the metadata, is.
type GroupStatus struct {
	// Replicated is false for a queue whose one member is its home node.
	Replicated bool
	// Leader is the node that serves it, or "" if none does now.
	Leader string
	// Term and Commit are the leader's.
	Term, Commit uint64
	// Members are in order of name.
	Members []MemberStatus
}

// MemberStatus describes one copy.
type MemberStatus struct {
	Node   string
	Online bool
	// Voter is false until it has caught up and an election could count on it. Without a leader all count as voters.
	Voter bool
	// Leaving is set from its removal until the group has let it go.
	Leaving bool
	// Lag is how many committed entries it lacks, if there is a leader to say.
	Lag uint64
}

// leaderView is a group as its leader describes it.
type leaderView struct {
	Leader       uint32
	Term, Commit uint64
	Members      []consensus.Member
}

// describeGroups returns those of some groups that this node leads.
func (c *Cluster) describeGroups(_ context.Context, groups []uint64) (map[uint64]leaderView, error) {
	described := make(map[uint64]leaderView)
	for _, id := range groups {
		var status consensus.Status
		if consensus.GroupID(id) == metadataGroup {
			status = c.meta.group.Status()
		} else if m := c.replicas.get(id); m != nil {
			status = m.status()
		}
		if status.Leading {
			described[id] = leaderView{c.id.Number, status.Term, status.Commit, status.Members}
		}
	}
	return described, nil
}

// leaders asks every node once, and believes the latest term.
func (c *Cluster) leaders(ctx context.Context, groups []uint64) map[uint64]leaderView {
	leaders := make(map[uint64]leaderView)
	if len(groups) == 0 {
		return leaders
	}
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	for _, described := range callAll[map[uint64]leaderView](ctx, c, groupsService, groups) {
		for id, l := range described {
			if l.Term > leaders[id].Term {
				leaders[id] = l
			}
		}
	}
	return leaders
}

func replicatedIDs(queues []*topology.Queue) (ids []uint64) {
	for _, q := range queues {
		if q.Replicated() {
			ids = append(ids, q.ID)
		}
	}
	return ids
}

// QueueStatuses describes queues, in the same order, with one call to each node.
// Their message counts come from broker.Broker.RefreshStats.
func (c *Cluster) QueueStatuses(ctx context.Context, queues []*topology.Queue) []GroupStatus {
	nodes, leaders := c.nodes(), c.leaders(ctx, replicatedIDs(queues))
	statuses := make([]GroupStatus, len(queues))
	for i, q := range queues {
		statuses[i] = c.describe(nodes, &q.Placement, leaders[q.ID])
	}
	return statuses
}

func (c *Cluster) describe(nodes []*topology.Node, p *topology.Placement, l leaderView) GroupStatus {
	status := GroupStatus{Replicated: p.Replicated(), Term: l.Term, Commit: l.Commit}
	if !p.Replicated() && c.network.Up(p.Home) {
		l.Leader = p.Home
	}
	for _, n := range nodes {
		id, isMember := p.ReplicaOn(n.Number)
		if !isMember && (p.Replicated() || p.Home != n.Number) {
			continue
		}
		if n.Number == l.Leader {
			status.Leader = n.Name
		}
		m := MemberStatus{Node: n.Name, Online: c.network.Up(n.Number), Voter: l.Term == 0, Leaving: slices.Contains(p.Leaving, id), Lag: l.Commit}
		if i := slices.IndexFunc(l.Members, func(m consensus.Member) bool { return topology.Replica(m.Replica) == id }); i >= 0 {
			m.Voter, m.Lag = l.Members[i].Voter && !l.Members[i].Unannounced, l.Members[i].Lag
		}
		status.Members = append(status.Members, m)
	}
	return status
}

// Status describes the cluster. It needs no majority.
func (c *Cluster) Status(ctx context.Context) Status {
	nodes, queues := c.nodes(), c.broker.State().AllQueues()
	leaders, reports := c.leaders(ctx, append(replicatedIDs(queues), uint64(metadataGroup))), c.selfStatuses(ctx)
	status := Status{ID: c.id.Cluster, FeatureLevel: c.FeatureLevel()}
	var metadata topology.Placement
	for _, n := range nodes {
		node := NodeStatus{
			Name: n.Name, Address: c.addressOf(n), Joined: n.Boot != 0, Up: c.network.Up(n.Number), Drained: n.Drained, Alarm: reports[n.Name].Alarm,
		}
		if report, ok := reports[n.Name]; ok {
			node.KnownLevel = max(report.KnownLevel, topology.LevelFirst)
		}
		if err := c.network.Failure(n.Number); err != nil {
			node.Failure = err.Error()
		}
		for _, q := range queues {
			if _, isMember := q.ReplicaOn(n.Number); isMember {
				node.Replicas++
			} else if !q.Replicated() && q.Home == n.Number {
				node.Queues++
			}
			if leaders[q.ID].Leader == n.Number {
				node.Leaders++
			}
		}
		status.Nodes = append(status.Nodes, node)
		if n.Generation > 0 {
			metadata.Members = append(metadata.Members, topology.NewReplica(n.Generation, n.Number))
		}
	}
	metadata.Founders = metadata.Members
	status.Metadata = c.describe(nodes, &metadata, leaders[uint64(metadataGroup)])
	return status
}

// OwnReplica describes this node's replica of a queue, if it has one. It asks no other node.
func (c *Cluster) OwnReplica(queueID uint64) (consensus.Status, bool) {
	m := c.replicas.get(queueID)
	if m == nil {
		return consensus.Status{}, false
	}
	return m.status(), true
}

// OwnDefinitions is OwnReplica for the group that replicates the definitions.
func (c *Cluster) OwnDefinitions() consensus.Status { return c.meta.group.Status() }

// ID returns what tells the cluster from any other, for as long as it exists.
func (c *Cluster) ID() string { return c.id.Cluster }
