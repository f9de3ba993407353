package store

import (
	"bytes"
	"iter"

	"github.com/stowmq/stowmq/internal/packedmap"
)

// The values that a catalog keeps unpacked are bounded by these.
const (
	maxChanging     = 4096
	maxChangingSize = 256
)

// catalog is the store's keys and values. A replica overwrites a few of them for each
// entry of its log, under the log's lock. So a value that has been overwritten stays
// in a hash map, where that is ten times cheaper, until the keys are needed in order.
type catalog struct {
	packed packedmap.Map
	// changing has the present values of some of the keys in packed.
	changing map[string]*[]byte
}

func (c *catalog) Len() int { return c.packed.Len() }

// Get returns a copy of a key's value.
func (c *catalog) Get(key string) (value []byte, ok bool) {
	if value := c.changing[key]; value != nil {
		return append([]byte(nil), *value...), true
	}
	return c.packed.Get(key)
}

// Set keeps a copy of value.
func (c *catalog) Set(key string, value []byte) {
	kept, isSmall := c.changing[key], len(value) <= maxChangingSize
	if kept != nil && isSmall {
		*kept = append((*kept)[:0], value...)
		return
	}
	delete(c.changing, key)
	count := c.packed.Len()
	c.packed.Set(key, value)
	if c.packed.Len() > count || !isSmall || len(c.changing) == maxChanging {
		return
	}
	if c.changing == nil {
		c.changing = make(map[string]*[]byte)
	}
	c.changing[key] = new(bytes.Clone(value))
}

// Delete tells whether there was such a key.
func (c *catalog) Delete(key string) bool {
	delete(c.changing, key)
	return c.packed.Delete(key)
}

// Copy returns the entries as they are now.
func (c *catalog) Copy() *packedmap.Map {
	c.pack()
	return c.packed.Copy()
}

// Prefixed is as for a packedmap.Map.
func (c *catalog) Prefixed(prefix string) iter.Seq2[[]byte, []byte] {
	c.pack()
	return c.packed.Prefixed(prefix)
}

func (c *catalog) pack() {
	for key, value := range c.changing {
		c.packed.Set(key, *value)
	}
	c.changing = nil
}
