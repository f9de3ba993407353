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
	// Garbage gathers slowly if fewer than trickleBytes are allocated between two looks, on average.
	trickleBytes = 24 << 20
	// leastTightHeap is the least live heap whose garbage is worth extra collections.
	leastTightHeap = 24 << 20
	// leastCrowdedHeap is how much of a heap must hold pointers for it to count as very many small objects.
	leastCrowdedHeap = 96 << 20
)

// usualGCPercent is what GOGC has asked for, and negative if that is off.
var usualGCPercent = int(readRuntime("/gc/gogc:percent"))

// sweeper collects and releases garbage after a burst of allocation, such as
// many declares or a huge message. The runtime collects as the heap grows, and
// moving messages does not grow it, so that garbage would stay for minutes.
//
// The runtime also lets garbage grow to the size of the live heap, to keep collections
// rare. Garbage that gathers slowly keeps them rare anyway, so it gets a third of that room.
// So does garbage among very many small objects, as definitions are. It leaves holes between
// them that no sweep can give back, in proportion to its room.
type sweeper struct {
	looked time.Time
	// All that the process had allocated at the last look and the last sweep.
	atLook, atSweep int64
	// pace is a moving average of what is allocated between looks, so one compaction is no flood.
	pace    int64
	isTight bool
}

func (s *sweeper) look(now time.Time) {
	if now.Sub(s.looked) < quietFor {
		return
	}
	allocated := readRuntime("/gc/heap/allocs:bytes")
	// A large heap is slow to collect, so it takes a larger burst.
	if allocated-s.atLook < quietBytes && allocated-s.atSweep > max(leastBurst, memoryUsed()/2) {
		// What the burst has left in a sync.Pool outlives one collection.
		runtime.GC()
		debug.FreeOSMemory()
		s.atSweep = allocated
	}
	s.pace += (allocated - s.atLook - s.pace) / 4
	isTrickle := s.pace < trickleBytes && readRuntime("/gc/heap/live:bytes") >= leastTightHeap
	s.tighten(isTrickle || readRuntime("/gc/scan/heap:bytes") >= leastCrowdedHeap)
	s.looked, s.atLook = now, allocated
}

// tighten gives garbage a third of its usual room, or all of it again.
func (s *sweeper) tighten(isTight bool) {
	if isTight == s.isTight || usualGCPercent < 0 {
		return
	}
	s.isTight = isTight
	if isTight {
		debug.SetGCPercent(usualGCPercent / 3)
	} else {
		debug.SetGCPercent(usualGCPercent)
	}
}

func readRuntime(metric string) int64 {
	sample := []metrics.Sample{{Name: metric}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
