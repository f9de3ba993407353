package consensus

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// When the leader is known to be gone, the voters do not wait for an election timeout. They
// know the same order among themselves, and the first campaigns as soon as it hears that another is
// ready to vote. So an election takes two round trips however slow the clock is, and splits no
// votes. None of this bears on safety: it only starts pre-votes, and ignores some.

// campaignStagger is how many ticks apart the voters try, should those before them fail.
const campaignStagger = 3

// election is a replica's part in a hurried election.
type election struct {
	// campaignUntil is 0 unless there is one. It ends with a leader or a new term.
	campaignAt, campaignUntil uint64
	// favourite goes first, as the first founder does, and lost is the leader that is gone. Either may be 0.
	favourite, lost ReplicaID
	// prompted is the voter that was last told to go ahead, at the tick promptedAt.
	prompted   ReplicaID
	promptedAt uint64
}

// seeksLeader tells whether the replica has no leader, and knows of no candidate.
func (g *Group) seeksLeader() bool { return g.campaignUntil != 0 || g.role == raft.StatePreCandidate }

// leaderLost starts an election early. If the leader is well after all, the
// pre-vote fails and its next heartbeat restores it.
func (g *Group) leaderLost() {
	lost := g.leader
	_ = g.node.ForgetLeader() // never fails
	g.drainReady()
	g.lost = lost
	g.hurryElection()
}

// hurryElection gives this replica its turn to campaign.
func (g *Group) hurryElection() {
	var candidates []ReplicaID
	for _, id := range g.log.Voters {
		if id := ReplicaID(id); id != g.lost && g.up(id) {
			candidates = append(candidates, id)
		}
	}
	slices.SortFunc(candidates, g.compareTurns)
	turn := slices.Index(candidates, g.self)
	if turn < 0 {
		return
	}
	at := g.now + uint64(turn)*campaignStagger
	if g.now < g.campaignUntil {
		at = min(at, g.campaignAt)
	}
	g.campaignAt, g.campaignUntil = at, g.now+electionTicks
	g.campaignIfDue()
	// The first may have asked while this replica was not open, or still believed in the leader. Once a tick
	// will do: a founder that has restarted forgets that it was the favourite, and would prompt this one in return.
	if turn > 0 && (g.prompted != candidates[0] || g.promptedAt != g.now) {
		g.prompted, g.promptedAt = candidates[0], g.now
		g.tell(candidates[0], kindNotLeading)
	}
}

// compareTurns orders voters. The order differs from group to group, which spreads the leaders.
func (g *Group) compareTurns(a, b ReplicaID) int {
	rank := func(id ReplicaID) uint64 {
		if id == g.favourite {
			return 0
		}
		const odd = 0x9e3779b97f4a7c15 // any large one scatters
		mixed := (uint64(g.id)*odd + uint64(id)) * odd
		return (mixed ^ mixed>>32) * odd
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

func (g *Group) campaignIfDue() {
	if g.campaignAt <= g.now && g.now < g.campaignUntil {
		g.campaignAt = g.now + campaignStagger + 1
		_ = g.node.Campaign() // never fails
	}
}

// contest campaigns instead of answering a pre-vote, if this replica has the longer log, or one
// as long and the earlier turn. Two that granted each other's would each vote for itself.
func (g *Group) contest(m Message) (contested bool) {
	g.drainReady()
	if m.raft.GetType() != pb.MsgPreVote || g.now >= g.campaignUntil || m.term > g.log.hard.Term {
		return false
	}
	lastTerm, _ := g.log.Term(g.log.last()) // it always has that one
	lead := cmp.Or(cmp.Compare(lastTerm, m.raft.GetLogTerm()), cmp.Compare(g.log.last(), m.raft.GetIndex()), g.compareTurns(m.from, g.self))
	if lead > 0 {
		g.campaignAt = g.now
		g.campaignIfDue()
	}
	return lead > 0
}
