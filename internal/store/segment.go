package store

import (
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/wal"
)

const (
	// maxExtents bounds the index of one segment, which is in memory until it is sealed.
	maxExtents = 256 << 10
	// runWeight is the memory of a run, in extents.
	runWeight = 6
)

// segment is one segment file. Compaction makes a new one with an old number.
type segment struct {
	wal.Segment
	size    atomic.Int64
	retired atomic.Bool  // its file is gone or going; set under the log lock
	pins    atomic.Int32 // snapshots that have yet to read it; changed under the log lock

	// Guarded by the log lock.
	runs        []*run // in no order; once sealed, only those with something live
	extents     int    // of those runs
	indexSize   int64
	damaged     bool
	compacting  bool
	sparseSince time.Time

	// Guarded by the cache's lock.
	locations  []wal.Location // by block index, until the segment is indexed
	unreadable map[uint32]bool
}

func (seg *segment) weight() int { return seg.extents + runWeight*len(seg.runs) }

func (seg *segment) addRun(r *run) {
	r.seg, r.slot = seg, len(seg.runs)
	seg.runs = append(seg.runs, r)
	seg.extents += r.extentCount
}

func (seg *segment) removeRun(r *run) {
	last := len(seg.runs) - 1
	moved := seg.runs[last]
	seg.runs[r.slot], moved.slot = moved, r.slot
	seg.runs[last] = nil
	seg.runs = seg.runs[:last]
	seg.extents -= r.extentCount
}

// liveBytes estimates the size, before compression, of the records that are
// still needed. A record for several streams is needed while any one needs it,
// so the sum of their shares and the largest stream's whole are both lower bounds.
func (seg *segment) liveBytes() int64 {
	var largest, shares float64
	for _, r := range seg.runs {
		fraction := r.liveFraction()
		largest = max(largest, fraction*float64(r.recordBytes))
		share := r.shareBytes
		if r.stream.hidden != nil {
			// A replica shares its records only with its group's log, which soon lets go of them.
			share = r.recordBytes
		}
		shares += fraction * float64(share)
	}
	return int64(max(largest, shares))
}

// extent is the messages of one stream in one block. Compaction may leave holes in it.
type extent struct {
	first     uint64
	offset    int64  // of the block; with size, 0 until it is looked up in segment.locations
	size      uint32 // of the block
	block     uint32
	at        uint32 // offset in the block of the record that holds first
	span      uint32 // from first to the end
	bodyBytes uint32
}

func (e *extent) end() uint64            { return e.first + uint64(e.span) }
func (e *extent) location() wal.Location { return wal.Location{Offset: e.offset, Size: e.size} }

// placement says where a run record lies.
type placement struct {
	run      *runRecord
	targets  int
	block    uint32
	at       int
	location wal.Location // zero while the block is staged
}

// runIndex is what an index knows of one stream, under one label, in one segment.
type runIndex struct {
	label       uint64
	first, end  uint64
	messages    uint64
	bodyBytes   int64
	recordBytes int64
	shareBytes  int64 // each record's size divided by its number of targets
	extentCount int
	extents     []extent
	stored      storedExtents
}

// add takes in a record whose messages start at first, and reports whether that took a new extent.
func (x *runIndex) add(first uint64, p *placement) (grew bool) {
	if x.messages == 0 {
		x.first = first
	}
	x.end = first + uint64(p.run.count)
	x.messages += uint64(p.run.count)
	x.bodyBytes += int64(p.run.bodyBytes)
	x.recordBytes += int64(p.run.size)
	x.shareBytes += int64((p.run.size + p.targets - 1) / p.targets)

	n := len(x.extents)
	grew = n == 0 || x.extents[n-1].block != p.block || x.end-x.extents[n-1].first >= 1<<32
	if grew {
		x.extents = append(x.extents, extent{
			first: first, offset: p.location.Offset, size: p.location.Size, block: p.block, at: uint32(p.at),
		})
		x.extentCount++
	}
	e := &x.extents[len(x.extents)-1]
	e.span = uint32(x.end - e.first)
	e.bodyBytes += p.run.bodyBytes
	return grew
}

// run is the part of a stream that lies in one segment. It is guarded like its
// stream, except that the fields about loading, and the extents once the
// segment is sealed, need only the stream's mutex.
type run struct {
	runIndex
	stream *Stream
	seg    *segment
	slot   int // in seg.runs; guarded by the log lock
	live   uint64

	loaded  bool      // extents is valid
	pins    int       // reasons to keep the extents in memory
	waiting []request // for the extents, which are then being loaded
}

func (r *run) unpinLocked() {
	r.pins--
	if r.pins == 0 {
		r.extents, r.loaded = nil, false
	}
}

// liveFraction estimates how much of the run's bytes are live. It takes the
// messages to be of one size, unless the whole stream has less than that live.
func (r *run) liveFraction() float64 {
	if r.live == r.messages {
		return 1
	}
	fraction := float64(r.live) / float64(r.messages)
	overhead := fraction * float64(r.recordBytes-r.bodyBytes)
	return min(fraction, (float64(r.stream.liveBytes)+overhead)/float64(max(r.recordBytes, 1)))
}
