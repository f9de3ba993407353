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
	cohorts  cohortReader
}

// newReplayer adds to promoted as it goes. A stream that was not in it from the
// start lacks the runs from before its promotion.
func newReplayer(s *state, promoted map[uint64]bool, afterLoss bool) *replayer {
	p := &replayer{state: s, afterLoss: afterLoss, promoted: promoted, followed: map[uint64]*Stream{}}
	p.cohorts = cohortReader{afterLoss: afterLoss, credit: func(t target, g *gain) error {
		st, err := p.streamOf(t)
		if st != nil {
			p.appendGain(st, t.first, g)
		}
		return err
	}}
	return p
}

// endSegment must follow a segment's last block.
func (p *replayer) endSegment() error {
	p.noteStream(p.cohorts.lastLabel)
	return p.cohorts.finish()
}

func (p *replayer) block(b *Block) error {
	place := placement{block: b.Index, location: b.Location}
	err := eachRecord(b.Data, func(r record, at int) error {
		if r.isRun() {
			return p.appends(r, &place, b.Data, at)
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
	if err == nil {
		err = p.cohorts.catchUp(c.stream)
	}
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
	case st != nil && c.kind == kindWithdraw:
		return p.replayWithdrawal(st, c.count, c.seq)
	case st != nil:
		p.apply(st, &c)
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

func (p *replayer) appends(r record, place *placement, block []byte, at int) (err error) {
	if err := p.run.parse(r); err != nil {
		return err
	}
	p.targets, err = p.run.appendTargets(p.targets[:0])
	if err != nil {
		return err
	}
	members, err := p.cohorts.begin(&p.run)
	if err != nil {
		return err
	}
	p.lastOrder = max(p.lastOrder, p.run.order)
	place.moveTo(&p.run, block, at, len(p.targets)+members)
	for _, t := range p.targets {
		if err := p.cohorts.catchUp(t.label); err != nil {
			return err
		}
		st, err := p.streamOf(t)
		if err != nil {
			return err
		} else if st != nil {
			p.appendRun(st, t.first, place)
		}
	}
	return p.cohorts.end(place)
}

// streamOf returns the stream that takes a target's messages next, or nil if none needs them.
func (p *replayer) streamOf(t target) (*Stream, error) {
	if !t.durable {
		p.noteStream(t.label)
		if st := p.follow(t.label); st != nil && t.first >= st.tail.End {
			return st, nil
		}
		return nil, nil
	}
	st := p.labelled(t.label)
	if st != nil && t.label == st.label && t.first == st.tail.End {
		return st, nil
	}
	if !p.afterLoss {
		return nil, errOutOfSequence
	}
	if st == nil {
		// The label may be that of a lost withdrawal, and the earlier seqs another stream's.
		return p.create(t.label), nil
	}
	if t.label != st.label || t.first < st.tail.End {
		return nil, nil // a copy that an interrupted compaction left behind
	}
	st.kept.Add(st.tail.End, t.first)
	return st, nil
}
