package consensus

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// An idle group rests: it gets no ticks, and so sends nothing. The leader tells
// its followers to rest and does so itself once they have agreed. From then on
// the transport's liveness stands in for heartbeats. None of this bears on
// safety, since Raft assumes nothing of its clock.

const (
	idleTicks  = 5 // before a leader proposes a rest
	nudgeTicks = 5 // between an unwanted replica's questions
)

type rest struct {
	resting bool
	idle    int                // since anything happened, in TickIntervals
	rested  map[ReplicaID]bool // followers that have agreed since

	election
}

func (g *Group) setResting(resting bool) {
	g.idle = 0
	clear(g.rested)
	if g.resting != resting {
		g.resting = resting
		g.host.setAwake(g, !resting)
	}
}

// stir notes activity. A follower that wakes has to wake its leader too, or it would miss the heartbeats.
func (g *Group) stir() {
	if g.resting && g.leader != 0 && g.leader != g.self {
		g.tell(g.leader, kindNudge)
	}
	g.setResting(false)
}

// begin is a replica's first step.
func (g *Group) begin(created bool, voters []ReplicaID) {
	g.stir()
	g.broadcast(kindNotLeading)
	if created && len(voters) > 0 {
		g.favourite = voters[0]
	}
	if !created || g.favourite == g.self {
		g.hurryElection()
	}
}

// considerRest runs on each tick of an established leader.
func (g *Group) considerRest(busy bool) {
	busy = busy || !g.noRequests() || g.log.applied < g.log.last()
	var unrested []ReplicaID
	var voters, votersUp int
	g.progress(func(id ReplicaID, p *tracker.Progress) {
		up := g.up(id)
		busy = busy || up && p.Match < g.log.last()
		if up && id != g.self && !g.rested[id] {
			unrested = append(unrested, id)
		}
		if !p.IsLearner {
			voters++
			if up {
				votersUp++
			}
		}
	})
	// Without a majority it stays awake, so that Raft makes it step down.
	if busy || votersUp <= voters/2 || g.node.BasicStatus().LeadTransferee != raft.None {
		g.setResting(false)
		return
	}
	g.idle += g.pace() // the more are awake, the more a rest is worth
	if g.idle < idleTicks {
		return
	}
	for _, id := range unrested {
		g.tell(id, kindRest)
	}
	if len(unrested) == 0 {
		g.setResting(true)
	}
}

func (g *Group) onRest(m Message) {
	g.drainReady()
	if g.isCurrent(m) && m.from == g.leader && g.up(m.from) && g.noRequests() && !g.unwanted() {
		g.floor = max(g.floor, m.floor)
		g.setResting(true)
		g.tell(m.from, kindResting)
	}
}

func (g *Group) onResting(m Message) {
	if g.leading && g.isCurrent(m) && g.log.isMember(m.from) {
		g.rested[m.from] = true
	}
}

// isCurrent reports whether the sender was exactly as far as this replica is.
func (g *Group) isCurrent(m Message) bool {
	return m.term == g.log.hard.Term && m.applied == g.log.applied && m.applied == g.log.last()
}

func (g *Group) onNudge(m Message) {
	switch {
	case !g.log.isMember(m.from) && g.log.applied >= max(m.applied, 1):
		g.tell(m.from, kindRemoved)
	case g.role == raft.StateLeader:
		g.stir()
	default:
		g.tell(m.from, kindNotLeading)
	}
}

func (g *Group) onNotLeading(m Message) {
	g.drainReady()
	switch {
	case g.role == raft.StateLeader:
		g.stir()
	case m.from == g.leader && m.term >= g.log.hard.Term:
		g.leaderLost()
	case g.seeksLeader():
		// The sender may have missed a campaign.
		g.hurryElection()
	}
}

func (g *Group) peerChanged(node uint32) {
	onNode := func(id uint64) bool { return ReplicaID(id).Node() == node }
	switch {
	case g.role == raft.StateLeader:
		if slices.ContainsFunc(g.log.Voters, onNode) || slices.ContainsFunc(g.log.Learners, onNode) {
			g.stir()
		}
	case g.seeksLeader():
		// Its own timeout came first, while the others still believed in the leader. Or a voter is back.
		g.hurryElection()
	case g.leader.Node() != node:
	case g.up(g.leader):
		g.stir()
	default:
		g.leaderLost()
	}
}

func (g *Group) tell(to ReplicaID, kind messageKind) { g.send(to, kind, nil) }

// broadcast tells all who are, or should be, members.
func (g *Group) broadcast(kind messageKind) {
	ids := slices.Clone(g.desired)
	for _, id := range slices.Concat(g.log.Voters, g.log.Learners) {
		ids = append(ids, ReplicaID(id))
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if id != g.self {
			g.tell(id, kind)
		}
	}
}
