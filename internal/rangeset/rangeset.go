// Package rangeset holds a set of integers as sorted ranges, which suits
// sequence numbers: they mostly arrive at the back and leave at the front.
//
// Ranges are never empty and never touch. They lie in chunks of bounded size,
// so an edit anywhere costs two binary searches and a short copy.
//
// A Set does no locking. It must not be changed while one of its iterators
// runs, and a copy made by assignment shares its memory: use Clone.
package rangeset

import (
	"iter"
	"slices"
)

const (
	// maxChunk bounds the ranges that one edit moves.
	maxChunk = 128
	// spareCapacity is what a slice may keep however empty it is, so that a
	// set that keeps emptying and refilling does not allocate.
	spareCapacity = 8
)

// Range is the integers from First up to, but not including, End.
type Range struct{ First, End uint64 }

// Set is a set of integers. The zero value is empty and ready to use.
// Its methods treat end <= first as an empty range.
type Set struct {
	chunks  [][]Range // a chunk is empty only if it is the only one
	members uint64
	ranges  int
}

// Len returns the number of members.
func (s *Set) Len() uint64 { return s.members }

// Ranges returns the number of separate ranges.
func (s *Set) Ranges() int { return s.ranges }

// First returns the smallest member, or false if there is none.
func (s *Set) First() (uint64, bool) {
	if s.ranges == 0 {
		return 0, false
	}
	return s.chunks[0][0].First, true
}

// Contains reports whether x is a member.
func (s *Set) Contains(x uint64) bool {
	c, i := s.seek(x)
	return c < len(s.chunks) && s.chunks[c][i].First <= x
}

// Count returns the number of members in [first, end). It visits each range there.
func (s *Set) Count(first, end uint64) (members uint64) {
	for r := range s.Within(first, end) {
		members += r.End - r.First
	}
	return members
}

// All yields the ranges in ascending order.
func (s *Set) All() iter.Seq[Range] { return s.Within(0, ^uint64(0)) }

// Within yields the ranges that overlap [first, end), clipped to it, in ascending order.
func (s *Set) Within(first, end uint64) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		if first >= end {
			return
		}
		for c, i := s.seek(first); c < len(s.chunks); c, i = c+1, 0 {
			for _, r := range s.chunks[c][i:] {
				if r.First >= end || !yield(Range{max(r.First, first), min(r.End, end)}) {
					return
				}
			}
		}
	}
}

// Clone returns a copy that shares no memory with s.
func (s *Set) Clone() Set {
	if s.ranges == 0 {
		return Set{}
	}
	clone := Set{chunks: make([][]Range, len(s.chunks)), members: s.members, ranges: s.ranges}
	for c, chunk := range s.chunks {
		clone.chunks[c] = slices.Clone(chunk)
	}
	return clone
}

// Clear removes every member.
func (s *Set) Clear() { s.Remove(0, ^uint64(0)) }

// Add inserts [first, end) and returns how many members are new.
func (s *Set) Add(first, end uint64) (added uint64) {
	if first >= end {
		return 0
	}
	if s.ranges > 0 {
		chunk := s.chunks[len(s.chunks)-1]
		if last := &chunk[len(chunk)-1]; last.End == first {
			last.End = end
			s.members += end - first
			return end - first
		}
	} else if len(s.chunks) > 0 {
		s.chunks[0] = append(s.chunks[0], Range{first, end})
		s.members, s.ranges = end-first, 1
		return end - first
	}
	before := s.members
	s.merge(Range{first, end})
	return s.members - before
}

// merge replaces the ranges that touch r with their union with r.
func (s *Set) merge(r Range) {
	c, i := s.seek(max(r.First, 1) - 1)
	if c == len(s.chunks) || s.chunks[c][i].First > r.End {
		s.insert(c, i, r)
		return
	}
	lowest := s.chunks[c][i]
	r.First = min(r.First, lowest.First)
	if hc, hi := s.seek(r.End); hc < len(s.chunks) && s.chunks[hc][hi].First <= r.End {
		r.End = s.chunks[hc][hi].End
	}
	if s.Remove(lowest.End, r.End) > 0 {
		c, i = s.seek(lowest.First) // chunks may have been joined
	}
	s.chunks[c][i] = r
	s.members += (r.End - r.First) - (lowest.End - lowest.First)
}

