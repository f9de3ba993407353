package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/wal"
)

const (
	// segmentOverhead is the room for header, padding and seal that no rewrite can save.
	segmentOverhead = 4 * wal.PageSize
	// A segment under this part of the full size is small, and is merged with its like.
	smallDivisor = 8
	// A sparse segment is usually one that a consumer is about to finish. It is
	// left alone for sparseGrace, unless there are sparseLimit of them.
	sparseGrace = 5 * time.Second
	sparseLimit = 4
	// mergeAt small segments in a row are worth merging for their number alone.
	mergeAt   = 4
	maxInputs = 64
)

// candidate is a group of adjacent segments that one file could replace.
type candidate struct {
	inputs    []*segment
	keptBytes int64
	weight    int
	sparse    int  // inputs that are under half kept
	ripe      bool // one has been so for sparseGrace
}

// compact rewrites groups of segments until none is worth it.
func (s *Store) compact(eager bool) error {
	for {
		groups := s.planCompactions(eager)
		if len(groups) == 0 {
			return nil
		}
		for _, inputs := range groups {
			if err := s.compactGroup(inputs); err != nil && !errors.Is(err, errPinned) {
				return fmt.Errorf("compacting %s: %w", s.dir.segmentPath(inputs[0].Number), err)
			}
		}
	}
}

// planCompactions returns the groups worth rewriting. It takes the log lock for
// one segment at a time.
func (s *Store) planCompactions(eager bool) (groups [][]*segment) {
	s.log.Lock()
	segments, checkpointed := slices.Clone(s.segments), s.upkeep.checkpointed
	s.log.Unlock()

	candidates, sparse := []candidate{{}}, 0
	for _, seg := range segments {
		if seg.Number >= checkpointed {
			break
		}
		s.log.Lock()
		dead := len(seg.runs) == 0
		next, eligible := s.assess(seg)
		s.log.Unlock()
		last := &candidates[len(candidates)-1]
		switch {
		case dead:
			continue
		case !eligible:
			candidates = append(candidates, candidate{})
			continue
		case len(last.inputs) == maxInputs || last.weight+next.weight > maxExtents ||
			last.keptBytes+next.keptBytes > s.opts.SegmentSize/2:
			candidates = append(candidates, next)
		default:
			last.inputs = append(last.inputs, seg)
			last.keptBytes += next.keptBytes
			last.weight += next.weight
			last.sparse += next.sparse
			last.ripe = last.ripe || next.ripe
		}
		sparse += next.sparse
	}
	for _, c := range candidates {
		if c.ripe || (c.sparse > 0 && (eager || sparse >= sparseLimit)) || len(c.inputs) >= mergeAt {
			groups = append(groups, c.inputs)
		}
	}
	return groups
}

// assess describes a segment as a group of one. It needs the log lock.
func (s *Store) assess(seg *segment) (c candidate, eligible bool) {
	c = candidate{inputs: []*segment{seg}, keptBytes: seg.keptBytes(), weight: seg.weight()}
	size := seg.size.Load() - segmentOverhead
	if size > 2*c.keptBytes {
		if seg.sparseSince.IsZero() {
			seg.sparseSince = time.Now()
		}
		c.sparse, c.ripe = 1, time.Since(seg.sparseSince) >= sparseGrace
	}
	small := max(size, c.keptBytes) < s.opts.SegmentSize/smallDivisor
	return c, !seg.damaged && !seg.pinned() && (c.sparse > 0 || small)
}

// compactionInput is a segment, and the seqs in it that were kept when the compaction began.
type compactionInput struct {
	seg  *segment
	runs []*run
	kept map[uint64]*rangeset.Set // by label
}

// compactGroup replaces adjacent segments with one file under the first one's name.
func (s *Store) compactGroup(segments []*segment) error {
	inputs := s.claimInputs(segments)
	if len(inputs) == 0 {
		return nil
	}
	out := &segment{Segment: wal.NewSegment(inputs[0].seg.Number), compacting: true}
	temporary := wal.FileName(out.Number) + temporarySuffix
	replaced := s.hold(wal.FileName(out.Number))
	defer replaced.close()
	runs, err := s.rewrite(inputs, out, temporary)
	if err == nil {
		err = s.swap(inputs, out, temporary, runs)
	}
	if err != nil {
		s.unclaim(inputs, out)
		return errors.Join(err, s.dir.remove(temporary), s.dir.remove(indexName(out.Segment)))
	}
	// This makes the rename safe before the inputs are freed or reclaimed.
	if err := s.dir.sync(); err != nil {
		return err
	}
	s.unclaim(inputs, out)
	s.compactions.Add(1)
	s.writtenBytes.Add(out.size.Load())
	replaced.free()
	return s.dir.remove(indexName(inputs[0].seg.Segment))
}

