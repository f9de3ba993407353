package store

import (
	"math"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
)

// A replica must sync a message before it knows whether its group will keep it. So
// that the body need not be written again once it knows, a stream can hide what
// is appended until that is revealed or withdrawn. A hidden message is kept by
// the index, by compaction and by reclaim, and absent to everybody else.
//
// Withdrawing gives the seqs back, while their records stay in the log. To keep the
// two uses of a seq apart, records and indexes name a stream by its label. That is
// its id at first, and a new number after each withdrawal.

// hiddenSuffix is the end of a stream that hides its appends.
type hiddenSuffix struct {
	first uint64 // the seq of the oldest hidden message, or the stream's end
	bytes int64  // of the hidden bodies
}

// formerLabel names a stream's messages up to end. Its records of later seqs were withdrawn.
type formerLabel struct{ label, end uint64 }

// SetHiding says whether a durable stream hides what is appended from here on.
// Turning it off reveals all that is hidden.
func (b *Batch) SetHiding(st *Stream, hiding bool) {
	c := change{kind: kindHiding}
	if hiding {
		c.seq = 1
	}
	b.add(st, c)
}

// Reveal shows the hidden messages under a seq. Their bodies have the given size.
func (b *Batch) Reveal(st *Stream, below uint64, bodyBytes int64) {
	if last := b.last(kindReveal); last != nil && last.target == st && last.seq <= below {
		last.seq = below
		last.bytes += bodyBytes
		return
	}
	b.add(st, change{kind: kindReveal, seq: below, bytes: bodyBytes})
}

// Withdraw forgets all of a stream's hidden messages. Later appends take their seqs.
func (b *Batch) Withdraw(st *Stream) { b.add(st, change{kind: kindWithdraw, seq: st.store.newID()}) }

// Hidden returns the seqs of the hidden messages, from first up to end.
func (st *Stream) Hidden() (first, end uint64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.shownEnd(), st.tail.End
}

// The methods below need st.mu, and those that change anything the log lock too.

// shownEnd returns the end of the stream as its users see it.
func (st *Stream) shownEnd() uint64 {
	if st.hidden != nil {
		return st.hidden.first
	}
	return st.tail.End
}

func (st *Stream) hiddenBytes() int64 {
	if st.hidden != nil {
		return st.hidden.bytes
	}
	return 0
}

func (st *Stream) shownTail() Tail {
	end := st.shownEnd()
	return Tail{End: end, Bytes: st.tail.Bytes - st.hiddenBytes(), ExpiringEnd: min(st.tail.ExpiringEnd, end)}
}

// applyHiding is apply for the changes that this file defines.
func (s *state) applyHiding(st *Stream, c *change) bool {
	switch h := st.hidden; {
	case h == nil && c.kind == kindHiding && c.seq == 1 && st.Durable():
		st.hidden = &hiddenSuffix{first: st.tail.End}
	case h == nil:
		return false
	case c.kind == kindHiding && c.seq == 0:
		st.hidden = nil
	case c.kind == kindReveal && h.first < min(c.seq, st.tail.End):
		h.first, h.bytes = min(c.seq, st.tail.End), max(h.bytes-c.bytes, 0)
		if h.first == st.tail.End {
			h.bytes = 0
		}
	case c.kind == kindWithdraw && h.first < st.tail.End:
		c.count = h.first // for the record
		s.withdraw(st, c.seq)
	default:
		return false
	}
	return true
}

func (s *state) withdraw(st *Stream, newLabel uint64) {
	// The label changes first, so that a run which the settle empties is not kept for the next append.
	end, bytes := st.hidden.first, st.hidden.bytes
	st.former, st.label = append(st.former, formerLabel{st.label, end}), newLabel
	st.hidden.bytes = 0
	s.settle(st, end, st.tail.End, bytes)
	if n := len(st.runs); n > 0 {
		st.runs[n-1].end = min(st.runs[n-1].end, end)
	}
	st.tail = Tail{End: end, Bytes: st.tail.Bytes - bytes, ExpiringEnd: min(st.tail.ExpiringEnd, end)}

	var first uint64
	st.former = slices.DeleteFunc(st.former, func(f formerLabel) bool {
		isUnused := st.kept.Count(first, f.end) == 0
		first = f.end
		return isUnused
	})
}

// replayWithdrawal holds even if the records before it were lost: all that it
// does not withdraw had been revealed, and later records have the new label.
func (p *replayer) replayWithdrawal(st *Stream, first, newLabel uint64) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	if !p.afterLoss && (st.hidden == nil || st.hidden.first != first) {
		return errOutOfSequence
	}
	if st.hidden == nil {
		st.hidden = new(hiddenSuffix)
	}
	for _, f := range st.former {
		first = max(first, f.end)
	}
	st.kept.Add(st.tail.End, first)
	st.hidden.first, st.tail.End = first, max(st.tail.End, first)
	p.withdraw(st, newLabel)
	p.noteStream(newLabel)
	p.noteLabels(st)
	return nil
}

// endOf returns the seq from which the records under a label are not the stream's.
func (st *Stream) endOf(label uint64) uint64 {
	if label == st.label {
		return math.MaxUint64
	}
	for _, f := range st.former {
		if f.label == label {
			return f.end
		}
	}
	return 0
}

// labelled returns the durable stream that has or had a label, or nil. It serves recovery alone.
func (s *state) labelled(label uint64) *Stream {
	if id, ok := s.idByLabel[label]; ok {
		return s.streams[id]
	}
	return s.streams[label]
}

// noteLabels lets labelled find a stream.
func (s *state) noteLabels(st *Stream) {
	s.idByLabel[st.label] = st.id
	for _, f := range st.former {
		s.idByLabel[f.label] = st.id
	}
}

func (st *Stream) hasHidingState() bool { return st.hidden != nil || st.label != st.id }

// appendHidingState encodes
//
//	label | former count | each one's label and end | 0, or 1 | first hidden seq | hidden bytes
func appendHidingState(b []byte, st *Stream) []byte {
	b = codec.AppendUvarints(b, st.label, uint64(len(st.former)))
	for _, f := range st.former {
		b = codec.AppendUvarints(b, f.label, f.end)
	}
	if st.hidden == nil {
		return codec.AppendUvarints(b, 0)
	}
	return codec.AppendUvarints(b, 1, st.hidden.first, uint64(st.hidden.bytes))
}

func (s *state) decodeHidingState(d *codec.Decoder, st *Stream) {
	st.label = d.Uvarint()
	for range d.Count() {
		st.former = append(st.former, formerLabel{label: d.Uvarint(), end: d.UpTo(st.tail.End)})
	}
	if d.UpTo(1) == 1 {
		st.hidden = &hiddenSuffix{first: d.UpTo(st.tail.End), bytes: d.Int64()}
	}
	s.noteLabels(st)
}
