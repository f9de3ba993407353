//go:build links

package linked

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// The queues are quorum queues, since RabbitMQ's classic ones confirm what they have not synced.
func TestShovelWithRabbitMQSurvivesKills(t *testing.T) {
	for _, direction := range []struct {
		name                   string
		runsThere, isFromThere bool
	}{{"we push", false, false}, {"we pull", false, true}, {"it pushes", true, true}, {"it pulls", true, false}} {
		for _, killsIt := range []bool{false, true} {
			t.Run(fmt.Sprint(direction.name, map[bool]string{false: " and we are killed", true: " and it is killed"}[killsIt]), func(t *testing.T) {
				there := map[bool]*broker{false: startStowMQ(t), true: useRabbitMQ(t)}
				node, from, to := there[direction.runsThere], there[direction.isFromThere], there[!direction.isFromThere]
				duplicates := shovelThroughKills(t, node, from, to, amqp.QueueTypeQuorum, there[killsIt])
				// A source that is killed forgets the acks that it has not synced. Only our
				// links wait for that, and only StowMQ tells them.
				if from != there[killsIt] || !direction.runsThere && !direction.isFromThere {
					assert.LessOrEqual(t, duplicates, shovelPrefetch)
				}
			})
		}
	}
}

func TestShovelKeepsWhatRabbitMQDoesNotTake(t *testing.T) {
	ours, theirs := startStowMQ(t), useRabbitMQ(t)
	here, there := amqptest.Dial(t, ours.url), amqptest.Dial(t, theirs.url)
	rich := amqp.Publishing{Headers: amqptest.EveryFieldType(), DeliveryMode: amqp.Persistent, Body: amqptest.Noise(1, 300<<10)}
	here.SendMessages("", here.DurableQueue("kept", amqp.Table{"x-delivery-limit": 0}), rich)
	here.Send("", "kept", amqptest.Numbers(1, 5)...)
	Call(t, ours.httpURL, "PUT parameters/shovel/%2F/kept", fmt.Sprintf(
		`{"value": {"src-uri": "amqp://", "src-queue": "kept", "dest-uri": %q, "dest-exchange": "kept"}}`, theirs.url))

	// There is no exchange, then no binding, and then no room.
	awaitHeld(t, ours, "no exchange 'kept'")
	there.DurableExchange("kept", "fanout", nil)
	awaitHeld(t, ours, "to no queue")
	there.Bind(there.DurableQueue("kept", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}), "", "kept")
	awaitHeld(t, ours, "full")
	for _, want := range append([]string{string(rich.Body)}, amqptest.Numbers(1, 5)...) {
		d := there.Take("kept")
		there.Must(d.Ack(false))
		assert.Equal(t, want, string(d.Body))
	}
}

func awaitHeld(t *testing.T, node *broker, reason string) {
	t.Helper()
	require.True(t, amqptest.Eventually(func() bool { return strings.Contains(node.log(), reason) }), "the shovel is not held for %q", reason)
}

func TestShovelsPassThroughRabbitMQOverAMQP10(t *testing.T) {
	ours, theirs := startStowMQ(t), useRabbitMQ(t)
	here, there := amqptest.Dial(t, ours.url), amqptest.Dial(t, theirs.url)
	bodies := append([]string{string(amqptest.Noise(1, 300<<10))}, amqptest.Numbers(1, 3000)...)
	here.Send("", here.DurableQueue("in", amqp.Table{"x-delivery-limit": 0}), bodies...)
	here.DurableQueue("out", nil)
	there.DurableExchange("hop", "fanout", nil)
	Call(t, ours.httpURL, "PUT parameters/shovel/%2F/push", fmt.Sprintf(
		`{"value": {"src-uri": "amqp://", "src-queue": "in", "dest-protocol": "amqp10", "dest-uri": %q, "dest-address": "/exchanges/hop"}}`, theirs.url))
	awaitHeld(t, ours, "to no queue")
	there.Bind(there.DurableQueue("hop", nil), "", "hop")
	Call(t, ours.httpURL, "PUT parameters/shovel/%2F/pull", fmt.Sprintf(
		`{"value": {"src-protocol": "amqp10", "src-uri": %q, "src-address": "/queues/hop", "dest-uri": "amqp://", "dest-queue": "out"}}`, theirs.url))
	here.Expect("out", bodies...)
}
