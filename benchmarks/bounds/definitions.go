//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

// mostRestingCores is what a lone broker may use while nothing happens to its definitions.
const mostRestingCores = 0.02

func manyBindings(name, exchange string, key func(int) (string, string), declare declarer) scenario {
	return scenario{name: name, run: func(t *trial) error {
		l := layout{queues: t.scaled(1000), bindings: t.scaled(1_000_000), exchange: exchange, key: key}
		return t.measureLayout(l, declare, formatCount(l.bindings)+" bindings", 400*miB)
	}}
}

func veryManyQueues(name string, declare declarer) scenario {
	return scenario{name: name, run: func(t *trial) error {
		l := layout{queues: t.scaled(100_000)}
		return t.measureLayout(l, declare, formatCount(l.queues)+" durable queues", 300*miB)
	}}
}

// measureLayout measures a broker at rest with a layout, once it is declared and again after a crash.
func (t *trial) measureLayout(l layout, declare declarer, what string, most int64) error {
	if err := declare(t, l); err != nil {
		return err
	}
	if err := t.atRest(l, "with "+what, most); err != nil {
		return err
	}
	if _, err := t.restartCold(); err != nil {
		return err
	}
	used, err := t.cpuTime()
	if err != nil {
		return err
	}
	t.note("CPU time of a start from SIGKILL", fmt.Sprintf("%.1f s", used.Seconds()))
	return t.atRest(l, "after a start from SIGKILL", most)
}

func (t *trial) atRest(l layout, when string, most int64) error {
	if err := t.reachLast(l); err != nil {
		return err
	}
	if err := t.awaitSweep(); err != nil {
		return err
	}
	// The broker samples the rates of 100,000 queues every 20 s, so at full scale the window includes that work.
	cores, err := t.coresDuring(max(t.lasting(20*time.Second), 10*time.Second))
	if err != nil {
		return err
	}
	t.bytesAtMost("Memory "+when, t.memory.Load(), most)
	t.note("Peak memory until then", formatBytes(t.takePeak()))
	t.add("Idle CPU "+when, formatCores(cores[0]), "< "+formatCores(mostRestingCores), cores[0] < mostRestingCores)
	return nil
}

// reachLast proves that a layout is there, with a message through its last binding or to its last queue.
func (t *trial) reachLast(l layout) error {
	defer t.hangUp()
	queue := queueName(l.queues - 1)
	key := queue
	if l.bindings > 0 {
		queue = l.binding(l.bindings - 1).Queue
		_, key = l.key(l.bindings - 1)
	}
	c, err := t.dial(&amqp.QueuePurge{Queue: queue})
	if err != nil {
		return err
	}
	if err := confirmed(c, rawclient.Load{Exchange: l.exchange, Keys: []string{key}, Count: 1, Size: smallBody, Window: 1}); err != nil {
		return err
	}
	depth, err := c.Depth(queue)
	if err == nil && depth != 1 {
		return fmt.Errorf("%s has %d messages after one was published with the key %s", queue, depth, key)
	}
	return err
}
