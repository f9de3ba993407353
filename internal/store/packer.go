package store

import (
	"math"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/wal"
)

// packer writes a new sealed segment outside the log, and derives its index.
type packer struct {
	writer *wal.Writer
	index  *indexBuilder
	block  []byte
	blocks uint32
	copied uint64 // messages that addKept copied, counted once for each target

	targets                         []target
	cuts                            []uint32
	mentions                        []mention
	encodedTargets, encodedMentions []byte
	header                          []byte
}

func newPacker(d *directory, name string, seg wal.Segment, sizeHint int64) (*packer, error) {
	p := &packer{writer: wal.NewWriter(sizeHint), index: newIndexBuilder()}
	return p, p.writer.Create(d.fs, d.path(name), seg)
}

func (p *packer) close() error { return p.writer.Close() }

// addBlock copies a block as it is.
func (p *packer) addBlock(data []byte) error {
	var streams crowd
	if err := eachRun(data, func(run *runRecord, _ int) error { streams.add(run); return nil }); err != nil {
		return err
	}
	write := p.writer.Append
	if streams.isFull() {
		write = p.writer.AppendPlain
	}
	p.blocks++
	return p.index.addBlock(data, p.blocks-1, write(data, p.blocks-1))
}

func (p *packer) flush() error {
	if len(p.block) == 0 {
		return nil
	}
	block := p.block
	p.block = p.block[:0]
	return p.addBlock(block)
}

// finish seals and syncs the file.
func (p *packer) finish() (runs []runIndex, size int64, err error) {
	if err := p.flush(); err != nil {
		return nil, 0, err
	}
	p.writer.Seal()
	// This makes the copies safe before the file replaces the originals.
	if err := p.writer.Sync(); err != nil {
		return nil, 0, err
	}
	runs, err = p.index.finish()
	return runs, p.writer.Offset(), err
}

// needs says which of a segment's messages are to be copied, and for whom.
type needs struct {
	kept      func(label uint64) *rangeset.Set // of a target; nil if nothing is
	audiences audiences
}

// addKept copies those of a block's messages that some stream needs.
func (p *packer) addKept(data []byte, n needs) error {
	return eachRun(data, func(run *runRecord, _ int) error { return p.addRun(run, n) })
}

func (p *packer) addRun(run *runRecord, n needs) (err error) {
	p.targets, err = run.appendTargets(p.targets[:0])
	if err != nil {
		return err
	}
	p.mentions, err = run.appendMentions(p.mentions[:0])
	if err != nil {
		return err
	}
	p.targets = slices.DeleteFunc(p.targets, func(t target) bool { return n.kept(t.label) == nil })
	p.mentions = slices.DeleteFunc(p.mentions, func(m mention) bool { return n.audiences[m.label] == nil })

	// Between two cuts, the same streams need every message.
	p.cuts = p.cuts[:0]
	for _, t := range p.targets {
		for seqs := range n.kept(t.label).Within(t.first, t.first+uint64(run.count)) {
			p.cuts = append(p.cuts, uint32(seqs.First-t.first), uint32(seqs.End-t.first))
		}
	}
	for _, m := range p.mentions {
		p.cuts = n.audiences[m.label].appendCuts(p.cuts, m.position, run.count)
	}
	slices.Sort(p.cuts)

	d, from := codec.NewDecoder(run.messages), uint32(0)
	for _, to := range slices.Compact(p.cuts) {
		part, err := run.cut(&d, to-from)
		if err == nil && to > from {
			err = p.addPart(&part, uint64(from), n)
		}
		if err != nil {
			return err
		}
		from = to
	}
	return nil
}

// cut returns a run, with no targets, of the next count messages in d.
func (r *runRecord) cut(d *codec.Decoder, count uint32) (runRecord, error) {
	part := runRecord{count: count, order: r.order, time: r.time, ttl: r.ttl, messages: d.Rest()}
	var m codec.Message
	for range count {
		d.Message(&m)
		part.bodyBytes += uint32(len(m.Body))
	}
	part.messages = part.messages[:len(part.messages)-len(d.Rest())]
	return part, decodeError(d)
}

// addPart writes the messages that start skipped places into their old record,
// for the streams that need them.
func (p *packer) addPart(part *runRecord, skipped uint64, n needs) error {
	part.targets, part.mentions = p.encodedTargets[:0], p.encodedMentions[:0]
	for _, t := range p.targets {
		t.first += skipped
		if n.kept(t.label).Contains(t.first) {
			part.targets = t.append(part.targets)
			p.copied += uint64(part.count)
		}
	}
	for _, m := range p.mentions {
		a := n.audiences[m.label]
		a.moveTo(m.position + skipped)
		if len(a.members) > 0 {
			part.mentions = a.appendMention(part.mentions, m.label, m.position+skipped)
			p.copied += uint64(part.count) * uint64(len(a.members))
		}
	}
	p.encodedTargets, p.encodedMentions = part.targets, part.mentions
	if len(part.targets)+len(part.mentions) == 0 {
		return nil
	}
	p.header = part.appendHeader(p.header[:0])
	if err := p.makeRoom(len(p.header) + len(part.messages)); err != nil {
		return err
	}
	at := len(p.block)
	p.block = append(append(p.block, p.header...), part.messages...)
	part.end(p.block[at:])
	return nil
}

// makeRoom ends the block if a record of the given size would overfill it.
func (p *packer) makeRoom(size int) error {
	if len(p.block)+size > wal.BlockSize {
		return p.flush()
	}
	return nil
}

// addWithAudiences copies a block, but takes the members of its cohorts from elsewhere.
func (p *packer) addWithAudiences(data []byte, all audiences) error {
	var everything rangeset.Set
	everything.Add(0, math.MaxUint64)
	n := needs{kept: func(uint64) *rangeset.Set { return &everything }, audiences: all}
	return eachRecord(data, func(r record, at int) error {
		if r.kind == kindCohortRun {
			var run runRecord
			if err := run.parse(r); err != nil {
				return err
			}
			return p.addRun(&run, n)
		}
		err := p.makeRoom(r.size())
		p.block = append(p.block, data[at:at+r.size()]...)
		return err
	})
}