// Remove deletes [first, end) and returns how many members were there.
func (s *Set) Remove(first, end uint64) (removed uint64) {
	if first >= end || s.ranges == 0 {
		return 0
	}
	before := s.members
	switch head := &s.chunks[0][0]; {
	case first <= head.First && head.First <= end && end < head.End:
		s.members -= end - head.First
		head.First = end
	case first <= head.First && end >= head.End && s.ranges == 1:
		// With one range, rebalance has already shrunk the chunk.
		s.chunks[0] = s.chunks[0][:0]
		s.members, s.ranges = 0, 0
	default:
		s.cut(first, end)
	}
	return before - s.members
}

func (s *Set) cut(first, end uint64) {
	from, i := s.seek(first)
	if from == len(s.chunks) {
		return
	}
	if r := &s.chunks[from][i]; r.First < first {
		tail := Range{end, r.End}
		s.members -= r.End - first
		r.End = first
		i++
		if tail.First < tail.End {
			s.insert(from, i, tail)
			return
		}
	}
	to := from
	for ; to < len(s.chunks)-1 && s.chunks[to+1][0].First < end; to, i = to+1, 0 {
		s.cutChunk(to, i, end)
	}
	s.cutChunk(to, i, end)
	if to > from {
		s.chunks = slices.Delete(s.chunks, from+1, to)
		s.rebalance(from + 1)
	}
	s.rebalance(min(from, len(s.chunks)-1))
}

// cutChunk removes the members below end from chunk c, starting at its range i.
func (s *Set) cutChunk(c, i int, end uint64) {
	chunk := s.chunks[c]
	j := i
	for ; j < len(chunk) && chunk[j].End <= end; j++ {
		s.members -= chunk[j].End - chunk[j].First
	}
	if j < len(chunk) && chunk[j].First < end {
		s.members -= end - chunk[j].First
		chunk[j].First = end
	}
	s.ranges -= j - i
	s.chunks[c] = append(chunk[:i], chunk[j:]...)
}

// rebalance joins chunk c to a neighbour if one is empty or both are small,
// and frees unused capacity.
func (s *Set) rebalance(c int) {
	if s.joinable(c - 1) {
		c--
	}
	if s.joinable(c) {
		s.chunks[c] = append(s.chunks[c], s.chunks[c+1]...)
		s.chunks = slices.Delete(s.chunks, c+1, c+2)
	}
	s.chunks[c] = shrink(s.chunks[c])
	s.chunks = shrink(s.chunks)
}

func (s *Set) joinable(c int) bool {
	if c < 0 || c+1 >= len(s.chunks) {
		return false
	}
	left, right := len(s.chunks[c]), len(s.chunks[c+1])
	return left == 0 || right == 0 || left+right <= maxChunk/2
}

func shrink[T any](s []T) []T {
	if cap(s) <= spareCapacity || len(s) > cap(s)/4 {
		return s
	}
	return append(make([]T, 0, 2*len(s)), s...)
}

// insert puts r, which touches no other range, at a position as seek gives it.
func (s *Set) insert(c, i int, r Range) {
	s.members += r.End - r.First
	s.ranges++
	if c == len(s.chunks) {
		// Starting a chunk rather than splitting one keeps ascending input dense.
		if c == 0 || len(s.chunks[c-1]) == maxChunk {
			s.chunks = append(s.chunks, []Range{r})
		} else {
			s.chunks[c-1] = append(s.chunks[c-1], r)
		}
		return
	}
	if chunk := s.chunks[c]; len(chunk) == maxChunk {
		const half = maxChunk / 2
		s.chunks[c] = chunk[:half]
		s.chunks = slices.Insert(s.chunks, c+1, slices.Clone(chunk[half:]))
		if i > half {
			c, i = c+1, i-half
		}
	}
	s.chunks[c] = slices.Insert(s.chunks[c], i, r)
}

// seek returns the chunk and index of the first range that ends after x.
// The chunk is len(s.chunks) if there is no such range.
func (s *Set) seek(x uint64) (c, i int) {
	if s.ranges == 0 {
		return len(s.chunks), 0
	}
	for limit := len(s.chunks); c < limit; {
		mid := (c + limit) / 2
		if chunk := s.chunks[mid]; chunk[len(chunk)-1].End > x {
			limit = mid
		} else {
			c = mid + 1
		}
	}
	if c == len(s.chunks) {
		return c, 0
	}
	chunk := s.chunks[c]
	for limit := len(chunk); i < limit; {
		if mid := (i + limit) / 2; chunk[mid].End > x {
			limit = mid
		} else {
			i = mid + 1
		}
	}
	return c, i
}
