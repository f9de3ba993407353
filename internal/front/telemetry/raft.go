package telemetry

import "github.com/stowmq/stowmq/internal/cluster/consensus"

// raftFamilies have RabbitMQ's types, which their names do not tell.
var raftFamilies = []struct {
	name, kind, help string
	value            func(*consensus.Status) float64
}{
	{"raft_term", counter, "The term, which rises with each election.", func(r *consensus.Status) float64 { return float64(r.Term) }},
	{"raft_snapshot_index", counter, "The last entry that has been cut from the log.", func(r *consensus.Status) float64 { return float64(r.Base) }},
	{"raft_last_applied", gauge, "The last entry that has been applied.", func(r *consensus.Status) float64 { return float64(r.Applied) }},
	{"raft_commit_index", counter, "The last entry known to be committed.", func(r *consensus.Status) float64 { return float64(r.Commit) }},
	{"raft_last_written_index", counter, "The last entry that this node has synced.", func(r *consensus.Status) float64 { return float64(r.Synced) }},
	{"raft_commit_latency_seconds", gauge, "Time from this node's latest proposal until it was applied.", func(r *consensus.Status) float64 { return r.Latency.Seconds() }},
}

// writeRaft describes this node's replicas. A lone broker has none.
func (s *scrape) writeRaft() {
	if s.Cluster == nil {
		return
	}
	var rows []row[consensus.Status]
	if s.vhosts == nil {
		rows = append(rows, row[consensus.Status]{labels("module", "definitions", "ra_system", "coordination"), s.Cluster.OwnDefinitions()})
	}
	var slowest float64
	for _, def := range s.state.AllQueues() {
		// A replica that has halted has no progress to report.
		status, isMember := s.Cluster.OwnReplica(def.ID)
		if !isMember || status.Err != nil || !s.wants(def.VHost) {
			continue
		}
		slowest = max(slowest, status.Latency.Seconds())
		if s.perObject {
			rows = append(rows, row[consensus.Status]{s.queueLabels(def), status})
		}
	}
	for _, f := range raftFamilies {
		s.begin(s.prefix+f.name, f.kind, f.help)
		for i := range rows {
			s.sample(rows[i].labels, f.value(&rows[i].of))
		}
	}
	if !s.perObject {
		s.family(s.prefix+"raft_max_commit_latency_seconds", "The highest commit latency of this node's replicas of queues.")
		s.sample(labels("ra_system", "quorum_queues"), slowest)
	}
}
