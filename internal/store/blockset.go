package store

import (
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/wal"
)

// blockSet is some blocks of one indexed segment, by offset.
type blockSet map[int64]wal.Location

// addKept adds the blocks of those extents that hold a kept message.
func (set blockSet) addKept(extents []extent, kept *rangeset.Set) {
	for _, e := range extents {
		if kept.Count(e.first, e.end()) > 0 {
			set[e.offset] = e.location()
		}
	}
}

// sorted returns the blocks in file order.
func (set blockSet) sorted() []wal.Location {
	locations := make([]wal.Location, 0, len(set))
	for _, offset := range slices.Sorted(maps.Keys(set)) {
		locations = append(locations, set[offset])
	}
	return locations
}

// clip returns a copy of the members from first up to end.
func clip(set *rangeset.Set, first, end uint64) *rangeset.Set {
	part := new(rangeset.Set)
	for seqs := range set.Within(first, end) {
		part.Add(seqs.First, seqs.End)
	}
	return part
}
