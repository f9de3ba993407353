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

func (s *scrape) writeNodes() {
	status := s.Status()
	up, drained := 0, false
	for _, n := range status.Nodes {
		up += oneIf(n.Up)
		drained = drained || n.Drained && n.Name == s.Config.NodeName
	}
	single(s, "stowmq_cluster_nodes", len(status.Nodes), "Nodes in the cluster.")
	single(s, "stowmq_cluster_nodes_up", up, "Nodes that this one reaches, itself included.")
	single(s, "rabbitmq_unreachable_cluster_peers_count", len(status.Nodes)-up, "Nodes that this one does not reach.")
	single(s, "stowmq_cluster_has_leader", oneIf(status.Metadata.Leader != ""), "1 while this node reaches the leader of the definitions.")
	single(s, "stowmq_node_drained", oneIf(drained), "1 while this node is drained.")
}

func (s *scrape) writeReplicas() {
	var rows []row[Replica]
	for _, r := range s.Replicas() {
		rows = append(rows, row[Replica]{s.queueLabels(r.Queue), r})
	}
	summed(s, "stowmq_queue_leader", rows, func(r *Replica) int { return oneIf(r.Group.Leader == r.Own.Node) }, "1 if this node leads the queue.")
	summed(s, "stowmq_queue_leaderless", rows, func(r *Replica) int { return oneIf(r.Group.Leader == "") }, "1 if no node that this one reaches leads the queue.")
	summed(s, "stowmq_queue_members", rows, func(r *Replica) int { return len(r.Group.Members) }, "Members of the queue.")
	summed(s, "stowmq_queue_members_online", rows, (*Replica).online, "Members that this node reaches.")
	folded(s, "stowmq_queue_replica_lag_entries", rows, func(r *Replica) uint64 { return r.Own.Lag }, highest, "Committed log entries that this node's replica lacks.")
}

func (r *Replica) online() (count int) {
	for _, m := range r.Group.Members {
		count += oneIf(m.Online)
	}
	return count
}
