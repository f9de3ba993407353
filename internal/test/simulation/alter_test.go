package simulation

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// alterQueue turns a classic queue's durability round, and sets or removes its dead-letter exchange.
func (l *life) alterQueue() error {
	name := l.name("q", 5)
	q, exists := l.model.queues[name]
	if !exists {
		return nil
	}
	q.durable, q.deadLetters = q.quorum || !q.durable || l.oneIn(3), l.oneIn(2)
	change := topology.Alteration{Durable: &q.durable}
	for _, f := range toDeadQueue {
		if !q.deadLetters {
			f.Value = amqp.Void()
		}
		change.Arguments.Set("x-"+f.Name, f.Value)
	}
	l.model.queues[name] = q
	l.record()
	return l.promised(l.client.AlterQueue(name, change))
}

// alterExchange changes the durability of an exchange, and of its history.
func (l *life) alterExchange() error {
	name := anyOf(l.rng, l.model.exchanges)
	if name == "" {
		return nil
	}
	x := l.model.exchanges[name]
	x.durable = !x.durable || l.oneIn(2)
	x.durableHistory = x.durable && x.keepsHistory && !l.oneIn(3)
	change := topology.Alteration{Durable: &x.durable}
	if x.keepsHistory {
		change.Arguments.Set("x-recent-history-durable", amqp.Bool(x.durableHistory))
	}
	l.model.exchanges[name] = x
	l.record()
	return l.promised(l.client.AlterExchange(name, change))
}

func TestQueueThatAFailedStoreCouldNotMakeDurablePromisesNothing(t *testing.T) {
	sim := newSimulation(1, unwrapped, new(tally))
	b, client, err := sim.open(sim.disk)
	require.NoError(t, err)
	defer b.Close()
	_, err = client.DeclareQueue(topology.Queue{Name: "q"}, false)
	require.NoError(t, err)
	sim.disk.CutPower()
	_, err = client.DeclareQueue(topology.Queue{Name: "other", Durable: true}, false)
	require.Error(t, err)
	require.Error(t, client.AlterQueue("q", topology.Alteration{Durable: new(true)}))

	var props amqp.Properties
	props.SetDeliveryMode(amqp.Persistent)
	batch, publisher := b.NewBatch(), client.NewPublisher()
	require.NoError(t, batch.Message.Parse(amqp.AppendRoute(nil, "", "q"), props.Append(nil), []byte("order")))
	require.NoError(t, publisher.Route(&batch.Message))
	publisher.Publish(batch, &batch.Message, false)
	assert.Greater(t, confirmTicket(batch.Commit()), b.Store().Durable(), "a confirm")
	_, err = client.Purge("q")
	assert.Error(t, err, "a purge")
}
