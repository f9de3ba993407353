package dedup

import "time"

// minRing is the room that a window starts with.
const minRing = 16

// window is ids in order of arrival. The zero value is empty, and holds no memory.
type window struct {
	// ring has a length that is a power of two. Entries are numbered as they
	// come, and those from first up to end are in it. The numbers may wrap.
	ring       []seenID
	first, end uint32
	// latest finds an id's newest entry. It has several if a durable message
	// followed a transient one.
	latest  map[ID]uint32
	durable int // how many entries are
}

type seenID struct {
	id ID
	// stamp is twice its time in nanoseconds, plus one if it is durable.
	stamp int64
}

func (s *seenID) time() time.Duration { return time.Duration(s.stamp >> 1) }

func (s *seenID) isDurable() bool { return s.stamp&1 != 0 }

func (w *window) len() int { return int(w.end - w.first) }

func (w *window) at(number uint32) *seenID { return &w.ring[int(number)&(len(w.ring)-1)] }

func (w *window) oldest() *seenID { return w.at(w.first) }

// covers tells whether a message with this id has been stored at least as safely.
func (w *window) covers(id ID, durable bool) bool {
	number, ok := w.latest[id]
	return ok && (!durable || w.at(number).isDurable())
}

func (w *window) push(id ID, durable bool, at time.Duration) {
	if w.len() == len(w.ring) {
		w.resize(max(minRing, 2*len(w.ring)))
	}
	if w.latest == nil {
		w.latest = make(map[ID]uint32)
	}
	s := seenID{id: id, stamp: int64(at) << 1}
	if durable {
		s.stamp++
		w.durable++
	}
	*w.at(w.end), w.latest[id] = s, w.end
	w.end++
}

func (w *window) pop() {
	s := w.oldest()
	if s.isDurable() {
		w.durable--
	}
	if w.latest[s.id] == w.first {
		delete(w.latest, s.id)
	}
	w.first++
}

func (w *window) resize(size int) {
	old := *w
	w.ring = make([]seenID, size)
	for number := w.first; number != w.end; number++ {
		*w.at(number) = *old.at(number)
	}
}

// shrink gives memory back once three quarters of it are unused.
func (w *window) shrink() {
	size := len(w.ring)
	for size > minRing && w.len() <= size/4 {
		size /= 2
	}
	switch {
	case w.len() == 0:
		*w = window{}
	case size < len(w.ring):
		w.resize(size)
		w.latest = make(map[ID]uint32, w.len()) // a map never shrinks
		for number := w.first; number != w.end; number++ {
			w.latest[w.at(number).id] = number
		}
	}
}

// slotBytes is about what a place in the ring takes, with its share of the map.
const slotBytes = 64

func (w *window) memory() int64 { return int64(len(w.ring)) * slotBytes }
