package mgmt

import "syscall"

// nodeActivity is what changes on a node from moment to moment. Goroutines stand for Erlang's processes.
type nodeActivity struct {
	RunQueue int64 `json:"run_queue"`

	MemoryUsedDetails  details `json:"mem_used_details"`
	DiskFreeDetails    details `json:"disk_free_details"`
	DescriptorsDetails details `json:"fd_used_details"`
	SocketsDetails     details `json:"sockets_used_details"`

	Goroutines             int64   `json:"proc_used"`
	GoroutinesDetails      details `json:"proc_used_details"`
	Collections            int64   `json:"gc_num"`
	CollectionsDetails     details `json:"gc_num_details"`
	Reclaimed              int64   `json:"gc_bytes_reclaimed"`
	ReclaimedDetails       details `json:"gc_bytes_reclaimed_details"`
	ContextSwitches        int64   `json:"context_switches"`
	ContextSwitchesDetails details `json:"context_switches_details"`
	Written                int64   `json:"io_write_bytes"`
	WrittenDetails         details `json:"io_write_bytes_details"`
	Syncs                  int64   `json:"io_sync_count"`
	SyncsDetails           details `json:"io_sync_count_details"`

	ConnectionsCreated        int64   `json:"connection_created"`
	ConnectionsCreatedDetails details `json:"connection_created_details"`
	ConnectionsClosed         int64   `json:"connection_closed"`
	ConnectionsClosedDetails  details `json:"connection_closed_details"`
	ChannelsCreated           int64   `json:"channel_created"`
	ChannelsCreatedDetails    details `json:"channel_created_details"`
	ChannelsClosed            int64   `json:"channel_closed"`
	ChannelsClosedDetails     details `json:"channel_closed_details"`
	QueuesDeclared            int64   `json:"queue_declared"`
	QueuesDeclaredDetails     details `json:"queue_declared_details"`
	QueuesCreated             int64   `json:"queue_created"`
	QueuesCreatedDetails      details `json:"queue_created_details"`
	QueuesDeleted             int64   `json:"queue_deleted"`
	QueuesDeletedDetails      details `json:"queue_deleted_details"`
}

var processCountNames = []string{
	"mem_used", "disk_free", "fd_used", "sockets_used", "io_write_bytes", "io_sync_count", "context_switches",
	"proc_used", "gc_num", "gc_bytes_reclaimed", "run_queue",
}

func (a *API) processCounts() counts {
	resources := a.resources()
	sockets, _ := a.Sessions.Open()
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail for oneself
	runtime := readRuntime("/sched/goroutines:goroutines", "/gc/cycles/total:gc-cycles", "/gc/heap/frees:bytes", "/sched/goroutines/runnable:goroutines")
	return counts{
		resources.MemoryUsed, resources.DiskFree, int64(resources.Descriptors), sockets,
		a.Broker.Store().Stats().WrittenBytes, int64(a.Commits.Syncs.Load()), int64(usage.Nvcsw + usage.Nivcsw), //nolint:unconvert // they have 32 bits on some systems
		runtime[0], runtime[1], runtime[2], runtime[3],
	}
}

func viewActivity(process, churn counters) *nodeActivity {
	var v nodeActivity
	v.RunQueue, _ = process.named("run_queue")
	_, v.MemoryUsedDetails = process.named("mem_used")
	_, v.DiskFreeDetails = process.named("disk_free")
	_, v.DescriptorsDetails = process.named("fd_used")
	_, v.SocketsDetails = process.named("sockets_used")
	v.Goroutines, v.GoroutinesDetails = process.named("proc_used")
	v.Collections, v.CollectionsDetails = process.named("gc_num")
	v.Reclaimed, v.ReclaimedDetails = process.named("gc_bytes_reclaimed")
	v.ContextSwitches, v.ContextSwitchesDetails = process.named("context_switches")
	v.Written, v.WrittenDetails = process.named("io_write_bytes")
	v.Syncs, v.SyncsDetails = process.named("io_sync_count")
	v.ConnectionsCreated, v.ConnectionsCreatedDetails = churn.named("connection_created")
	v.ConnectionsClosed, v.ConnectionsClosedDetails = churn.named("connection_closed")
	v.ChannelsCreated, v.ChannelsCreatedDetails = churn.named("channel_created")
	v.ChannelsClosed, v.ChannelsClosedDetails = churn.named("channel_closed")
	v.QueuesDeclared, v.QueuesDeclaredDetails = churn.named("queue_declared")
	v.QueuesCreated, v.QueuesCreatedDetails = churn.named("queue_created")
	v.QueuesDeleted, v.QueuesDeletedDetails = churn.named("queue_deleted")
	return &v
}
