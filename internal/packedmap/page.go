package packedmap

import (
	"sync"

	"github.com/stowmq/stowmq/internal/codec"
)

// A page is a run of entries in key order:
//
//	entry:      difference of the key | difference of the value
//	difference: length of the common start | length of the common end | length of the middle | middle
//
// Each differs from the entry before it, and the first from the page's bound with an
// empty value. Pages exist only in memory, so this layout may change.

type entry struct{ key, value []byte }

func (e entry) appendAfter(page []byte, previous entry) []byte {
	return appendDifference(appendDifference(page, e.key, previous.key), e.value, previous.value)
}

func appendDifference(page, data, previous []byte) []byte {
	most := min(len(data), len(previous))
	start, end := 0, 0
	for start < most && data[start] == previous[start] {
		start++
	}
	for start+end < most && data[len(data)-1-end] == previous[len(previous)-1-end] {
		end++
	}
	return codec.AppendBytes(codec.AppendUvarints(page, uint64(start), uint64(end)), data[start:len(data)-end])
}

// readDifference reverses appendDifference, into the memory of data.
func readDifference(page, data, previous []byte) (_, rest []byte) {
	start, end, middle := int(page[0]), int(page[1]), int(page[2])
	rest = page[3:]
	if start|end|middle >= 0x80 { // rare, and the decoder would double the cost of a lookup
		d := codec.NewDecoder(page)
		start, end, middle = d.Int(), d.Int(), d.Int()
		rest = d.Rest()
	}
	data = append(append(data[:0], previous[:start]...), rest[:middle]...)
	return append(data, previous[len(previous)-end:]...), rest[middle:]
}

// cursor is at an entry of a page, or past the last.
type cursor struct {
	bound           string
	page            []byte
	epoch           uint64 // of the page, if seek has found it
	from, to        int    // where the entry lies in the page
	entry, previous entry
	// key and draft are room in which to put together a change.
	key, draft []byte
}

var cursors = sync.Pool{New: func() any { return new(cursor) }}

func newCursor(bound string, page []byte) *cursor {
	c := cursors.Get().(*cursor)
	c.open(bound, page)
	return c
}

func (c *cursor) close() { cursors.Put(c) }

// open moves to the first entry of a page.
func (c *cursor) open(bound string, page []byte) {
	c.bound, c.page, c.to = bound, page, 0
	c.entry = entry{append(c.entry.key[:0], bound...), c.entry.value[:0]}
	c.next()
}

func (c *cursor) next() {
	c.from, c.entry, c.previous = c.to, c.previous, c.entry
	if c.hasEntry() {
		rest := c.page[c.from:]
		c.entry.key, rest = readDifference(rest, c.entry.key, c.previous.key)
		c.entry.value, rest = readDifference(rest, c.entry.value, c.previous.value)
		c.to = len(c.page) - len(rest)
	}
}

func (c *cursor) hasEntry() bool { return c.from < len(c.page) }

func (c *cursor) isAt(key string) bool { return c.hasEntry() && string(c.entry.key) == key }

func (c *cursor) isAtLast() bool { return c.to == len(c.page) }

// head returns the part of the page before the entry.
func (c *cursor) head() []byte { return c.page[:c.from] }

// restAsPage returns, in the draft, the entries from the cursor's on as a page whose bound is its key.
func (c *cursor) restAsPage() []byte {
	c.draft = c.appendRestAfter(c.draft[:0], entry{key: c.entry.key})
	return c.draft
}

// appendRestAfter appends the entries from the cursor's on to a page that ends with previous.
func (c *cursor) appendRestAfter(page []byte, previous entry) []byte {
	if !c.hasEntry() {
		return page
	}
	return append(c.entry.appendAfter(page, previous), c.page[c.to:]...)
}
