//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

const (
	priorityCount = 255
	// mostGrowth is how much more CPU ten times the messages may cost: ten times, and a fifth for noise.
	mostGrowth = 12
)

// priorities compares the drain of a backlog with that of a tenth of it.
func priorities(name string, count, size int) scenario {
	return scenario{name: name, run: func(t *trial) error {
		most := t.scaled(count)
		// The short drain is the noisy one, so it is the median of three.
		shorts := make([]time.Duration, 3)
		for i := range shorts {
			var err error
			shorts[i], err = t.drainPriorities(fmt.Sprint("small-", i), most/10, size)
			if err != nil {
				return err
			}
		}
		small := median(shorts)
		large, err := t.drainPriorities("large", most, size)
		if err != nil {
			return err
		}
		t.noteTime(fmt.Sprintf("CPU for a cold drain of %s messages of %s B", formatCount(most/10), formatCount(size)), small)
		t.noteTime("CPU for one of "+formatCount(most), large)
		growth := large.Seconds() / small.Seconds()
		t.add("CPU for ten times the messages", fmt.Sprintf("%.1f×", growth), fmt.Sprintf("≤ %d×", mostGrowth), growth <= mostGrowth)
		t.note("Peak memory", formatBytes(t.takePeak()))
		return nil
	}}
}

// drainPriorities returns the broker's CPU time for a cold drain of messages whose priorities take turns.
func (t *trial) drainPriorities(queue string, count, size int) (time.Duration, error) {
	declare := durableWith(queue, "x-max-priority", amqp.Int32(priorityCount))
	c, err := t.dial(declare)
	if err != nil {
		return 0, err
	}
	if err := confirmed(c, rawclient.Load{Keys: []string{queue}, Count: count, Size: size, Priorities: priorityCount, Window: window}); err != nil {
		return 0, err
	}
	if _, err := t.restartCold(); err != nil {
		return 0, err
	}
	if err := t.sleep(idleAfter); err != nil {
		return 0, err
	}
	// The start has read the newest segment, which holds all of a short backlog and little of a long one.
	if err := t.dropPageCache(); err != nil {
		return 0, err
	}
	used, err := t.cpuDuring(func() error {
		c, err := t.subscribe(queue, prefetch, true)
		if err != nil {
			return err
		}
		return c.Consume(count, nil)
	})
	if err != nil {
		return 0, err
	}
	return used[0], nil
}
