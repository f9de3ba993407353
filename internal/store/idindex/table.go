package idindex

import (
	"sort"
	"sync/atomic"
)

const (
	// maxSpans bounds the directory of a table, which stays in memory.
	maxSpans = 32 << 10
	// A span reaches over a gap of up to maxGap messages that are gone. Each message counts as at
	// least minMessageBytes against maxTableBytes, so the positions of a table's spans fit 32 bits.
	maxTableBytes   = 256 << 20
	maxGap          = 511
	minMessageBytes = 64
)

// span is consecutive seqs of one stream that a table covers.
type span struct {
	coverage   *coverage // nil if the stream was gone when the table was loaded
	first, end uint64
	// position numbers first among the seqs of all the table's spans. The open table has none yet.
	position uint32
}

// hit is a message that may have the id that is looked for.
type hit struct {
	coverage *coverage
	seq      uint64
}

// directory says what a table covers.
type directory struct {
	spans []span
	// messages is how many there were when they were indexed.
	messages uint64
}

// table is a table with a file. It never changes.
type table struct {
	directory
	number uint64
	layout layout
	// isDamaged is set by a search, for the indexer to replace the table.
	isDamaged atomic.Bool
}

// hitAt returns the message that has a position, or false if none has.
func (t *table) hitAt(position uint32) (hit, bool) {
	i := sort.Search(len(t.spans), func(i int) bool { return t.spans[i].position > position }) - 1
	if i < 0 {
		return hit{}, false
	}
	s := &t.spans[i]
	seq := s.first + uint64(position-s.position)
	return hit{s.coverage, seq}, seq < s.end
}

// openTable is the table that is being filled, in memory.
type openTable struct {
	directory
	entries []openEntry
	// latest is the index of each coverage's last span.
	latest map[*coverage]int
	// bytes is about how much was read to fill it.
	bytes int64
}

type openEntry struct {
	hash, span uint32
	offset     uint32 // of the seq in the span
}

func newOpenTable() *openTable { return &openTable{latest: map[*coverage]int{}} }

// reset empties a full table, and keeps its room for the next entries.
func (t *openTable) reset() {
	clear(t.latest)
	*t = openTable{entries: t.entries[:0], latest: t.latest}
}

func (t *openTable) isFull(c capacity) bool {
	return len(t.entries) >= c.entries || t.bytes >= c.bytes || len(t.spans) >= maxSpans
}

// add takes in a batch, and has its stream's coverage include it.
func (t *openTable) add(c *coverage, b *batch) {
	i, ok := t.latest[c]
	if !ok || !t.spans[i].canReach(b.first) {
		i = len(t.spans)
		t.spans, t.latest[c] = append(t.spans, span{coverage: c, first: b.first, end: b.first}), i
		c.spans++
	}
	s := &t.spans[i]
	for _, e := range b.entries {
		t.entries = append(t.entries, openEntry{e.hash, uint32(i), uint32(b.first-s.first) + e.offset})
	}
	c.seqs.Add(s.end, b.end)
	s.end = b.end
	t.messages += b.end - b.first
	t.bytes += b.bytes
}

// canReach tells whether a span can be extended to seq. It must not come to cover a kept
// message that it has no entries for, such as one that another table has.
func (s *span) canReach(seq uint64) bool {
	return seq == s.end || seq > s.end && seq-s.end <= maxGap && s.coverage.stream.CountKept(s.end, seq) == 0
}

func (t *openTable) lookUp(hash uint32) (hits []hit) {
	for _, e := range t.entries {
		if e.hash == hash {
			s := &t.spans[e.span]
			hits = append(hits, hit{s.coverage, s.first + uint64(e.offset)})
		}
	}
	return hits
}
