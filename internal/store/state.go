package store

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/wal"
)

// state is what the log means. Commit and replay change it through the same methods.
type state struct {
	catalog    catalog
	streams    map[uint64]*Stream // durable, created and not dropped
	lastStream atomic.Uint64
	lastOrder  uint64
	idByLabel  map[uint64]uint64    // of the streams that have had several, during recovery
	retaining  map[*Stream]struct{} // the streams that have a retentionState
	scratch    []rangeset.Range

	segments []*segment // by number; the last is open
	open     *segment
	emptied  bool // a sealed segment has lost its last run
}

func newState() *state {
	return &state{streams: map[uint64]*Stream{}, idByLabel: map[uint64]uint64{}, retaining: map[*Stream]struct{}{}}
}

// newID returns a number that has never been a stream's id or label.
func (s *state) newID() uint64 { return s.lastStream.Add(1) }

func (s *state) sortedStreams() []*Stream {
	return slices.SortedFunc(maps.Values(s.streams), func(a, b *Stream) int { return cmp.Compare(a.id, b.id) })
}

// apply makes a change to st, or to the catalog, and reports whether it altered anything.
func (s *state) apply(st *Stream, c *change) bool {
	switch c.kind {
	case kindPut:
		s.catalog.Set(c.key, c.value)
		return true
	case kindDelete:
		return s.catalog.Delete(c.key)
	case kindCreate:
		if !st.Durable() || st.created || st.dropped {
			return false
		}
		st.created, s.streams[st.id] = true, st
		return true
	case kindDrop:
		delete(s.streams, st.id)
		st.dropped = true
		if pages := st.pages(); pages != nil {
			s.apply(pages, c)
		}
		return st.created
	}

	st.mu.Lock()
	defer st.mu.Unlock()
	switch c.kind {
	case kindSettle, kindEnd:
		first := min(c.seq, st.shownEnd())
		end := first + min(c.count, st.shownEnd()-first)
		if st.retention != nil {
			return s.finish(st, first, end, c)
		}
		return s.settle(st, first, end, c.bytes)
	case kindRetain, kindPage, kindForget, kindRecount:
		return s.applyRetention(st, c)
	case kindHiding, kindReveal, kindWithdraw:
		return s.applyHiding(st, c)
	case kindAttempts:
		if !st.kept.Contains(c.seq) || c.seq >= st.shownEnd() || st.retained().Contains(c.seq) {
			return false
		}
		if st.attempts == nil {
			st.attempts = map[uint64]Attempts{}
		}
		st.attempts[c.seq] = c.attempts()
		return true
	case kindSkip:
		altered := c.seq > st.tail.End
		st.tail.End = max(st.tail.End, c.seq)
		return altered
	default:
		altered := st.delivered != c.seq
		st.delivered = c.seq
		return altered
	}
}

// appendRun adds a record in the open segment to st, as the seqs from first on.
func (s *state) appendRun(st *Stream, first uint64, p *placement) {
	st.mu.Lock()
	defer st.mu.Unlock()
	r := s.grow(st, first, uint64(p.run.count), int64(p.run.bodyBytes))
	if p.run.ttl != codec.NoTTL {
		st.tail.ExpiringEnd = st.tail.End
	}
	if r.add(first, p) {
		s.open.extents++
	}
}

// appendGain is appendRun for records that st has as a member of a cohort.
func (s *state) appendGain(st *Stream, first uint64, g *gain) {
	st.mu.Lock()
	r := s.grow(st, first, g.span, g.bodyBytes)
	if g.expiring > 0 {
		st.tail.ExpiringEnd = first + g.expiring
	}
	if r.addGain(first, g) {
		s.open.extents++
	}
	st.mu.Unlock()
}

// grow makes new seqs live, and returns the run that they belong in. It needs st.mu.
func (s *state) grow(st *Stream, first, count uint64, bodyBytes int64) *run {
	st.tail.End = first + count
	st.tail.Bytes += bodyBytes
	st.kept.Add(first, st.tail.End)
	st.liveBytes += bodyBytes
	if st.hidden != nil {
		st.hidden.bytes += bodyBytes
	}

	if n := len(st.runs); n == 0 || st.runs[n-1].seg != s.open || st.runs[n-1].label != st.label {
		// The hold lasts until the segment has an index file.
		r := &run{runIndex: runIndex{label: st.label}, stream: st, loaded: true, pins: 1}
		s.open.addRun(r)
		st.runs = append(st.runs, r)
	}
	r := st.runs[len(st.runs)-1]
	r.kept += count
	return r
}

