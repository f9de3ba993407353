package consensus

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

const (
	// A member that the leader has not heard for so long is away.
	awayTicks = 2 * electionTicks
	// The log that is kept for a member is bounded by these.
	minKeptBytes   = 256 << 10
	maxKeptBytes   = 1 << 30
	maxKeptEntries = 1 << 20
)

// membership is what a replica knows of the others, beyond what Raft does.
type membership struct {
	desired    []ReplicaID
	removed    bool
	heard      map[ReplicaID]uint64 // when this leader last did
	followers  []follower
	pastCommit uint64 // the commit index one tick ago
	lagChanged bool
	promotion  promotion
	// floor is the index up to which no member needs the log. Followers take it
	// from the leader, so that any of them could take over without a snapshot.
	floor uint64
}

// promotion is the latest voter that this leader has added.
//
// A change counts on each replica only once that has heard of its commit. Say that a third voter is
// added, and the leader dies before it has told anyone: the second would wait for the leader's
// vote, and the third would not stand. Any later entry carries the news, so a majority has
// heard it when an entry after last has been committed.
type promotion struct {
	voter ReplicaID
	last  uint64 // where the log ended when the leader applied the change
}

// unannouncedVoter returns the voter of which a majority may not have heard, or 0.
func (g *Group) unannouncedVoter() ReplicaID {
	if g.log.hard.Commit > g.promotion.last {
		return 0
	}
	return g.promotion.voter
}

// announceVoter gives an idle group the entry that carries the news. Raft drops it during a
// transfer of leadership, and the next tick tries again.
func (g *Group) announceVoter() {
	if g.unannouncedVoter() != 0 && g.log.last() == g.promotion.last {
		_ = g.node.Propose(nil)
	}
}

// SetMembers says which replicas should be the voters. Call it on every
// replica, including one that is to leave: whichever leads works towards the
// list, one change at a time. It is not stored. An empty list changes nothing.
func (g *Group) SetMembers(desired []ReplicaID) {
	desired = slices.Compact(slices.Sorted(slices.Values(desired)))
	g.whileRunning(func() {
		if !slices.Equal(desired, g.desired) {
			g.desired = desired
			g.removed = g.removed && g.unwanted()
			g.stir()
		}
	})
}

// TransferLeader asks the leader, if it is this replica, to hand over to a
// voter. Proposals wait until that has happened, or has failed after 1.5 s.
func (g *Group) TransferLeader(to ReplicaID) {
	g.whileRunning(func() {
		if g.role == raft.StateLeader {
			g.stir()
			g.node.TransferLeader(uint64(to))
		}
	})
}

func (g *Group) wants(id ReplicaID) bool {
	return len(g.desired) == 0 || slices.Contains(g.desired, id)
}
func (g *Group) unwanted() bool       { return !g.wants(g.self) }
func (g *Group) up(id ReplicaID) bool { return id == g.self || g.host.transport.Up(id.Node()) }

// responsive reports whether the leader has lately heard from a member.
func (g *Group) responsive(id ReplicaID) bool {
	at, heard := g.heard[id]
	return id == g.self || heard && g.now-at < awayTicks && g.up(id)
}

// progress visits the members as Raft tracks them, by id.
func (g *Group) progress(visit func(ReplicaID, *tracker.Progress)) {
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { visit(ReplicaID(id), &p) })
}

func (g *Group) members() []Member {
	var members []Member
	g.progress(func(id ReplicaID, p *tracker.Progress) {
		m := Member{Replica: id, Voter: !p.IsLearner, Unannounced: id == g.unannouncedVoter()}
		if g.role == raft.StateLeader {
			m.Lag = g.log.hard.Commit - min(p.Match, g.log.hard.Commit)
		}
		members = append(members, m)
	})
	return members
}

// superseded reports whether a later replica is desired on the same node, where it cannot start beside this one.
func (g *Group) superseded(id ReplicaID) bool {
	return slices.ContainsFunc(g.desired, func(other ReplicaID) bool { return other.Node() == id.Node() && other > id })
}

