package store

import (
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/wal"
)

// packer writes a new sealed segment outside the log, and derives its index.
type packer struct {
	writer *wal.Writer
	index  indexBuilder
	block  []byte
	blocks uint32
	kept   uint64 // messages that addLive copied, counted once for each target

	targets []target
	cuts    []uint32
	encoded []byte // targets
	header  []byte
}

func newPacker(d *directory, name string, seg wal.Segment, sizeHint int64) (*packer, error) {
	p := &packer{writer: wal.NewWriter(sizeHint)}
	return p, p.writer.Create(d.fs, d.path(name), seg)
}

func (p *packer) close() error { return p.writer.Close() }

// addBlock copies a block as it is.
func (p *packer) addBlock(data []byte) error {
	p.blocks++
	return p.index.addBlock(data, p.blocks-1, p.writer.Append(data, p.blocks-1))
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
	err = p.writer.Sync()
	return p.index.runs(), p.writer.Offset(), err
}

// addLive copies those of a block's messages that are live in some stream.
func (p *packer) addLive(data []byte, live map[uint64]*rangeset.Set) error {
	return eachRun(data, func(run *runRecord, _ int) (err error) {
		p.targets, err = run.appendTargets(p.targets[:0])
		if err != nil {
			return err
		}
		p.targets = slices.DeleteFunc(p.targets, func(t target) bool { return live[t.label] == nil })

		// Between two cuts, the same targets need every message.
		p.cuts = p.cuts[:0]
		for _, t := range p.targets {
			for seqs := range live[t.label].Within(t.first, t.first+uint64(run.count)) {
				p.cuts = append(p.cuts, uint32(seqs.First-t.first), uint32(seqs.End-t.first))
			}
		}
		slices.Sort(p.cuts)

		d, from := codec.NewDecoder(run.messages), uint32(0)
		for _, to := range slices.Compact(p.cuts) {
			part, err := run.cut(&d, to-from)
			if err == nil && to > from {
				err = p.addPart(&part, uint64(from), live)
			}
			if err != nil {
				return err
			}
			from = to
		}
		return nil
	})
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
// for the targets that need them.
func (p *packer) addPart(part *runRecord, skipped uint64, live map[uint64]*rangeset.Set) error {
	part.targets = p.encoded[:0]
	for _, t := range p.targets {
		t.first += skipped
		if live[t.label].Contains(t.first) {
			part.targets = t.append(part.targets)
			p.kept += uint64(part.count)
		}
	}
	p.encoded = part.targets
	if len(part.targets) == 0 {
		return nil
	}
	p.header = part.appendHeader(p.header[:0])
	if len(p.block)+len(p.header)+len(part.messages) > wal.BlockSize {
		if err := p.flush(); err != nil {
			return err
		}
	}
	at := len(p.block)
	p.block = append(append(p.block, p.header...), part.messages...)
	part.end(p.block[at:])
	return nil
}
