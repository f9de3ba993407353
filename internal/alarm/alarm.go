// Package alarm watches memory and free disk, and says when publishers must be
// blocked. Each alarm clears at a safer level than it trips at, so that it does
// not flap. It also keeps garbage from counting as memory in use for long: see sweeper.
//
// A Monitor has one goroutine. Any goroutine may call it, and reading it costs
// one atomic load.
package alarm

import (
	"context"
	"log/slog"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// The monitor looks again before the margin can be used up at these rates,
	// in bytes a second, but within the two intervals.
	fastestDisk, fastestMemory = 2 << 30, 4 << 30
	minInterval, maxInterval   = 10 * time.Millisecond, time.Second
	// collectEvery limits the collections that are forced to see whether memory
	// is in use or only garbage.
	collectEvery = 500 * time.Millisecond
	// Room is made once free disk is within diskMargin of its limit, which leaves
	// the time to give files back while publishers go on.
	diskMargin = 256 << 20
)

// Options configure a monitor.
type Options struct {
	// MemoryLimit and DiskFreeLimit are in bytes, and hold until SetLimits.
	MemoryLimit, DiskFreeLimit int64
	// FreeDisk measures the data directory's filesystem.
	FreeDisk func() (uint64, error)
	// MakeRoom, if not nil, gives up what is worth less than a publisher's message, to free
	// so much disk. It returns true while some is on its way back.
	MakeRoom func(bytes int64) bool
	Logger   *slog.Logger
}

// Status is the monitor's latest reading.
type Status struct {
	Memory, Disk            bool // the alarms
	MemoryUsed, MemoryLimit int64
	DiskFree, DiskFreeLimit int64
}

// Monitor raises and clears the alarms.
type Monitor struct {
	status    atomic.Pointer[Status]
	elsewhere atomic.Pointer[string] // the reason of another node of the cluster
	sweeper   sweeper

	// checking orders the readings, and guards the two fields after it.
	checking  sync.Mutex
	options   Options
	collected time.Time

	mu        sync.Mutex
	listeners []func()
}

// TotalMemory returns the memory that the process may use: its cgroup's limit
// or the machine's, whichever is lower.
func TotalMemory() (int64, error) {
	total, err := memlimit.FromSystem()
	if limit, cgroupErr := memlimit.FromCgroup(); cgroupErr == nil && (err != nil || limit < total) {
		total, err = limit, nil
	}
	return int64(total), err
}

// New returns a monitor that has taken its first reading.
func New(options Options) *Monitor {
	m := &Monitor{options: options}
	m.status.Store(&Status{DiskFree: options.DiskFreeLimit})
	m.check()
	return m
}

// Run takes readings until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	defer m.sweeper.tighten(false) // the next monitor starts from the usual room
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-timer.C:
			m.sweeper.look(now)
			timer.Reset(m.check().nextCheck())
		}
	}
}

// SetLimits returns when the alarms are raised or cleared by the new limits.
func (m *Monitor) SetLimits(memory, diskFree int64) {
	m.checking.Lock()
	m.options.MemoryLimit, m.options.DiskFreeLimit = memory, diskFree
	m.checking.Unlock()
	m.check()
}

// Status returns the latest reading.
func (m *Monitor) Status() Status { return *m.status.Load() }

// Reason returns why publishers are blocked, or "" if they are not.
func (m *Monitor) Reason() string {
	if reason := m.OwnReason(); reason != "" {
		return reason
	}
	if reason := m.elsewhere.Load(); reason != nil {
		return *reason
	}
	return ""
}

// SetElsewhere blocks publishers for another node's reason, or no longer if
// that is "". Any publish may end up on that node.
func (m *Monitor) SetElsewhere(reason string) {
	if old := m.elsewhere.Swap(&reason); old == nil || *old != reason {
		m.announce()
	}
}

// OwnReason is Reason for this process alone.
func (m *Monitor) OwnReason() string {
	switch s := m.status.Load(); {
	case s.Memory && s.Disk:
		return "low on disk & memory"
	case s.Memory:
		return "low on memory"
	case s.Disk:
		return "low on disk"
	}
	return ""
}

// OnChange has f called, on any goroutine, whenever an alarm is raised or cleared.
func (m *Monitor) OnChange(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listeners = append(m.listeners, f)
}

func (m *Monitor) check() *Status {
	m.checking.Lock()
	defer m.checking.Unlock()
	old, o := m.status.Load(), &m.options
	s := &Status{MemoryLimit: o.MemoryLimit, DiskFreeLimit: o.DiskFreeLimit, DiskFree: old.DiskFree, Disk: old.Disk}

	memoryMark, diskMark := o.MemoryLimit, o.DiskFreeLimit
	// The margin is against flapping around one limit. A new limit is taken at its word.
	if old.Memory && old.MemoryLimit == o.MemoryLimit {
		memoryMark -= memoryMark / 10
	}
	if old.Disk && old.DiskFreeLimit == o.DiskFreeLimit {
		diskMark += diskMark / 10
	}
	s.MemoryUsed = memoryUsed()
	// A limit of 0 is how an operator blocks publishers, and no collection can meet it.
	if memoryMark > 0 && s.MemoryUsed > memoryMark && time.Since(m.collected) > collectEvery {
		debug.FreeOSMemory()
		s.MemoryUsed, m.collected = memoryUsed(), time.Now()
	}
	s.Memory = s.MemoryUsed > memoryMark
	// If the disk cannot be measured, the last reading stands; a write that
	// fails is caught by the store.
	if free, err := o.FreeDisk(); err == nil {
		s.DiskFree = int64(free)
		isRoomComing := o.MakeRoom != nil && s.DiskFree-diskMargin < diskMark && o.MakeRoom(diskMark-s.DiskFree+diskMargin+diskMargin/4)
		// Half of the limit may be used up in the wait for that room, but an alarm clears only when it is there.
		if isRoomComing && !old.Disk {
			diskMark /= 2
		}
		s.Disk = s.DiskFree < diskMark
	}
	m.status.Store(s)

	m.logChange("memory", old.Memory, s.Memory, "used", s.MemoryUsed, "limit", s.MemoryLimit)
	m.logChange("disk", old.Disk, s.Disk, "free", s.DiskFree, "limit", s.DiskFreeLimit)
	if s.Memory != old.Memory || s.Disk != old.Disk {
		m.announce()
	}
	return s
}

func (m *Monitor) announce() {
	m.mu.Lock()
	listeners := m.listeners
	m.mu.Unlock()
	for _, f := range listeners {
		f()
	}
}

func (m *Monitor) logChange(resource string, was, is bool, figures ...any) {
	log := m.options.Logger.With("resource", resource)
	if is && !was {
		log.Warn("Alarm raised: publishers are blocked", figures...)
	} else if was && !is {
		log.Info("Alarm cleared", figures...)
	}
}

func (s *Status) nextCheck() time.Duration {
	if s.Memory || s.Disk {
		return maxInterval / 10
	}
	seconds := min(float64(s.MemoryLimit-s.MemoryUsed)/fastestMemory, float64(s.DiskFree-s.DiskFreeLimit)/fastestDisk, maxInterval.Seconds())
	return max(time.Duration(seconds*float64(time.Second)), minInterval)
}

// memoryUsed is what the Go runtime holds of the system's memory.
func memoryUsed() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
