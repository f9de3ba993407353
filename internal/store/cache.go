package store

import (
	"slices"
	"sync"

	"github.com/stowmq/stowmq/wal"
)

// cache holds blocks, hot and cold alike, and the queue of those to be loaded.
//
// An entry can be evicted only once it is in the recency list. It joins that
// when its block has been written, or when its waiters have been woken.
type cache struct {
	capacity  int64
	maxPinned int64
	pool      *wal.Pool

	mu         sync.Mutex
	entries    map[blockKey]*cacheEntry
	gathers    map[excerptKey]*cacheEntry
	recency    cacheEntry // list head; next is the newest
	free       *cacheEntry
	bytes      int64
	largeBytes int64
	aheadBytes int64 // read ahead and not asked for yet

	work         sync.Cond
	loads        []load
	largeLoads   []load
	loadingLarge bool
	stopped      bool
}

type blockKey struct {
	salt  uint64
	index uint32
}

// cacheEntry is a block, or if it has excerpts a gather, which has no key or location.
type cacheEntry struct {
	key        blockKey
	block      *Block // nil while it is being loaded
	location   wal.Location
	excerpts   []excerpt
	waiting    []request
	cost       int64 // towards the capacity, once it has its block
	aheadBytes int64
	prev, next *cacheEntry // prev is nil outside the recency list
}

// request is a Read that found its message cold.
type request struct {
	waiter Waiter
	run    *run
	seq    uint64
	window int // of its read-ahead
}

// addRequest adds r unless it has no waiter, or one that is there already for the same run.
func addRequest(list *[]request, r request) bool {
	if r.waiter == nil || slices.ContainsFunc(*list, func(o request) bool { return o.waiter == r.waiter && o.run == r.run }) {
		return false
	}
	*list = append(*list, r)
	return true
}

func (c *cache) init(capacity, maxPinned int64, pool *wal.Pool) {
	c.capacity, c.maxPinned, c.pool = capacity, maxPinned, pool
	c.entries, c.gathers = map[blockKey]*cacheEntry{}, map[excerptKey]*cacheEntry{}
	c.recency.prev, c.recency.next = &c.recency, &c.recency
	c.work.L = &c.mu
	pool.OnLargeFreed = func() {
		// The release may come from an eviction, which holds the lock.
		go c.signalWorkers()
	}
}

func (c *cache) signalWorkers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.work.Broadcast()
}

func (c *cache) size() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

// addStaged makes a block readable while it is still being filled.
func (c *cache) addStaged(seg *segment, b *Block) {
	b.Retain()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fill(c.newEntry(blockKey{seg.Salt, b.Index}), b)
}

// markWritten records where staged blocks went, after which they may be evicted.
func (c *cache) markWritten(seg *segment, blocks []*Block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range blocks {
		seg.locations = append(seg.locations, b.Location)
		if e := c.entries[blockKey{seg.Salt, b.Index}]; e != nil {
			c.shrink(e)
			c.link(e)
		}
	}
	c.evict(c.recency.next)
}

func (c *cache) locations(seg *segment) []wal.Location {
	c.mu.Lock()
	defer c.mu.Unlock()
	return seg.locations
}

// forgetLocations is for a segment that has an index. A snapshot may need more than that lists.
func (c *cache) forgetLocations(seg *segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !seg.pinned() {
		seg.locations = nil
	}
}

// trim evicts even the newest block, which may by itself exceed the capacity.
func (c *cache) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict(nil)
}

// The methods below need the lock.

func (c *cache) blankEntry() *cacheEntry {
	e := c.free
	if e == nil {
		e = new(cacheEntry)
	}
	c.free, e.next = e.next, nil
	return e
}

func (c *cache) newEntry(key blockKey) *cacheEntry {
	e := c.blankEntry()
	e.key, c.entries[key] = key, e
	return e
}

// find returns the entry that has or will have an extent, or nil.
func (c *cache) find(t *trail, x *extent) *cacheEntry {
	key := t.keyOf(x)
	if e := c.entries[key.blockKey]; e != nil || x.length == 0 {
		return e
	}
	return c.gathers[key]
}

// fill gives the entry the caller's reference to b.
func (c *cache) fill(e *cacheEntry, b *Block) {
	e.block, e.cost = b, int64(cap(b.Data)+excerptOverhead*len(e.excerpts))
	c.account(e, 1)
}

// shrink swaps a written block that is nearly empty for a small copy, or a publisher that awaits
// each confirm would fill the cache with unused bytes. Its cost stays, which limits their number.
func (c *cache) shrink(e *cacheEntry) {
	if l := e.block.Location; l.Plain && l.Size <= wal.PageSize {
		small := c.pool.Get(int(l.Size))
		copy(small.Data, e.block.Data)
		e.block.Release()
		e.block = small
	}
}

func (c *cache) account(e *cacheEntry, sign int64) {
	size := sign * e.cost
	c.bytes += size
	if e.block.Large() {
		c.largeBytes += size
	}
}

func (c *cache) link(e *cacheEntry) {
	e.prev, e.next = &c.recency, c.recency.next
	e.prev.next, e.next.prev = e, e
}

func (e *cacheEntry) unlink() { e.prev.next, e.next.prev = e.next, e.prev }

// claim marks an entry as asked for, and reports whether it had only been read ahead.
func (c *cache) claim(e *cacheEntry) bool {
	wasAhead := e.aheadBytes > 0
	c.aheadBytes -= e.aheadBytes
	e.aheadBytes = 0
	return wasAhead
}

func (c *cache) remove(e *cacheEntry) {
	c.claim(e)
	if e.prev != nil {
		e.unlink()
	}
	if e.block != nil {
		c.account(e, -1)
		e.block.Release()
	}
	if len(e.excerpts) == 0 {
		delete(c.entries, e.key)
	}
	for i := range e.excerpts {
		delete(c.gathers, e.excerpts[i].key)
	}
	*e = cacheEntry{next: c.free}
	c.free = e
}

// evict removes the least recently used entries, up to spare, until the rest fit.
func (c *cache) evict(spare *cacheEntry) {
	for c.bytes > c.capacity && c.recency.prev != &c.recency && c.recency.prev != spare {
		c.remove(c.recency.prev)
	}
}
