package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

const progressEvery = 2 * time.Second

// errRecycled reports a retired file whose old name a crash has brought back.
var errRecycled = errors.New("the file has become a later segment")

// openSegment opens a segment for r and establishes its identity. It returns
// the offsets of damaged header copies. If both are, the name of the segment's
// index stands in for them, and failing that the error is wal.ErrDamaged.
func (d *directory) openSegment(r *wal.Reader, number uint64, files *listing, pool *wal.Pool) (faults []int64, err error) {
	if err := r.Open(d.fs, d.segmentPath(number), vfs.Buffered, pool); err != nil {
		return nil, err
	}
	faults, err = r.ReadHeader()
	if errors.Is(err, wal.ErrDamaged) {
		if i := slices.IndexFunc(files.indexes, func(s wal.Segment) bool { return s.Number == number }); i >= 0 {
			r.Segment, err = files.indexes[i], nil
		}
	}
	if err == nil && r.Segment.Number != number {
		err = errRecycled
	}
	if err != nil {
		r.Close()
		return faults, fmt.Errorf("%s: %w", d.segmentPath(number), err)
	}
	return faults, nil
}

// recovery rebuilds a store's state. Until it has read everything it writes
// only indexes, so a directory that it refuses loses nothing.
type recovery struct {
	*Store
	files  listing
	saved  savedState
	reader wal.Reader

	rolled   []rolledSegment
	newest   wal.Survey // of the last segment replayed
	faults   []fault
	recycled []uint64
	reported time.Time
}

type fault struct {
	seg    *segment
	offset int64
}

func (s *Store) recover() error {
	began := time.Now()
	r := recovery{Store: s, reported: began}
	if err := r.read(); errors.Is(err, wal.ErrDamaged) {
		return fmt.Errorf("%w: %w", ErrNeedsRepair, err)
	} else if err != nil {
		return err
	}
	if err := r.write(); err != nil {
		return fmt.Errorf("recovering %s: %w", s.opts.Dir, err)
	}
	s.opts.Logger.Info("Recovered the store", "streams", len(s.streams), "segments", len(r.files.segments),
		"replayed", len(r.rolled), "took", time.Since(began).Round(time.Millisecond))
	return nil
}

func (r *recovery) read() (err error) {
	r.files, err = r.dir.list()
	if err != nil {
		return err
	}
	// The tail comes first: its settles may be why an older segment is gone.
	promoted := map[uint64]bool{}
	err = r.replay(promoted)
	if err == nil && len(promoted) > 0 {
		// Only now is it known which transient messages were worth keeping track of.
		err = r.replay(promoted)
	}
	if err != nil {
		return err
	}
	cold, _ := slices.BinarySearch(r.files.segments, r.saved.next)
	if err := r.loadRuns(r.files.segments[:cold]); err != nil {
		return err
	}
	for _, st := range r.sortedStreams() {
		missing := st.kept.Len()
		for _, run := range st.runs {
			missing -= run.kept
		}
		if missing > 0 {
			return fmt.Errorf("a segment in %s is missing or %w: none holds %d live messages of stream %d",
				r.opts.Dir, wal.ErrDamaged, missing, st.id)
		}
		st.store, st.tail.Bytes, st.delivered = r.Store, st.hiddenBytes(), min(st.delivered, st.shownEnd())
	}
	clear(r.idByLabel)
	return nil
}

func (r *recovery) progress(number uint64) {
	if time.Since(r.reported) >= progressEvery {
		r.reported = time.Now()
		r.opts.Logger.Info("Recovering", "file", wal.FileName(number), "segments", len(r.files.segments))
	}
}

func (r *recovery) noteFaults(seg *segment, offsets []int64) {
	seg.damaged = seg.damaged || r.files.marked[seg.Number]
	for _, offset := range offsets {
		r.faults = append(r.faults, fault{seg, offset})
	}
}

// replay starts from the checkpoint, applies the segments after it, and leaves a new one open.
func (r *recovery) replay(promoted map[uint64]bool) (err error) {
	r.saved, err = r.dir.readCheckpoint()
	if err != nil {
		return err
	}
	r.state = r.saved.state
	if r.state == nil {
		if len(r.files.segments) > 0 || len(r.saved.damaged) > 0 {
			return fmt.Errorf("%s and its copy are missing or %w", r.dir.path(checkpointNames[0]), wal.ErrDamaged)
		}
		r.state, r.saved.next = newState(), 1
	}
	r.rolled, r.faults = nil, nil
	next, replayer := r.saved.next, newReplayer(r.state, promoted, false)
	cold, _ := slices.BinarySearch(r.files.segments, next)
	numbers := r.files.segments[cold:]
	for i, number := range numbers {
		if number != next {
			return fmt.Errorf("the log is %w: %s is missing", wal.ErrDamaged, r.dir.segmentPath(next))
		}
		if err := r.replaySegment(replayer, number, i == len(numbers)-1); err != nil {
			return err
		}
		next++
	}
	replayer.finish()
	r.rollTo(wal.NewSegment(next))
	return nil
}

func (r *recovery) rollTo(next wal.Segment) {
	if rolled := r.roll(next); rolled.seg != nil {
		r.rolled = append(r.rolled, rolled)
	}
}

