package store

import (
	"fmt"

	"github.com/stowmq/stowmq/wal"
)

var errOutOfSequence = fmt.Errorf("%w: a record does not follow from those before it", wal.ErrDamaged)

// replayer applies the blocks of the open segment to a state.
type replayer struct {
	*state
	// afterLoss accepts records whose predecessors are missing. A stream's
	// skipped seqs then become live, so that those never settled show up as lost.
	afterLoss bool
	// promoted has the labels of the streams that the log is known to make durable,
	// and followed those of them that are transient at this point.
	promoted map[uint64]bool
	followed map[uint64]*Stream
	run      runRecord
	targets  []target
}

// newReplayer adds to promoted as it goes. A stream that was not in it from the
// start lacks the runs from before its promotion.
func newReplayer(s *state, promoted map[uint64]bool) *replayer {
	return &replayer{state: s, promoted: promoted, followed: map[uint64]*Stream{}}
}

func (p *replayer) block(b *Block) error {
	err := eachRecord(b.Data, func(r record, at int) error {
		if r.kind == kindRun {
			return p.appends(r, placement{run: &p.run, block: b.Index, at: at, location: b.Location})
		}
		return p.change(r)
	})
	if err != nil {
		return fmt.Errorf("block at offset %d: %w", b.Location.Offset, err)
	}
	return nil
}

func (p *replayer) change(r record) error {
	c, err := parseChange(r)
	if err != nil {
		return err
	}
	st := p.streams[c.stream]
	switch {
	case c.kind == kindPut || c.kind == kindDelete:
		p.apply(nil, &c)
	case c.kind == kindPromote:
		return p.promote(c.value)
	case st != nil && c.kind == kindDemote:
		p.demote(st)
	case st != nil:
		p.apply(st, &c)
		if c.kind == kindWithdraw {
			p.noteStream(st.label)
			p.noteLabels(st)
		}
		if st.dropped {
			p.release(st)
		}
	case c.kind == kindCreate:
		p.create(c.stream)
	}
	return nil
}

func (p *replayer) create(id uint64) *Stream {
	p.noteStream(id)
	st := newStream(id)
	p.setDurable(st, true)
	return st
}

func (p *replayer) noteStream(id uint64) {
	if id > p.lastStream.Load() {
		p.lastStream.Store(id)
	}
}

func (p *replayer) appends(r record, place placement) (err error) {
	if err := p.run.parse(r); err != nil {
		return err
	}
	p.targets, err = p.run.appendTargets(p.targets[:0])
	if err != nil {
		return err
	}
	p.lastOrder = max(p.lastOrder, p.run.order)
	place.targets = len(p.targets)
	for _, t := range p.targets {
		if !t.durable {
			p.noteStream(t.label)
			if st := p.follow(t.label); st != nil && t.first >= st.tail.End {
				p.appendRun(st, t.first, &place)
			}
			continue
		}
		st := p.labelled(t.label)
		if st == nil || t.label != st.label || t.first != st.tail.End {
			if !p.afterLoss {
				return errOutOfSequence
			}
			if st == nil {
				st = p.create(t.label)
			}
			if t.label != st.label || t.first < st.tail.End {
				continue // a copy that an interrupted compaction left behind
			}
			st.live.Add(st.tail.End, t.first)
		}
		p.appendRun(st, t.first, &place)
	}
	return nil
}
