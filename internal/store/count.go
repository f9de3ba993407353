package store

import (
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/rangeset"
)

// This file is the part of an audit that looks for every live message.

// liveCounts is what has been found of one stream's live messages. An interrupted
// compaction leaves two copies of some, of which the first counts.
type liveCounts struct {
	missing   rangeset.Set
	bodyBytes int64       // of the others
	retained  *liveCounts // the same for its retained messages, if it has any
}

func (a *audit) countsOf(st *Stream) *liveCounts {
	if a.counts[st.id] == nil {
		t := &liveCounts{missing: st.kept.Clone()}
		if retained := st.retained(); retained.Len() > 0 {
			t.retained = &liveCounts{missing: retained.Clone()}
			for seqs := range retained.All() {
				t.missing.Remove(seqs.First, seqs.End)
			}
		}
		a.counts[st.id] = t
	}
	return a.counts[st.id]
}

// readableMessages is some of the messages of a record or a cohort, which numbers them.
type readableMessages struct {
	numbers rangeset.Set
	sorted  []uint64 // the same
	after   []int64  // the size of the bodies up to and including each
}

// add takes in a run whose messages are numbered from first on.
func (m *readableMessages) add(run *runRecord, first uint64) error {
	if n := len(m.sorted); n > 0 && first <= m.sorted[n-1] {
		return errMalformed
	}
	d, total := codec.NewDecoder(run.messages), m.bytesBefore(first)
	var message codec.Message
	for i := range uint64(run.count) {
		d.Message(&message)
		total += int64(len(message.Body))
		m.sorted, m.after = append(m.sorted, first+i), append(m.after, total)
	}
	m.numbers.Add(first, first+uint64(run.count))
	return decodeError(&d)
}

func (m *readableMessages) bytesBefore(number uint64) int64 {
	if i, _ := slices.BinarySearch(m.sorted, number); i > 0 {
		return m.after[i-1]
	}
	return 0
}

func (m *readableMessages) reset() {
	m.numbers.Clear()
	m.sorted, m.after = m.sorted[:0], m.after[:0]
}

// add counts the seqs from first up to end that are readable, under a number that is less by shift.
func (t *liveCounts) add(m *readableMessages, first, end, shift uint64) {
	if t.retained != nil {
		t.retained.add(m, first, end, shift)
	}
	for _, seqs := range slices.Collect(t.missing.Within(first, end)) {
		for numbers := range m.numbers.Within(seqs.First-shift, seqs.End-shift) {
			t.missing.Remove(numbers.First+shift, numbers.End+shift)
			t.bodyBytes += m.bytesBefore(numbers.End) - m.bytesBefore(numbers.First)
		}
	}
}

// segmentCount is the state of the count in one segment.
type segmentCount struct {
	*audit
	cohorts  map[uint64]*readableMessages
	record   readableMessages
	targets  []target
	mentions []mention
}

func (a *audit) count(seg *checkedSegment) error {
	c := segmentCount{audit: a, cohorts: map[uint64]*readableMessages{}}
	if err := a.eachBlock(seg, func(b *Block) error { return eachRun(b.Data, c.addRun) }); err != nil {
		return err
	}
	seg.hasCohorts = len(c.cohorts) > 0
	return a.eachMember(seg, func(st *Stream, x *runIndex) {
		for _, p := range x.portions {
			if readable := c.cohorts[p.cohort.label]; readable != nil {
				a.countsOf(st).add(readable, p.first, p.end(), p.shift())
			}
		}
	})
}

func (c *segmentCount) addRun(run *runRecord, _ int) (err error) {
	c.targets, err = run.appendTargets(c.targets[:0])
	if err != nil {
		return err
	}
	c.record.reset()
	if err := c.record.add(run, 0); err != nil {
		return err
	}
	for _, t := range c.targets {
		if st := c.labelled(t.label); st != nil {
			c.countsOf(st).add(&c.record, t.first, min(t.first+uint64(run.count), st.endOf(t.label)), t.first)
		}
	}
	c.mentions, err = run.appendMentions(c.mentions[:0])
	for i := 0; i < len(c.mentions) && err == nil; i++ {
		m := &c.mentions[i]
		if c.cohorts[m.label] == nil {
			c.cohorts[m.label] = new(readableMessages)
		}
		err = c.cohorts[m.label].add(run, m.position)
	}
	return err
}

// eachMember visits the durable streams that have portions in a segment. A good index
// is asked first, since it still knows the members that a damaged block has named.
func (a *audit) eachMember(seg *checkedSegment, visit func(*Stream, *runIndex)) (err error) {
	if !seg.hasCohorts {
		return nil
	}
	runs := seg.trusted
	if seg.Number < a.saved.next && seg.indexErr == nil {
		runs, _, err = a.dir.readWholeIndex(seg.Segment)
	} else if runs == nil {
		builder := newIndexBuilder()
		err = a.eachBlock(seg, func(b *Block) error { return builder.addBlock(b.Data, b.Index, b.Location) })
		if err == nil {
			runs, err = builder.finish()
		}
	}
	if err != nil {
		return err
	}
	for i := range runs {
		if st := a.labelled(runs[i].label); st != nil && len(runs[i].portions) > 0 {
			visit(st, &runs[i])
		}
	}
	return nil
}

// extendMembers gives streams the portions that an index knows of, and that replay could not credit.
func (a *audit) extendMembers(runs []runIndex) {
	for _, x := range runs {
		if st := a.labelled(x.label); st != nil && st.label == x.label && len(x.portions) > 0 {
			end := max(st.tail.End, x.portions[len(x.portions)-1].end())
			st.kept.Add(st.tail.End, end)
			st.tail.End = end
		}
	}
}
