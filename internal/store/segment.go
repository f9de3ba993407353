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
	runs        []*run // in no order; once sealed, only those with something kept
	extents     int    // of those runs
	indexSize   int64
	damaged     bool
	compacting  bool
	sparseSince time.Time

	// Guarded by the cache's lock.
	locations  []wal.Location // by block index, until the segment is indexed
	unreadable map[uint32]bool

	cohorts loadedCohorts
}

func (seg *segment) weight() int { return seg.extents + runWeight*len(seg.runs) }

// isFull tells whether the open segment's index has outgrown its memory. Sealing frees only the
// extents, and each busy stream then needs another run, so they must be a good part of the weight.
func (seg *segment) isFull() bool {
	return seg.weight() >= maxExtents && seg.extents >= runWeight/2*len(seg.runs)
}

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

// keptBytes estimates the size, before compression, of the records that are
// still needed. A record for several streams is needed while any one needs it,
// so the sum of their shares and the largest stream's whole are both lower bounds.
func (seg *segment) keptBytes() int64 {
	var largest, shares float64
	for _, r := range seg.runs {
		fraction := r.keptFraction()
		largest = max(largest, fraction*float64(r.recordBytes))
		share := r.shareBytes
		if r.stream.hidden != nil {
			// A replica shares its records with its group's log, which soon lets go of them.
			share = min(float64(r.recordBytes), 2*share)
		}
		shares += fraction * share
	}
	return int64(max(largest, shares))
}

// totals describes some records, as one of their targets sees them.
type totals struct {
	messages    uint64
	bodyBytes   int64
	recordBytes int64
	shareBytes  float64 // each record's size divided by its number of targets
}

func (t *totals) add(o totals) {
	t.messages += o.messages
	t.bodyBytes += o.bodyBytes
	t.recordBytes += o.recordBytes
	t.shareBytes += o.shareBytes
}

func (t *totals) less(o totals) totals {
	return totals{t.messages - o.messages, t.bodyBytes - o.bodyBytes, t.recordBytes - o.recordBytes, t.shareBytes - o.shareBytes}
}

// layout is where the messages of a run lie. A seq that is in a portion is in no extent's records.
type layout struct {
	extents  []extent
	portions []portion
}

// lastEnd returns the end of the last extent or portion.
func (l *layout) lastEnd() (end uint64) {
	if n := len(l.extents); n > 0 {
		end = l.extents[n-1].end()
	}
	if n := len(l.portions); n > 0 {
		end = max(end, l.portions[n-1].end())
	}
	return end
}

// runIndex is what an index knows of one stream, under one label, in one segment.
type runIndex struct {
	label      uint64
	first, end uint64
	totals
	extentCount int // with the portions
	layout
	stored section
}

// add takes in a record whose messages start at first, and reports whether that took a new extent.
func (x *runIndex) add(first uint64, p *placement) (grew bool) {
	x.cover(first, uint64(p.run.count), p.totals())
	grew = p.extend(&x.extents, first)
	if grew {
		x.extentCount++
	}
	return grew
}

func (x *runIndex) cover(first, span uint64, more totals) {
	if x.messages == 0 {
		x.first = first
	}
	x.end = first + span
	x.totals.add(more)
}

// run is the part of a stream that lies in one segment. It is guarded like its
// stream, except that the fields about loading, and the layout once the
// segment is sealed, need only the stream's mutex.
type run struct {
	runIndex
	stream *Stream
	seg    *segment
	slot   int // in seg.runs; guarded by the log lock
	kept   uint64

	loaded  bool      // the layout is valid
	pins    int       // reasons to keep it in memory
	waiting []request // for the layout, which is then being loaded
}

func (r *run) unpinLocked() {
	r.pins--
	if r.pins == 0 {
		r.layout, r.loaded = layout{}, false
	}
}

// keptFraction estimates how much of the run's bytes are kept. It takes the
// messages to be of one size, unless the whole stream has less than that kept.
func (r *run) keptFraction() float64 {
	if r.kept == r.messages {
		return 1
	}
	fraction := float64(r.kept) / float64(r.messages)
	overhead := fraction * float64(r.recordBytes-r.bodyBytes)
	bodyBytes := r.stream.liveBytes + r.stream.retention.summary().Bytes
	return min(fraction, (float64(bodyBytes)+overhead)/float64(max(r.recordBytes, 1)))
}
