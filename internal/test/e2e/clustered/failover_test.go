package clustered

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// busyPipeline returns one that a node leads, with clients at work on every node.
func (c *cluster) busyPipeline(leader int) *pipeline {
	c.awaitLatestLevel()
	p := c.newPipeline(leader)
	p.attach(0, 1, 2)
	p.run()
	return p
}

// timeOutage makes a node fail, and waits until the clients of the others are served again.
func (c *cluster) timeOutage(how string, node int, fail func(), pipelines ...*pipeline) {
	c.t.Helper()
	began := time.Now()
	fail()
	failed := time.Now()
	for _, p := range pipelines {
		p.awaitService(failed, others(node)...)
	}
	c.t.Logf("%s %s: service was back after %v", nodeName(node), how, time.Since(began).Round(time.Millisecond))
}

// The earlier pipelines stay under load, so each round needs the node that the last one restarted.
func TestKillEachLeaderInTurn(t *testing.T) {
	c := startCluster(t)
	var pipelines []*pipeline
	for victim := range size {
		pipelines = append(pipelines, c.busyPipeline(victim))
		c.timeOutage("killed", victim, c.nodes[victim].Kill, pipelines...)
		for _, p := range pipelines {
			p.abandon(victim)
			p.run()
		}
		c.start(victim)
		for _, p := range pipelines {
			p.attach(victim)
			p.awaitService(time.Now(), 0, 1, 2)
		}
	}
	for _, p := range pipelines {
		p.stop()
	}
	for _, p := range pipelines {
		p.finish()
	}
}

func TestPartitionEachLeaderInTurn(t *testing.T) {
	c := startCluster(t)
	for victim := range size {
		p, stranded := c.busyPipeline(victim), c.dial(victim)
		stranded.DurableQueue(nodeName(victim), quorum)
		stranded.Send("", nodeName(victim), "before")
		var cut time.Time
		answer := make(chan bool, 1)
		c.timeOutage("partitioned", victim, func() {
			c.isolate(victim)
			cut = time.Now()
			confirmation, err := stranded.PublishWithDeferredConfirm("", nodeName(victim), false, false, amqptest.Persistent("in a minority"))
			require.NoError(t, err)
			go func() { answer <- confirmation.Wait() }()
		}, p)
		// One round outlasts the wait for a majority. In the others the deposed leader sends the publish on.
		isLong := victim == 0
		if isLong {
			p.excuse(victim)
			require.False(t, amqptest.Next(t, answer), "a minority has confirmed a publish")
			require.False(t, stranded.IsClosed(), "the publish must be nacked, on a channel that stays open")
		}
		c.dial(others(victim)[0]).Send("", nodeName(victim), "in the majority")
		p.locked(func() { require.False(t, p.hasConfirmed(victim, cut), "a minority has confirmed a publish") })
		require.Empty(t, answer, "a minority has answered early")

		c.heal(victim)
		p.awaitService(time.Now(), 0, 1, 2)
		stored := []string{"before", "in the majority"}
		if !isLong {
			require.True(t, amqptest.Next(t, answer))
			stored = append(stored, "in a minority")
		}
		stranded.Expect(nodeName(victim), stored...)
		p.finish()
	}
}

// A leader that wakes from a pause believes that it still leads.
func TestPauseTheLeader(t *testing.T) {
	c := startCluster(t)
	p := c.busyPipeline(1)
	c.timeOutage("paused", 1, func() { c.nodes[1].Signal(syscall.SIGSTOP) }, p)
	c.nodes[1].Signal(syscall.SIGCONT)
	p.awaitService(time.Now(), 0, 1, 2)
	p.finish()
}

func TestKillAllNodes(t *testing.T) {
	c := startCluster(t)
	p := c.busyPipeline(0)
	for _, n := range c.nodes {
		n.Signal(syscall.SIGKILL)
	}
	for node, n := range c.nodes {
		n.Wait()
		p.abandon(node)
	}

	// The two followers must have all that their leader confirmed.
	began := time.Now()
	c.start(2, 1)
	p.attach(1, 2)
	p.awaitService(began, 1, 2)
	t.Logf("all killed: service was back %v after two were started", time.Since(began).Round(time.Millisecond))
	c.start(0)
	p.attach(0)
	p.run()
	p.finish()
}

func TestFailedTransactionKeepsWhatItAcked(t *testing.T) {
	c := startCluster(t)
	worker := c.dial(0)
	c.dial(2).DurableQueue("invoices", nil)
	c.dial(1).Send("", worker.DurableQueue("orders", quorum), "first", "second")
	worker.Must(worker.Tx())
	process := func() error {
		d := worker.Take("orders")
		worker.Must(d.Ack(false))
		worker.Post("", "invoices", string(d.Body))
		return worker.TxCommit()
	}
	worker.Must(process())
	c.nodes[2].Kill()
	require.ErrorContains(t, process(), "partial tx completion")
	c.dial(1).Expect("orders", "second")
	c.start(2)
	c.dial(1).Expect("invoices", "first")
}
