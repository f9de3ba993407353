package store

import (
	"errors"
	"slices"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

// A stream that took turns with many others has a little of each block. Its reader fetches only
// those excerpts, several at a time, and gathers them in one buffer. To a cursor that looks like a
// block of the stream's own. So a cold read costs the same whatever else the log holds.

const (
	excerptsPerGather = 32
	// excerptOverhead is the memory that the cache spends on finding one.
	excerptOverhead = 128
	// When this many of the next loads gather for other streams in one segment, whole blocks are
	// fetched into the page cache for all to share. Many disks limit reads by their number.
	sharedReadAt = 8
)

type excerptKey struct {
	blockKey
	label uint64
	at    uint32
}

// excerpt is an extent as part of a gather.
type excerpt struct {
	key      excerptKey
	location wal.Location
	end      uint64 // of its messages
	sum      uint32
	from, to uint32 // in the gathered buffer
}

func (x *excerpt) offset() int64 { return x.location.PayloadOffset(x.key.at) }

// addExcerpt needs the lock.
func (c *cache) addExcerpt(e *cacheEntry, key excerptKey, x *extent, location wal.Location) {
	var from uint32
	if n := len(e.excerpts); n > 0 {
		from = e.excerpts[n-1].to
	}
	e.excerpts = append(e.excerpts, excerpt{
		key: key, location: location, end: x.end(), sum: x.sum, from: from, to: from + uint32(x.length),
	})
	c.gathers[key] = e
}

// place returns where an extent starts in the entry's buffer, and the end of all the messages there.
func (e *cacheEntry) place(x *extent) (at uint32, end uint64) {
	if len(e.excerpts) == 0 {
		return x.at, x.end()
	}
	i := slices.IndexFunc(e.excerpts, func(o excerpt) bool { return o.key.index == x.block && o.key.at == x.at })
	return e.excerpts[i].from, e.excerpts[len(e.excerpts)-1].end
}

// hasCompany tells whether many other streams wait to gather from the segment of a load.
func (c *cache) hasCompany(l load) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var others int
	label := l.gather.excerpts[0].key.label
	for _, next := range c.loads[:min(len(c.loads), 4*sharedReadAt)] {
		if next.seg == l.seg && next.gather != nil && next.gather.excerpts[0].key.label != label {
			others, label = others+1, next.gather.excerpts[0].key.label
		}
	}
	return others >= sharedReadAt
}

// gather loads an entry's excerpts. One that cannot be read alone is taken from its whole block,
// which is what decides whether there is damage.
func (s *Store) gather(r *wal.Reader, l load) {
	excerpts := l.gather.excerpts
	gathered := s.pool.Get(int(excerpts[len(excerpts)-1].to))
	failed := s.readExcerpts(r, l, gathered.Data)
	if len(failed) > 0 && !s.copyFromBlocks(r, l.seg, failed, gathered.Data) {
		gathered.Release()
		gathered = nil
	}
	s.cache.deliver(l.gather, gathered)
}

func (s *Store) readExcerpts(r *wal.Reader, l load, into []byte) (failed []excerpt) {
	excerpts := l.gather.excerpts
	if s.stopping() || r.Open(s.dir.fs, s.dir.segmentPath(l.seg.Number), vfs.Buffered, &s.pool) != nil {
		return excerpts
	}
	defer r.Close()
	prefetch(r, excerpts, s.cache.hasCompany(l))
	for _, x := range excerpts {
		if r.ReadPart(into[x.from:x.to], x.offset(), x.sum) != nil {
			failed = append(failed, x)
		}
	}
	return failed
}

// prefetch has the disk work on all the excerpts at once, and on neighbours as one read.
func prefetch(r *wal.Reader, excerpts []excerpt, wholeBlocks bool) {
	var first, end int64
	for i, x := range excerpts {
		from, to := x.offset(), x.offset()+int64(x.to-x.from)
		if wholeBlocks {
			from, to = x.location.Offset, x.location.End()
		}
		if i == 0 {
			first = from
		} else if from-end > wal.BlockSize {
			r.Prefetch(first, end)
			first = from
		}
		end = to
	}
	r.Prefetch(first, end)
}

func (s *Store) copyFromBlocks(r *wal.Reader, seg *segment, excerpts []excerpt, into []byte) (ok bool) {
	locations := make([]wal.Location, len(excerpts))
	for i, x := range excerpts {
		locations[i] = x.location
	}
	s.readBlocks(r, seg, locations, func(i int, b *Block, err error) bool {
		x := &excerpts[i]
		if err == nil {
			if copy(into[x.from:x.to], b.Data[min(int(x.key.at), len(b.Data)):]) < int(x.to-x.from) {
				err = errMalformed
			}
			b.Release()
		}
		if errors.Is(err, wal.ErrDamaged) {
			s.cache.markUnreadable(seg, x.key.index)
		}
		ok = err == nil
		return ok
	})
	return ok
}
