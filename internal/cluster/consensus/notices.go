package consensus

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// Whenever the commit index moves, Raft tells each follower in a notice: an append without
// entries, which the follower answers. That is half of all messages, and nobody waits for
// them, since only the leader serves a queue. So followers hear of the commit index only once
// a tick, or when much has been committed, and then apply many entries together. To Raft that
// is a slow network. An Urgent group's followers are read, so they are told at once.

// A follower is told when it has this much to apply.
const (
	maxUntoldEntries = 64
	maxUntoldBytes   = 256 << 10
)

// follower is what a leader has last sent to one member.
type follower struct {
	id ReplicaID
	// last is the index at which Raft's latest append ended, and commit is that append's commit index.
	last, commit uint64
	told         uint64      // the commit index that has been sent
	notice       *pb.Message // held until the tick
}

// sendAppend sends an append, with or without its news of the commit index, or holds it.
func (g *Group) sendAppend(m *pb.Message) {
	f, count := g.follower(ReplicaID(m.GetTo())), uint64(len(m.GetEntries()))
	// An empty append that says nothing new is a probe, by which Raft finds out about lost ones.
	isNotice := count == 0 && m.GetIndex() == f.last && m.GetCommit() > f.commit
	f.last, f.commit, f.notice = m.GetIndex()+count, m.GetCommit(), nil
	switch {
	case isNotice && !g.needsNoticeAtOnce(f):
		f.notice = m
		return
	case count > 0 && !g.needsNoticeAtOnce(f) && !g.hasMuchToApply(f):
		m.Commit = new(f.told)
	default:
		f.told = f.commit
	}
	g.send(f.id, kindRaft, m)
}

func (g *Group) follower(id ReplicaID) *follower {
	i := slices.IndexFunc(g.followers, func(f follower) bool { return f.id == id })
	if i < 0 {
		i, g.followers = len(g.followers), append(g.followers, follower{id: id})
	}
	return &g.followers[i]
}

func (g *Group) needsNoticeAtOnce(f *follower) bool {
	// An election may need the news of a change of members; see promotion. A leader
	// that has restarted does not know where the last change is, so it begins by telling all.
	return g.usualTraffic == trafficUrgent || f.told < g.log.lastChange || f.told < g.log.Terms[len(g.log.Terms)-1].Index
}

func (g *Group) hasMuchToApply(f *follower) bool {
	committed := min(f.commit, g.log.last())
	return committed >= f.told+maxUntoldEntries || g.log.bytesUpTo(committed)-g.log.bytesUpTo(f.told) >= maxUntoldBytes
}

func (g *Group) sendNotices() {
	for i := range g.followers {
		if f := &g.followers[i]; f.notice != nil {
			g.send(f.id, kindRaft, f.notice)
			f.told, f.notice = f.commit, nil
		}
	}
}
