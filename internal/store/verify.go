package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

// Report is what Verify or Repair found.
type Report struct {
	Segments int
	Readable map[uint64]uint64 // the number of live messages, by stream id
	Findings []Finding
	Losses   []Loss // by stream id
	// Retained counts the retained messages that can be read, and LostRetained those that cannot.
	// LostPages counts the unreadable pages of endings, whose messages no search finds any more.
	Retained, LostRetained, LostPages uint64
	// Incomplete is set if records were lost that nothing else describes. Losses
	// may then omit a stream's newest messages, settled messages may be back, and
	// the catalog and the list of streams may be out of date or out of step.
	Incomplete bool
	Catalog    map[string][]byte
	Kept       []string // paths of the damaged originals that Repair saved
}

// Finding is one thing wrong with a file.
type Finding struct {
	File    string
	Offset  int64
	Problem string
	// Harmless marks what a crash normally leaves, and the next start puts right.
	Harmless bool
}

func (f Finding) String() string {
	return fmt.Sprintf("%s, offset %d: %s", f.File, f.Offset, f.Problem)
}

// Loss is the live messages of one stream that cannot be read.
type Loss struct {
	Stream uint64
	Count  uint64
	Ranges []rangeset.Range
}

// Damaged reports whether anything needs, or needed, Repair.
func (r *Report) Damaged() bool {
	return len(r.Losses) > 0 || r.LostRetained+r.LostPages > 0 ||
		slices.ContainsFunc(r.Findings, func(f Finding) bool { return !f.Harmless })
}

// Verify reads every block of a data directory that is not in use, and changes nothing.
func Verify(fsys vfs.FS, dir string) (Report, error) {
	return audited(fsys, dir, func(*audit) error { return nil })
}

// audited locks a directory, audits it and passes the outcome to act.
func audited(fsys vfs.FS, dir string, act func(*audit) error) (Report, error) {
	a := &audit{dir: newDirectory(fsys, dir), counts: map[uint64]*liveCounts{}}
	lock, err := a.dir.lock()
	if err != nil {
		return Report{}, err
	}
	err = a.run()
	if err == nil {
		err = act(a)
	}
	return a.report, errors.Join(err, lock.Close())
}

// audit works out the best state that a directory's readable bytes support.
type audit struct {
	*state
	dir    *directory
	files  listing
	saved  savedState
	pool   wal.Pool
	reader wal.Reader
	report Report

	checked []checkedSegment
	counts  map[uint64]*liveCounts
}

type checkedSegment struct {
	wal.Segment
	headless   bool       // its identity is unknown, so none of it can be read
	damaged    bool       // in its header or its blocks
	unproven   bool       // it is the newest, so its end may never have been synced
	torn       bool       // and it ends as a crash may leave it
	survey     wal.Survey // of its blocks
	indexErr   error
	hasCohorts bool
	// trusted is the good index of a damaged segment after the checkpoint.
	trusted []runIndex
}

func (a *audit) find(name string, offset int64, problem string, harmless bool) {
	a.report.Findings = append(a.report.Findings, Finding{a.dir.path(name), offset, problem, harmless})
}

func (a *audit) run() (err error) {
	a.files, err = a.dir.list()
	if err != nil {
		return err
	}
	if err := a.readCheckpoint(); err != nil {
		return err
	}
	for i, number := range a.files.segments {
		if err := a.check(number, i == len(a.files.segments)-1); err != nil {
			return err
		}
	}
	if err := a.replayTail(); err != nil {
		return err
	}
	for i := range a.checked {
		if err := a.count(&a.checked[i]); err != nil {
			return err
		}
	}
	a.conclude()
	return nil
}

func (a *audit) readCheckpoint() (err error) {
	a.saved, err = a.dir.readCheckpoint()
	if err != nil {
		return err
	}
	a.state = a.saved.state
	if a.state == nil {
		a.state = newState()
		a.report.Incomplete = len(a.files.segments) > 0 || len(a.saved.damaged) > 0
	}
	for _, name := range a.saved.damaged {
		a.find(name, 0, "the checkpoint is damaged", false)
	}
	for _, name := range a.saved.missing {
		a.find(name, 0, "the checkpoint is missing", !a.report.Incomplete)
	}
	return nil
}

