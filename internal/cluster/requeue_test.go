package cluster_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// heldMessage is the only message of a queue, while a client has it unacked.
type heldMessage struct {
	amqp.Delivery
	queue      string
	client     *amqptest.Client
	deliveries <-chan amqp.Delivery // nil after a get
	requeued   time.Time
}

func (m *heldMessage) requeue(reject bool) {
	m.requeued = time.Now()
	if reject {
		m.client.Must(m.Reject(true))
	} else {
		m.client.Must(m.Nack(false, true))
	}
}

func (m *heldMessage) next(t *testing.T) amqp.Delivery {
	if m.deliveries == nil {
		m.deliveries = m.client.Subscribe(m.queue, "", nil)
	}
	return amqptest.Next(t, m.deliveries)
}

func TestRequeueKeepsItsBackoffThroughAChangeOfLeader(t *testing.T) {
	const wait = time.Second
	// Each change calls during at a moment when an answer cannot be stored.
	for name, change := range map[string]func(t *testing.T, leader *clustertest.Node, during func()){
		"transfer": func(t *testing.T, leader *clustertest.Node, during func()) {
			require.NoError(t, leader.Cluster().Drain(t.Context(), event.Actor{}, leader.Name))
			during()
		},
		"stop": func(_ *testing.T, leader *clustertest.Node, during func()) {
			leader.Stop()
			during()
		},
		"death": func(_ *testing.T, leader *clustertest.Node, during func()) {
			leader.Isolate()
			during()
			leader.Kill()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, n0, n1, _ := three(t)
			hold := func(queue string, get bool, prefetch int) *heldMessage {
				m := &heldMessage{queue: queue, client: dial(t, n1)}
				dial(t, n0).DurableQueue(queue, amqp.Table{"x-queue-type": "quorum", "x-delayed-retry-min": wait.Milliseconds(), "x-delivery-limit": 1})
				c.AwaitMembers(queue, c.Nodes...)
				m.client.Send("", queue, "order")
				if get {
					m.Delivery = m.client.Take(queue)
				} else {
					m.client.Must(m.client.Qos(prefetch, 0, false))
					m.Delivery = m.next(t)
				}
				return m
			}
			early := []*heldMessage{hold("early", false, 1), hold("early-get", true, 0)}
			late := []*heldMessage{hold("late", false, 1), hold("late-get", true, 0)}
			unanswered := hold("unanswered", false, 0)

			change(t, n0, func() {
				for i, m := range early {
					m.requeue(i == 0)
				}
			})
			c.Await("the consumer is back", func() bool { return late[0].client.Inspect("late").Consumers == 1 })
			for i, m := range late {
				m.requeue(i == 1)
			}

			for _, m := range append(early, late...) {
				require.EqualValues(t, 1, m.next(t).Headers["x-delivery-count"], m.queue)
				require.GreaterOrEqual(t, time.Since(m.requeued), wait, m.queue)
			}
			require.Nil(t, unanswered.next(t).Headers["x-delivery-count"], "a change of leader is no attempt")
		})
	}
}
