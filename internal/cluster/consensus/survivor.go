package consensus

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/stowmq/stowmq/internal/store"
)

// WriteOff says that a replica's data is gone for good. A larger group removes
// such a voter by a majority. A group of two has none left, so there this replica
// drops the other from its own configuration, and leads alone.
//
// That is as safe as any change of one member: every majority of the two included
// this replica, so it holds all that they committed, and no later majority can miss it.
func (g *Group) WriteOff(lost ReplicaID) {
	g.whileRunning(func() {
		g.drainReady()
		pair := []uint64{uint64(min(g.self, lost)), uint64(max(g.self, lost))}
		if !slices.Equal(slices.Sorted(slices.Values(g.log.Voters)), pair) || g.votersMayHaveChanged() {
			return
		}
		g.logger.Warn("The other of two replicas is lost; this one carries on alone", "lost", lost.String())
		var b store.Batch
		g.log.WrittenOff = lost
		g.log.setMembers(&b, g.node.ApplyConfChange(&pb.ConfChange{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: new(uint64(lost))}))
		g.host.store.Commit(&b)
		g.changed = true
		g.setResting(false)
		if g.role != raft.StateLeader {
			g.leaderLost()
		}
	})
}

// votersMayHaveChanged reports whether the log holds a change, perhaps committed,
// after which there are majorities without this replica.
func (g *Group) votersMayHaveChanged() bool {
	for index := g.log.applied + 1; index <= g.log.last(); index++ {
		entries := g.log.between(index-1, index)
		if entries[0].GetType() != pb.EntryConfChange {
			continue
		}
		if change := decodeChange(entries[0]); change.GetType() == pb.ConfChangeAddNode || ReplicaID(change.GetNodeId()) == g.self {
			return true
		}
	}
	return false
}
