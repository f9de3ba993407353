package linked

import (
	"crypto/rand"
	"fmt"
	"math"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

const federationPrefetch = 20

// federatedKinds are what a policy can apply to.
var federatedKinds = []string{"queues", "exchanges"}

// federateThroughKills runs a federation link under traffic, and kills brokers one after the
// other. It returns the number of duplicates.
func federateThroughKills(t *testing.T, kind string, up, down *broker, queueType string, victims ...*broker) int {
	name, args := rand.Text(), amqp.Table{amqp.QueueTypeArg: queueType}
	exchange, c := "", amqptest.Dial(t, down.url)
	c.DurableQueue(name, args)
	if kind == "exchanges" {
		exchange = c.DurableExchange(name, "direct", nil)
		c.Bind(name, name, exchange)
	} else {
		amqptest.Dial(t, up.url).DurableQueue(name, args)
	}
	Federate(t, down.httpURL, kind, name, fmt.Sprintf(
		`"uri": %q, "prefetch-count": %d, "reconnect-delay": 1, "queue-type": %q`, up.uriFrom(down), federationPrefetch, queueType))
	defer Call(t, down.httpURL, "DELETE parameters/federation-upstream/%2F/"+name, "")
	if exchange != "" {
		AwaitBindings(t, up.httpURL, exchange, 1)
	}
	awaitQueues(t, name, victims)
	orders := PublishOrders(t, up.url, exchange, name)
	orders.AwaitMore(1000)
	for _, victim := range victims {
		// A queue link needs a consumer. This one acks nothing, so all is there to be verified.
		c = amqptest.Dial(t, down.url)
		c.Must(c.Qos(math.MaxUint16, 0, false))
		goal := c.Depth(name) + 5*federationPrefetch
		deliveries := c.Subscribe(name, "", nil)
		for range goal {
			amqptest.Next(t, deliveries)
		}
		victim.kill()
		_ = c.Close() // it may have gone with its broker
		victim.start()
	}
	orders.AwaitMore(100)
	c = amqptest.Dial(t, down.url)
	require.True(t, amqptest.Eventually(func() bool { return c.Inspect(name).Consumers == 0 }))
	return orders.Verify(down.url, name)
}

func TestFederationBetweenStowMQsSurvivesKills(t *testing.T) {
	for _, kind := range federatedKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			up, down := startStowMQ(t), startStowMQ(t)
			assert.LessOrEqual(t, federateThroughKills(t, kind, up, down, "classic", down, up), 2*federationPrefetch)
		})
	}
}
