package cluster_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func ofCustomer(customer, body string) amqp.Publishing {
	m := amqptest.Persistent(body)
	m.Headers = amqp.Table{"customer": customer}
	return m
}

func TestWaitAndKeyOutlastTheLeader(t *testing.T) {
	const wait = 4 * time.Second
	c, n0, _, _ := three(t)
	q := dial(t, n0).DurableQueue("orders", amqp.Table{
		"x-queue-type": "quorum", "x-message-group-header": "customer", "x-delayed-retry-min": wait.Milliseconds(),
	})
	c.AwaitMembers(q, c.Nodes...)
	leader := c.Leader(q)
	client := dial(t, c.Others(leader)[0])
	client.Sibling().SendMessages("", q, ofCustomer("ann", "a1"), ofCustomer("ann", "a2"))
	first, requeued := client.Take(q), time.Now()
	client.Must(client.Tx()) // whose commit waits for a majority
	client.Must(first.Nack(false, true))
	client.Must(client.TxCommit())

	leader.Kill()
	consumer := client.Sibling()
	deliveries := consumer.Subscribe(q, "", nil)
	again := consumer.Receive(deliveries, "a1")[0]
	require.GreaterOrEqual(t, time.Since(requeued), wait)
	require.EqualValues(t, 1, again.Headers["x-delivery-count"])
	client.Sibling().SendMessages("", q, ofCustomer("bob", "b1"))
	consumer.Receive(deliveries, "b1")
	consumer.Must(again.Ack(false))
	consumer.Receive(deliveries, "a2")
}

func TestRetryTypeTellsRequeuesApartOnEveryNode(t *testing.T) {
	c, n0, _, _ := three(t)
	for _, n := range c.Nodes[:2] {
		for _, queueType := range []string{"classic", "quorum"} {
			for retryType, want := range map[string][]string{
				"all": nil, "failed": {"nacked"}, "returned": {"rejected", "lost"}, "disabled": {"nacked", "rejected", "lost"},
			} {
				q := dial(t, n0).DurableQueue(n.Name+queueType+retryType, amqp.Table{
					"x-queue-type": queueType, "x-delayed-retry-type": retryType, "x-delayed-retry-min": time.Hour.Milliseconds(),
				})
				client := dial(t, n)
				client.Send("", q, "nacked", "rejected", "lost")
				nacked, rejected := client.Take(q), client.Take(q)
				client.Take(q)
				client.Must(nacked.Nack(false, true))
				client.Must(rejected.Reject(true))
				other := client.Sibling()
				client.Must(client.Close())

				other.Send("", q, "behind")
				other.Expect(q, append(want, "behind")...)
				purged, err := other.QueuePurge(q, false)
				require.NoError(t, err)
				require.Equal(t, 3-len(want), purged, "those that wait in %s", q)
			}
		}
	}
}

// A key must stay busy for as long as its dead letter is on the way, and no longer.
func TestKeyMovesOnAfterItsDeliveryLimit(t *testing.T) {
	c, n0, n1, _ := three(t)
	client := dial(t, n1)
	dead := client.DurableQueue("dead", quorum)
	for _, queueType := range []string{"classic", "quorum"} {
		q := dial(t, n0).DurableQueue(queueType, amqp.Table{
			"x-queue-type": queueType, "x-message-group-header": "customer", "x-delayed-retry-min": 20, "x-delayed-retry-multiplier": 1.5,
			"x-delivery-limit": 2, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead,
		})
		client.SendMessages("", q, ofCustomer("ann", "poison"), ofCustomer("ann", "next"))
		consumer := dial(t, c.Nodes[2])
		deliveries := consumer.Subscribe(q, "", nil)
		for range 3 {
			consumer.Must(consumer.Receive(deliveries, "poison")[0].Reject(true))
		}
		consumer.Receive(deliveries, "next")
		require.Equal(t, "delivery_limit", client.Expect(dead, "poison")[0].Headers["x-first-death-reason"])
	}
}
