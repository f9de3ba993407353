package consensus

import (
	"fmt"
	"slices"
	"sync"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/stowmq/stowmq/internal/store"
)

// unsynced is messages that may leave once a ticket is durable.
type unsynced struct {
	ticket   store.Ticket
	last     uint64 // the index that the ticket covers
	messages []*pb.Message
}

// syncWaiter is a group as the store wakes it.
type syncWaiter Group

func (w *syncWaiter) Wake() { (*Group)(w).post(func() {}) }

var batches = sync.Pool{New: func() any { return new(store.Batch) }}

// step handles the mail, and all that follows from it without waiting.
func (g *Group) step(taken *mail) {
	g.waiting = append(g.waiting, taken.proposals...)
	if g.fault == nil {
		g.guard(func() { g.advance(taken) })
	}
	if g.fault != nil {
		g.failRequests(g.fault)
		for _, m := range taken.messages {
			if m.kind == kindNudge {
				g.tell(m.from, kindNotLeading)
			}
		}
	}
	g.publishStatus()
}

func (g *Group) advance(taken *mail) {
	g.checkStore()
	for _, m := range taken.messages {
		g.receive(m)
	}
	g.releaseSynced()
	g.drainReady()
	if len(g.waiting) > 0 {
		g.stir()
		g.propose()
		g.drainReady()
	}
	if taken.tick && !g.resting {
		g.tick()
		g.drainReady()
	}
	g.passBarriers()
	if g.role == raft.StateLeader && g.log.worthTruncating() {
		g.floor = g.neededFloor()
	}
	g.log.truncate(g.floor)
	if g.role != raft.StateLeader || g.resting || g.host.cachedBytes.Load() > cacheBudget {
		g.log.evict(g.log.applied)
	}
}

func (g *Group) tick() {
	g.now++
	g.sendNotices()
	g.node.Tick()
	g.drainReady()
	g.expireRequests()
	g.campaignIfDue()
	if g.unwanted() && !g.removed && g.now%nudgeTicks == 0 {
		g.broadcast(kindNudge)
	}
	if g.leading {
		g.floor, g.lagChanged = g.neededFloor(), true
		g.announceVoter()
		g.considerRest(g.reconcile() || g.unannouncedVoter() != 0)
	}
}

func (g *Group) receive(m Message) {
	switch m.kind {
	case kindRaft:
		g.receiveRaft(m)
	case kindRest:
		g.onRest(m)
	case kindResting:
		g.onResting(m)
	case kindNudge:
		g.onNudge(m)
	case kindNotLeading:
		g.onNotLeading(m)
	case kindRemoved:
		if g.unwanted() && !g.removed {
			g.removed, g.changed = true, true
		}
	}
}

func (g *Group) receiveRaft(m Message) {
	if g.role == raft.StateLeader && g.log.isMember(m.from) {
		g.heard[m.from] = g.now
	}
	switch m.raft.GetType() {
	case pb.MsgHeartbeatResp:
	case pb.MsgHeartbeat:
		g.floor = max(g.floor, m.floor)
	case pb.MsgApp:
		g.floor = max(g.floor, m.floor)
		g.setResting(false)
	case pb.MsgVote, pb.MsgPreVote:
		if g.log.last() == 0 {
			return // it would vote for anyone
		}
		if g.log.isMember(m.from) {
			g.stir()
		}
		if g.contest(m) {
			return
		}
	case pb.MsgReadIndex:
		if !g.leading {
			return // a sole voter would answer from a commit index that a restart has set back
		}
		g.stir()
	default:
		g.stir()
	}
	g.stepRaft(m.raft)
}

// stepRaft ignores refusals, which are of stray responses and of forwarded
// proposals that their senders will give up on.
func (g *Group) stepRaft(m *pb.Message) { _ = g.node.Step(m) }

func (g *Group) drainReady() {
	for g.node.HasReady() {
		ready := g.node.Ready()
		g.observe(&ready)
		for _, read := range ready.ReadStates {
			g.noteRead(read)
		}
		var votes []*pb.Message
		for _, m := range ready.Messages {
			switch m.GetType() {
			case pb.MsgStorageAppend:
				g.persist(m)
			case pb.MsgStorageApply:
				g.apply(m)
			case pb.MsgVote:
				votes = append(votes, m)
			default:
				g.deliver(m)
			}
		}
		// A candidate that won a term and then forgot it could win it again.
		g.afterSync(votes)
		g.releaseSynced()
	}
}

// observe follows changes of role, leader and term.
func (g *Group) observe(ready *raft.Ready) {
	leader, term := g.leader, g.log.hard.Term
	if soft := ready.SoftState; soft != nil {
		g.role, leader = soft.RaftState, ReplicaID(soft.Lead)
	}
	if hard := ready.HardState; !raft.IsEmptyHardState(hard) {
		g.log.setHard(hard)
	}
	if term != g.log.hard.Term || leader != g.leader {
		if leader != 0 || term != g.log.hard.Term {
			g.election = election{}
		}
		g.setLeader(leader, ErrNotLeader)
		g.setResting(false)
	}
}

