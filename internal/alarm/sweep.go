package alarm

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A burst is over when fewer than quietBytes were allocated in quietFor.
	quietFor, quietBytes = time.Second, 1 << 20
	// leastBurst is the least allocation that is worth a sweep.
	leastBurst = 32 << 20
	// leastTrickle is the least garbage that is collected early because it gathers slowly.
	leastTrickle = 16 << 20
)

// sweeper collects and releases garbage after a burst of allocation, such as
// many declares or a huge message. The runtime collects as the heap grows, and
// moving messages does not grow it, so that garbage would stay for minutes.
//
// The runtime also lets garbage grow to the size of the live heap, to keep collections
// rare. Garbage that gathers slowly keeps them rare anyway, so it gets a third of that room.
type sweeper struct {
	looked time.Time
	// All that the process had allocated at the last look and the last sweep.
	atLook, atSweep int64
}

func (s *sweeper) look(now time.Time) {
	if now.Sub(s.looked) < quietFor {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	allocated, live, heap := int64(sample[0].Value.Uint64()), int64(sample[1].Value.Uint64()), int64(sample[2].Value.Uint64())
	switch room := max(leastTrickle, live/3); {
	// A large heap is slow to collect, so it takes a larger burst.
	case allocated-s.atLook < quietBytes && allocated-s.atSweep > max(leastBurst, memoryUsed()/2):
		// What the burst has left in a sync.Pool outlives one collection.
		runtime.GC()
		debug.FreeOSMemory()
		s.atSweep = allocated
	case allocated-s.atLook < leastTrickle/2 && heap-live > room:
		runtime.GC()
	}
	s.looked, s.atLook = now, allocated
}
