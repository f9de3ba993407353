package memfs

import (
	"errors"
	"maps"
	"path"
	"slices"
)

// ErrPowerCut is the error of every operation once the power is off.
var ErrPowerCut = errors.New("the power is off")

// Survival says which unsynced changes outlive a crash.
type Survival int

const (
	// KeepRandom is a power failure that a random subset of the unsynced
	// sectors, size changes and directory operations survives.
	KeepRandom Survival = iota
	// KeepNone is a power failure that only synced state survives.
	KeepNone
	// KeepAll is a killed process: everything can still be read, and what was
	// unsynced still is, so a later power failure may take it.
	KeepAll
)

// CutPower makes every operation fail from now on, including those waiting in the hook.
func (m *FS) CutPower() { m.CutPowerAt(0) }

// CutPowerAt cuts the power when the nth operation from now begins; 1 is the
// next. That operation has no effect. Power that is off stays off.
func (m *FS) CutPowerAt(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.powerIsOff():
	case n > 0:
		m.cutAt = m.ops + n
	default:
		m.cutAt = -1
	}
}

// PowerIsOff reports whether the power has been cut.
func (m *FS) PowerIsOff() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.powerIsOff()
}

func (m *FS) powerIsOff() bool { return m.cutAt != 0 && m.ops >= m.cutAt }

// Crash cuts the power and returns the filesystem that a restart would find.
// Each further call gives another outcome of the same crash.
func (m *FS) Crash(survival Survival) *FS {
	m.CutPower()
	return m.CrashCopy(survival)
}

// CrashCopy returns what a restart would find after a crash at this moment,
// and leaves m running. The copy has m's capacity and ignored sync site, but
// no hook, open files or locks, and its counts start at zero.
func (m *FS) CrashCopy(survival Survival) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := New(m.random.Uint64())
	next.capacity, next.ignoredSite = m.capacity, m.ignoredSite
	copies := nodeCopies{}
	next.root = copies.of(m.root)
	for _, c := range m.unsynced {
		next.unsynced = append(next.unsynced, entryChange{
			from: slot{copies.of(c.from.dir), c.from.name},
			to:   slot{copies.of(c.to.dir), c.to.name},
			node: copies.of(c.node),
		})
	}
	if survival != KeepAll {
		// Faults hide at both ends: one sector lost of many, and one kept.
		chance := 0.0
		if survival == KeepRandom {
			chances := []float64{0.05, 0.3, 0.5, 0.7, 0.9, 0.99}
			chance = chances[next.random.IntN(len(chances))]
		}
		survives := func() bool { return next.random.Float64() < chance }
		next.settleEntries(survives)
		next.root.reloadFromDisk(survives)
	}
	next.used = next.root.totalSize()
	return next
}

// nodeCopies maps nodes to their deep copies.
type nodeCopies map[*node]*node

func (copies nodeCopies) of(n *node) *node {
	if n == nil || copies[n] != nil {
		return copies[n]
	}
	c := &node{path: n.path, entries: copies.ofEntries(n.entries), diskEntries: copies.ofEntries(n.diskEntries)}
	c.contents = contents{slices.Clone(n.cache), slices.Clone(n.disk), slices.Clone(n.unsynced)}
	for i := range c.unsynced {
		c.unsynced[i].op = 0 // before every operation of the new filesystem
	}
	copies[n] = c
	return c
}

func (copies nodeCopies) ofEntries(entries map[string]*node) map[string]*node {
	copied := maps.Clone(entries)
	for name, n := range copied {
		copied[name] = copies.of(n)
	}
	return copied
}

// reloadFromDisk forgets what was only in memory, for n and all below it.
func (n *node) reloadFromDisk(survives func() bool) {
	data := n.afterPowerLoss(survives)
	n.contents = contents{cache: data, disk: slices.Clone(data)}
	n.entries = maps.Clone(n.diskEntries)
	for _, name := range slices.Sorted(maps.Keys(n.entries)) { // sorted, so that a seed repeats
		child := n.entries[name]
		child.path = path.Join(n.path, name)
		child.reloadFromDisk(survives)
	}
}

func (n *node) totalSize() int64 {
	total := n.size()
	for _, child := range n.entries {
		total += child.totalSize()
	}
	return total
}
