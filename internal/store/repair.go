package store

import (
	"errors"
	"io/fs"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

// lostNumbers is more stream ids or record orders than lost records can have used.
const lostNumbers = 1 << 32

// RepairedKey is put in the catalog by a repair that has changed anything, for
// those who must know that the store may have forgotten what it had synced.
const RepairedKey = "repaired"

// Repair makes a data directory that is not in use fit to open. It saves every
// readable block, gives up the messages that the report lists as lost, and keeps
// a copy of each damaged file. It changes nothing if nothing is damaged, and may
// be run again if it is interrupted.
func Repair(fsys vfs.FS, dir string) (Report, error) {
	return audited(fsys, dir, (*audit).repair)
}

func (a *audit) repair() error {
	if !a.report.Damaged() {
		return nil
	}
	for _, name := range a.saved.damaged {
		if err := a.keep(name); err != nil {
			return err
		}
	}
	next := max(a.saved.next, 1)
	for _, seg := range a.checked {
		if err := a.prepare(&seg); err != nil {
			return err
		}
	}
	if n := len(a.files.segments); n > 0 {
		next = max(next, a.files.segments[n-1]+1)
	}
	if a.report.Incomplete {
		a.lastStream.Add(lostNumbers)
		a.lastOrder += lostNumbers
		for _, st := range a.streams {
			st.hidden = nil            // the records that revealed them may be lost
			st.delivered = st.tail.End // lost settles bring delivered messages back
		}
	}
	a.catalog.Set(RepairedKey, []byte{1})
	// The checkpoint comes before the salvage, which would hide that the tail has holes.
	if _, err := a.dir.writeCheckpoint(a.checkpoint(next)); err != nil {
		return err
	}
	for _, seg := range a.checked {
		if seg.damaged {
			if err := a.salvage(&seg); err != nil {
				return err
			}
		}
	}
	for number := range a.files.marked {
		if err := a.dir.remove(markerName(number)); err != nil {
			return err
		}
	}
	return a.dir.sync() // makes the repair safe before it is reported as done
}

func (a *audit) keep(name string) error {
	kept, err := a.dir.keepCopy(name)
	if err == nil {
		a.report.Kept = append(a.report.Kept, a.dir.path(kept))
	}
	return err
}

// prepare makes a segment fit to lie before a checkpoint: sealed, and with a full index.
func (a *audit) prepare(seg *checkedSegment) error {
	if seg.damaged {
		if err := a.keep(wal.FileName(seg.Number)); err != nil {
			return err
		}
	}
	if seg.indexErr != nil && !errors.Is(seg.indexErr, fs.ErrNotExist) {
		if err := a.keep(indexName(seg.Segment)); err != nil {
			return err
		}
	}
	inTail := seg.Number >= a.saved.next
	if seg.headless || (!inTail && seg.indexErr == nil) {
		return nil
	}
	if seg.unproven && (seg.torn || len(seg.survey.Faults) == 0) {
		if _, _, err := a.dir.sealTail(seg.Segment, seg.survey, &a.pool); err != nil {
			return err
		}
	}
	if seg.hasCohorts && seg.trusted != nil {
		return nil // it alone knows some members, until the salvage has made a new one
	}
	// An index made at a roll leaves out settled messages, which may now be back.
	runs, _, err := a.dir.scanIndex(seg.Segment, &a.pool)
	if err == nil {
		_, err = a.dir.writeIndex(seg.Segment, runs)
	}
	return err
}

// salvage replaces a damaged segment with a file of its readable blocks.
func (a *audit) salvage(seg *checkedSegment) (err error) {
	name := wal.FileName(seg.Number)
	if seg.headless {
		return a.dir.remove(name)
	}
	out := wal.NewSegment(seg.Number)
	p, err := newPacker(a.dir, name+temporarySuffix, out, defaultSegmentSize)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	if err := a.copyReadable(seg, p); err != nil {
		return err
	}
	runs, _, err := p.finish()
	if err != nil {
		return err
	}
	if _, err := a.dir.writeIndex(out, runs); err != nil {
		return err
	}
	// The old index stays until the next start: it may stand in for the header.
	return a.dir.fs.Rename(a.dir.path(name+temporarySuffix), a.dir.path(name))
}

// copyReadable writes the cohorts' members anew, since a lost block may have named some.
func (a *audit) copyReadable(seg *checkedSegment, p *packer) error {
	if !seg.hasCohorts {
		return a.eachBlock(seg, func(b *Block) error { return p.addBlock(b.Data) })
	}
	all := audiences{}
	err := a.eachMember(seg, func(st *Stream, x *runIndex) { all.add(member{label: x.label, durable: true}, x.portions, &st.kept) })
	if err != nil {
		return err
	}
	all.sort()
	return a.eachBlock(seg, func(b *Block) error { return p.addWithAudiences(b.Data, all) })
}
