package memfs

import "slices"

// slot is a name in a directory. The zero value is nowhere.
type slot struct {
	dir  *node
	name string
}

// entryChange is a creation (to), a removal (from) or a rename (both). It
// reaches the disk whole or not at all.
type entryChange struct {
	op       int // the number of operations begun when it was made
	from, to slot
	node     *node
}

// changeEntries shows a change to readers and records it as unsynced.
func (m *FS) changeEntries(change entryChange) {
	for _, s := range []slot{change.from, change.to} {
		if s.dir == nil {
			continue
		}
		if old := s.dir.entries[s.name]; old != nil && old != change.node {
			old.unlinked = true
			m.release(old)
		}
		delete(s.dir.entries, s.name)
	}
	if change.to.dir != nil {
		change.to.dir.entries[change.to.name] = change.node
	}
	change.op = m.ops
	m.unsynced = append(m.unsynced, change)
}

func (c entryChange) reachDisk() {
	if c.from.dir != nil {
		delete(c.from.dir.diskEntries, c.from.name)
	}
	if c.to.dir != nil {
		c.to.dir.diskEntries[c.to.name] = c.node
	}
}

// syncEntries saves the changes made to dir before operation op began. A rename
// between directories brings along the earlier changes to its other name.
func (m *FS) syncEntries(dir *node, op int) {
	var covered, rest []entryChange
	needed := slotSet{}
	for _, change := range slices.Backward(m.unsynced) {
		if change.op < op && (change.from.dir == dir || change.to.dir == dir || needed.touches(change)) {
			needed.add(change)
			covered = append(covered, change)
		} else {
			rest = append(rest, change)
		}
	}
	for _, change := range slices.Backward(covered) {
		change.reachDisk()
	}
	slices.Reverse(rest)
	m.unsynced = rest
}

// settleEntries saves the changes for which survives says so and drops the
// others. Changes to one name keep their order: were a rename lost and the
// reuse of its old name kept, the file would have neither name.
func (m *FS) settleEntries(survives func() bool) {
	lost := slotSet{}
	for _, change := range m.unsynced {
		if !lost.touches(change) && survives() {
			change.reachDisk()
		} else {
			lost.add(change)
		}
	}
	m.unsynced = nil
}

type slotSet map[slot]bool

func (s slotSet) add(c entryChange) {
	s[c.from], s[c.to] = true, true
	delete(s, slot{})
}

func (s slotSet) touches(c entryChange) bool { return s[c.from] || s[c.to] }
