package telemetry

import "bufio"

// memoryFamilies are the parts of RabbitMQ's breakdown that StowMQ measures.
var memoryFamilies = []struct{ part, name, help string }{
	{"queue_procs", "classic_queue_erlang_process", "Estimated bookkeeping of the classic queues that this node serves."},
	{"quorum_queue_procs", "quorum_queue_erlang_process", "Estimated bookkeeping of the quorum queues that this node serves."},
	{"binary", "binary_heap", "The block cache, which holds the messages that are in memory."},
	{"other_proc", "other_erlang_process", "The stacks of goroutines."},
	{"other_system", "other_system", "All other memory in use."},
	{"allocated_unused", "runtime_allocated_unused", "Heap that the runtime holds and does not use."},
	{"reserved_unallocated", "runtime_reserved_unallocated", "Resident memory beyond what the runtime has allocated."},
}

// WriteMemory writes RabbitMQ's memory-breakdown page. parts has bytes by the names of the HTTP API.
func (sources Sources) WriteMemory(out *bufio.Writer, parts map[string]int64) {
	s := sources.newScrape(out, false)
	for _, f := range memoryFamilies {
		single(s, "rabbitmq_memory_"+f.name+"_bytes", parts[f.part], f.help)
	}
	s.writeIdentity("memory-breakdown")
}
