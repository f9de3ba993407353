package store

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

// An index file is an envelope with the directory, then each run's extents.
//
//	directory: salt | run count | runs
//	run:       label | first | end-first | messages | body bytes | record bytes | share bytes |
//	           extent count | length of the extents | their CRC32C
//	extent:    first-previous end | span | block-previous block | offset-previous offset | size | at | body bytes
const indexMagic = "StowMQix"

// storedExtents is where a run's extents lie in the index file.
type storedExtents struct {
	offset, size int64
	sum          uint32
}

// encodeIndex returns an index file, and sets where each run's extents lie in it.
func encodeIndex(seg wal.Segment, runs []runIndex) []byte {
	var extents []byte
	file := codec.AppendUvarints(beginEnvelope(indexMagic), seg.Salt, uint64(len(runs)))
	for i := range runs {
		x, start := &runs[i], len(extents)
		var previous extent
		for _, e := range x.extents {
			extents = codec.AppendUvarints(extents, e.first-previous.end(), uint64(e.span), uint64(e.block-previous.block),
				uint64(e.offset-previous.offset), uint64(e.size), uint64(e.at), uint64(e.bodyBytes))
			previous = e
		}
		x.stored = storedExtents{int64(start), int64(len(extents) - start), wal.Checksum(extents[start:])}
		file = codec.AppendUvarints(file, x.label, x.first, x.end-x.first, x.messages,
			uint64(x.bodyBytes), uint64(x.recordBytes), uint64(x.shareBytes),
			uint64(len(x.extents)), uint64(x.stored.size), uint64(x.stored.sum))
	}
	file = endEnvelope(file)
	for i := range runs {
		runs[i].stored.offset += int64(len(file))
	}
	return append(file, extents...)
}

// decodeIndex reads the directory of an index file. The runs come without their extents.
func decodeIndex(f io.ReaderAt, size int64, seg wal.Segment) ([]runIndex, error) {
	payload, err := readEnvelope(f, size, indexMagic)
	if err != nil {
		return nil, err
	}
	d := codec.NewDecoder(payload)
	if d.Uvarint() != seg.Salt {
		return nil, errMalformed
	}
	var runs []runIndex
	offset := int64(len(payload) + envelopeOverhead)
	for n := d.Count(); n > 0 && !d.Failed(); n-- {
		x := runIndex{label: d.Uvarint(), first: d.Uvarint()}
		x.end, x.messages = d.After(x.first), d.Uvarint()
		x.bodyBytes, x.recordBytes, x.shareBytes, x.extentCount = d.Int64(), d.Int64(), d.Int64(), int(d.Int64())
		x.stored = storedExtents{offset: offset, size: d.Int64(), sum: uint32(d.Uvarint())}
		if x.stored.size > size-offset {
			return nil, errMalformed
		}
		offset += x.stored.size
		runs = append(runs, x)
	}
	return runs, decodeError(&d)
}

func decodeExtents(f io.ReaderAt, size int64, stored storedExtents) ([]extent, error) {
	encoded, err := readRange(f, size, stored.offset, stored.size)
	if err != nil {
		return nil, err
	}
	if wal.Checksum(encoded) != stored.sum {
		return nil, wal.ErrDamaged
	}
	var extents []extent
	var e extent
	d := codec.NewDecoder(encoded)
	for d.More() {
		e = extent{
			first: d.After(e.end()), span: uint32(d.Uvarint()), block: e.block + uint32(d.Uvarint()),
			offset: e.offset + d.Int64(), size: uint32(d.Uvarint()), at: uint32(d.Uvarint()), bodyBytes: uint32(d.Uvarint()),
		}
		extents = append(extents, e)
	}
	return extents, decodeError(&d)
}

func (d *directory) readIndex(seg wal.Segment) (runs []runIndex, fileSize int64, err error) {
	err = d.read(indexName(seg), func(f io.ReaderAt, size int64) error {
		fileSize = size
		runs, err = decodeIndex(f, size, seg)
		return err
	})
	return runs, fileSize, err
}

func (d *directory) readExtents(seg wal.Segment, stored storedExtents) (extents []extent, err error) {
	err = d.read(indexName(seg), func(f io.ReaderAt, size int64) error {
		extents, err = decodeExtents(f, size, stored)
		return err
	})
	return extents, err
}

func (d *directory) writeIndex(seg wal.Segment, runs []runIndex) (fileSize int64, err error) {
	file := encodeIndex(seg, runs)
	return int64(len(file)), d.replace(indexName(seg), file)
}

// indexBuilder derives an index from a segment's blocks, taken in order.
type indexBuilder struct {
	streams map[uint64]*runIndex
	targets []target
}

func (b *indexBuilder) addBlock(data []byte, index uint32, location wal.Location) error {
	if b.streams == nil {
		b.streams = map[uint64]*runIndex{}
	}
	return eachRun(data, func(run *runRecord, at int) (err error) {
		b.targets, err = run.appendTargets(b.targets[:0])
		if err != nil {
			return err
		}
		p := placement{run: run, targets: len(b.targets), block: index, at: at, location: location}
		for _, t := range b.targets {
			x := b.streams[t.label]
			if x == nil {
				x = &runIndex{label: t.label}
				b.streams[t.label] = x
			}
			if t.first < x.end {
				return errMalformed
			}
			x.add(t.first, &p)
		}
		return nil
	})
}

// runs returns the index, by label.
func (b *indexBuilder) runs() []runIndex {
	runs := make([]runIndex, 0, len(b.streams))
	for _, id := range slices.Sorted(maps.Keys(b.streams)) {
		runs = append(runs, *b.streams[id])
	}
	return runs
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
	var builder indexBuilder
	survey, err := r.Salvage(func(b *Block) error { return builder.addBlock(b.Data, b.Index, b.Location) })
	return builder.runs(), survey.Faults, err
}

// indexRolled writes the index of a segment that is sealed, and lets its extents leave memory.
func (s *Store) indexRolled(rolled rolledSegment) (fileSize int64, err error) {
	locations := s.cache.locations(rolled.seg)
	runs := make([]runIndex, len(rolled.runs))
	for i, r := range rolled.runs {
		r.stream.mu.Lock()
		for j := range r.extents {
			if e := &r.extents[j]; e.size == 0 {
				e.offset, e.size = locations[e.block].Offset, locations[e.block].Size
			}
		}
		runs[i] = r.runIndex
		// A crash can also undo a withdrawal that has shortened the run since the roll.
		runs[i].end = r.extents[len(r.extents)-1].end()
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

// fetchExtents reads a run's extents from its index file, rebuilding that if it is bad.
func (s *Store) fetchExtents(r *run) ([]extent, error) {
	read := func() ([]extent, error) {
		r.stream.mu.Lock()
		stored := r.stored
		r.stream.mu.Unlock()
		return s.dir.readExtents(r.seg.Segment, stored)
	}
	if extents, err := read(); err == nil {
		return extents, nil
	}
	s.rebuildMu.Lock()
	defer s.rebuildMu.Unlock()
	extents, err := read() // another worker may have rebuilt it
	if err == nil {
		return extents, nil
	}
	if s.isRetired(r.seg) {
		return nil, errRetired
	}
	s.opts.Logger.Warn("Rebuilding an index", "file", s.dir.path(indexName(r.seg.Segment)), "error", err)
	runs, err := s.rebuildIndex(r.seg)
	return findRun(runs, r.label).extents, err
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
