package consensus

import (
	"encoding/binary"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// TagSize is how much a proposal grows by. Data with that much spare capacity is not moved.
const TagSize = 8

// MaxProposal is the size of the largest proposal that peers accept.
const MaxProposal = maxFrame - 2*maxMessageBytes

// barrierRetryTicks is how often an unanswered barrier asks again.
const barrierRetryTicks = 2

// requests is the proposals and barriers in progress. Their callers bound their number.
type requests struct {
	waiting  []proposal // for a leader, or for the end of a transfer
	proposed []proposal
	barriers []barrier
	// lastTag starts at random. A tag ends each entry, so that its proposer knows it.
	lastTag uint64
	latency time.Duration // of the latest proposal that was applied
}

type proposal struct {
	data     []byte
	done     func(error)
	term     uint64 // 0 if it may be forwarded
	tag      uint64
	deadline uint64
	made     time.Time
}

type barrier struct {
	done     func(error)
	tag      uint64
	index    uint64 // to be applied; 0 until the leader has said
	deadline uint64
}

// Propose submits an entry through whichever replica leads, waiting up to 10 s
// for the outcome. It takes the data, with its spare capacity, until it calls
// done, which it does exactly once: with the machine's result after the entry
// was applied here, or with an error. Empty data does not reach the machine.
func (g *Group) Propose(data []byte, done func(error)) { g.ProposeIn(0, data, done) }

// ProposeIn is like Propose, but only while this replica leads in the given
// term, and with no time limit. Those that succeed do so in order, and after
// one has failed for a change of leader so do all later ones.
func (g *Group) ProposeIn(term uint64, data []byte, done func(error)) {
	g.post(func() { g.mail.proposals = append(g.mail.proposals, proposal{data: data, done: done, term: term}) })
}

// Barrier calls done once this replica has applied all that was committed
// before the call, or with an error after 10 s.
func (g *Group) Barrier(done func(error)) {
	g.Do(func() {
		g.lastTag++
		g.barriers = append(g.barriers, barrier{done: done, tag: g.lastTag, deadline: g.now + forwardTicks})
		if g.fault == nil {
			g.stir()
			g.askReadIndex(g.lastTag)
		}
	})
}

// propose hands Raft the waiting proposals, as one message.
func (g *Group) propose() {
	g.waiting = slices.DeleteFunc(g.waiting, func(p proposal) bool {
		switch {
		case p.term != 0 && (!g.leading || p.term != g.log.hard.Term):
			p.done(ErrNotLeader)
		case len(p.data) > MaxProposal:
			p.done(errTooLarge)
		default:
			return false
		}
		return true
	})
	entries := make([]*pb.Entry, len(g.waiting))
	for i := range g.waiting {
		p := &g.waiting[i]
		if p.deadline == 0 {
			g.lastTag++
			p.tag, p.deadline, p.made = g.lastTag, g.now+forwardTicks, time.Now()
		}
		if g.role != raft.StateLeader {
			p.data = slices.Clip(p.data) // the transport may hold the entry after done
		}
		entries[i] = &pb.Entry{Data: binary.LittleEndian.AppendUint64(p.data, p.tag)}
	}
	if len(entries) > 0 && g.node.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(g.self)), Entries: entries}) == nil {
		g.proposed = append(g.proposed, g.waiting...)
		g.waiting = emptied(g.waiting)
	}
}

func cutTag(e *pb.Entry) (data []byte, tag uint64, ok bool) {
	n := len(e.GetData()) - TagSize
	if e.GetType() != pb.EntryNormal || n < 0 {
		return nil, 0, false
	}
	return e.Data[:n:n], binary.LittleEndian.Uint64(e.Data[n:]), true
}

// complete ends the proposal of an applied entry, if it was made here.
func (g *Group) complete(tag uint64, verdict error) {
	i := slices.IndexFunc(g.proposed, func(p proposal) bool { return p.tag == tag })
	if i < 0 {
		return
	}
	done := g.proposed[i].done
	g.latency = time.Since(g.proposed[i].made)
	// Nearly always the first, so the earlier ones move rather than the later.
	copy(g.proposed[1:], g.proposed[:i])
	g.proposed[0] = proposal{}
	g.proposed = g.proposed[1:]
	done(verdict)
}

func (g *Group) askReadIndex(tag uint64) {
	if g.leading || g.role == raft.StateFollower {
		g.node.ReadIndex(binary.LittleEndian.AppendUint64(nil, tag))
	}
}

func (g *Group) noteRead(read raft.ReadState) {
	if len(read.RequestCtx) != TagSize {
		return
	}
	tag := binary.LittleEndian.Uint64(read.RequestCtx)
	if i := slices.IndexFunc(g.barriers, func(b barrier) bool { return b.tag == tag }); i >= 0 {
		g.barriers[i].index = read.Index
	}
}

func (g *Group) passBarriers() {
	g.endBarriers(nil, func(b barrier) bool { return b.index != 0 && b.index <= g.log.applied })
}

func (g *Group) endBarriers(result error, due func(barrier) bool) {
	g.barriers = slices.DeleteFunc(g.barriers, func(b barrier) bool {
		if !due(b) {
			return false
		}
		b.done(result)
		return true
	})
}

func (g *Group) expireRequests() {
	expire := func(p proposal) bool {
		if p.term != 0 || g.now < p.deadline {
			return false
		}
		p.done(ErrTimeout)
		return true
	}
	g.proposed, g.waiting = slices.DeleteFunc(g.proposed, expire), slices.DeleteFunc(g.waiting, expire)
	g.endBarriers(ErrTimeout, func(b barrier) bool { return g.now >= b.deadline })
	for _, b := range g.barriers {
		if b.index == 0 && g.now%barrierRetryTicks == 0 {
			g.askReadIndex(b.tag)
		}
	}
}

func (r *requests) failProposed(cause error) {
	for _, p := range r.proposed {
		p.done(cause)
	}
	r.proposed = nil
}

func (g *Group) failRequests(cause error) {
	g.proposed, g.waiting = append(g.proposed, g.waiting...), nil
	g.failProposed(cause)
	g.endBarriers(cause, func(barrier) bool { return true })
}

func (r *requests) noRequests() bool { return len(r.waiting)+len(r.proposed)+len(r.barriers) == 0 }