// setLeader ends all that depended on the previous leader or term.
func (g *Group) setLeader(leader ReplicaID, cause error) {
	g.leader, g.changed = leader, true
	clear(g.heard)
	g.followers, g.promotion = nil, promotion{}
	g.failProposed(cause)
	if g.leading {
		g.leading = false
		g.machine.Lead(0)
	}
}

// persist stages a MsgStorageAppend, and holds its responses until that is synced.
func (g *Group) persist(m *pb.Message) {
	g.synced = g.syncedIndex()
	b := batches.Get().(*store.Batch)
	if snapshot := m.GetSnapshot(); snapshot != nil {
		g.log.reset(b, snapshot.GetMetadata())
		g.staged.Install(b)
		g.staged, g.changed = nil, true
	}
	g.log.append(b, m.GetEntries())
	if m.GetSnapshot() != nil || !b.Empty() {
		g.host.store.Commit(b)
		g.lastTicket = g.host.store.Flush()
	}
	batches.Put(b)
	g.afterSync(m.GetResponses())
}

func (g *Group) afterSync(messages []*pb.Message) {
	if len(messages) == 0 {
		return
	}
	if n := len(g.unsynced); n > 0 && g.unsynced[n-1].ticket == g.lastTicket {
		g.unsynced[n-1].messages = append(g.unsynced[n-1].messages, messages...)
		return
	}
	g.unsynced = append(g.unsynced, unsynced{g.lastTicket, g.log.last(), messages})
	g.host.store.Notify(g.lastTicket, (*syncWaiter)(g))
}

func (g *Group) releaseSynced() {
	durable, n := g.host.store.Durable(), 0
	for ; n < len(g.unsynced) && g.unsynced[n].ticket <= durable; n++ {
		g.synced = g.unsynced[n].last
		for _, m := range g.unsynced[n].messages {
			g.deliver(m)
		}
	}
	g.unsynced = slices.Delete(g.unsynced, 0, n)
}

// syncedIndex returns the last entry that the store has synced.
func (g *Group) syncedIndex() uint64 {
	if len(g.unsynced) == 0 {
		return g.log.last()
	}
	return min(g.synced, g.log.last())
}

func (g *Group) deliver(m *pb.Message) {
	switch to := ReplicaID(m.GetTo()); {
	case to == g.self:
		g.stepRaft(m)
	case m.GetType() == pb.MsgSnap:
		g.host.tasks.Go(func() { g.sendSnapshot(m) })
	case m.GetType() == pb.MsgApp:
		g.sendAppend(m)
	default:
		g.send(to, kindRaft, m)
	}
}

func (g *Group) apply(m *pb.Message) {
	b := batches.Get().(*store.Batch)
	for _, e := range m.GetEntries() {
		g.applyEntry(b, e)
		if !g.leading && g.role == raft.StateLeader && e.GetTerm() == g.log.hard.Term {
			g.leading, g.changed = true, true
			g.machine.Lead(e.GetTerm())
		}
	}
	batches.Put(b)
	for _, response := range m.GetResponses() {
		g.stepRaft(response)
	}
}

func (g *Group) applyEntry(b *store.Batch, e *pb.Entry) {
	b.RideAlong()
	g.log.setApplied(b, e.GetIndex())
	var verdict error
	data, tag, tagged := cutTag(e)
	switch {
	case e.GetType() == pb.EntryConfChange:
		change := decodeChange(e)
		if ReplicaID(change.GetNodeId()) == g.log.WrittenOff {
			g.log.WrittenOff = 0
		}
		if change.GetType() == pb.ConfChangeAddNode && g.role == raft.StateLeader {
			g.promotion = promotion{ReplicaID(change.GetNodeId()), g.log.last()}
		}
		g.log.setMembers(b, g.node.ApplyConfChange(change))
		g.changed = true
	case !tagged && len(e.GetData()) > 0:
		panic(fault{fmt.Errorf("entry %d: %w: %d bytes of type %v", e.GetIndex(), ErrCannotApply, len(e.GetData()), e.GetType())})
	case len(data) > 0:
		verdict = g.machine.Apply(b, data)
		if haltsReplica(verdict) {
			panic(fault{fmt.Errorf("entry %d: %w", e.GetIndex(), verdict)})
		}
	}
	g.host.store.Commit(b)
	g.checkStore()
	if tagged {
		g.complete(tag, verdict)
	}
}

func decodeChange(e *pb.Entry) *pb.ConfChange {
	change := new(pb.ConfChange)
	if err := proto.Unmarshal(e.GetData(), change); err != nil {
		panic(fault{fmt.Errorf("entry %d: %w: %w", e.GetIndex(), ErrCannotApply, err)})
	}
	return change
}
