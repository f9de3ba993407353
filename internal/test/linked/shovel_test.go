package linked

import (
	"crypto/rand"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

const shovelPrefetch = 20

// shovelThroughKills runs a shovel under traffic, and kills brokers one after the other.
// It returns the number of duplicates.
func shovelThroughKills(t *testing.T, node, from, to *broker, queueType string, victims ...*broker) int {
	name, args := rand.Text(), amqp.Table{amqp.QueueTypeArg: queueType}
	in, out := amqptest.Dial(t, from.url).DurableQueue("in-"+name, args), amqptest.Dial(t, to.url).DurableQueue("out-"+name, args)
	awaitQueues(t, name, victims)
	orders := PublishOrders(t, from.url, "", in)
	orders.AwaitMore(1000) // a backlog keeps the shovel busy
	Call(t, node.httpURL, "PUT parameters/shovel/%2F/"+name, fmt.Sprintf(
		`{"value": {"src-uri": %q, "src-queue": %q, "dest-uri": %q, "dest-queue": %q, "src-prefetch-count": %d, "reconnect-delay": 1}}`,
		from.uriFrom(node), in, to.uriFrom(node), out, shovelPrefetch))
	defer Call(t, node.httpURL, "DELETE parameters/shovel/%2F/"+name, "")
	for _, victim := range victims {
		c := amqptest.Dial(t, to.url)
		goal := c.Depth(out) + 5*shovelPrefetch
		require.True(t, amqptest.Eventually(func() bool { return c.Depth(out) >= goal }), "the shovel is stuck")
		victim.kill()
		victim.start()
	}
	orders.AwaitMore(100)
	return orders.Verify(to.url, out)
}

func TestShovelBetweenStowMQsSurvivesKills(t *testing.T) {
	for name, places := range map[string][3]int{"push": {0, 0, 1}, "pull": {0, 1, 0}, "between others": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var brokers []*broker
			for range 1 + max(places[1], places[2]) {
				brokers = append(brokers, startStowMQ(t))
			}
			duplicates := shovelThroughKills(t, brokers[places[0]], brokers[places[1]], brokers[places[2]], "classic", brokers...)
			assert.LessOrEqual(t, duplicates, len(brokers)*shovelPrefetch)
		})
	}
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		b := startStowMQ(t)
		assert.Zero(t, shovelThroughKills(t, b, b, b, "classic", b, b, b), "it is atomic")
	})
}
