package telemetry

import (
	"os"
	"runtime"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/version"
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

// writeIdentity writes what dashboards join every other series with.
func (s *scrape) writeIdentity(endpoint string) {
	identity := []string{"rabbitmq_node", s.Config.NodeName, "rabbitmq_cluster", s.ClusterName, "rabbitmq_endpoint", endpoint}
	if s.Cluster != nil {
		identity = append(identity, "rabbitmq_cluster_permanent_id", s.Cluster.ID())
	}
	s.begin("rabbitmq_identity_info", s.untypedKind, "The names of the node and its cluster.")
	s.sample(labels(identity...), 1)
	s.begin("rabbitmq_build_info", s.untypedKind, "The running release, and the one of RabbitMQ that it follows.")
	s.sample(labels("product_name", version.Product, "product_version", version.Version, "rabbitmq_version", version.RabbitMQ), 1)
}

func (s *scrape) writeNodeUse() {
	open, _ := Descriptors()
	status := s.Alarms.Status()
	single(s, s.prefix+"process_open_fds", open, "Open file descriptors.")
	single(s, s.prefix+"process_resident_memory_bytes", status.MemoryUsed, "Memory in use, as the memory alarm measures it.")
	single(s, s.prefix+"disk_space_available_bytes", status.DiskFree, "Free space on the data directory's filesystem.")
}

func (s *scrape) writeNodeLimits() {
	_, limit := Descriptors()
	status := s.Alarms.Status()
	single(s, s.prefix+"process_max_fds", limit, "Limit on open file descriptors.")
	single(s, s.prefix+"resident_memory_limit_bytes", status.MemoryLimit, "Memory use that raises the alarm.")
	single(s, s.prefix+"disk_space_available_limit_bytes", status.DiskFreeLimit, "Free space that raises the alarm.")
	// Dashboards and alerts know a node's uptime by this name, and list the nodes by it.
	single(s, s.prefix+"erlang_uptime_seconds", s.uptime(), "Time since the data directory was opened.")
}

func (s *scrape) uptime() float64 { return time.Since(s.Started).Round(time.Millisecond).Seconds() }

func (s *scrape) writeAlarms() {
	status := s.Alarms.Status()
	s.begin("rabbitmq_alarms_memory_used_watermark", s.untypedKind, "1 while the memory alarm blocks publishers.")
	s.sample("", float64(oneIf(status.Memory)))
	s.begin("rabbitmq_alarms_free_disk_space_watermark", s.untypedKind, "1 while the disk alarm blocks publishers.")
	s.sample("", float64(oneIf(status.Disk)))
}

func (s *scrape) writeChurn() {
	churn, c := &s.Sessions.Churn, &s.Broker.Counters
	single(s, s.prefix+"connections_opened_total", churn.ConnectionsOpened.Load(), "Connections opened.")
	single(s, s.prefix+"connections_closed_total", churn.ConnectionsClosed.Load(), "Connections closed.")
	single(s, s.prefix+"channels_opened_total", churn.ChannelsOpened.Load(), "Channels opened.")
	single(s, s.prefix+"channels_closed_total", churn.ChannelsClosed.Load(), "Channels closed.")
	single(s, s.prefix+"queues_declared_total", c.QueuesDeclared.Load(), "Declarations of queues by this node's clients.")
	single(s, s.prefix+"queues_created_total", c.QueuesCreated.Load(), "Those declarations that created a queue.")
	single(s, s.prefix+"queues_deleted_total", c.QueuesDeleted.Load(), "Queues deleted while this node served them.")
}

func (s *scrape) writeTotals() {
	connections, channels := s.Sessions.Open()
	consumers := 0
	for _, q := range s.served() {
		consumers += q.of.Consumers
	}
	single(s, "rabbitmq_connections", connections, "Open connections.")
	single(s, "stowmq_connections_limit", s.Sessions.MaxConnections(), "Limit on open connections.")
	single(s, "rabbitmq_channels", channels, "Open channels.")
	single(s, "rabbitmq_queues", len(s.served()), "Queues that this node serves.")
	s.unknownIf(s.missesQueues(), func() { single(s, "rabbitmq_consumers", consumers, "Consumers of those queues.") })
}

type loginReading struct{ succeeded, failed uint64 }

func (s *scrape) writeLogins() {
	read := func(protocol string, a *auth.Attempts) row[loginReading] {
		return row[loginReading]{labels("protocol", protocol), loginReading{a.Succeeded.Load(), a.Failed.Load()}}
	}
	rows := []row[loginReading]{read(amqpProtocol, &s.Broker.Logins.AMQP), read("http", &s.Broker.Logins.HTTP)}
	each(s, s.prefix+"auth_attempts_total", rows, func(r *loginReading) uint64 { return r.succeeded + r.failed }, "Attempts to log in.")
	each(s, s.prefix+"auth_attempts_succeeded_total", rows, func(r *loginReading) uint64 { return r.succeeded }, "Logins that were accepted.")
	each(s, s.prefix+"auth_attempts_failed_total", rows, func(r *loginReading) uint64 { return r.failed }, "Logins that were refused.")
}

// processStarted is near enough, and stays the same when the store is opened again.
var processStarted = time.Now()

func (s *scrape) writeProcess() {
	s.family("stowmq_build_info", "The running release.")
	s.sample(labels("version", version.Version), 1)
	single(s, "stowmq_uptime_seconds", s.uptime(), "Time since the data directory was opened.")
	single(s, "process_start_time_seconds", processStarted.Unix(), "When the process started.")
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail for oneself
	single(s, "process_cpu_seconds_total", time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds(), "CPU time used.")
	single(s, "go_goroutines", runtime.NumGoroutine(), "Goroutines.")
	// Unlike ReadMemStats, this does not stop the world.
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(heap)
	single(s, "go_memstats_heap_alloc_bytes", heap[0].Value.Uint64(), "Bytes in heap objects.")
	single(s, "go_gc_cycles_total", heap[1].Value.Uint64(), "Garbage collections.")
}
