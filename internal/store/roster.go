package store

import (
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
)

// A record mentions a cohort as
//
//	label | position | 2*edition+complete | length of the entries | entries
//	entry: 4*(label-previous label) + 0 if it leaves, else 2+durable | its seq at that position, unless it leaves
//
// The entries are the changes since the mention before, or if it is complete, all the members. The
// edition counts the mentions with changes, so that a reader knows when damage has cost it one.

const (
	entryLeaves    = 0
	entryTransient = 2
	entryDurable   = 3
	entryKinds     = 4

	// A roster is written in full again after as many mentions as this part of its members,
	// but at least leastRestatement. That bounds what a lost change takes with it.
	restatementDivisor = 16
	leastRestatement   = 16
)

// mention is what a record says of one cohort.
type mention struct {
	label, position uint64
	edition         uint64
	isComplete      bool
	entries         []byte
}

// decodeMention reads a mention in a run of count messages.
func decodeMention(d *codec.Decoder, count uint32) mention {
	m := mention{label: d.Uvarint(), position: d.UpTo(^uint64(0) - uint64(count))}
	edition := d.Uvarint()
	m.edition, m.isComplete, m.entries = edition>>1, edition&1 != 0, d.Bytes()
	return m
}

// appendMentions decodes the run's mentions onto list.
func (r *runRecord) appendMentions(list []mention) ([]mention, error) {
	d := codec.NewDecoder(r.mentions)
	for d.More() {
		list = append(list, decodeMention(&d, r.count))
	}
	return list, decodeError(&d)
}

// eachEntry passes on the members that a mention names.
func (m *mention) eachEntry(visit func(who member, leaves bool) error) error {
	var label uint64
	for d := codec.NewDecoder(m.entries); d.More(); {
		code := d.Uvarint()
		label += code / entryKinds
		who, leaves := member{label: label, durable: code%entryKinds == entryDurable}, code%entryKinds == entryLeaves
		if !leaves {
			who.shift = d.Uvarint() - m.position
		}
		if d.Failed() {
			return errMalformed
		}
		if err := visit(who, leaves); err != nil {
			return err
		}
	}
	return nil
}

// member is a stream in a cohort.
type member struct {
	label   uint64
	shift   uint64 // as that of a portion
	durable bool
	stream  *Stream // only in the open segment
}

// memberList is members in an order that a change hardly disturbs. The zero value is empty.
type memberList struct {
	members []member
	slots   map[uint64]int // by label
}

// set adds a member, or replaces the one with its label.
func (l *memberList) set(m member) {
	if slot, ok := l.slots[m.label]; ok {
		l.members[slot] = m
		return
	}
	if l.slots == nil {
		l.slots = map[uint64]int{}
	}
	l.slots[m.label], l.members = len(l.members), append(l.members, m)
}

// remove puts the last member in the place of the one with a label.
func (l *memberList) remove(label uint64) {
	slot, ok := l.slots[label]
	if !ok {
		return
	}
	last := len(l.members) - 1
	l.slots[l.members[last].label] = slot
	l.members[slot], l.members[last] = l.members[last], member{}
	l.members = l.members[:last]
	delete(l.slots, label)
}

// roster is a cohort's members, and what its records have yet to say of them.
type roster struct {
	memberList
	changed []uint64 // labels
	edition uint64
	// untilComplete is how many more mentions may have changes alone.
	untilComplete int
	entries       []byte
}

func (r *roster) set(m member) {
	r.memberList.set(m)
	r.changed = append(r.changed, m.label)
}

func (r *roster) remove(label uint64) {
	r.memberList.remove(label)
	r.changed = append(r.changed, label)
}

// appendMention encodes the mention for a record whose messages start at a position.
func (r *roster) appendMention(b []byte, label, position uint64) []byte {
	if len(r.changed) > 0 {
		r.edition++
	}
	edition := r.edition << 1
	r.untilComplete--
	if r.untilComplete < 0 || len(r.changed) >= len(r.members) {
		edition, r.changed = edition|1, r.changed[:0]
		for _, m := range r.members {
			r.changed = append(r.changed, m.label)
		}
		r.untilComplete = max(len(r.members)/restatementDivisor, leastRestatement)
	}
	slices.Sort(r.changed)
	r.entries = r.entries[:0]
	var previous uint64
	for _, label := range slices.Compact(r.changed) {
		r.entries = r.appendEntry(r.entries, label, (label-previous)*entryKinds, position)
		previous = label
	}
	r.changed = r.changed[:0]
	return codec.AppendBytes(codec.AppendUvarints(b, label, position, edition), r.entries)
}

func (r *roster) appendEntry(b []byte, label, code, position uint64) []byte {
	slot, ok := r.slots[label]
	switch {
	case !ok:
		return codec.AppendUvarints(b, code+entryLeaves)
	case r.members[slot].durable:
		code += entryDurable
	default:
		code += entryTransient
	}
	return codec.AppendUvarints(b, code, position+r.members[slot].shift)
}