func (r *recovery) replaySegment(replay *replayer, number uint64, newest bool) error {
	r.progress(number)
	faults, err := r.dir.openSegment(&r.reader, number, &r.files, &r.pool)
	if errors.Is(err, errRecycled) {
		return fmt.Errorf("the log is %w: %w", wal.ErrDamaged, err)
	} else if err != nil {
		return err
	}
	defer r.reader.Close()
	r.rollTo(r.reader.Segment)
	r.open.size.Store(r.reader.Size())
	r.noteFaults(r.open, faults)

	r.newest, err = r.reader.Replay(replay.block)
	if err == nil {
		err = replay.endSegment()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.dir.segmentPath(number), err)
	}
	if len(r.newest.Faults) > 0 && (!newest || !r.newest.Torn()) {
		return fmt.Errorf("%s is %w at offset %d", r.dir.segmentPath(number), wal.ErrDamaged, r.newest.Faults[0])
	}
	return nil
}

// loadRuns gives the streams their runs in the segments before the checkpoint.
func (r *recovery) loadRuns(numbers []uint64) error {
	var cold []*segment
	covered := map[*Stream]uint64{}
	for _, number := range numbers {
		seg, runs, err := r.loadSegment(number)
		if errors.Is(err, errRecycled) {
			r.recycled = append(r.recycled, number)
			continue
		} else if err != nil {
			return err
		}
		cold = append(cold, seg)
		// A stream's labels rise with its seqs.
		slices.SortFunc(runs, func(a, b runIndex) int { return cmp.Compare(a.label, b.label) })
		for _, x := range runs {
			// A crash in a compaction leaves inputs behind its output. Starting
			// each run after the one before leaves them nothing live.
			if st := r.labelled(x.label); st != nil {
				x.first = max(x.first, covered[st])
				if r.attach(st, seg, x) {
					covered[st] = min(x.end, st.endOf(x.label))
				}
			}
		}
	}
	r.segments = append(cold, r.segments...)
	return nil
}

func (r *recovery) loadSegment(number uint64) (seg *segment, runs []runIndex, err error) {
	r.progress(number)
	faults, err := r.dir.openSegment(&r.reader, number, &r.files, &r.pool)
	seg = &segment{Segment: wal.Segment{Number: number}}
	seg.size.Store(r.reader.Size())
	r.noteFaults(seg, faults)
	if errors.Is(err, wal.ErrDamaged) {
		return seg, nil, nil // which stops the start only if something in it is live
	} else if err != nil {
		return nil, nil, err
	}
	r.reader.Close()
	seg.Segment = r.reader.Segment
	runs, seg.indexSize, err = r.dir.readIndex(seg.Segment)
	if err == nil {
		return seg, runs, nil
	}

	r.opts.Logger.Warn("Rebuilding an index", "file", r.dir.path(indexName(seg.Segment)), "error", err)
	runs, faults, err = r.dir.scanIndex(seg.Segment, &r.pool)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", r.dir.segmentPath(number), err)
	}
	r.noteFaults(seg, faults)
	seg.indexSize, err = r.dir.writeIndex(seg.Segment, runs)
	return seg, runs, err
}

// write makes what was recovered durable, and leaves a checkpoint with no tail.
func (r *recovery) write() (err error) {
	if err := r.removeLeftovers(); err != nil {
		return err
	}
	for _, name := range r.saved.damaged {
		kept, err := r.dir.keepCopy(name)
		if err != nil {
			return err
		}
		r.opts.Logger.Error("A checkpoint is damaged; using its copy", "file", r.dir.path(name), "offset", 0, "kept", kept)
	}
	for _, f := range r.faults {
		f.seg.damaged = true
		r.recordDamage(f.seg, f.offset, wal.ErrDamaged)
	}
	if n := len(r.rolled); n > 0 {
		seg := r.rolled[n-1].seg
		size, saved, err := r.dir.sealTail(seg.Segment, r.newest, &r.pool)
		if err != nil {
			return err
		}
		seg.size.Store(size)
		if saved != "" {
			r.opts.Logger.Warn("Cut an unfinished write off the log",
				"file", r.dir.segmentPath(seg.Number), "offset", r.newest.End, "saved", saved)
		}
	}
	for _, rolled := range r.rolled {
		rolled.seg.indexSize, err = r.indexRolled(rolled)
		if err != nil {
			return err
		}
	}
	r.upkeep.checkpointSize, err = r.dir.writeCheckpoint(r.capture())
	r.upkeep.checkpointed = r.open.Number
	return err
}

// removeLeftovers deletes the files that hold nothing, which may also free room to start in.
func (r *recovery) removeLeftovers() error {
	names := r.files.scrap
	for _, number := range r.recycled {
		names = append(names, wal.FileName(number))
	}
	inUse := map[wal.Segment]bool{}
	for _, seg := range r.segments {
		inUse[seg.Segment] = true
	}
	for _, seg := range r.files.indexes {
		if !inUse[seg] {
			names = append(names, indexName(seg))
		}
	}
	for _, name := range names {
		if err := r.dir.remove(name); err != nil {
			return err
		}
	}
	return nil
}

// sealTail ends the newest segment after its last whole commit. If that cuts
// any blocks off, it first saves them in the file that it names.
func (d *directory) sealTail(seg wal.Segment, survey wal.Survey, pool *wal.Pool) (size int64, saved string, err error) {
	r, path := wal.Reader{Segment: seg}, d.segmentPath(seg.Number)
	if err := r.Open(d.fs, path, vfs.Buffered, pool); err != nil {
		return 0, "", err
	}
	defer r.Close()
	if survey.Torn() && survey.Written > survey.End {
		saved = fmt.Sprintf("%s.torn-%d", wal.FileName(seg.Number), survey.End)
		if err := d.write(saved, func(f vfs.File) error { return r.CopyTo(f, survey.End, survey.Written) }); err != nil {
			return 0, "", err
		}
	}
	size, err = r.SealTail(d.fs, path, survey)
	return size, saved, err
}
