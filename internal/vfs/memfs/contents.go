package memfs

import (
	"slices"
	"sort"
)

// SectorSize is the unit that reaches the disk whole or not at all.
const SectorSize = 512

// contents is a file's bytes.
type contents struct {
	cache    []byte // what readers see
	disk     []byte
	unsynced []dataChange // oldest first
}

// dataChange is a write or a truncation that may not have reached the disk.
type dataChange struct {
	op        int   // the number of operations begun when it was made
	size      int64 // of the file afterwards
	truncated bool
	offset    int64  // the start of a sector
	sectors   []byte // the sectors that were written to, as they then stood; never modified
}

func (c *contents) size() int64 { return int64(len(c.cache)) }

// resized cuts b to size, or pads it with zeros.
func resized(b []byte, size int64) []byte {
	if size <= int64(len(b)) {
		return b[:size]
	}
	return append(b, make([]byte, size-int64(len(b)))...)
}

// overwritten copies p into b at offset, extending b if need be.
func overwritten(b, p []byte, offset int64) []byte {
	b = resized(b, max(int64(len(b)), offset+int64(len(p))))
	copy(b[offset:], p)
	return b
}

func (c *contents) write(p []byte, offset int64, op int) {
	if len(p) == 0 {
		return
	}
	c.cache = overwritten(c.cache, p, offset)
	first := offset / SectorSize * SectorSize
	end := min((offset+int64(len(p))+SectorSize-1)/SectorSize*SectorSize, c.size())
	c.unsynced = append(c.unsynced, dataChange{op: op, size: c.size(), offset: first, sectors: slices.Clone(c.cache[first:end])})
}

func (c *contents) truncate(size int64, op int) {
	if size != c.size() {
		c.cache = resized(c.cache, size)
		c.unsynced = append(c.unsynced, dataChange{op: op, size: size, truncated: true})
	}
}

// before returns the unsynced changes that were complete when operation op
// began. A sync promises nothing about later ones.
func (c *contents) before(op int) []dataChange {
	return c.unsynced[:sort.Search(len(c.unsynced), func(i int) bool { return c.unsynced[i].op >= op })]
}

func (c *contents) sync(op int) {
	covered := c.before(op)
	for _, change := range covered {
		c.disk = resized(c.disk, change.size)
		copy(c.disk[change.offset:], change.sectors)
	}
	c.unsynced = slices.Delete(c.unsynced, 0, len(covered))
}

// failSync does what Linux does: the data stays readable, but counts as clean
// and so is never written. The size is metadata, which a later sync does save.
func (c *contents) failSync(op int) {
	covered := c.before(op)
	for i := range covered {
		covered[i].sectors = nil
	}
}

// afterPowerLoss returns the disk's bytes with the unsynced sectors and size
// changes for which survives says so.
func (c *contents) afterPowerLoss(survives func() bool) []byte {
	data, size := slices.Clone(c.disk), int64(len(c.disk))
	for _, change := range c.unsynced {
		if change.truncated && survives() {
			data, size = resized(data, change.size), change.size
		}
		offset := change.offset
		for sector := range slices.Chunk(change.sectors, SectorSize) {
			end := offset + int64(len(sector))
			if survives() {
				data = overwritten(data, sector, offset)
			}
			// The size travels separately, so a file may end in zeros or short of its data.
			if end > size && survives() {
				size = end
			}
			offset = end
		}
	}
	return resized(data, size)
}
