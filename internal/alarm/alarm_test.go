package alarm

import (
	"errors"
	"log/slog"
	"runtime"
	"runtime/debug"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
)

const plenty = 1 << 50

var quiet = slog.New(slog.DiscardHandler)

func TestDiskAlarmClearsHigherThanItTrips(t *testing.T) {
	free, failure := uint64(plenty), error(nil)
	m := New(Options{MemoryLimit: plenty, DiskFreeLimit: 1000, Logger: quiet, FreeDisk: func() (uint64, error) { return free, failure }})
	changes := 0
	m.OnChange(func() { changes++ })
	for _, step := range []struct {
		free    uint64
		failure error
		reason  string
	}{
		{free: 1000},
		{failure: errors.New("unreadable")},
		{free: 999, reason: "low on disk"},
		{free: 1099, reason: "low on disk"},
		{free: plenty, failure: errors.New("unreadable"), reason: "low on disk"},
		{free: 1100},
		{free: 1000},
	} {
		free, failure = step.free, step.failure
		m.check()
		require.Equal(t, step.reason, m.Reason(), "%+v", step)
	}
	require.Equal(t, 2, changes)
}

func TestMemoryAlarmIgnoresGarbageAndClearsLowerThanItTrips(t *testing.T) {
	const unit = 8 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	m := New(Options{MemoryLimit: memoryUsed() + 40*unit, Logger: quiet, FreeDisk: func() (uint64, error) { return plenty, nil }})
	var held [][]byte
	hold := func(units int) string {
		for len(held) < units {
			held = append(held, make([]byte, unit))
		}
		clear(held[units:])
		held, m.collected = held[:units], time.Time{}
		m.check()
		runtime.KeepAlive(held)
		return m.Reason()
	}
	require.Empty(t, hold(38))
	require.Equal(t, "low on memory", hold(42))
	require.Equal(t, "low on memory", hold(38))
	require.Empty(t, hold(30))
	runtime.KeepAlive(make([]byte, 20*unit))
	require.Empty(t, hold(30))
}

func TestGarbageIsHandedBackOnceTheBurstIsOver(t *testing.T) {
	const burst = 128 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	debug.FreeOSMemory()
	var s sweeper
	now, before := time.Now(), memoryUsed()
	runtime.KeepAlive(make([]byte, burst))
	s.look(now)
	require.Greater(t, memoryUsed(), before+burst/2, "more may follow")
	s.look(now.Add(quietFor))
	require.Less(t, memoryUsed(), before+burst/2)

	var swept, later debug.GCStats
	debug.ReadGCStats(&swept)
	s.look(now.Add(2 * quietFor))
	debug.ReadGCStats(&later)
	require.Equal(t, swept.NumGC, later.NumGC, "an idle process is left alone")
}

func TestGarbageGetsLessRoomWhileItGathersSlowly(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(usualGCPercent))
	live := make([]byte, leastTightHeap)
	runtime.GC()
	s, now := sweeper{atLook: readRuntime("/gc/heap/allocs:bytes")}, time.Now()
	percentAfter := func(garbage int) int {
		runtime.KeepAlive(make([]byte, garbage))
		now = now.Add(quietFor)
		s.look(now)
		return int(readRuntime("/gc/gogc:percent"))
	}
	require.Equal(t, usualGCPercent/3, percentAfter(2*trickleBytes), "one compaction")
	require.Equal(t, usualGCPercent, percentAfter(4*trickleBytes), "a flood")
	runtime.KeepAlive(live)
}

func TestGarbageAmongVeryManyObjectsGetsLessRoomEvenInAFlood(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(usualGCPercent))
	type object struct{ pointers [8]*object }
	var live *object
	for range 2 * leastCrowdedHeap / unsafe.Sizeof(object{}) {
		live = &object{pointers: [8]*object{live}}
	}
	s := sweeper{atLook: readRuntime("/gc/heap/allocs:bytes"), pace: 10 * trickleBytes}
	s.look(time.Now())
	require.EqualValues(t, usualGCPercent/3, readRuntime("/gc/gogc:percent"))
	runtime.KeepAlive(live)

	runtime.GC()
	s.look(time.Now().Add(quietFor))
	require.EqualValues(t, usualGCPercent, readRuntime("/gc/gogc:percent"))
}

func TestReadingsComeFasterNearALimit(t *testing.T) {
	require.Equal(t, maxInterval, (&Status{MemoryLimit: plenty, DiskFree: plenty}).nextCheck())
	require.Equal(t, maxInterval/2, (&Status{MemoryLimit: plenty, DiskFree: fastestDisk / 2}).nextCheck())
	require.Equal(t, minInterval, (&Status{MemoryLimit: 1, DiskFree: plenty}).nextCheck())
}
