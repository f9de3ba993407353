package store

import "slices"

// cohortReader follows the cohorts through the records of one segment. It tells a member of
// its gain only when it has to, so that a record costs the same however many members there are.
type cohortReader struct {
	// credit is given each member's gains in order, with its first seq as the target's.
	credit func(target, *gain) error
	// afterLoss accepts records whose predecessors are missing. If those changed a
	// cohort, it has no members until its next complete mention.
	afterLoss bool

	cohorts   map[uint64]*readCohort
	members   map[uint64]*readMember
	mentions  []mention // of the record in hand
	unclaimed uint64    // messages for a cohort whose members were not known
	lastLabel uint64    // the highest of any cohort
	// Each complete mention has all the members leave and join again, which must make no garbage.
	spare []*readMember
	gain  gain
}

type readCohort struct {
	growingCohort
	members map[uint64]*readMember
	edition uint64
	isKnown bool // its members are
}

type readMember struct {
	member
	in       *readCohort
	credited progress
}

// begin applies the changes that a record makes to cohorts, and returns how many members
// get its messages. The caller then adds the record's own targets, and calls end.
func (r *cohortReader) begin(run *runRecord) (members int, err error) {
	r.mentions, err = run.appendMentions(r.mentions[:0])
	if err != nil {
		return 0, err
	}
	for i := range r.mentions {
		c := r.cohort(r.mentions[i].label)
		if err := r.revise(c, &r.mentions[i]); err != nil {
			return 0, err
		}
		members += len(c.members)
	}
	return members, nil
}

// end adds the record to its cohorts.
func (r *cohortReader) end(p *placement) error {
	if slices.ContainsFunc(r.mentions, func(m mention) bool { return !r.cohorts[m.label].isKnown }) {
		r.unclaimed += uint64(p.run.count)
	}
	for _, m := range r.mentions {
		c := r.cohorts[m.label]
		if m.position < c.end {
			return errMalformed
		}
		c.add(m.position, p)
	}
	return nil
}

func (r *cohortReader) cohort(label uint64) *readCohort {
	if r.cohorts == nil {
		r.cohorts, r.members = map[uint64]*readCohort{}, map[uint64]*readMember{}
	}
	if r.cohorts[label] == nil {
		r.cohorts[label] = &readCohort{growingCohort: growingCohort{cohort: &cohort{label: label}}, members: map[uint64]*readMember{}}
		r.lastLabel = max(r.lastLabel, label)
	}
	return r.cohorts[label]
}

func (r *cohortReader) revise(c *readCohort, m *mention) error {
	expected := c.edition
	if len(m.entries) > 0 {
		expected++
	}
	c.edition, c.isKnown = m.edition, m.isComplete || (c.isKnown && m.edition == expected)
	if !r.afterLoss && (!c.isKnown || m.position != c.end) {
		return errOutOfSequence
	}
	if m.isComplete || !c.isKnown {
		for label := range c.members {
			if err := r.remove(label); err != nil {
				return err
			}
		}
	}
	if !c.isKnown {
		return nil
	}
	return m.eachEntry(func(who member, leaves bool) error {
		if leaves && c.members[who.label] == nil {
			return nil // it has joined another since
		}
		err := r.remove(who.label)
		if !leaves {
			joined := r.newMember()
			*joined = readMember{member: who, in: c, credited: progress{end: m.position, totals: c.totals}}
			r.members[who.label], c.members[who.label] = joined, joined
		}
		return err
	})
}

func (r *cohortReader) newMember() (m *readMember) {
	if n := len(r.spare); n > 0 {
		m, r.spare = r.spare[n-1], r.spare[:n-1]
		return m
	}
	return new(readMember)
}

func (r *cohortReader) remove(label uint64) error {
	err := r.catchUp(label)
	if m := r.members[label]; m != nil {
		delete(m.in.members, label)
		delete(r.members, label)
		r.spare = append(r.spare, m)
	}
	return err
}

// catchUp credits a stream with what it has gained. It must come before any other record of the stream.
func (r *cohortReader) catchUp(label uint64) error {
	m := r.members[label]
	if m == nil || m.in.end <= m.credited.end {
		return nil
	}
	r.gain = m.in.gainSince(m.credited)
	t := target{label: label, durable: m.durable, first: r.gain.position + m.shift}
	if t.first+r.gain.span < t.first {
		return errMalformed
	}
	m.credited = m.in.progress
	return r.credit(t, &r.gain)
}

// finish credits all members, and prepares for another segment.
func (r *cohortReader) finish() error {
	for label := range r.members {
		if err := r.catchUp(label); err != nil {
			return err
		}
	}
	r.cohorts, r.members, r.spare, r.unclaimed = nil, nil, nil, 0
	return nil
}
