package loadgen

import (
	"iter"

	"github.com/stowmq/stowmq/internal/rangeset"
)

// maxRanges bounds a seqSet's memory. A healthy run needs one range, or about as
// many as there are messages in flight to competing consumers.
const maxRanges = 1 << 20

// seqSet is a set of sequence numbers in which adding the next one in order
// costs one comparison.
type seqSet struct {
	newest rangeset.Range // the highest run of numbers
	older  rangeset.Set
	// overflowed is set once numbers were dropped because of maxRanges.
	overflowed bool
}

// add reports whether n is new.
func (s *seqSet) add(n uint64) bool {
	if n == s.newest.End {
		s.newest.End++
		return true
	}
	return s.insert(n)
}

func (s *seqSet) insert(n uint64) bool {
	if s.contains(n) {
		return false
	}
	run := rangeset.Range{First: n, End: n + 1}
	if n > s.newest.End {
		run, s.newest = s.newest, run
	}
	if s.older.Ranges() == maxRanges {
		s.overflowed = true
	} else {
		s.older.Add(run.First, run.End)
	}
	return true
}

func (s *seqSet) contains(n uint64) bool {
	if n >= s.newest.First {
		return n < s.newest.End
	}
	return s.older.Contains(n)
}

// missing iterates over the numbers below limit that are not in the set.
func (s *seqSet) missing(limit uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		var n uint64
		gapBefore := func(run rangeset.Range) bool {
			for ; n < min(run.First, limit); n++ {
				if !yield(n) {
					return false
				}
			}
			n = run.End
			return true
		}
		for run := range s.older.All() {
			if !gapBefore(run) {
				return
			}
		}
		if gapBefore(s.newest) {
			gapBefore(rangeset.Range{First: limit})
		}
	}
}
