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

const linkPrefetch = 20

func TestShovelRunsOnOneNodeThroughAKillAndAPartition(t *testing.T) {
	t.Parallel()
	c, source := startCluster(t), proc.Start(t, proc.Options{})
	amqptest.Dial(t, source.URL).DurableQueue("in", nil)
	c.dial(0).DurableQueue("out", quorum)
	linked.Call(t, c.nodes[0].HTTPURL, "PUT parameters/shovel/%2F/s", fmt.Sprintf(
		`{"value": {"src-uri": %q, "src-queue": "in", "dest-uri": "amqp://", "dest-queue": "out", "src-prefetch-count": %d}}`, source.URL, linkPrefetch))
	c.moveLinkThroughFaults(source, "", "in")
}

func TestExchangeLinkRunsOnOneNodeThroughAKillAndAPartition(t *testing.T) {
	t.Parallel()
	c, source := startCluster(t), proc.Start(t, proc.Options{})
	client := c.dial(0)
	client.Bind(client.DurableQueue("out", quorum), "in", client.DurableExchange("fed", "direct", nil))
	linked.Call(t, c.nodes[0].HTTPURL, "PUT cluster-name", `{"name": "down"}`)
	linked.Federate(t, c.nodes[0].HTTPURL, "exchanges", "fed", fmt.Sprintf(`"uri": %q, "prefetch-count": %d`, source.URL, linkPrefetch))
	c.moveLinkThroughFaults(source, "fed", "federation: fed -> down")
}

// moveLinkThroughFaults publishes to another broker, which would go on serving a node that has
// lost its cluster. The link consumes from backlog there, and feeds the queue "out".
func (c *cluster) moveLinkThroughFaults(source *proc.Broker, exchange, backlog string) {
	t, watcher := c.t, amqptest.Dial(c.t, source.URL)
	first := c.awaitLink(0, 1, 2)
	orders := linked.PublishOrders(t, source.URL, exchange, "in")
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
		require.LessOrEqual(t, watcher.Inspect(backlog).Consumers, 1)
		return !c.runsLink(second)
	}), "it runs in a minority")
	third := c.awaitLink(others(second)...)
	t.Logf("after the partition it moved in %v", time.Since(began))
	c.heal(second)
	assert.LessOrEqual(t, orders.Verify(c.nodes[third].URL, "out"), 2*linkPrefetch)
	assert.Equal(t, 1, watcher.Inspect(backlog).Consumers)
}

func TestQueueLinkServesAConsumerThroughTheLossOfItsNode(t *testing.T) {
	t.Parallel()
	c, source := startCluster(t), proc.Start(t, proc.Options{})
	publisher := amqptest.Dial(t, source.URL)
	publisher.Send("", publisher.DurableQueue("fed", nil), "1")
	linked.Federate(t, c.nodes[0].HTTPURL, "queues", c.dial(0).DurableQueue("fed", quorum), fmt.Sprintf(`"uri": %q`, source.URL))
	first := c.awaitLink(0, 1, 2)
	consumer := c.dial(others(first)[0])
	deliveries := consumer.Subscribe("fed", "", nil)
	consumer.Must(consumer.Receive(deliveries, "1")[0].Ack(false))
	c.nodes[first].Kill()
	publisher.Send("", "fed", "2")
	d := amqptest.Next(t, deliveries)
	for string(d.Body) == "1" { // either of its acks may have been lost
		d = amqptest.Next(t, deliveries)
	}
	assert.Equal(t, "2", string(d.Body))
}
