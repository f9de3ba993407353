package cluster_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

const holdingQueue = "amq.delayed.x"

var delayedFanout = amqp.Table{"x-delayed-type": "fanout"}

func awaitDelayed(c *clustertest.Cluster, want uint64) {
	c.Await(strconv.FormatUint(want, 10)+" messages are waiting", func() bool {
		count, isServed := c.Leader(holdingQueue).Cluster().Broker().Delayed("/", "x")
		return isServed && count == want
	})
}

func TestDelayedMessagesSurviveTheirLeader(t *testing.T) {
	c, n0, n1, _ := three(t)
	declarer := dial(t, n0)
	declarer.Bind(declarer.DurableQueue("q", quorum), "", declarer.DurableExchange("x", "x-delayed-message", delayedFanout))
	c.AwaitMembers(holdingQueue, c.Nodes...)

	// Each of these is a run of its own, so they are sorted through the group's log.
	const lasting = 9000
	var messages []amqp.Publishing
	for i := range lasting {
		messages = append(messages, amqptest.Delayed("never", 1e9-10_000*i))
	}
	const delay = 2 * time.Second
	soon := amqptest.Numbers(1, 300)
	publisher := dial(t, n1)
	publisher.SendMessages("x", "", append(messages, amqptest.Delayed("sorted", 1))...)
	publisher.Expect("q", "sorted")
	awaitDelayed(c, lasting)

	leader := c.Leader(holdingQueue)
	survivor := dial(t, c.Others(leader)[0])
	messages = nil
	for _, body := range soon {
		messages = append(messages, amqptest.Delayed(body, delay.Milliseconds()))
	}
	began := time.Now()
	survivor.SendMessages("x", "", messages...)
	leader.Kill()

	// Delivery is at least once, and the first copies come in order.
	deliveries := survivor.Subscribe("q", "", nil)
	var arrived []string
	for len(arrived) < len(soon) {
		if body := string(amqptest.Next(t, deliveries).Body); !slices.Contains(arrived, body) {
			require.GreaterOrEqual(t, time.Since(began), delay)
			arrived = append(arrived, body)
		}
	}
	require.Equal(t, soon, arrived)
	awaitDelayed(c, lasting)

	c.Start(leader)
	c.AwaitMembers(holdingQueue, c.Nodes...)
	survivor.Must(survivor.ExchangeDelete("x", false, false))
	require.Nil(t, state(leader).HoldingQueue("/", "x"))
}

func TestDelayedMessagesWaitForAQueueThatIsDown(t *testing.T) {
	c, n0, n1, n2 := three(t, quiet)
	dial(t, n2).DurableQueue("far", nil)
	client := dial(t, n0)
	client.Must(client.ExchangeDeclare("x", "x-delayed-message", false, false, false, false, delayedFanout))
	client.Bind("far", "", "x")
	client.Bind(client.DurableQueue("full", amqp.Table{"x-queue-type": "quorum", "x-max-length": 1, "x-overflow": "reject-publish"}), "", "x")
	c.AwaitMembers(holdingQueue, c.Nodes...)
	c.AwaitMembers("full", c.Nodes...)
	n2.Kill()
	c.Leader(holdingQueue)

	dial(t, n1).SendMessages("x", "", amqptest.Delayed("1", 1), amqptest.Delayed("2", 1), amqptest.Delayed("3", 1))
	c.Await("the other queue has its first copy", func() bool { return client.Depth("full") > 0 })
	awaitDelayed(c, 3)
	c.Start(n2)
	client.Expect("far", "1", "2", "3")
	client.Expect("full", "1", "2", "3")
	awaitDelayed(c, 0)
}

func TestDelayedMessagesOfALoneBrokerAreReplicated(t *testing.T) {
	t.Parallel()
	lone := servertest.Start(t)
	client := amqptest.Dial(t, lone.URL)
	client.Bind(client.DurableQueue("q", quorum), "", client.DurableExchange("x", "x-delayed-message", delayedFanout))
	client.Must(client.ExchangeDeclare("transient", "x-delayed-message", false, false, false, false, delayedFanout))
	client.SendMessages("x", "", amqptest.Delayed("never", 1e9), amqptest.Delayed("soon", 500))
	require.NoError(t, lone.Stop())

	c := clustertest.New(t, 3)
	n0, n1 := c.Nodes[0], c.Nodes[1]
	n1.Dir = lone.Config.DataDir
	c.Start(n1)
	c.Start(n0, c.Nodes[2])
	c.AwaitMembers(holdingQueue, c.Nodes...)
	c.AwaitMembers("q", c.Nodes...)
	n1.Kill()
	require.Equal(t, "soon", string(dial(t, n0).Take("q").Body))
	awaitDelayed(c, 1)
	require.Nil(t, state(n0).HoldingQueue("/", "transient"))
}
