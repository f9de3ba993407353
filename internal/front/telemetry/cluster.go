package telemetry

import (
	"bufio"
	"slices"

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
	var absent []string
	if s.Cluster != nil {
		for _, a := range s.Cluster.Shortfall().Absent {
			absent = append(absent, a.Node)
		}
	}
	s.writeStanding(standing{nodes: len(status.Nodes), up: up, hasLeader: status.Metadata.Leader != "", waitingFor: absent})
	single(s, "stowmq_node_drained", oneIf(drained), "1 while this node is drained.")
}

// WriteWaiting writes the page of a node that cannot finish its boot without some
// other nodes. It knows no more than that.
func WriteWaiting(out *bufio.Writer, nodes int, absent []string) {
	s := &scrape{page: page{out: out}}
	s.writeStanding(standing{nodes: nodes, up: nodes - len(absent), isBooting: true, waitingFor: absent})
}

// standing is how a node stands with its cluster.
type standing struct {
	nodes, up            int
	hasLeader, isBooting bool
	waitingFor           []string
}

func (s *scrape) writeStanding(st standing) {
	single(s, "stowmq_cluster_nodes", st.nodes, "Nodes in the cluster.")
	single(s, "stowmq_cluster_nodes_up", st.up, "Nodes that this one reaches, itself included.")
	single(s, "rabbitmq_unreachable_cluster_peers_count", st.nodes-st.up, "Nodes that this one does not reach.")
	single(s, "stowmq_cluster_has_leader", oneIf(st.hasLeader), "1 while this node reaches the leader of the definitions.")
	single(s, "stowmq_node_booting", oneIf(st.isBooting), "1 while this node waits for others before it serves.")
	s.family("stowmq_cluster_waiting_for", "1 for each node that is out of reach, while this one cannot go on without them.")
	for _, node := range st.waitingFor {
		s.sample(labels("peer", node), 1)
	}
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
	// Only a leader can measure a lag.
	led := slices.DeleteFunc(slices.Clone(rows), func(r row[Replica]) bool { return r.of.Group.Leader == "" })
	s.unknownIf(len(led) == 0 && len(rows) > 0, func() {
		folded(s, "stowmq_queue_replica_lag_entries", led, func(r *Replica) uint64 { return r.Own.Lag }, highest, "Committed log entries that this node's replica lacks.")
	})
}

func (r *Replica) online() (count int) {
	for _, m := range r.Group.Members {
		count += oneIf(m.Online)
	}
	return count
}
