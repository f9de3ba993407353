package clustered

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/test/linked"
)

// runsLink tells whether a node's last word on the link is that it runs.
func (c *cluster) runsLink(node int) bool {
	log := c.nodes[node].Log()
	return strings.LastIndex(log, "Link is running") > max(strings.LastIndex(log, "Link has"), strings.LastIndex(log, "Server startup complete"))
}

func (c *cluster) awaitLink(among ...int) (node int) {
	c.t.Helper()
	require.True(c.t, amqptest.Eventually(func() bool {
		for _, node = range among {
			if c.runsLink(node) {
				return true
			}
		}
		return false
	}), "no node runs the link")
	return node
}

// The source is another broker, which would go on serving a node that has lost its cluster.
func TestShovelRunsOnOneNodeThroughAKillAndAPartition(t *testing.T) {
	t.Parallel()
	const prefetch = 20
	c, source := startCluster(t), proc.Start(t, proc.Options{})
	watcher := amqptest.Dial(t, source.URL)
	watcher.DurableQueue("in", nil)
	c.dial(0).DurableQueue("out", quorum)
	linked.Call(t, c.nodes[0].HTTPURL, "PUT parameters/shovel/%2F/s", fmt.Sprintf(
		`{"value": {"src-uri": %q, "src-queue": "in", "dest-uri": "amqp://", "dest-queue": "out", "src-prefetch-count": %d}}`, source.URL, prefetch))
	first := c.awaitLink(0, 1, 2)
	orders := linked.PublishOrders(t, source.URL, "", "in")
	orders.AwaitMore(300)

	began := time.Now()
	c.nodes[first].Kill()
	second := c.awaitLink(others(first)...)
	t.Logf("after the kill it moved in %v", time.Since(began))
	c.start(first)
	orders.AwaitMore(300)

	began = time.Now()
	c.isolate(second)
	require.True(t, amqptest.Eventually(func() bool {
		require.LessOrEqual(t, watcher.Inspect("in").Consumers, 1)
		return !c.runsLink(second)
	}), "it runs in a minority")
	third := c.awaitLink(others(second)...)
	t.Logf("after the partition it moved in %v", time.Since(began))
	c.heal(second)
	assert.LessOrEqual(t, orders.Verify(c.nodes[third].URL, "out"), 2*prefetch)
	assert.Equal(t, 1, watcher.Inspect("in").Consumers)
}
