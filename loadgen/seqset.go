package loadgen

import (
	"iter"
	"slices"
	"sort"
)

// maxSpans bounds a seqSet's memory. A healthy run needs one span, or about as
// many as there are messages in flight to competing consumers.
const maxSpans = 1 << 20

// span is the numbers from start up to but not including end.
type span struct{ start, end uint64 }

// seqSet is a set of sequence numbers that mostly arrive in order.
type seqSet struct {
	floor uint64 // every number below it is in the set
	spans []span // above floor, ascending and not touching
	// overflowed is set once a number was dropped because of maxSpans.
	overflowed bool
}

// add reports whether n is new.
func (s *seqSet) add(n uint64) bool {
	if n == s.floor && len(s.spans) == 0 {
		s.floor++
		return true
	}
	return s.insert(n)
}

func (s *seqSet) insert(n uint64) bool {
	i := s.firstEndingAfter(n)
	if n < s.floor || i < len(s.spans) && s.spans[i].start <= n {
		return false
	}
	endBefore := &s.floor
	if i > 0 {
		endBefore = &s.spans[i-1].end
	}
	joinsBefore, joinsAfter := *endBefore == n, i < len(s.spans) && s.spans[i].start == n+1
	switch {
	case joinsBefore && joinsAfter:
		*endBefore = s.spans[i].end
		s.spans = slices.Delete(s.spans, i, i+1)
	case joinsBefore:
		*endBefore++
	case joinsAfter:
		s.spans[i].start--
	case len(s.spans) == maxSpans:
		s.overflowed = true
	default:
		s.spans = slices.Insert(s.spans, i, span{n, n + 1})
	}
	return true
}

func (s *seqSet) firstEndingAfter(n uint64) int {
	return sort.Search(len(s.spans), func(i int) bool { return s.spans[i].end > n })
}

func (s *seqSet) contains(n uint64) bool {
	i := s.firstEndingAfter(n)
	return n < s.floor || i < len(s.spans) && s.spans[i].start <= n
}

// missing iterates over the numbers below limit that are not in the set.
func (s *seqSet) missing(limit uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		spans := s.spans
		for n := s.floor; n < limit; n++ {
			if len(spans) > 0 && spans[0].start == n {
				n, spans = spans[0].end-1, spans[1:]
			} else if !yield(n) {
				return
			}
		}
	}
}
