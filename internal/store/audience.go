package store

import (
	"cmp"
	"slices"

	"github.com/stowmq/stowmq/internal/rangeset"
)

// audience says which streams still need each message of a cohort, to one who goes
// through its records in order. It comes from the index, so any records may be skipped.
type audience struct {
	cohort *cohort
	needed rangeset.Set // positions
	turns  []turn       // those yet to come, once sorted
	roster
}

// turn is where a stream starts or stops needing a cohort's messages.
type turn struct {
	position uint64
	leaves   bool
	member
}

// audiences has those of one segment's cohorts, by label.
type audiences map[uint64]*audience

// add takes in the kept seqs in a stream's portions.
func (all audiences) add(who member, portions []portion, kept *rangeset.Set) {
	for _, p := range portions {
		who.shift = p.shift()
		for seqs := range kept.Within(p.first, p.end()) {
			a := all[p.cohort.label]
			if a == nil {
				a = &audience{cohort: p.cohort}
				all[p.cohort.label] = a
			}
			first, end := seqs.First-who.shift, seqs.End-who.shift
			a.needed.Add(first, end)
			// A stream that has only had a message from elsewhere need not leave: joining replaces it.
			if n := len(a.turns); n > 0 && a.turns[n-1].label == who.label && a.turns[n-1].position == first {
				a.turns = a.turns[:n-1]
			}
			if cap(a.turns)-len(a.turns) < 2 {
				// Growing by a quarter, as append does, would leave five times their size as garbage.
				a.turns = slices.Grow(a.turns, max(len(a.turns), 2))
			}
			a.turns = append(a.turns, turn{first, false, who}, turn{end, true, who})
		}
	}
}

// sort must follow the last add.
func (all audiences) sort() {
	for _, a := range all {
		// Being stable keeps a stream's leaving of one portion before its joining the next.
		slices.SortStableFunc(a.turns, func(x, y turn) int { return cmp.Compare(x.position, y.position) })
	}
}

// addBlocks adds the blocks that hold a needed message. The segment must have an index.
func (all audiences) addBlocks(blocks blockSet) {
	for _, a := range all {
		blocks.addKept(a.cohort.extents, &a.needed)
	}
}

// moveTo makes the members those that need the message at a position.
func (a *audience) moveTo(position uint64) {
	for ; len(a.turns) > 0 && a.turns[0].position <= position; a.turns = a.turns[1:] {
		if t := &a.turns[0]; t.leaves {
			a.remove(t.label)
		} else {
			a.set(t.member)
		}
	}
}

// appendCuts adds the places in a run, which starts at a position, where the members change.
func (a *audience) appendCuts(cuts []uint32, position uint64, count uint32) []uint32 {
	a.moveTo(position)
	for i := 0; i < len(a.turns) && a.turns[i].position < position+uint64(count); i++ {
		cuts = append(cuts, uint32(a.turns[i].position-position))
	}
	return append(cuts, count)
}