// memberGroups is the members, sorted by what the leader could do about them.
type memberGroups struct {
	strayLearner, readyLearner ReplicaID
	learning                   bool        // a desired learner has yet to catch up
	leavers                    []ReplicaID // voters that are not desired
	successor                  ReplicaID   // a desired voter that could lead
	voters, responsive         int
}

func (g *Group) groupMembers() (s memberGroups) {
	caughtUp := max(g.pastCommit, firstIndex)
	g.pastCommit = g.log.hard.Commit
	g.progress(func(id ReplicaID, p *tracker.Progress) {
		ready := g.responsive(id) && p.State == tracker.StateReplicate && p.Match >= caughtUp
		switch {
		case p.IsLearner && !g.wants(id):
			s.strayLearner = id
		case p.IsLearner && ready:
			s.readyLearner = id
		case p.IsLearner:
			s.learning = true
		case !g.wants(id):
			s.leavers = append(s.leavers, id)
		case ready:
			s.successor = id
		}
		if !p.IsLearner {
			s.voters++
			if g.responsive(id) {
				s.responsive++
			}
		}
	})
	return s
}

// reconcile takes the leader's next step towards the desired members, and
// reports whether there is anything left that it could do. A newcomer votes
// only once it has caught up, and a voter leaves only after that, unless it is
// in the newcomer's way.
func (g *Group) reconcile() (busy bool) {
	if len(g.desired) == 0 {
		return false
	}
	s := g.groupMembers()
	missing := slices.IndexFunc(g.desired, func(id ReplicaID) bool { return !g.log.isMember(id) })
	if missing >= 0 || s.learning || s.readyLearner != 0 {
		s.leavers = slices.DeleteFunc(s.leavers, func(id ReplicaID) bool { return !g.superseded(id) })
	}
	leaver := slices.IndexFunc(s.leavers, func(id ReplicaID) bool {
		left := s.responsive
		if g.responsive(id) {
			left--
		}
		return id != g.self && left > (s.voters-1)/2
	})
	switch {
	case g.log.WrittenOff != 0:
		g.changeMember(pb.ConfChangeRemoveNode, g.log.WrittenOff)
	case s.strayLearner != 0:
		g.changeMember(pb.ConfChangeRemoveNode, s.strayLearner)
	case leaver >= 0:
		g.changeMember(pb.ConfChangeRemoveNode, s.leavers[leaver])
	case s.successor != 0 && slices.Contains(s.leavers, g.self):
		g.node.TransferLeader(uint64(s.successor))
	case missing >= 0:
		g.changeMember(pb.ConfChangeAddLearnerNode, g.desired[missing])
	case s.readyLearner != 0:
		g.changeMember(pb.ConfChangeAddNode, s.readyLearner)
	default:
		return len(s.leavers) > 0 // a learner that is behind keeps the group awake by that alone
	}
	return true
}

// changeMember proposes a change, unless one is under way or a transfer is. The next tick tries again.
func (g *Group) changeMember(kind pb.ConfChangeType, id ReplicaID) {
	if g.log.lastChange <= g.log.applied {
		_ = g.node.ProposeConfChange(&pb.ConfChange{Type: kind.Enum(), NodeId: new(uint64(id))})
	}
}

// neededFloor returns how far the leader can truncate. It keeps what a member
// still needs, unless that is too much: for one that is away, more than a
// snapshot would cost.
func (g *Group) neededFloor() uint64 {
	l := g.log
	floor := l.applied
	l.truncationWeighed = l.applied
	g.progress(func(id ReplicaID, p *tracker.Progress) {
		has, allowed := max(p.Match, p.PendingSnapshot, l.Base), int64(maxKeptBytes)
		if has >= floor || p.State != tracker.StateSnapshot && p.Next <= l.Base {
			return
		}
		if !g.responsive(id) {
			allowed = min(allowed, max(g.machine.Size(), minKeptBytes))
		}
		if l.bytesAfter(has)-l.bytesAfter(l.applied) <= allowed && l.applied-has <= maxKeptEntries {
			floor = has
		}
	})
	return floor
}