// settle is for a range with no retained message. It needs st.mu.
func (s *state) settle(st *Stream, first, end uint64, bodyBytes int64) bool {
	if !s.letGo(st, first, end) {
		return false
	}
	st.noteSettled(first, end, bodyBytes)
	return true
}

// letGo ends the keeping of some seqs, and tells whether any was kept. It needs st.mu.
// Its cost depends on the segments and holes in the range, not on its length.
func (s *state) letGo(st *Stream, first, end uint64) bool {
	from := st.runAfter(first)
	to, settled, died := from, uint64(0), false
	for ; to < len(st.runs) && st.runs[to].first < end; to++ {
		r := st.runs[to]
		n := st.kept.Remove(max(first, r.first), min(end, r.end))
		settled += n
		r.kept -= n
		died = died || r.kept == 0
	}
	// During replay the runs of older segments are not loaded yet.
	settled += st.kept.Remove(first, end)
	if died {
		s.removeDeadRuns(st, from, to)
	}
	return settled > 0
}

// removeDeadRuns removes those of st.runs[from:to] that have nothing kept. It needs st.mu.
func (s *state) removeDeadRuns(st *Stream, from, to int) {
	kept := slices.DeleteFunc(st.runs[from:to], func(r *run) bool {
		if r.kept > 0 {
			return false
		}
		if r.seg == s.open && r.label == st.label && !st.dropped {
			// A busy stream will need it again. The settles lie in this same
			// segment, so its index can do without what they settled.
			s.open.extents -= r.extentCount
			r.runIndex = runIndex{label: st.label, first: r.end, end: r.end, layout: layout{r.extents[:0], r.portions[:0]}}
			return false
		}
		s.detach(r)
		return true
	})
	st.runs = slices.Delete(st.runs, from+len(kept), to)
}

// detach takes a run out of its segment. It needs the stream's mutex.
func (s *state) detach(r *run) {
	r.kept = 0
	r.stream.forget(r)
	r.seg.removeRun(r)
	s.emptied = s.emptied || (len(r.seg.runs) == 0 && r.seg != s.open)
}

// attach gives st a run in a sealed segment, unless nothing of it is kept. It needs st.mu.
func (s *state) attach(st *Stream, seg *segment, index runIndex) bool {
	index.layout, index.end = layout{}, max(index.first, min(index.end, st.endOf(index.label)))
	r := &run{runIndex: index, stream: st, kept: st.kept.Count(index.first, index.end)}
	if r.kept == 0 {
		return false
	}
	seg.addRun(r)
	st.runs = slices.Insert(st.runs, st.runAfter(r.first), r)
	return true
}

// release forgets all of a stream's messages.
func (s *state) release(st *Stream) {
	st.dropped = true
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, r := range st.runs {
		s.detach(r)
	}
	st.runs, st.attempts, st.liveBytes = nil, nil, 0
	if st.hidden != nil {
		st.hidden.bytes = 0
	}
	st.kept.Clear()
	if st.retention != nil {
		st.retention.limits = retention.Limits{}
		st.retention.seqs.Clear()
		s.tidyRetention(st)
	}
}

// rolledSegment is a segment that takes no more records and has no index file yet.
type rolledSegment struct {
	seg *segment
	// runs had something kept at the roll. The index must list even those that have died
	// since, because a crash can undo the settles.
	runs       []*run
	next       *segment
	checkpoint *checkpoint // as of the roll, if one was due
}

// roll makes next the open segment.
func (s *state) roll(next wal.Segment) rolledSegment {
	rolled := rolledSegment{seg: s.open}
	s.open = &segment{Segment: next}
	s.segments = append(s.segments, s.open)
	if rolled.seg == nil {
		return rolled
	}
	for _, r := range slices.Clone(rolled.seg.runs) {
		st := r.stream
		if r.kept == 0 {
			st.mu.Lock()
			s.removeDeadRuns(st, len(st.runs)-1, len(st.runs))
			st.mu.Unlock()
		}
	}
	rolled.runs = slices.Clone(rolled.seg.runs)
	return rolled
}
