package router

import (
	"hash/maphash"
	"maps"
	"sync"
)

// smallTable is the size up to which spare room is not worth giving back.
const smallTable = 8

// shrinkingMap gives memory back as it empties, which a Go map does not.
// The zero value is empty. Read m directly.
type shrinkingMap[K comparable, V any] struct {
	m    map[K]V
	peak int
}

func (s *shrinkingMap[K, V]) put(key K, value V) {
	if s.m == nil {
		s.m = map[K]V{}
	}
	s.m[key] = value
	s.peak = max(s.peak, len(s.m))
}

func (s *shrinkingMap[K, V]) delete(key K) {
	delete(s.m, key)
	switch {
	case len(s.m) == 0:
		*s = shrinkingMap[K, V]{}
	case s.peak > smallTable && len(s.m) <= s.peak/4:
		s.m, s.peak = maps.Collect(maps.All(s.m)), len(s.m)
	}
}

// swapRemove moves the last element into place i, and gives spare memory back.
func swapRemove[T any](s []T, i int) []T {
	last := len(s) - 1
	s[i] = s[last]
	clear(s[last:])
	if cap(s) > smallTable && last <= cap(s)/4 {
		return append([]T(nil), s[:last]...)
	}
	return s[:last]
}

const nameShards = 32

var nameSeed = maphash.MakeSeed()

// names is a map in shards, so that loops that look up different names seldom
// share a lock. A missing name gives V's zero value.
type names[V any] [nameShards]nameShard[V]

type nameShard[V any] struct {
	mu sync.RWMutex
	shrinkingMap[string, V]
	_ [24]byte // fills a cache line
}

func (n *names[V]) shard(name string) *nameShard[V] {
	return &n[maphash.String(nameSeed, name)%nameShards]
}

func (n *names[V]) get(name string) V {
	s := n.shard(name)
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.m[name]
}

// getBytes is get without the allocation that converting a long name costs.
func (n *names[V]) getBytes(name []byte) V {
	s := &n[maphash.Bytes(nameSeed, name)%nameShards]
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.m[string(name)]
}

func (n *names[V]) put(name string, value V) {
	s := n.shard(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(name, value)
}

func (n *names[V]) delete(name string) {
	s := n.shard(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delete(name)
}

// idSet is a set that empties in constant time, unlike a map, so that one wide
// route does not slow all later ones. It is an open-addressed table whose slots
// count only if they carry the present epoch. Call reset before first use.
type idSet struct {
	slots []idSlot // a power of two, at most half in use
	epoch uint64
	len   int
}

type idSlot struct{ id, epoch uint64 }

func (s *idSet) reset() {
	s.epoch++
	s.len = 0
}

// add reports whether id is new.
func (s *idSet) add(id uint64) bool {
	if 2*s.len >= len(s.slots) {
		s.grow()
	}
	const goldenRatio = 0x9e3779b97f4a7c15
	for i := id * goldenRatio >> 32; ; i++ {
		slot := &s.slots[i&uint64(len(s.slots)-1)]
		if slot.epoch != s.epoch {
			*slot = idSlot{id, s.epoch}
			s.len++
			return true
		}
		if slot.id == id {
			return false
		}
	}
}

func (s *idSet) grow() {
	old := s.slots
	s.slots, s.len = make([]idSlot, max(2*len(old), smallTable)), 0
	for _, slot := range old {
		if slot.epoch == s.epoch {
			s.add(slot.id)
		}
	}
}
