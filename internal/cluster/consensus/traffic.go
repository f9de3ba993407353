package consensus

import (
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// Each kind of traffic has its own connection to a peer, and messages keep their order only within it.
//
// With a single connection, an entry of 100 MiB would hold up every heartbeat behind it for
// longer than an election timeout, and all groups that the node leads would replace it.
type traffic uint8

const (
	// trafficControl is for heartbeats, votes and all else that has no part in replication.
	trafficControl traffic = iota
	// trafficEntries is for appends and their answers, which under load share their writes.
	trafficEntries
	// trafficUrgent is trafficEntries for the groups with Config.Urgent.
	trafficUrgent
	// trafficBulk is for large appends, and those of the same group that follow them closely.
	trafficBulk
)

// largeAppend is more than Raft puts in a message, unless a single entry is larger.
const largeAppend = 2 * maxMessageBytes

func (m *Message) isLarge() bool { return m.weight() > largeAppend }

// trafficOf chooses the connection for a message that is about to be sent.
func (g *Group) trafficOf(m *Message) traffic {
	switch kind := m.raft.GetType(); {
	case m.kind == kindRest: // an append that came after it would wake the follower again
		return g.appendTraffic(m.to)
	case m.kind != kindRaft:
		return trafficControl
	case kind == pb.MsgApp:
		g.reviewBulk(m)
		return g.appendTraffic(m.to)
	case kind == pb.MsgProp && m.isLarge():
		return trafficBulk
	case kind == pb.MsgProp, kind == pb.MsgAppResp:
		return g.usualTraffic
	}
	return trafficControl
}

func (g *Group) appendTraffic(follower ReplicaID) traffic {
	if g.onBulk[follower] {
		return trafficBulk
	}
	return g.usualTraffic
}

// reviewBulk moves a follower's appends to trafficBulk, or back, if no earlier one is on
// its way. One that overtook another would be refused, and both would be sent again.
func (g *Group) reviewBulk(m *Message) {
	isLarge := m.isLarge()
	if isLarge == g.onBulk[m.to] {
		return
	}
	g.progress(func(id ReplicaID, p *tracker.Progress) {
		switch {
		case id != m.to, p.State == tracker.StateReplicate && p.Match < m.raft.GetIndex():
		case !isLarge:
			delete(g.onBulk, id)
		case g.onBulk == nil:
			g.onBulk = map[ReplicaID]bool{id: true}
		default:
			g.onBulk[id] = true
		}
	})
}

// send hands a message to the transport. raft is nil unless kind is kindRaft.
func (g *Group) send(to ReplicaID, kind messageKind, raft *pb.Message) {
	m := g.message(to, kind, raft)
	m.traffic = g.trafficOf(&m)
	g.host.transport.Send(to.Node(), m)
	// A leader that halts says so behind its appends too. One that came later would make
	// the follower believe in it again, and wait for a whole election timeout.
	if kind == kindNotLeading && g.fault != nil {
		m.traffic = g.appendTraffic(to)
		g.host.transport.Send(to.Node(), m)
	}
}
