package store

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

func (d *directory) readIndex(seg wal.Segment) (runs []runIndex, fileSize int64, err error) {
	err = d.read(indexName(seg), func(f io.ReaderAt, size int64) error {
		fileSize = size
		runs, err = indexFile{f, size}.runs(seg)
		return err
	})
	return runs, fileSize, err
}

func (d *directory) readLayout(seg *segment, stored section) (l layout, err error) {
	err = d.read(indexName(seg.Segment), func(f io.ReaderAt, size int64) error {
		l, err = indexFile{f, size}.layout(stored, &seg.cohorts)
		return err
	})
	return l, err
}

// readWholeIndex is readIndex with the layouts. With an error it says where the fault lies.
func (d *directory) readWholeIndex(seg wal.Segment) (runs []runIndex, offset int64, err error) {
	err = d.read(indexName(seg), func(f io.ReaderAt, size int64) error {
		var cohorts loadedCohorts
		file := indexFile{f, size}
		runs, err = file.runs(seg)
		for i := 0; i < len(runs) && err == nil; i++ {
			offset = runs[i].stored.offset
			runs[i].layout, err = file.layout(runs[i].stored, &cohorts)
		}
		return err
	})
	return runs, offset, err
}

func (d *directory) writeIndex(seg wal.Segment, runs []runIndex) (fileSize int64, err error) {
	file := encodeIndex(seg, runs)
	return int64(len(file)), d.replace(indexName(seg), file)
}

// indexBuilder derives an index from a segment's blocks, taken in order.
type indexBuilder struct {
	streams map[uint64]*runIndex
	cohorts cohortReader
	targets []target
}

func newIndexBuilder() *indexBuilder {
	b := &indexBuilder{streams: map[uint64]*runIndex{}}
	b.cohorts = cohortReader{afterLoss: true, credit: func(t target, g *gain) error {
		x, err := b.runOf(t)
		if err == nil {
			x.addGain(t.first, g)
		}
		return err
	}}
	return b
}

// runOf returns the run that takes a target's messages next.
func (b *indexBuilder) runOf(t target) (*runIndex, error) {
	x := b.streams[t.label]
	if x == nil {
		x = &runIndex{label: t.label}
		b.streams[t.label] = x
	}
	if t.first < x.end {
		return nil, errMalformed
	}
	return x, nil
}

func (b *indexBuilder) addBlock(data []byte, index uint32, location wal.Location) error {
	p := placement{block: index, location: location}
	return eachRun(data, func(run *runRecord, at int) (err error) {
		b.targets, err = run.appendTargets(b.targets[:0])
		if err != nil {
			return err
		}
		members, err := b.cohorts.begin(run)
		if err != nil {
			return err
		}
		p.moveTo(run, data, at, len(b.targets)+members)
		for _, t := range b.targets {
			if err := b.cohorts.catchUp(t.label); err != nil {
				return err
			}
			x, err := b.runOf(t)
			if err != nil {
				return err
			}
			x.add(t.first, &p)
		}
		return b.cohorts.end(&p)
	})
}

// finish returns the index, by label.
func (b *indexBuilder) finish() ([]runIndex, error) {
	err := b.cohorts.finish()
	runs := make([]runIndex, 0, len(b.streams))
	for _, id := range slices.Sorted(maps.Keys(b.streams)) {
		runs = append(runs, *b.streams[id])
	}
	return runs, err
}

// findRun returns a label's entry in an index that is sorted by label, or an empty one.
func findRun(runs []runIndex, label uint64) runIndex {
	i, found := slices.BinarySearchFunc(runs, label, func(x runIndex, id uint64) int { return cmp.Compare(x.label, id) })
	if !found {
		return runIndex{}
	}
	return runs[i]
}

// scanIndex derives a sealed segment's index from what is readable of it.
func (d *directory) scanIndex(seg wal.Segment, pool *wal.Pool) (runs []runIndex, faults []int64, err error) {
	r := wal.Reader{Segment: seg}
	if err := r.Open(d.fs, d.segmentPath(seg.Number), vfs.Buffered, pool); err != nil {
		return nil, nil, err
	}
	defer r.Close()
	builder := newIndexBuilder()
	survey, err := r.Salvage(func(b *Block) error { return builder.addBlock(b.Data, b.Index, b.Location) })
	if err == nil {
		runs, err = builder.finish()
	}
	return runs, survey.Faults, err
}

// indexRolled writes the index of a segment that is sealed, and lets its extents leave memory.
func (s *Store) indexRolled(rolled rolledSegment) (fileSize int64, err error) {
	locations := s.cache.locations(rolled.seg)
	runs, located := make([]runIndex, len(rolled.runs)), map[*cohort]bool{}
	for i, r := range rolled.runs {
		r.stream.mu.Lock()
		locateAll(r.extents, locations)
		for _, p := range r.portions {
			if !located[p.cohort] {
				located[p.cohort] = true
				p.cohort.mu.Lock()
				locateAll(p.cohort.extents, locations)
				p.cohort.mu.Unlock()
			}
		}
		runs[i] = r.runIndex
		// A crash can also undo a withdrawal that has shortened the run since the roll.
		runs[i].end = r.lastEnd()
		r.stream.mu.Unlock()
	}
	fileSize, err = s.dir.writeIndex(rolled.seg.Segment, runs)
	if err != nil {
		return 0, err
	}
	for i, r := range rolled.runs {
		r.stream.mu.Lock()
		r.stored = runs[i].stored
		r.unpinLocked()
		r.stream.mu.Unlock()
	}
	return fileSize, nil
}

// errRetired reports that a segment was reclaimed or compacted while it was being read.
var errRetired = errors.New("the segment has been retired")

// fetchLayout reads a run's layout from its index file, rebuilding that if it is bad.
func (s *Store) fetchLayout(r *run) (layout, error) {
	read := func() (layout, error) {
		r.stream.mu.Lock()
		stored := r.stored
		r.stream.mu.Unlock()
		return s.dir.readLayout(r.seg, stored)
	}
	if l, err := read(); err == nil {
		return l, nil
	}
	s.rebuildMu.Lock()
	defer s.rebuildMu.Unlock()
	l, err := read() // another worker may have rebuilt it
	if err == nil {
		return l, nil
	}
	if s.isRetired(r.seg) {
		return layout{}, errRetired
	}
	s.opts.Logger.Warn("Rebuilding an index", "file", s.dir.path(indexName(r.seg.Segment)), "error", err)
	runs, err := s.rebuildIndex(r.seg)
	return findRun(runs, r.label).layout, err
}

// rebuildIndex replaces the index of a segment that is in use. What cannot be
// read is reported as damage and left out.
func (s *Store) rebuildIndex(seg *segment) ([]runIndex, error) {
	runs, faults, err := s.dir.scanIndex(seg.Segment, &s.pool)
	if err != nil {
		return nil, s.reportDamage(seg, 0, err)
	}
	for _, offset := range faults {
		if err := s.reportDamage(seg, offset, wal.ErrDamaged); err != nil {
			return nil, err
		}
	}
	fileSize, err := s.dir.writeIndex(seg.Segment, runs)
	if err != nil {
		s.opts.Logger.Warn("Cannot save a rebuilt index", "error", err)
		return runs, nil
	}
	s.log.Lock()
	seg.indexSize = fileSize
	for _, r := range seg.runs {
		r.stream.mu.Lock()
		r.stored = findRun(runs, r.label).stored
		r.stream.mu.Unlock()
	}
	s.log.Unlock()
	if seg.retired.Load() {
		return nil, errors.Join(errRetired, s.dir.remove(indexName(seg.Segment)))
	}
	return runs, nil
}
