package mgmt

import (
	"fmt"
	"maps"
	"math"
	"os"
	"runtime/metrics"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// unmeasuredMemory are the parts of RabbitMQ's breakdown that are Erlang's, or that lie
// in other_system here. They are served as 0, since clients refuse a breakdown without them.
var unmeasuredMemory = []string{
	"atom", "code", "connection_channels", "connection_other", "connection_readers", "connection_writers",
	"metadata_store", "metadata_store_ets", "metrics", "mgmt_db", "mnesia", "msg_index", "other_ets", "plugins", "quorum_ets",
	"quorum_queue_dlx_procs", "stream_queue_coordinator_procs", "stream_queue_replica_reader_procs",
}

// memoryUse is a node's memory in bytes, under RabbitMQ's names. No byte is in two parts.
type memoryUse struct {
	Parts map[string]int64
	Total memoryTotals
}

type memoryTotals struct {
	// InUse is the part of Allocated that holds something.
	InUse     int64 `json:"erlang"`
	Allocated int64 `json:"allocated"`
	Resident  int64 `json:"rss"`
}

// memoryStrategy names the total that the memory alarm watches.
const memoryStrategy = "allocated"

func (a *API) memoryUse(struct{}) memoryUse {
	classes := readRuntime("/memory/classes/total:bytes", "/memory/classes/heap/released:bytes",
		"/memory/classes/heap/free:bytes", "/memory/classes/heap/unused:bytes", "/memory/classes/heap/stacks:bytes")
	allocated, unused, stacks := classes[0]-classes[1], classes[2]+classes[3], classes[4]
	total := memoryTotals{InUse: allocated - unused, Allocated: allocated, Resident: residentMemory(allocated)}

	parts := map[string]int64{"binary": a.Broker.Store().Stats().CacheBytes, "other_proc": stacks, "queue_procs": 0, "quorum_queue_procs": 0, "stream_queue_procs": 0}
	for def := range a.Broker.State().Queues() {
		q := a.Broker.QueueByID(def.ID)
		if q == nil || q.Server() == nil {
			continue
		}
		part := "queue_procs"
		switch def.Type {
		case policy.Stream:
			part = "stream_queue_procs"
		case policy.Quorum:
			part = "quorum_queue_procs"
		}
		parts[part] += q.Stats().Memory + q.Deduplication().Memory
	}
	rest := total.InUse
	for _, bytes := range parts {
		rest -= bytes
	}
	parts["other_system"], parts["allocated_unused"], parts["reserved_unallocated"] = max(rest, 0), unused, max(total.Resident-allocated, 0)
	for _, name := range unmeasuredMemory {
		parts[name] = 0
	}
	return memoryUse{parts, total}
}

// readRuntime returns some of the runtime's whole numbers. Unlike ReadMemStats, it does not stop the world.
func readRuntime(names ...string) []int64 {
	samples, values := make([]metrics.Sample, len(names)), make([]int64, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for i, sample := range samples {
		values[i] = int64(sample.Value.Uint64())
	}
	return values
}

// residentMemory returns otherwise on a system without Linux's /proc.
func residentMemory(otherwise int64) int64 {
	var size, pages int64
	text, _ := os.ReadFile("/proc/self/statm") // nothing does not scan
	if _, err := fmt.Sscan(string(text), &size, &pages); err != nil {
		return otherwise
	}
	return pages * int64(os.Getpagesize())
}

// inBytes has members of three types, as RabbitMQ's has.
func (m memoryUse) inBytes() map[string]any {
	view := map[string]any{"strategy": memoryStrategy, "total": m.Total}
	for name, bytes := range m.Parts {
		view[name] = bytes
	}
	return view
}

// inPercent shows a part that is not empty as at least 1.
func (m memoryUse) inPercent() map[string]int64 {
	view, whole := maps.Clone(m.Parts), max(m.Total.Allocated, m.Total.Resident)
	for name, bytes := range view {
		view[name] = max(int64(math.Round(100*float64(bytes)/float64(whole))), min(bytes, 1))
	}
	view["total"] = 100
	return view
}

// viewMemory gives RabbitMQ's word for a node that does not answer.
func viewMemory[V any](c *call, view func(memoryUse) V) any {
	use, err := memoryService.ask(c, c.params["node"], struct{}{})
	if err != nil {
		return "not_available"
	}
	return view(use)
}

func showMemory[V any](c *call, view func(memoryUse) V) error {
	if err := c.checkNode(); err != nil {
		return err
	}
	return c.show(map[string]any{"memory": viewMemory(c, view)})
}

func getMemory(c *call) error { return showMemory(c, memoryUse.inBytes) }

func getRelativeMemory(c *call) error { return showMemory(c, memoryUse.inPercent) }

// getTableMemory answers as RabbitMQ does when none of Erlang's tables matches.
func getTableMemory(c *call) error {
	if err := c.checkNode(); err != nil {
		return err
	}
	return c.show(map[string]string{"ets_tables_memory": "no_tables"})
}
