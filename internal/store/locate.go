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

// found is the extent that holds a seq, and its block with a reference for the caller.
type found struct {
	extent
	label uint64
	seg   *segment
	block *Block
}

// locate finds seq. If that takes the disk it starts a load for w and returns ErrCold.
func (st *Stream) locate(seq uint64, w Waiter, ahead *readAhead) (found, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	i := st.runAfter(seq)
	if i == len(st.runs) || seq < st.runs[i].first || seq >= st.shownEnd() {
		return found{}, ErrGone
	}
	r, c := st.runs[i], &st.store.cache
	req := request{waiter: w, run: r, seq: seq}
	if !r.loaded {
		return found{}, c.loadExtents(req)
	}
	st.touch(r)

	i = sort.Search(len(r.extents), func(i int) bool { return r.extents[i].end() > seq })
	if i == len(r.extents) || seq < r.extents[i].first {
		return found{}, st.gapError(r, i, seq)
	}
	e := r.extents[i]
	// A cursor reads on within the extent with no lock, so it must not take in seqs that may get other messages.
	e.span = uint32(min(e.end(), r.end, st.shownEnd()) - e.first)
	block, err := c.get(req, i, ahead)
	if errors.Is(err, wal.ErrDamaged) {
		offset := c.offsetOf(r.seg, &e)
		err = st.damageError(r.seg, offset, max(e.first, r.first), e.end(), float64(e.bodyBytes)/float64(r.extents[i].span))
	}
	return found{extent: e, label: r.label, seg: r.seg, block: block}, err
}

// gapError explains a seq that lies before r.extents[i] and in none: compaction
// dropped it, or, if it is live, an index was rebuilt around a damaged block.
func (st *Stream) gapError(r *run, i int, seq uint64) error {
	if !st.live.Contains(seq) {
		return ErrGone
	}
	first, end, offset := r.first, r.end, int64(wal.PageSize)
	if i > 0 {
		first, offset = max(first, r.extents[i-1].end()), r.extents[i-1].location().End()
	}
	if i < len(r.extents) {
		end = min(end, r.extents[i].first)
	}
	return st.damageError(r.seg, offset, first, end, float64(r.bodyBytes)/float64(max(r.messages, 1)))
}

// damageError needs st.mu.
func (st *Stream) damageError(seg *segment, offset int64, first, end uint64, meanBody float64) error {
	return &DamageError{
		File: st.store.dir.segmentPath(seg.Number), Offset: offset, First: first, End: end,
		Bytes: int64(meanBody*float64(st.live.Count(first, end)) + 0.5),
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

// loadExtents has a worker read a run's extents. It needs the stream's mutex.
func (c *cache) loadExtents(req request) error {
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

// get returns the block of the run's ith extent, with a reference for the
// caller. It needs the stream's mutex.
func (c *cache) get(req request, i int, ahead *readAhead) (*Block, error) {
	seg, x := req.run.seg, &req.run.extents[i]
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[blockKey{seg.Salt, x.block}]
	switch {
	case e != nil:
		if c.claim(e) {
			ahead.widen()
			c.readAhead(req.run, i, ahead, nil)
		}
	case seg.unreadable[x.block]:
		return nil, wal.ErrDamaged
	case c.stopped:
		return nil, ErrClosed
	default:
		e = c.newEntry(blockKey{seg.Salt, x.block})
		e.location = seg.locate(x)
		ahead.missed(req.seq)
		if isLarge(e.location) {
			c.largeLoads = append(c.largeLoads, load{seg: seg, entries: []*cacheEntry{e}})
			c.work.Signal()
		} else {
			c.readAhead(req.run, i, ahead, []*cacheEntry{e})
		}
	}

	if e.block == nil {
		if addRequest(&e.waiting, req) {
			req.run.pins++ // so that the waiter finds the extents too
		}
		return nil, ErrCold
	}
	if e.prev != nil {
		e.unlink()
		c.link(e)
	}
	e.block.Retain()
	return e.block, nil
}

// isLarge reports whether a block is over wal.LargeBlock. Those are never compressed.
func isLarge(l wal.Location) bool { return l.Size > wal.LargeBlock }

const (
	maxWindow     = 64 // extents
	blocksPerLoad = 16
)

// readAhead is a cursor's guess at how much it will go on to read.
type readAhead struct {
	last   uint64 // the seq of the latest miss
	until  uint64 // the extents before this seq have been asked for
	window int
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

// readAhead queues the entries, and with them the blocks after the run's ith
// extent if less than half the window is on its way. Half the cache at most
// goes to blocks that nobody has asked for.
func (c *cache) readAhead(r *run, i int, a *readAhead, entries []*cacheEntry) {
	last := min(i+a.window, len(r.extents)-1)
	if c.stopped || r.extents[min(i+a.window/2+1, last)].first < a.until {
		last = i
	}
	for j := i + 1; j <= last; j++ {
		x := &r.extents[j]
		key := blockKey{r.seg.Salt, x.block}
		if c.entries[key] == nil && !r.seg.unreadable[x.block] && r.stream.live.Count(x.first, x.end()) > 0 {
			location := r.seg.locate(x)
			cost := int64(max(location.Size, x.bodyBytes, wal.BlockSize))
			if isLarge(location) || c.aheadBytes+cost > c.capacity/2 {
				break
			}
			e := c.newEntry(key)
			e.location, e.aheadBytes = location, cost
			c.aheadBytes += cost
			entries = append(entries, e)
		}
		a.until = x.end()
	}
	for len(entries) > 0 {
		n := min(len(entries), blocksPerLoad)
		c.enqueue(load{seg: r.seg, entries: entries[:n]})
		entries = entries[n:]
	}
}