// unclaim hands a compaction's segments back to reclaim.
func (s *Store) unclaim(inputs []compactionInput, out *segment) {
	s.log.Lock()
	defer s.log.Unlock()
	out.compacting = false
	for _, in := range inputs {
		in.seg.compacting = false
	}
	s.keeper.wake()
}

// claimInputs shields the segments from reclaim and notes what is kept in them.
func (s *Store) claimInputs(segments []*segment) (inputs []compactionInput) {
	s.log.Lock()
	defer s.log.Unlock()
	for _, seg := range segments {
		if len(seg.runs) == 0 {
			continue
		}
		seg.compacting = true
		in := compactionInput{seg: seg, runs: slices.Clone(seg.runs), kept: map[uint64]*rangeset.Set{}}
		for _, r := range in.runs {
			in.kept[r.label] = clip(&r.stream.kept, r.first, r.end)
		}
		inputs = append(inputs, in)
	}
	return inputs
}

// rewrite copies the kept records to a new, synced file, and writes and returns its index.
func (s *Store) rewrite(inputs []compactionInput, out *segment, name string) (runs []runIndex, err error) {
	// Only a message whose settle is durable may be left out.
	if err := s.Wait(s.Flush()); err != nil {
		return nil, err
	}
	p, err := newPacker(s.dir, name, out.Segment, s.opts.SegmentSize)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	var reader wal.Reader
	for _, in := range inputs {
		if err := s.copyKept(&reader, in, p); err != nil {
			return nil, err
		}
	}
	runs, size, err := p.finish()
	if err != nil {
		return nil, err
	}
	out.size.Store(size)
	out.indexSize, err = s.dir.writeIndex(out.Segment, runs)
	return runs, err
}

func (s *Store) copyKept(reader *wal.Reader, in compactionInput, p *packer) (err error) {
	blocks := make(blockSet)
	n := needs{kept: func(label uint64) *rangeset.Set { return in.kept[label] }, audiences: audiences{}}
	var wanted uint64
	for _, r := range in.runs {
		l, err := s.fetchLayout(r)
		if err != nil {
			return err
		}
		kept := in.kept[r.label]
		wanted += kept.Len()
		blocks.addKept(l.extents, kept)
		n.audiences.add(member{label: r.label, durable: r.stream.Durable()}, l.portions, kept)
	}
	n.audiences.sort()
	n.audiences.addBlocks(blocks)

	before := p.copied
	s.readBlocks(reader, in.seg, blocks.sorted(), func(_ int, b *Block, readErr error) bool {
		err = readErr
		if err == nil {
			err = p.addKept(b.Data, n)
			b.Release()
		}
		return err == nil
	})
	if copied := p.copied - before; err == nil && copied != wanted {
		err = fmt.Errorf("%w: found %d of %d live messages", wal.ErrDamaged, copied, wanted)
		return errors.Join(err, s.reportDamage(in.seg, 0, err))
	}
	return err
}

// swap puts the new file in place and moves the streams' runs over to it. The
// other inputs are left with nothing kept, for reclaim to find.
func (s *Store) swap(inputs []compactionInput, out *segment, name string, runs []runIndex) error {
	s.swapMu.Lock()
	defer s.swapMu.Unlock()
	replaced, streams := map[*segment]bool{}, map[uint64]*Stream{}
	for _, in := range inputs {
		if in.seg.damaged { // swapMu keeps it from changing
			return fmt.Errorf("%s is %w", s.dir.segmentPath(in.seg.Number), wal.ErrDamaged)
		}
		if in.seg.pinned() { // and new pins from coming
			return errPinned
		}
		replaced[in.seg] = true
		for _, r := range in.runs {
			streams[r.label] = r.stream
		}
	}
	if err := s.dir.fs.Rename(s.dir.path(name), s.dir.segmentPath(out.Number)); err != nil {
		return err
	}

	s.log.Lock()
	defer s.log.Unlock()
	inputs[0].seg.retired.Store(true)
	s.segments[slices.Index(s.segments, inputs[0].seg)] = out
	for _, x := range runs {
		st := streams[x.label]
		st.mu.Lock()
		st.runs = slices.DeleteFunc(st.runs, func(r *run) bool {
			if replaced[r.seg] {
				s.detach(r)
			}
			return replaced[r.seg]
		})
		s.attach(st, out, x)
		st.mu.Unlock()
	}
	return nil
}
