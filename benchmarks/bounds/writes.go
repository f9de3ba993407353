//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/stowmq/stowmq/loadgen"
)

// mostWritten is the bytes that three nodes may write for each byte of a body.
const mostWritten = 3.5

// replicatedWrites measures what a cluster writes for orders that are consumed
// as they come, and for a backlog of them.
func (t *trial) replicatedWrites() error {
	flowing := loadgen.DefaultWorkload()
	flowing.Publishers, flowing.Queues, flowing.Size, flowing.ConfirmWindow, flowing.Quorum = 4, 4, kiB, 256, true
	flowing.Warmup, flowing.Duration = 0, t.lasting(10*time.Second)
	backlog := flowing
	backlog.Backlog = t.scaled(1_000_000)
	for _, load := range []struct {
		what     string
		workload loadgen.Workload
	}{{"orders", flowing}, {"a backlog of orders, filled and drained", backlog}} {
		before, err := t.written()
		if err != nil {
			return err
		}
		result, err := t.load(load.workload)
		if err != nil {
			return err
		}
		after, err := t.written()
		if err != nil {
			return err
		}
		each := float64(after-before) / float64(result.Counts.Confirmed*kiB)
		t.add("Bytes written by three nodes for each byte of "+load.what, fmt.Sprintf("%.2f", each), fmt.Sprint("≤ ", mostWritten), each <= mostWritten)
	}
	return nil
}

// written returns the bytes that the nodes have sent to the disk, by the kernel's count.
func (t *trial) written() (total uint64, err error) {
	for _, b := range t.nodes {
		counters, err := (&process.Process{Pid: int32(b.cmd.Process.Pid)}).IOCountersWithContext(t.ctx)
		if err != nil {
			return 0, err
		}
		total += counters.DiskWriteBytes
	}
	return total, nil
}
