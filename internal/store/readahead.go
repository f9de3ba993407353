package store

import "github.com/stowmq/stowmq/wal"

const (
	maxWindow     = 64 // blocks
	blocksPerLoad = 16
	// excerptsPerBlock is how many excerpts take the place of one block in a window.
	excerptsPerBlock = wal.BlockSize / maxExcerpt
	// A reader of excerpts with this wide a window also gets the next run before its turn.
	nextRunWindow = 7
)

// readAhead is a cursor's guess at how much it will go on to read.
type readAhead struct {
	last   uint64 // the seq of the latest miss
	until  uint64 // the extents before this seq have been asked for
	window int
}

// foresight is all that a cursor guesses. Its stream's own extents and those of cohorts are separate series.
type foresight struct {
	own, shared readAhead
	nextRun     uint64 // the first seq of the run that it last had loaded early
	// isStandIn is set for a worker that starts a reader's loads. It looks at no further run, or it would pass through all.
	isStandIn bool
}

func (a *readAhead) widen() { a.window = min(2*a.window+1, maxWindow) }

func (a *readAhead) missed(seq uint64) {
	switch {
	case seq < a.last:
		a.window = 0 // not reading forwards
	case seq < a.until:
		a.window /= 2 // read ahead, but evicted before its turn
	default:
		a.widen()
	}
	a.last, a.until = seq, 0
}

// reach returns how many extents like x the window holds. It needs the cache's lock.
func (a *readAhead) reach(seg *segment, x *extent) int {
	if x.isExcerpt(seg.locate(x)) {
		return a.window * excerptsPerBlock
	}
	return a.window
}

// loadPlan is loads in the making, for extents of one trail in their order. It needs the cache's lock.
type loadPlan struct {
	*cache
	*trail
	blocks []*cacheEntry
	gather *cacheEntry
}

// add returns the entry that will have an extent, and tells whether that is new.
func (p *loadPlan) add(x *extent, location wal.Location) (e *cacheEntry, isNew bool) {
	key := p.keyOf(x)
	if !x.isExcerpt(location) {
		if len(p.blocks) == blocksPerLoad {
			p.start()
		}
		e = p.newEntry(key.blockKey)
		e.location, p.blocks = location, append(p.blocks, e)
		return e, true
	}
	if p.gather != nil && len(p.gather.excerpts) == excerptsPerGather {
		p.start()
	}
	isNew = p.gather == nil
	if isNew {
		p.gather = p.blankEntry()
	}
	p.addExcerpt(p.gather, key, x, location)
	return p.gather, isNew
}

// start queues what has been added.
func (p *loadPlan) start() {
	if p.gather != nil {
		p.enqueue(load{seg: p.run.seg, gather: p.gather})
	}
	if len(p.blocks) > 0 {
		p.enqueue(load{seg: p.run.seg, entries: p.blocks})
	}
	p.gather, p.blocks = nil, nil
}

// readAhead adds the extents after the ith, if less than half the window is on its way, and
// starts the plan. Half the cache at most goes to what nobody has asked for.
func (p *loadPlan) readAhead(i int, a *readAhead) {
	seg, reach := p.run.seg, a.reach(p.run.seg, &p.extents[i])
	last := min(i+reach, len(p.extents)-1)
	if p.stopped || p.extents[min(i+reach/2+1, last)].first+p.shift < a.until {
		last = i
	}
	for j := i + 1; j <= last; j++ {
		x := &p.extents[j]
		if p.find(p.trail, x) == nil && !seg.unreadable[x.block] && p.mayNeed(x) {
			location := seg.locate(x)
			cost := int64(max(location.Size, x.bodyBytes, wal.BlockSize))
			if x.isExcerpt(location) {
				cost = int64(x.length) + excerptOverhead
			}
			if isLarge(location) || p.aheadBytes+cost > p.capacity/2 {
				break
			}
			if e, isNew := p.add(x, location); isNew || e.aheadBytes > 0 {
				e.aheadBytes += cost
				p.aheadBytes += cost
			}
		}
		a.until = x.end() + p.shift
	}
	p.start()
}

// foresee has the run after r loaded, if the reader of its ith extent is soon there. A run of
// excerpts can be so short that waiting for each would take as long as reading it. It needs st.mu.
func (st *Stream) foresee(t *trail, i int, f *foresight) {
	x, window := &t.extents[i], f.own.window
	if f.isStandIn || t.isShared || window < nextRunWindow || !x.isExcerpt(x.location()) || len(t.extents)-i > window*excerptsPerBlock {
		return
	}
	if n := st.runAfter(t.run.end); n < len(st.runs) && !st.runs[n].loaded && st.runs[n].first != f.nextRun {
		f.nextRun = st.runs[n].first
		_ = st.store.cache.loadRun(request{waiter: noopWaiter{}, run: st.runs[n], seq: f.nextRun, window: window}) // the read will tell
	}
}
