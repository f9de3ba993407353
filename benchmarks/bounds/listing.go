//go:build linux

package main

import (
	"bytes"
	"fmt"
	"strconv"
	"time"
)

// listQueues times the whole command, from the start of its process to its end.
func (t *trial) listQueues() error {
	l := layout{queues: t.scaled(10_000)}
	if err := t.declareByImport(l); err != nil {
		return err
	}
	if err := t.sleep(idleAfter); err != nil {
		return err
	}
	const runs = 11
	var times []time.Duration
	var clientCPU time.Duration
	brokerCPU, err := t.cpuDuring(func() error {
		for range runs {
			cmd := t.ctl("list_queues", "--silent")
			began := time.Now()
			listed, err := cmd.Output()
			if err != nil {
				return fmt.Errorf("list_queues: %w", err)
			}
			times = append(times, time.Since(began))
			clientCPU += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			if lines := bytes.Count(listed, []byte("\n")); lines != l.queues {
				return fmt.Errorf("list_queues printed %d lines for %d queues", lines, l.queues)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	t.timeAtMost("`list_queues` over "+formatCount(l.queues)+" queues, the median of "+strconv.Itoa(runs), median(times), 100*time.Millisecond)
	t.noteTime("The broker's CPU time for one", brokerCPU[0]/runs)
	t.noteTime("The command's CPU time for one", clientCPU/runs)
	return nil
}
