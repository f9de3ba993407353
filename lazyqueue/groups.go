package lazyqueue

import (
	"hash/maphash"
	"math"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/rangeset"
)

// groups keeps the order per key. It is an index beside the lanes, which go on
// counting parked messages as ready. Nothing of it is stored: a new queue sorts
// its messages again, and so finds the keys that its waiting ones block.
//
// Each message that is not settled is in exactly one place: unsorted, in its
// key's line if it is ready, or else out, which makes its key busy.
type groups struct {
	header string
	seed   maphash.Seed
	lanes  []groupLane
	lines  lines
	out    map[Place]keySpan
	// mostOut is the size that out has had, which a map never gives back.
	mostOut int
	sorted  keySpan // the last message
	// unanswered counts the held messages among the lanes' inherited ones.
	unanswered int64
}

type groupLane struct {
	// unsorted are the messages whose key has not been looked at.
	unsorted rangeset.Set
	head     keySpan // the first of unsorted, when it was last read
	// inherited may have been held when the header was set. A queue does not list
	// what is held, so these include some whose settlement was on its way.
	inherited rangeset.Set
	cursor    cursor
}

// keptMapSize is the size up to which an empty map is kept for reuse.
const keptMapSize = 4096

// regroup starts, ends or changes the order per key.
func (q *Queue) regroup(header string) {
	q.groups = nil
	if header == "" {
		return
	}
	g := &groups{
		header: header, seed: maphash.MakeSeed(), lanes: make([]groupLane, len(q.lanes)),
		lines: newLines(), out: map[Place]keySpan{}, unanswered: q.held.Count,
	}
	for i := range q.lanes {
		l, gl := &q.lanes[i], &g.lanes[i]
		gl.unsorted = l.stream.State().Live
		gl.unsorted.Remove(l.tail.End, math.MaxUint64)
		gl.inherited = gl.unsorted.Clone()
		subtract(&gl.inherited, &l.ready)
	}
	for r := range q.waiting.all {
		g.disinherit(r.ref)
	}
	for _, d := range q.dead.orNone().untaken {
		g.disinherit(d.Ref)
	}
	if g.unanswered == 0 {
		g.forgetInherited()
	}
	q.groups = g
}

func subtract(s, other *rangeset.Set) {
	for r := range other.All() {
		s.Remove(r.First, r.End)
	}
}

func (g *groups) disinherit(ref Ref) bool {
	return g.lanes[ref.lane].inherited.Remove(ref.seq, ref.seq+1) > 0
}

// answered notes that a message is no longer held.
func (g *groups) answered(ref Ref) {
	if g.unanswered > 0 && g.disinherit(ref) {
		g.unanswered--
		if g.unanswered == 0 {
			g.forgetInherited()
		}
	}
}

// forgetInherited is for when none of them is held, so that all are settled.
func (g *groups) forgetInherited() {
	for p := range g.out {
		if g.lanes[p.Lane].inherited.Contains(p.Seq) {
			g.release(p)
		}
	}
	for i := range g.lanes {
		gl := &g.lanes[i]
		subtract(&gl.unsorted, &gl.inherited)
		gl.inherited = rangeset.Set{}
	}
}

// keyOf takes the group-id of a message of AMQP 1.0 that lacks the header.
func (g *groups) keyOf(props []byte) key {
	var p amqp.Properties
	_ = p.Parse(props) // leaves none if it fails
	value, _ := p.Header(g.header)
	if value.Kind() == amqp.KindVoid {
		value = p.GroupID()
	}
	if value.Kind() == amqp.KindVoid {
		return noKey
	}
	return max(key(value.Hash(g.seed)), noKey+1)
}

// depart notes that a message has stopped being ready.
func (g *groups) depart(p Place) {
	if message, sorted := g.lines.take(p); sorted {
		g.noteOut(message)
	}
}

// noteOut takes a message whose key has been blocked for it.
func (g *groups) noteOut(message keySpan) {
	g.out[message.place()] = message
	g.mostOut = max(g.mostOut, len(g.out))
}

// restore notes that a message is ready again.
func (g *groups) restore(p Place) {
	if message, sorted := g.out[p]; sorted {
		g.lines.add(message)
		g.release(p)
	} else {
		g.lanes[p.Lane].unsorted.Add(p.Seq, p.Seq+1)
	}
}

// settle notes that a message that was not ready is gone.
func (g *groups) settle(p Place) {
	g.lanes[p.Lane].unsorted.Remove(p.Seq, p.Seq+1)
	g.release(p)
}

func (g *groups) release(p Place) {
	message, ok := g.out[p]
	if !ok {
		return
	}
	delete(g.out, p)
	g.lines.unblock(message.key)
	if len(g.out) == 0 && g.mostOut > keptMapSize {
		g.out, g.lines.busy, g.mostOut = map[Place]keySpan{}, map[key]int32{}, 0
	}
}

// skip forgets the ready messages of a range that is damaged, before the lane does.
func (g *groups) skip(l *lane, first, end uint64) {
	for r := range l.ready.Within(first, end) {
		for seq := r.First; seq < r.End; seq++ {
			g.depart(Place{l.index, seq})
			g.settle(Place{l.index, seq})
		}
	}
}

// purge forgets the ready messages, before the lanes do.
func (g *groups) purge(lanes []lane) {
	g.lines.clear()
	for i := range lanes {
		subtract(&g.lanes[i].unsorted, &lanes[i].ready)
	}
}
