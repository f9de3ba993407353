// Package packedmap is an ordered map from strings to bytes, for very many entries
// that resemble their neighbours, as the keys and the records of bindings do.
//
// Entries lie in pages, each as its difference from the one before. So an entry
// takes tens of bytes and not hundreds, and the collector has no pointer to follow
// for it. Copies of a map share each page until one of them changes it.
//
// Any number of goroutines may read a Map that none changes. Copy may overlap with
// reads, but not with a change or another Copy.
package packedmap

import (
	"bytes"
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

// maxPage is the size in bytes above which a page is split, unless it has one entry.
// A lookup decodes half a page, and a change copies a whole one.
const maxPage = 512

// Map is the map. The zero value is empty and ready to use.
type Map struct {
	// pages are by their bounds. A page has the keys from its own bound up to the next, and is never empty.
	pages btree.Map[string, page]
	len   int
	// epoch counts the copies that were made of the map, and of those that it came from.
	epoch uint64
}

type page struct {
	data []byte
	// epoch is that of the map which made the page. While it lasts, no other map has the page.
	epoch uint64
}

// Len returns the number of entries.
func (m *Map) Len() int { return m.len }

// Copy returns a map with the same entries, at no cost that depends on their number.
func (m *Map) Copy() *Map {
	m.epoch++
	return &Map{pages: *m.pages.Copy(), len: m.len, epoch: m.epoch}
}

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
		m.pages.Ascend(first, func(bound string, p page) bool {
			if bound != first {
				c.open(bound, p.data)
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
	e := entry{c.key, value}
	if c.isAt(key) {
		m.replace(c, e)
		return
	}
	m.len++
	c.draft = c.appendRestAfter(e.appendAfter(append(c.draft[:0], c.head()...), c.previous), e)
	if len(c.draft) <= maxPage || c.hasEntry() || len(c.page) == 0 {
		m.put(c.bound, c.draft, m.roomOf(c))
		return
	}
	// Keys that come in order leave full pages behind. The new page has the least
	// bound there is, or falling keys would each get one.
	bound := newBound(c.previous.key, "\x00")
	m.put(bound, e.appendAfter(c.draft[:0], entry{key: []byte(bound)}), nil)
}

// replace gives the entry a page of its own. A value that has changed once, such as a
// position in a log, tends to change often, and then has no neighbours to decode and copy.
func (m *Map) replace(c *cursor, e entry) {
	bound, head, room := c.bound, c.head(), m.roomOf(c)
	c.next()
	if c.hasEntry() {
		m.write(newBound(c.entry.key, ""), c.restAsPage(), nil)
	}
	if len(head) > 0 {
		m.write(bound, head, room)
		bound, room = newBound(e.key, ""), nil
	}
	c.draft = e.appendAfter(c.draft[:0], entry{key: append(c.previous.key[:0], bound...)})
	m.write(bound, c.draft, room)
}

// Delete removes an entry, and tells whether there was one.
func (m *Map) Delete(key string) bool {
	c := m.seek(key)
	defer c.close()
	if !c.isAt(key) {
		return false
	}
	m.len--
	c.draft = append(c.draft[:0], c.head()...)
	previous := entry{slices.Clone(c.previous.key), slices.Clone(c.previous.value)}
	c.next()
	c.draft = c.appendRestAfter(c.draft, previous)
	m.put(c.bound, c.draft, m.roomOf(c))
	return true
}

// seek returns a cursor in the page for a key, at the first entry that is not before the key.
func (m *Map) seek(key string) *cursor {
	var bound string
	var found page
	m.pages.Descend(key, func(b string, p page) bool {
		bound, found = b, p
		return false
	})
	c := newCursor(bound, found.data)
	c.epoch = found.epoch
	for c.hasEntry() && string(c.entry.key) < key {
		c.next()
	}
	return c
}

// roomOf returns the memory of the page that seek has found, or nil if a copy of the map may share that.
func (m *Map) roomOf(c *cursor) []byte {
	if c.epoch != m.epoch {
		return nil
	}
	return c.page
}

// put makes data the page at a bound, or several if it is too large, or none if it is empty.
// It uses room if that is enough, and otherwise leaves the page space to grow. A new page
// for each change would leave the live ones strewn over memory that cannot be given back.
func (m *Map) put(bound string, data, room []byte) {
	switch {
	case len(data) == 0:
		m.pages.Delete(bound)
	case len(data) > maxPage && m.split(bound, data, room):
	case len(data) > cap(room):
		m.write(bound, data, make([]byte, 0, max(len(data), maxPage)))
	default:
		m.write(bound, data, room)
	}
}

// write copies data into room, unless that is too small or far too large.
func (m *Map) write(bound string, data, room []byte) {
	if cap(room) > max(2*len(data), maxPage) {
		room = nil
	}
	m.pages.Set(bound, page{append(room[:0], data...), m.epoch})
}

// split puts the halves of a page, unless it has a single entry.
func (m *Map) split(bound string, data, room []byte) bool {
	c := newCursor(bound, data)
	defer c.close()
	if c.isAtLast() {
		return false
	}
	for len(c.head()) < len(data)/2 && !c.isAtLast() {
		c.next()
	}
	m.put(bound, c.head(), room)
	m.put(newBound(c.entry.key, ""), c.restAsPage(), nil)
	return true
}
