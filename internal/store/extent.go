package store

import (
	"hash/crc32"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/wal"
)

const (
	// A block is crowded once records for this many different streams have begun in it. It is then
	// stored uncompressed, so that reading one of them need not cost all the others' bytes.
	crowdedAt = 16
	// maxExcerpt is the size of the longest extent that is read without the rest of its block.
	maxExcerpt = wal.BlockSize / 8
	// In a crowded block, a record this far behind its stream's last one starts an extent of its own.
	excerptGap = 2 << 10
)

var checksums = crc32.MakeTable(crc32.Castagnoli)

// extent is messages of one stream or cohort in one block. Compaction and portions may leave holes in it.
type extent struct {
	first     uint64
	offset    int64  // of the block; with size, 0 until it is looked up in segment.locations
	size      uint32 // of the block
	block     uint32
	at        uint32 // offset in the block of the record that holds first
	span      uint32 // from first to the end
	bodyBytes uint32
	// If its records are adjacent and at most maxExcerpt bytes, they have this length and checksum.
	sum     uint32
	length  uint16
	isPlain bool // the block is not compressed; known with size
}

func (e *extent) end() uint64 { return e.first + uint64(e.span) }

func (e *extent) location() wal.Location {
	return wal.Location{Offset: e.offset, Size: e.size, Plain: e.isPlain}
}

func (e *extent) setLocation(l wal.Location) { e.offset, e.size, e.isPlain = l.Offset, l.Size, l.Plain }

// isExcerpt tells whether the extent is better read alone than with its block, which lies at l.
func (e *extent) isExcerpt(l wal.Location) bool {
	return l.Plain && e.length > 0 && uint32(e.length) <= l.Size/4
}

// locateAll gives the extents that have none the location of their block.
func locateAll(extents []extent, locations []wal.Location) {
	for i := range extents {
		if e := &extents[i]; e.size == 0 {
			e.setLocation(locations[e.block])
		}
	}
}

// crowd counts the streams in a block, up to crowdedAt.
type crowd struct {
	labels [crowdedAt]uint64
	count  int
}

func (c *crowd) isFull() bool { return c.count == crowdedAt }

// add takes in a record, for which its first target or cohort stands.
func (c *crowd) add(run *runRecord) {
	if c.isFull() {
		return
	}
	names := run.targets
	if len(names) == 0 {
		names = run.mentions
	}
	d := codec.NewDecoder(names)
	if label := d.Uvarint(); !slices.Contains(c.labels[:c.count], label) {
		c.labels[c.count] = label
		c.count++
	}
}

// placement says where a run record lies. One serves for all the records of a block, in order.
type placement struct {
	block    uint32
	location wal.Location // zero while the block is staged
	crowd    crowd

	run     *runRecord
	at      int
	encoded []byte
	targets int    // with the members of its cohorts
	sum     uint32 // of encoded, or 0 until it is needed
}

// moveTo makes p that of the record at an offset in the block's data.
func (p *placement) moveTo(run *runRecord, data []byte, at, targets int) {
	p.run, p.at, p.encoded, p.targets, p.sum = run, at, data[at:at+run.size], targets, 0
	p.crowd.add(run)
}

// totals returns what the record adds to each of its targets.
func (p *placement) totals() totals {
	return totals{
		messages: uint64(p.run.count), bodyBytes: int64(p.run.bodyBytes), recordBytes: int64(p.run.size),
		shareBytes: float64(p.run.size) / float64(max(p.targets, 1)),
	}
}

// extend adds the record to a list, as the messages from first on, and reports whether that took a new extent.
func (p *placement) extend(extents *[]extent, first uint64) (grew bool) {
	end := first + uint64(p.run.count)
	if n := len(*extents); n > 0 && p.continues(&(*extents)[n-1], end) {
		e := &(*extents)[n-1]
		if length := int(e.length) + len(p.encoded); e.length > 0 && int(e.at)+int(e.length) == p.at && length <= maxExcerpt {
			e.length, e.sum = uint16(length), crc32.Update(e.sum, checksums, p.encoded)
		} else {
			e.length, e.sum = 0, 0
		}
		e.span = uint32(end - e.first)
		e.bodyBytes += p.run.bodyBytes
		return false
	}
	e := extent{first: first, block: p.block, at: uint32(p.at), span: p.run.count, bodyBytes: p.run.bodyBytes}
	e.setLocation(p.location)
	if len(p.encoded) <= maxExcerpt {
		if p.sum == 0 {
			p.sum = wal.Checksum(p.encoded)
		}
		e.length, e.sum = uint16(len(p.encoded)), p.sum
	}
	*extents = append(*extents, e)
	return true
}

// continues tells whether the record, whose messages go up to end, belongs in an extent.
func (p *placement) continues(e *extent, end uint64) bool {
	isFar := p.crowd.isFull() && e.length > 0 && p.at-int(e.at)-int(e.length) >= excerptGap
	return e.block == p.block && end-e.first < 1<<32 && !isFar
}
