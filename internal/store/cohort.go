package store

import (
	"sync"
	"weak"

	"github.com/stowmq/stowmq/internal/codec"
)

// A record for thousands of streams would be mostly their names, and would add an extent
// to each. So streams that get the same messages form a cohort, and the record mentions that.
//
// A cohort lasts for one segment. It numbers its messages by position, and has the extents
// that say where they lie. A member's run has only portions, each of which maps some of its seqs
// to as many positions. A portion grows with the cohort, until the stream leaves or gets
// a message from elsewhere. So the cost of a cohort follows its messages plus its changes.
//
// grouping.go decides who is in which cohort, roster.go writes that in the records, and
// cohortreader.go reads it. audience.go serves those who copy a cohort's messages.

// cohort is where a cohort's messages lie.
type cohort struct {
	label uint64
	// mu nests inside a stream's. The extents change only until the segment has an index.
	mu      sync.Mutex
	extents []extent
}

// portion is consecutive messages of a cohort that a stream has as the seqs from first on.
type portion struct {
	first, span uint64
	position    uint64 // of first
	cohort      *cohort
}

func (p *portion) end() uint64 { return p.first + p.span }

// shift returns a seq less its position. That may wrap around, which adding it undoes.
func (p *portion) shift() uint64 { return p.first - p.position }

// progress is how far a cohort has come.
type progress struct {
	end uint64 // the next position
	totals
}

// growingCohort is a cohort whose records are being staged or read.
type growingCohort struct {
	*cohort
	progress
	expiringEnd uint64 // no position from here on has a TTL
}

// add takes in a record whose messages start at a position, and reports whether that took a new extent.
func (c *growingCohort) add(position uint64, p *placement) (grew bool) {
	c.end = position + uint64(p.run.count)
	c.totals.add(p.totals())
	if p.run.ttl != codec.NoTTL {
		c.expiringEnd = c.end
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return p.extend(&c.extents, position)
}

// gain is what a cohort has got over some time, and so each stream that was a member throughout.
type gain struct {
	cohort         *cohort
	position, span uint64
	expiring       uint64 // of the span, how much comes up to the last message with a TTL
	totals
}

func (c *growingCohort) gainSince(before progress) gain {
	return gain{
		cohort: c.cohort, position: before.end, span: c.end - before.end,
		expiring: max(c.expiringEnd, before.end) - before.end, totals: c.less(before.totals),
	}
}

// addGain takes in a gain as the seqs from first on, and reports whether that took a new portion.
func (x *runIndex) addGain(first uint64, g *gain) (grew bool) {
	x.cover(first, g.span, g.totals)
	if n := len(x.portions); n > 0 {
		if last := &x.portions[n-1]; last.cohort == g.cohort && last.end() == first && last.position+last.span == g.position {
			last.span += g.span
			return false
		}
	}
	x.portions = append(x.portions, portion{first: first, span: g.span, position: g.position, cohort: g.cohort})
	x.extentCount++
	return true
}

// loadedCohorts lets the runs of a segment share the cohorts that they load from its index.
// Each stays for as long as some run's portions are in memory. The zero value is ready to use.
type loadedCohorts struct {
	mu      sync.Mutex // held during a load, since all the members may want a cohort at once
	byLabel map[uint64]weak.Pointer[cohort]
}

func (l *loadedCohorts) get(label uint64, load func() ([]extent, error)) (*cohort, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.byLabel[label].Value(); c != nil {
		return c, nil
	}
	extents, err := load()
	if err != nil {
		return nil, err
	}
	if l.byLabel == nil {
		l.byLabel = map[uint64]weak.Pointer[cohort]{}
	}
	c := &cohort{label: label, extents: extents}
	l.byLabel[label] = weak.Make(c)
	return c, nil
}
