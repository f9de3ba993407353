package consensus

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// Whenever the commit index moves, Raft tells each follower in an append without entries,
// and the follower answers it. Those notices are half of all messages, and nobody waits
// for them, since only the leader serves a queue. So a notice is held until the next tick,
// and dropped if another append comes first, which has the commit index too. To Raft
// that is a slow network. An Urgent group's followers are read, so they are told at once.

// follower is what a leader has last sent to one member.
type follower struct {
	id     ReplicaID
	last   uint64      // the index at which the latest append ended
	commit uint64      // that append's commit index
	notice *pb.Message // held
}

// holdNotice takes an append that is about to be sent, and reports whether it can wait.
func (g *Group) holdNotice(m *pb.Message) bool {
	if g.usualTraffic == trafficUrgent {
		return false
	}
	to := ReplicaID(m.GetTo())
	i := slices.IndexFunc(g.followers, func(f follower) bool { return f.id == to })
	if i < 0 {
		i, g.followers = len(g.followers), append(g.followers, follower{})
	}
	// An empty append that says nothing new is a probe, by which Raft finds out about lost ones.
	before := g.followers[i]
	isNotice := len(m.GetEntries()) == 0 && m.GetIndex() == before.last && m.GetCommit() > before.commit
	// Say that the second voter is yet to hear that a third has been added, and the leader dies.
	// It would count on the leader's vote alone, and the group could elect nobody.
	canWait := isNotice && g.log.lastChange <= before.commit
	g.followers[i] = follower{id: to, last: m.GetIndex() + uint64(len(m.GetEntries())), commit: m.GetCommit()}
	if canWait {
		g.followers[i].notice = m
	}
	return canWait
}

func (g *Group) sendNotices() {
	for i := range g.followers {
		if f := &g.followers[i]; f.notice != nil {
			g.send(f.id, kindRaft, f.notice)
			f.notice = nil
		}
	}
}
