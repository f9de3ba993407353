package store

import (
	"errors"
	"fmt"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

const (
	readWorkers = 4
	// Blocks at most this far apart are fetched by one read.
	coalesceGap = 16 << 10
)

// load is a job for a read worker: a run's layout, a gather, or blocks of one segment
// in file order. There is at most one for each run, each excerpt and each block.
type load struct {
	run     *run
	seg     *segment
	gather  *cacheEntry
	entries []*cacheEntry
}

// enqueue needs the lock.
func (c *cache) enqueue(l load) {
	c.loads = append(c.loads, l)
	c.work.Signal()
}

func (c *cache) stopLoading() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.work.Broadcast()
}

// nextLoad waits for a job. Large blocks are loaded one at a time, and only
// while few enough are held outside the cache.
func (c *cache) nextLoad() (l load, large, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		queue := &c.loads
		large = len(c.largeLoads) > 0 &&
			(c.stopped || (!c.loadingLarge && c.pool.LargeBytes()-c.largeBytes <= c.maxPinned))
		if large {
			queue, c.loadingLarge = &c.largeLoads, true
		}
		if len(*queue) > 0 {
			l, (*queue)[0] = (*queue)[0], load{}
			*queue = (*queue)[1:]
			return l, large, true
		}
		if c.stopped {
			return l, false, false
		}
		c.work.Wait()
	}
}

func (c *cache) finishLarge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loadingLarge = false
}

func (s *Store) stopping() bool {
	select {
	case <-s.stop:
		return true
	default:
		return false
	}
}

func (s *Store) serveLoads() {
	var reader wal.Reader
	var locations []wal.Location
	for {
		l, large, ok := s.cache.nextLoad()
		switch {
		case !ok:
			return
		case l.run != nil:
			s.loadLayout(l.run)
			continue
		case l.gather != nil:
			s.gather(&reader, l)
			continue
		}
		locations = locations[:0]
		for _, e := range l.entries {
			locations = append(locations, e.location)
		}
		s.readBlocks(&reader, l.seg, locations, func(i int, b *Block, err error) bool {
			if errors.Is(err, wal.ErrDamaged) {
				s.cache.markUnreadable(l.seg, l.entries[i].key.index)
			}
			s.cache.deliver(l.entries[i], b)
			return true
		})
		if large {
			s.cache.finishLarge()
		}
	}
}

// loadLayout loads a run's layout, then starts on the blocks that its waiters want.
func (s *Store) loadLayout(r *run) {
	l, err := s.fetchLayout(r)
	st := r.stream
	st.mu.Lock()
	waiting := r.waiting
	r.waiting = nil
	r.pins++
	if err == nil {
		r.layout, r.loaded = l, true
		if r.kept > 0 {
			st.touch(r)
		}
	}
	st.mu.Unlock()

	for _, req := range waiting {
		ahead := readAhead{window: req.window}
		f, err := st.locate(req.seq, req.waiter, &foresight{own: ahead, shared: ahead, isStandIn: true})
		if !errors.Is(err, ErrCold) {
			req.waiter.Wake()
		}
		if err == nil {
			f.block.Release()
		}
	}
	r.unpin()
}

func (r *run) unpin() {
	r.stream.mu.Lock()
	defer r.stream.mu.Unlock()
	r.unpinLocked()
}

func (c *cache) markUnreadable(seg *segment, block uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if seg.unreadable == nil {
		seg.unreadable = map[uint32]bool{}
	}
	seg.unreadable[block] = true
}

// deliver ends the load of an entry. With no block, its waiters find out why when they read again.
func (c *cache) deliver(e *cacheEntry, b *Block) {
	c.mu.Lock()
	waiting := e.waiting
	e.waiting = nil
	if b != nil {
		c.fill(e, b)
	} else {
		c.remove(e)
	}
	c.mu.Unlock()

	for _, req := range waiting {
		req.waiter.Wake()
		req.run.unpin()
	}
	if b != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.link(e)
		c.evict(e)
	}
}

// readBlocks reads the blocks at the locations, which are in file order, until
// visit returns false. For each, visit gets either a reference or an error:
// errRetired, ErrClosed, or wal.ErrDamaged, which has then been reported.
func (s *Store) readBlocks(r *wal.Reader, seg *segment, locations []wal.Location, visit func(int, *Block, error) bool) {
	r.Segment = seg.Segment
	openErr := r.Open(s.dir.fs, s.dir.segmentPath(seg.Number), vfs.Buffered, &s.pool)
	if openErr == nil {
		defer r.Close()
	}
	last := 0 // of the neighbours that one read may cover
	for i, location := range locations {
		last = max(last, i)
		for last+1 < len(locations) && locations[last+1].Offset-locations[last].End() <= coalesceGap {
			last++
		}
		var b *Block
		err := openErr
		if s.stopping() {
			err = ErrClosed
		} else {
			if err == nil {
				b, err = r.ReadBlock(location.Offset, locations[last].End())
			}
			if err != nil {
				b, err = s.reread(seg, location, err)
			}
		}
		if !visit(i, b, err) {
			return
		}
	}
}

// reread gives a block that failed a second chance, past the page cache: the
// kernel's read-ahead can leave stale pages there when it races a direct write.
func (s *Store) reread(seg *segment, location wal.Location, cause error) (*Block, error) {
	r := wal.Reader{Segment: seg.Segment}
	if !seg.retired.Load() && r.Open(s.dir.fs, s.dir.segmentPath(seg.Number), vfs.Direct, &s.pool) == nil {
		defer r.Close()
		if b, err := r.ReadBlock(location.Offset, location.End()); err == nil {
			return b, nil
		}
	}
	if err := s.reportDamage(seg, location.Offset, cause); err != nil {
		return nil, err
	}
	err := fmt.Errorf("%s is %w at offset %d", s.dir.segmentPath(seg.Number), wal.ErrDamaged, location.Offset)
	if !errors.Is(cause, wal.ErrDamaged) {
		err = fmt.Errorf("%w: %w", err, errReadFailed)
	}
	return nil, err
}

// errReadFailed marks damage where the disk gave no bytes, rather than wrong ones. The data may be whole.
var errReadFailed = errors.New("the read has failed")

// isRetired reports whether a segment's files may have been changed under a reader.
func (s *Store) isRetired(seg *segment) bool {
	s.swapMu.RLock()
	defer s.swapMu.RUnlock()
	return seg.retired.Load()
}

// reportDamage keeps a segment that could not be read from ever being deleted.
// If the failure has an innocent explanation, it returns that instead.
func (s *Store) reportDamage(seg *segment, offset int64, cause error) error {
	if s.stopping() {
		return ErrClosed
	}
	s.swapMu.RLock()
	s.log.Lock()
	retired := seg.retired.Load()
	seg.damaged = !retired
	s.log.Unlock()
	s.swapMu.RUnlock()
	if retired {
		return errRetired
	}
	s.recordDamage(seg, offset, cause)
	return nil
}

// recordDamage logs damage, and leaves a marker so that a restart knows of it.
func (s *Store) recordDamage(seg *segment, offset int64, cause error) {
	s.damagedBlocks.Add(1)
	s.opts.Logger.Error("A segment is damaged and will be kept until it is repaired",
		"file", s.dir.segmentPath(seg.Number), "offset", offset, "error", cause)
	if err := s.dir.write(markerName(seg.Number), func(vfs.File) error { return nil }); err != nil {
		s.opts.Logger.Error("Cannot mark a segment as damaged", "error", err)
	}
}
