package store

import (
	"runtime"
	"slices"
)

const (
	// defaultWideAt is the least number of targets that are worth cohorts.
	defaultWideAt = 64
	// A cohort has at least this part of that number.
	smallestCohortDivisor = 4
	// A cohort that has been mentioned this many times for each member merges into a larger one.
	// If the two still differ they part again, which has then cost each record a fraction of an entry.
	mergeAfter = 4
	// warmGroup is how many streams warm reads at once.
	warmGroup = 32
)

// grouping sorts the targets of wide appends into the open segment's cohorts. A stream is
// in one at most. A cohort that an append reaches only in part is split, so fanouts that
// take turns soon have a cohort for each way in which they overlap. The log lock guards it.
type grouping struct {
	all map[*openCohort]struct{}
	// Of the append in hand: its number, and the cohorts that get it.
	serial  uint64
	reached []*openCohort
	loose   []*Stream
}

type openCohort struct {
	growingCohort
	roster
	mentions int
	// Of the append in hand.
	hits int
	fate cohortFate
	gain gain
}

// cohortFate is what becomes of those members of a cohort that an append reaches.
type cohortFate uint8

const (
	staying cohortFate = iota
	parting
	merging
)

// seat is a stream's place in an open cohort.
type seat struct {
	in        *openCohort
	shift     uint64
	durable   bool
	reachedIn uint64 // the serial of an append
}

// divide makes g.reached the cohorts that together are the distinct targets, apart from those
// that must be named in the record. It moves these to the front, and returns how many they are.
func (g *grouping) divide(s *Store, targets []*Stream) (named int) {
	g.serial++
	for i, st := range targets {
		switch seat := st.seat; {
		case st.hasHidingState(): // a cohort knows nothing of labels that change
			targets[named], targets[i] = st, targets[named]
			named++
		case seat == nil:
			g.loose = append(g.loose, st)
		default:
			c := seat.in
			if c.hits == 0 {
				g.reached = append(g.reached, c)
			}
			c.hits++
			seat.reachedIn = g.serial
			if seat.shift != st.tail.End-c.end || seat.durable != st.Durable() {
				c.admit(st)
			}
		}
	}
	smallest := s.opts.wideAt / smallestCohortDivisor
	largest := g.regroup(targets[named:], smallest)
	if len(g.loose) > 0 && (largest == nil || len(g.loose) >= smallest) {
		largest = g.newCohort(s.newID())
	}
	for _, st := range g.loose {
		largest.admit(st)
	}
	clear(g.loose)
	g.loose = g.loose[:0]
	return named
}

// regroup leaves in g.reached only cohorts that the append reaches whole, and returns the
// largest, if any. Of one that is split, the lesser part leaves.
func (g *grouping) regroup(targets []*Stream, smallest int) (largest *openCohort) {
	for _, c := range g.reached {
		c.fate = staying
		if 2*c.hits <= len(c.members) || c.hits < smallest {
			c.fate = parting
		} else if largest == nil || c.hits > largest.hits {
			largest = c
		}
	}
	allStay := true
	for _, c := range g.reached {
		if c.fate == staying && c != largest && c.mentions >= mergeAfter*c.hits {
			c.fate = merging
		}
		if c.fate == staying && c.hits < len(c.members) {
			g.dismissUnreached(c)
		}
		c.hits, allStay = 0, allStay && c.fate == staying
	}
	if allStay {
		return largest
	}
	for _, st := range targets {
		if st.seat == nil || st.seat.in.fate == staying {
			continue
		}
		fate := st.seat.in.fate
		g.dismiss(st)
		if fate == merging {
			largest.admit(st)
		} else {
			g.loose = append(g.loose, st)
		}
	}
	g.reached = slices.DeleteFunc(g.reached, func(c *openCohort) bool { return c.fate != staying })
	return largest
}

func (g *grouping) dismissUnreached(c *openCohort) {
	for i := len(c.members) - 1; i >= 0 && c.hits < len(c.members); i-- {
		if st := c.members[i].stream; st.seat.reachedIn != g.serial {
			g.dismiss(st)
		}
	}
}

func (g *grouping) newCohort(label uint64) *openCohort {
	c := &openCohort{growingCohort: growingCohort{cohort: &cohort{label: label}}}
	if g.all == nil {
		g.all = map[*openCohort]struct{}{}
	}
	g.all[c], g.reached = struct{}{}, append(g.reached, c)
	return c
}

// admit makes the cohort's next message the next of st, which is in no other.
func (c *openCohort) admit(st *Stream) {
	if st.seat == nil {
		st.seat = &seat{in: c}
	}
	st.seat.shift, st.seat.durable = st.tail.End-c.end, st.Durable()
	c.set(member{label: st.id, shift: st.seat.shift, durable: st.seat.durable, stream: st})
}

func (g *grouping) dismiss(st *Stream) {
	c := st.seat.in
	st.seat = nil
	c.remove(st.id)
	if len(c.members) == 0 {
		delete(g.all, c)
	}
}

// appendMentions encodes what the next record of the append in hand says of its cohorts.
func (g *grouping) appendMentions(b []byte) []byte {
	for _, c := range g.reached {
		c.mentions++
		b = c.appendMention(b, c.label, c.end)
	}
	return b
}

// credit adds that record to the cohorts, and to the targets that are their members.
func (g *grouping) credit(s *state, members []*Stream, p *placement) {
	for _, c := range g.reached {
		before := c.progress
		if c.add(c.end, p) {
			s.open.extents++
		}
		c.gain = c.gainSince(before)
	}
	for group := range slices.Chunk(members, warmGroup) {
		warm(group, s.open)
		for _, st := range group {
			s.appendGain(st, st.tail.End, &st.seat.in.gain)
		}
	}
}

// warm reads what an append to some streams will change. Thousands do not fit in the processor's
// caches, and each one's mutex would keep their misses from overlapping, as they do here.
func warm(streams []*Stream, open *segment) {
	var sum uint64
	for _, st := range streams {
		first, _ := st.kept.First()
		sum += first + st.seat.shift
		if n := len(st.runs); n > 0 && st.runs[n-1].seg == open {
			r := st.runs[n-1]
			sum += r.kept + r.end
			if n := len(r.portions); n > 0 {
				sum += r.portions[n-1].span
			}
		}
	}
	runtime.KeepAlive(sum)
}

// endAppend follows the last record of the append in hand.
func (g *grouping) endAppend() {
	clear(g.reached)
	g.reached = g.reached[:0]
}

// dissolve ends all cohorts, with their segment.
func (g *grouping) dissolve() {
	for c := range g.all {
		for _, m := range c.members {
			m.stream.seat = nil
		}
	}
	g.all = nil
}