// check looks for faults in a segment and its index.
func (a *audit) check(number uint64, newest bool) error {
	name, inTail := wal.FileName(number), number >= a.saved.next
	faults, err := a.dir.openSegment(&a.reader, number, &a.files, &a.pool)
	for _, offset := range faults {
		a.find(name, offset, "a copy of the header is damaged", false)
	}
	seg := checkedSegment{Segment: wal.Segment{Number: number}, damaged: len(faults) > 0}
	switch {
	case errors.Is(err, errRecycled) && (!inTail || a.saved.state == nil):
		return nil
	case errors.Is(err, errRecycled) || errors.Is(err, wal.ErrDamaged):
		a.find(name, 0, "no block can be read without the header", false)
		seg.headless, seg.damaged = true, true
	case err != nil:
		return err
	default:
		defer a.reader.Close()
		seg.Segment = a.reader.Segment
		seg.survey, err = a.reader.Salvage(func(*Block) error { return nil })
		if err != nil {
			return err
		}
		seg.unproven = newest && inTail && a.saved.state != nil
		seg.torn = seg.unproven && seg.survey.Torn()
		a.checkBlocks(&seg)
		if !inTail {
			a.checkIndex(&seg)
		} else if seg.damaged {
			if runs, _, err := a.dir.readWholeIndex(seg.Segment); err == nil {
				seg.trusted = runs
			}
		}
	}
	if inTail && !seg.torn && (seg.headless || len(seg.survey.Faults) > 0) {
		a.report.Incomplete = true
	}
	if a.files.marked[number] && !seg.damaged {
		a.find(name, 0, "it could not be read earlier, but can now", false)
	}
	a.checked = append(a.checked, seg)
	return nil
}

func (a *audit) checkBlocks(seg *checkedSegment) {
	name := wal.FileName(seg.Number)
	if seg.torn {
		a.find(name, seg.survey.End, "the log was not closed; the next start ends it here", true)
		return
	}
	for _, offset := range seg.survey.Faults {
		seg.damaged = true
		a.find(name, offset, "a block is damaged or missing", false)
	}
}

func (a *audit) checkIndex(seg *checkedSegment) {
	_, offset, err := a.dir.readWholeIndex(seg.Segment)
	seg.indexErr = err
	if errors.Is(err, fs.ErrNotExist) {
		a.find(indexName(seg.Segment), 0, "the index is missing; the next start rebuilds it", true)
	} else if err != nil {
		a.find(indexName(seg.Segment), offset, "the index is damaged; it can be rebuilt", false)
	}
}

// eachBlock visits the blocks of a segment that count: all that are readable, short of a torn tail.
func (a *audit) eachBlock(seg *checkedSegment, visit func(*Block) error) error {
	if seg.headless {
		return nil
	}
	path := a.dir.segmentPath(seg.Number)
	a.reader.Segment = seg.Segment
	if err := a.reader.Open(a.dir.fs, path, vfs.Buffered, &a.pool); err != nil {
		return err
	}
	defer a.reader.Close()
	scan := a.reader.Salvage
	if seg.torn {
		scan = a.reader.Replay
	}
	if _, err := scan(visit); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (a *audit) replayTail() error {
	next := a.saved.next
	replay := newReplayer(a.state, map[uint64]bool{}, true)
	for _, seg := range a.checked {
		if seg.Number < a.saved.next {
			continue
		}
		if seg.Number != next && a.saved.state != nil {
			a.find(wal.FileName(next), 0, "the segment is missing", false)
			a.report.Incomplete = true
		}
		next = seg.Number + 1
		for _, r := range a.roll(seg.Segment).runs {
			r.unpinLocked()
		}
		if err := a.eachBlock(&seg, replay.block); err != nil {
			return err
		}
		unclaimed := replay.cohorts.unclaimed
		if err := replay.endSegment(); err != nil {
			return err
		}
		a.extendMembers(seg.trusted)
		if unclaimed > 0 && seg.trusted == nil {
			problem := fmt.Sprintf("%d readable messages of a wide fanout are lost to some of its queues, which a damaged block has named", unclaimed)
			a.find(wal.FileName(seg.Number), 0, problem, false)
		}
	}
	return nil
}

func (a *audit) concludeRetained(st *Stream, t *liveCounts) {
	for seqs := range t.missing.All() {
		st.kept.Remove(seqs.First, seqs.End)
		st.retention.seqs.Remove(seqs.First, seqs.End)
	}
	st.retention.bytes = t.bodyBytes
	a.report.Retained += st.retention.seqs.Len()
	a.report.LostRetained += t.missing.Len()
}

// conclude reports what is live but unreadable, and takes it out of the state.
func (a *audit) conclude() {
	a.report.Readable = map[uint64]uint64{}
	for _, st := range a.sortedStreams() {
		t := a.countsOf(st)
		lost := &t.missing
		st.liveBytes = t.bodyBytes
		for seqs := range lost.All() {
			st.kept.Remove(seqs.First, seqs.End)
			st.forgetAttempts(seqs.First, seqs.End)
		}
		if t.retained != nil {
			a.concludeRetained(st, t.retained)
		}
		if st.isJournal {
			a.report.LostPages += lost.Len()
			continue
		}
		a.report.Readable[st.id] = st.kept.Len() - st.retained().Len()
		// With no checkpoint, a missing message was most likely settled and reclaimed.
		if lost.Len() > 0 && a.saved.state != nil {
			a.report.Losses = append(a.report.Losses, Loss{Stream: st.id, Count: lost.Len(), Ranges: slices.Collect(lost.All())})
		}
	}
	for st := range a.retaining {
		a.tidyRetention(st)
	}
	a.report.Segments = len(a.checked)
	a.report.Catalog = make(map[string][]byte, a.catalog.Len())
	for key, value := range a.catalog.Prefixed("") {
		a.report.Catalog[string(key)] = bytes.Clone(value)
	}
}
