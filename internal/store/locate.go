package store

import (
	"errors"
	"fmt"
	"sort"

	"github.com/stowmq/stowmq/wal"
)

var (
	// ErrCold reports that a message is being loaded from the disk.
	ErrCold = errors.New("the message is being loaded")
	// ErrGone reports that a message is not stored any more.
	ErrGone = errors.New("the message is not stored")
)

// DamageError reports that a stream's seqs from First up to End are unreadable.
type DamageError struct {
	File       string
	Offset     int64
	First, End uint64
	// Bytes is the size of the bodies of the live ones: exact if they were all
	// of a block's messages in this stream, and otherwise an estimate.
	Bytes int64
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: messages %d to %d are unreadable", e.File, e.Offset, e.First, e.End-1)
}

// trail is the extents in which a run has some of its seqs: its own, or those of a cohort.
// It counts as the extents do, by seq or by position.
type trail struct {
	run      *run
	label    uint64
	extents  []extent
	isShared bool
	shift    uint64 // a seq, less the trail's number for it
	// The run follows the trail from first up to end. A cursor reads on with no lock, so
	// end leaves out the seqs that are hidden, and may yet get other messages.
	first, end uint64
}

func (t *trail) keyOf(x *extent) excerptKey {
	return excerptKey{blockKey{t.run.seg.Salt, x.block}, t.label, x.at}
}

// mayNeed tells whether an extent is worth reading ahead. A member seldom leaves its cohort for good.
func (t *trail) mayNeed(x *extent) bool {
	return t.isShared || t.run.stream.kept.Count(x.first, x.end()) > 0
}

// trailOf returns the trail of a seq, without the extents if they are those of a cohort.
func (r *run) trailOf(seq uint64) (trail, *cohort) {
	t := trail{run: r, label: r.label, extents: r.extents, first: r.first, end: min(r.end, r.stream.shownEnd())}
	i := sort.Search(len(r.portions), func(i int) bool { return r.portions[i].end() > seq })
	if i < len(r.portions) && r.portions[i].first <= seq {
		p := &r.portions[i]
		t.label, t.extents, t.isShared, t.shift = p.cohort.label, nil, true, p.shift()
		t.first, t.end = max(t.first, p.first)-t.shift, min(t.end, p.end())-t.shift
		return t, p.cohort
	}
	if i > 0 {
		t.first = max(t.first, r.portions[i-1].end())
	}
	if i < len(r.portions) {
		t.end = min(t.end, r.portions[i].first)
	}
	return t, nil
}

// found is the extent that holds a seq, and its block or gather with a reference for the caller.
type found struct {
	extent
	seg          *segment
	label, shift uint64 // of the trail
	block        *Block
	isGathered   bool
	start        uint32 // of the extent in block
	until        uint64 // the end of what may be read there
}

// locate finds seq. If that takes the disk it starts a load for w and returns ErrCold.
func (st *Stream) locate(seq uint64, w Waiter, sight *foresight) (found, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	i := st.runAfter(seq)
	if i == len(st.runs) || seq < st.runs[i].first || seq >= st.shownEnd() {
		return found{}, ErrGone
	}
	r, c := st.runs[i], &st.store.cache
	req := request{waiter: w, run: r, seq: seq, window: max(sight.own.window, sight.shared.window)}
	if !r.loaded {
		return found{}, c.loadRun(req)
	}
	st.touch(r)

	t, shared := r.trailOf(seq)
	ahead := &sight.own
	if shared != nil {
		shared.mu.Lock()
		defer shared.mu.Unlock()
		t.extents, ahead = shared.extents, &sight.shared
	}
	number := seq - t.shift
	i = sort.Search(len(t.extents), func(i int) bool { return t.extents[i].end() > number })
	if i == len(t.extents) || number < t.extents[i].first {
		return found{}, st.gapError(&t, i, seq)
	}
	f, err := c.get(req, &t, i, ahead)
	if errors.Is(err, wal.ErrDamaged) {
		e := &t.extents[i]
		first, end := max(e.first, t.first), min(e.end(), t.end)
		return f, st.damageError(r.seg, c.offsetOf(r.seg, e), first+t.shift, end+t.shift, float64(e.bodyBytes)/float64(e.span))
	}
	st.foresee(&t, i, sight)
	return f, err
}

// gapError explains a seq that lies before t.extents[i] and in none: compaction
// dropped it, or, if it is kept, an index was rebuilt around a damaged block.
func (st *Stream) gapError(t *trail, i int, seq uint64) error {
	if !st.kept.Contains(seq) {
		return ErrGone
	}
	r, first, end, offset := t.run, t.first, t.end, int64(wal.PageSize)
	if i > 0 {
		first, offset = max(first, t.extents[i-1].end()), t.extents[i-1].location().End()
	}
	if i < len(t.extents) {
		end = min(end, t.extents[i].first)
	}
	return st.damageError(r.seg, offset, first+t.shift, end+t.shift, float64(r.bodyBytes)/float64(max(r.messages, 1)))
}

// damageError needs st.mu.
func (st *Stream) damageError(seg *segment, offset int64, first, end uint64, meanBody float64) error {
	return &DamageError{
		File: st.store.dir.segmentPath(seg.Number), Offset: offset, First: first, End: end,
		Bytes: int64(meanBody*float64(st.kept.Count(first, end)) + 0.5),
	}
}

func (c *cache) offsetOf(seg *segment, e *extent) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return seg.locate(e).Offset
}

// locate returns where the written block of an extent lies. It needs the cache's lock.
func (seg *segment) locate(e *extent) wal.Location {
	if e.size == 0 {
		return seg.locations[e.block]
	}
	return e.location()
}

// loadRun has a worker read a run's layout. It needs the stream's mutex.
func (c *cache) loadRun(req request) error {
	r := req.run
	if r.waiting == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.stopped {
			return ErrClosed
		}
		r.waiting = []request{}
		c.enqueue(load{run: r})
	}
	addRequest(&r.waiting, req)
	return ErrCold
}

// get finds the trail's ith extent in the cache. It needs the mutex of the stream, and of any cohort.
func (c *cache) get(req request, t *trail, i int, ahead *readAhead) (found, error) {
	seg, x := req.run.seg, &t.extents[i]
	c.mu.Lock()
	defer c.mu.Unlock()
	e, plan := c.find(t, x), loadPlan{cache: c, trail: t}
	switch {
	case e != nil:
		if c.claim(e) {
			ahead.widen()
			plan.readAhead(i, ahead)
		}
	case seg.unreadable[x.block]:
		return found{}, wal.ErrDamaged
	case c.stopped:
		return found{}, ErrClosed
	default:
		ahead.missed(req.seq)
		location := seg.locate(x)
		e, _ = plan.add(x, location)
		if isLarge(location) && len(plan.blocks) > 0 {
			c.largeLoads = append(c.largeLoads, load{seg: seg, entries: plan.blocks})
			c.work.Signal()
		} else {
			plan.readAhead(i, ahead)
		}
	}

	if e.block == nil {
		if addRequest(&e.waiting, req) {
			req.run.pins++ // so that the waiter finds the layout too
		}
		return found{}, ErrCold
	}
	if e.prev != nil {
		e.unlink()
		c.link(e)
	}
	e.block.Retain()
	start, until := e.place(x)
	return found{
		extent: *x, seg: seg, label: t.label, shift: t.shift,
		block: e.block, isGathered: len(e.excerpts) > 0, start: start, until: min(until, t.end),
	}, nil
}

// isLarge reports whether a block is over wal.LargeBlock. Those are never compressed.
func isLarge(l wal.Location) bool { return l.Size > wal.LargeBlock }
