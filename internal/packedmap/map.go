// Package packedmap is an ordered map from strings to bytes, for very many entries
// that resemble their neighbours, as the keys and the records of bindings do.
//
// Entries lie in pages, each as its difference from the one before. So an entry
// takes tens of bytes and not hundreds, and the collector has no pointer to follow
// for it. A page is never changed, only replaced, which lets copies share it.
//
// Any number of goroutines may read a Map that none changes. Copy may overlap with
// reads, but not with a change or another Copy.
package packedmap

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// maxPage is the size in bytes above which a page is split, unless it has one entry.
// A lookup decodes half a page, and a change copies a whole one.
const maxPage = 512

// Map is the map. The zero value is empty and ready to use.
type Map struct {
	// pages are by their bounds. A page has the keys from its own bound up to the next, and is never empty.
	pages btree.Map[string, []byte]
	len   int
}

// Len returns the number of entries.
func (m *Map) Len() int { return m.len }

// Copy returns a map with the same entries, at no cost that depends on their number.
func (m *Map) Copy() *Map { return &Map{pages: *m.pages.Copy(), len: m.len} }

// Get returns a copy of a key's value.
func (m *Map) Get(key string) (value []byte, ok bool) {
	c := m.seek(key)
	defer c.close()
	if !c.isAt(key) {
		return nil, false
	}
	return append([]byte(nil), c.entry.value...), true
}

// Prefixed yields the entries whose keys start with prefix, in key order. The bytes
// are valid until the next entry, and neither they nor the map may be changed meanwhile.
func (m *Map) Prefixed(prefix string) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		c, wanted := m.seek(prefix), []byte(prefix)
		defer c.close()
		first := c.bound
		m.pages.Ascend(first, func(bound string, page []byte) bool {
			if bound != first {
				c.open(bound, page)
			}
			for ; c.hasEntry(); c.next() {
				if !bytes.HasPrefix(c.entry.key, wanted) || !yield(c.entry.key, c.entry.value) {
					return false
				}
			}
			return true
		})
	}
}

// Set adds an entry or replaces its value. It keeps neither argument.
func (m *Map) Set(key string, value []byte) {
	c := m.seek(key)
	defer c.close()
	c.key = append(c.key[:0], key...)
	if c.isAt(key) {
		m.replace(c, key, value)
		return
	}
	added := entry{c.key, value}
	c.draft = added.appendAfter(append(c.draft[:0], c.head()...), c.previous)
	c.draft = c.appendRestAfter(c.draft, added)
	m.put(c.bound, c.draft)
	m.len++
}

// replace gives the entry a page of its own. A value that has changed once, such as a
// position in a log, tends to change often, and then has no neighbours to decode and copy.
func (m *Map) replace(c *cursor, key string, value []byte) {
	bound := c.bound
	if len(c.head()) > 0 {
		m.put(bound, c.head())
		bound = strings.Clone(key)
	}
	c.draft = entry{c.key, value}.appendAfter(c.draft[:0], entry{key: []byte(bound)})
	m.put(bound, c.draft)
	c.next()
	m.putRest(c)
}

// Delete removes an entry, and tells whether there was one.
func (m *Map) Delete(key string) bool {
	c := m.seek(key)
	defer c.close()
	if !c.isAt(key) {
		return false
	}
	c.draft = append(c.draft[:0], c.head()...)
	previous := entry{slices.Clone(c.previous.key), slices.Clone(c.previous.value)}
	c.next()
	m.put(c.bound, c.appendRestAfter(c.draft, previous))
	m.len--
	return true
}

// seek returns a cursor in the page for a key, at the first entry that is not before the key.
func (m *Map) seek(key string) *cursor {
	var bound string
	var page []byte
	m.pages.Descend(key, func(b string, p []byte) bool {
		bound, page = b, p
		return false
	})
	c := newCursor(bound, page)
	for c.hasEntry() && string(c.entry.key) < key {
		c.next()
	}
	return c
}

// put makes a copy of page the one at a bound, or several if it is too large, or none if it is empty.
func (m *Map) put(bound string, page []byte) {
	if len(page) == 0 {
		m.pages.Delete(bound)
		return
	}
	if len(page) > maxPage && m.split(bound, page) {
		return
	}
	m.pages.Set(bound, bytes.Clone(page))
}

// split puts the halves of a page, unless it has a single entry.
func (m *Map) split(bound string, page []byte) bool {
	c := newCursor(bound, page)
	defer c.close()
	if c.isAtLast() {
		return false
	}
	for len(c.head()) < len(page)/2 && !c.isAtLast() {
		c.next()
	}
	m.put(bound, c.head())
	m.putRest(c)
	return true
}

// putRest makes a page of the entries from the cursor's on, if there are any.
func (m *Map) putRest(c *cursor) {
	if c.hasEntry() {
		c.draft = c.appendRestAfter(c.draft[:0], entry{key: c.entry.key})
		m.put(string(c.entry.key), c.draft)
	}
}
