package lazyqueue

import (
	"cmp"
	"math"

	"github.com/tidwall/btree"
)

// key is a hash of a group header's value. Two values that collide share a
// line, which costs them parallelism but never their order.
type key uint64

// noKey is the key of the messages that lack the header. It is never busy.
const noKey key = 0

// keySpan is messages of one key that were published with nothing else of the queue
// between them. So a backlog of one key takes one span, whatever its length.
type keySpan struct {
	key key
	// order is the place in the log of the first message. The parts of a span that
	// is split keep it, since it still tells them from all others.
	order uint64
	first uint64
	count uint32
	lane  uint16
}

func (r keySpan) place() Place { return Place{r.lane, r.first} }

func (r keySpan) end() uint64 { return r.first + uint64(r.count) }

func (r keySpan) priority() int { return int(r.lane) / lanesPerPriority }

// part returns the messages from first up to end.
func (r keySpan) part(first, end uint64) keySpan {
	r.first, r.count = first, uint32(end-first)
	return r
}

func (r keySpan) isAheadInLanes(other keySpan) bool {
	return r.lane < other.lane || r.lane == other.lane && r.first < other.first
}

// isOlder relies on messages of one order being of one lane.
func (r keySpan) isOlder(other keySpan) bool {
	return r.order < other.order || r.order == other.order && r.first < other.first
}

func (r keySpan) isAheadInLines(other keySpan) bool {
	return r.key < other.key || r.key == other.key && r.isOlder(other)
}

func (r keySpan) isMoreUrgent(other keySpan) bool {
	c := cmp.Compare(r.priority(), other.priority())
	return c > 0 || c == 0 && r.isOlder(other)
}

// lines keeps ready messages in a line for each key, and knows which may go out.
type lines struct {
	// Only byPlace keeps the counts of its spans up.
	byPlace, byKey *btree.BTreeG[keySpan]
	// free has the first span of each key that is not busy, and all spans of
	// noKey, in order of delivery.
	free *btree.BTreeG[keySpan]
	// busy counts each key's messages that are neither ready nor settled.
	busy     map[key]int32
	messages int64 // in all lines
}

func newLines() lines {
	return lines{
		byPlace: newTree(keySpan.isAheadInLanes), byKey: newTree(keySpan.isAheadInLines), free: newTree(keySpan.isMoreUrgent),
		busy: map[key]int32{},
	}
}

// head returns the first span of a key.
func (ls *lines) head(k key) (head keySpan, ok bool) {
	ls.byKey.Ascend(keySpan{key: k}, func(r keySpan) bool {
		head, ok = r, r.key == k
		return false
	})
	return head, ok
}

// find returns the span that has a message.
func (ls *lines) find(p Place) (found keySpan, ok bool) {
	ls.byPlace.Descend(keySpan{lane: p.Lane, first: p.Seq}, func(r keySpan) bool {
		found, ok = r, r.lane == p.Lane && p.Seq < r.end()
		return false
	})
	return found, ok
}

// extend adds the next message to the span that ends with last, and tells
// whether there is one.
func (ls *lines) extend(last Place) bool {
	r, ok := ls.find(last)
	ok = ok && r.count < math.MaxUint32
	if ok {
		r.count++
		ls.messages++
		ls.byPlace.Set(r)
	}
	return ok
}

// treeOf returns the tree that has a span besides byPlace.
func (ls *lines) treeOf(r keySpan) *btree.BTreeG[keySpan] {
	if r.key == noKey {
		return ls.free
	}
	return ls.byKey
}

// add puts a span in its line. Unless the key is busy, it must be the line's newest.
func (ls *lines) add(r keySpan) {
	ls.messages += int64(r.count)
	ls.byPlace.Set(r)
	ls.treeOf(r).Set(r)
	if r.key != noKey {
		ls.offer(r.key)
	}
}

// take removes a message from its line, if it is in one, and blocks its key.
func (ls *lines) take(p Place) (taken keySpan, ok bool) {
	r, ok := ls.find(p)
	if !ok {
		return taken, false
	}
	ls.block(r.key)
	ls.messages -= int64(r.end() - p.Seq)
	if r.first < p.Seq {
		ls.byPlace.Set(r.part(r.first, p.Seq))
	} else {
		ls.byPlace.Delete(r)
		ls.treeOf(r).Delete(r)
	}
	if p.Seq+1 < r.end() {
		ls.add(r.part(p.Seq+1, r.end()))
	}
	return r.part(p.Seq, p.Seq+1), true
}

func (ls *lines) offer(k key) {
	if ls.busy[k] == 0 {
		if head, ok := ls.head(k); ok {
			ls.free.Set(head)
		}
	}
}

// block makes a key busy until the matching unblock.
func (ls *lines) block(k key) {
	if k == noKey {
		return
	}
	ls.busy[k]++
	if ls.busy[k] == 1 {
		if head, ok := ls.head(k); ok {
			ls.free.Delete(head)
		}
	}
}

func (ls *lines) unblock(k key) {
	if k == noKey {
		return
	}
	ls.busy[k]--
	if ls.busy[k] == 0 {
		delete(ls.busy, k)
		ls.offer(k)
	}
}

// clear empties the lines. Busy keys stay busy.
func (ls *lines) clear() {
	ls.byPlace.Clear()
	ls.byKey.Clear()
	ls.free.Clear()
	ls.messages = 0
}
