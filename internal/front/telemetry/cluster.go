package telemetry

import (
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Replica is a replicated queue that this node is a member of.
type Replica struct {
	Queue *topology.Queue
	Group cluster.GroupStatus
	Own   cluster.MemberStatus
}

func (s Sources) writeNodes(p *page) {
	up, drained := 0, false
	for _, n := range s.Status.Nodes {
		up += oneIf(n.Up)
		drained = drained || n.Drained && n.Name == s.Node
	}
	single(p, "stowmq_cluster_nodes", len(s.Status.Nodes), "Nodes in the cluster.")
	single(p, "stowmq_cluster_nodes_up", up, "Nodes that this one reaches, itself included.")
	single(p, "rabbitmq_unreachable_cluster_peers_count", len(s.Status.Nodes)-up, "Nodes that this one does not reach.")
	single(p, "stowmq_cluster_has_leader", oneIf(s.Status.Metadata.Leader != ""), "1 while this node reaches the leader of the definitions.")
	single(p, "stowmq_node_drained", oneIf(drained), "1 while this node is drained.")
}

func sum(a, b int) int { return a + b }

var replicaFamilies = []struct {
	name, help string
	value      func(Replica) int
	fold       func(a, b int) int
}{
	{"stowmq_queue_leader", "1 if this node leads the queue.", func(r Replica) int { return oneIf(r.Group.Leader == r.Own.Node) }, sum},
	{"stowmq_queue_leaderless", "1 if no node that this one reaches leads the queue.", func(r Replica) int { return oneIf(r.Group.Leader == "") }, sum},
	{"stowmq_queue_members", "Members of the queue.", func(r Replica) int { return len(r.Group.Members) }, sum},
	{"stowmq_queue_members_online", "Members that this node reaches.", func(r Replica) (online int) {
		for _, m := range r.Group.Members {
			online += oneIf(m.Online)
		}
		return online
	}, sum},
	{"stowmq_queue_replica_lag_entries", "Committed log entries that this node's replica lacks.",
		func(r Replica) int { return int(r.Own.Lag) }, func(a, b int) int { return max(a, b) }},
}

func (s Sources) writeReplicas(p *page, perQueue bool) {
	for _, f := range replicaFamilies {
		p.family(f.name, f.help)
		folded := 0
		for _, r := range s.Replicas {
			folded = f.fold(folded, f.value(r))
			if perQueue {
				p.sample(labels("vhost", r.Queue.VHost, "queue", r.Queue.Name), float64(f.value(r)))
			}
		}
		if !perQueue {
			p.sample("", float64(folded))
		}
	}
}
