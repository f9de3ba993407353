//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

func (t *trial) manyQueues() error {
	queues := t.scaled(10_000)
	err := t.share(workers, queues, func(c *rawclient.Conn, i int) error {
		return c.Do(durable(queueName(i)), &amqp.QueueBind{Queue: queueName(i), Exchange: "amq.fanout"})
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
	if _, err := t.fill(rawclient.Load{Exchange: "amq.fanout", Keys: []string{queueName(0)}, Count: bodies, Size: miB}); err != nil {
		return err
	}
	after, err := t.disk()
	if err != nil {
		return err
	}
	t.bytesAtMost("Directory growth for ten 1 MiB bodies, fanned out to all", after-before, 2*bodies*miB)
	if _, err := t.crash(queueName(queues - 1)); err != nil {
		return err
	}
	return t.idleMemory("Memory after that start", mostMemory)
}

// mostIdleCores is what a node may use while its quorum queues are idle.
const mostIdleCores = 0.05

func (t *trial) idleQuorumQueues() error {
	queues := t.scaled(1000)
	err := t.share(workers, queues, func(c *rawclient.Conn, i int) error {
		declare := durableWith(queueName(i), "x-queue-type", amqp.String("quorum"))
		return c.Do(declare, &amqp.QueueBind{Queue: declare.Queue, Exchange: "amq.fanout"})
	})
	if err != nil {
		return err
	}
	// The confirm proves that every queue has a leader and a majority.
	c, err := t.dial()
	if err != nil {
		return err
	}
	if err := confirmed(c, rawclient.Load{Exchange: "amq.fanout", Keys: []string{""}, Count: 1, Size: smallBody}); err != nil {
		return err
	}
	t.hangUp()
	if err := t.sleep(idleAfter); err != nil {
		return err
	}
	cores, err := t.coresDuring(t.lasting(10 * time.Second))
	for i, used := range cores {
		what := fmt.Sprintf("of node %d of %d with %s idle quorum queues", i+1, len(cores), formatCount(queues))
		t.add("CPU "+what, formatCores(used), "< "+formatCores(mostIdleCores), used < mostIdleCores)
		t.note("Memory "+what, formatBytes(t.nodes[i].memory.Load()))
	}
	return err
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
