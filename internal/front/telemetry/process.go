package telemetry

import (
	"os"
	"runtime"
	"runtime/metrics"
	"syscall"
	"time"
)

// Descriptors returns how many files and sockets the process has open, and how
// many it may have. Either is 0 if the system does not tell.
func Descriptors() (open, limit uint64) {
	var rlimit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &rlimit)
	// Linux gives the number as the directory's size since 6.2, which spares a long listing.
	if info, err := os.Stat("/proc/self/fd"); err == nil && info.Size() > 0 {
		return uint64(info.Size()), rlimit.Cur
	}
	entries, _ := os.ReadDir("/dev/fd")
	return uint64(len(entries)), rlimit.Cur
}

func (s Sources) writeProcess(p *page) {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail for oneself
	single(p, "process_cpu_seconds_total", time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds(), "CPU time used.")
	single(p, "stowmq_uptime_seconds", time.Since(s.Started).Seconds(), "Time since the data directory was opened.")
	open, limit := Descriptors()
	single(p, "rabbitmq_process_open_fds", open, "Open file descriptors.")
	single(p, "rabbitmq_process_max_fds", limit, "Limit on open file descriptors.")
	single(p, "go_goroutines", runtime.NumGoroutine(), "Goroutines.")
	// Unlike ReadMemStats, this does not stop the world.
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(heap)
	single(p, "go_memstats_heap_alloc_bytes", heap[0].Value.Uint64(), "Bytes in heap objects.")
	single(p, "go_gc_cycles_total", heap[1].Value.Uint64(), "Garbage collections.")

	status := s.Alarms.Status()
	single(p, "rabbitmq_process_resident_memory_bytes", status.MemoryUsed, "Memory in use, as the memory alarm measures it.")
	single(p, "rabbitmq_resident_memory_limit_bytes", status.MemoryLimit, "Memory use that raises the alarm.")
	single(p, "rabbitmq_disk_space_available_bytes", status.DiskFree, "Free space on the data directory's filesystem.")
	single(p, "rabbitmq_disk_space_available_limit_bytes", status.DiskFreeLimit, "Free space that raises the alarm.")
	single(p, "rabbitmq_alarms_memory_used_watermark", oneIf(status.Memory), "1 while the memory alarm blocks publishers.")
	single(p, "rabbitmq_alarms_free_disk_space_watermark", oneIf(status.Disk), "1 while the disk alarm blocks publishers.")
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
