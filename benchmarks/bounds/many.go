//go:build linux

package main

import (
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/faults/rawclient"
)

// settle is how long a broker is left alone before it counts as idle.
const settle = 3 * time.Second

func (t *trial) idleMemory(what string, most int64) error {
	if err := t.sleep(settle); err != nil {
		return err
	}
	t.bytesAtMost(what, t.memory.Load(), most)
	return nil
}

func (t *trial) manyQueues() error {
	queues := t.scaled(10_000)
	name := func(i int) string { return "queue-" + strconv.Itoa(i) }
	err := t.share(workers, queues, func(c *rawclient.Conn, i int) error {
		return c.Do(durable(name(i)), &amqp.QueueBind{Queue: name(i), Exchange: "amq.fanout"})
	})
	if err != nil {
		return err
	}
	if err := t.idleMemory("Memory with "+formatCount(queues)+" idle durable queues", mostMemory); err != nil {
		return err
	}

	const bodies = 10
	before, err := t.disk()
	if err != nil {
		return err
	}
	if _, err := t.fill(rawclient.Load{Exchange: "amq.fanout", Keys: []string{name(0)}, Count: bodies, Size: miB}); err != nil {
		return err
	}
	after, err := t.disk()
	if err != nil {
		return err
	}
	t.bytesAtMost("Directory growth for ten 1 MiB bodies, fanned out to all", after-before, 2*bodies*miB)
	if _, err := t.crash(name(queues - 1)); err != nil {
		return err
	}
	return t.idleMemory("Memory after that start", mostMemory)
}

func (t *trial) manyConnections() error {
	connections := t.scaled(10_000)
	// The workers have a connection each already.
	err := t.share(workers, max(connections-workers, 0), func(*rawclient.Conn, int) error {
		_, err := t.dial()
		return err
	})
	if err != nil {
		return err
	}
	if err := t.idleMemory("Memory with "+formatCount(connections)+" idle connections, one channel each", 200*miB); err != nil {
		return err
	}
	return t.probeDuring("beside them", t.rest)
}

// rest is a step that does nothing.
func (t *trial) rest() error { return t.sleep(50 * time.Millisecond) }
