//go:build links

package linked

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// The queues are quorum queues, since RabbitMQ's classic ones confirm what they have not synced.
func TestFederationWithRabbitMQSurvivesKills(t *testing.T) {
	for _, kind := range federatedKinds {
		for _, runsThere := range []bool{false, true} {
			for _, killsIt := range []bool{false, true} {
				who := map[bool]string{false: "we", true: "it"}
				t.Run(fmt.Sprintf("%s, %s downstream, %s killed", kind, who[runsThere], who[killsIt]), func(t *testing.T) {
					there := map[bool]*broker{false: startStowMQ(t), true: useRabbitMQ(t)}
					duplicates := federateThroughKills(t, kind, there[!runsThere], there[runsThere], amqp.QueueTypeQuorum, there[killsIt])
					// An upstream that is killed forgets the acks that it has not synced. Only our
					// links wait for that, and only StowMQ tells them.
					if runsThere == killsIt {
						assert.LessOrEqual(t, duplicates, federationPrefetch)
					}
				})
			}
		}
	}
}

func TestExchangesFederateBothWaysWithRabbitMQ(t *testing.T) {
	const name = "both"
	brokers := map[string]*broker{"ours": startStowMQ(t), "theirs": useRabbitMQ(t)}
	other := map[string]string{"ours": "theirs", "theirs": "ours"}
	clients := make(map[string]*amqptest.Client)
	for who, b := range brokers {
		Call(t, b.httpURL, "PUT cluster-name", fmt.Sprintf(`{"name": %q}`, who))
		c := amqptest.Dial(t, b.url)
		c.Bind(c.DurableQueue(name, nil), "a.#", c.DurableExchange(name, "topic", nil))
		clients[who] = c
	}
	for who, b := range brokers {
		Federate(t, b.httpURL, "exchanges", name, fmt.Sprintf(`"uri": %q, "max-hops": 2`, brokers[other[who]].uriFrom(b)))
	}
	awaitBindings := func(count int) {
		for _, b := range brokers {
			AwaitBindings(t, b.httpURL, name, count)
		}
	}
	awaitBindings(1) // neither is passed back
	for who, c := range clients {
		assert.True(t, c.HasQueue("federation: both -> "+other[who]), who)
		c.Bind(name, "b.#", name)
	}
	awaitBindings(2)

	// Each message crosses once, or it would be in the way of the next.
	for _, who := range []string{"ours", "theirs", "ours"} {
		from, to := clients[who], clients[other[who]]
		from.SendMessages(name, "b.1", amqp.Publishing{UserId: "guest", Body: []byte(who)})
		from.Expect(name, who)
		d := to.Expect(name, who)[0]
		assert.Empty(t, d.UserId)
		assert.Equal(t, amqp.Table{"x-received-from": []any{amqp.Table{
			"uri": withoutLogin(t, brokers[who]), "exchange": name, "redelivered": false, "cluster-name": who, "vhost": "/",
		}}}, d.Headers)
	}
	for _, c := range clients {
		c.Must(c.QueueUnbind(name, "a.#", name, nil))
	}
	awaitBindings(1)

	for _, b := range brokers {
		Call(t, b.httpURL, "DELETE parameters/federation-upstream/%2F/"+name, "")
	}
	awaitBindings(0)
	for who, c := range clients {
		assert.True(t, amqptest.Eventually(func() bool { return !c.HasQueue("federation: both -> " + other[who]) }), who)
	}
}

// A consumer that stalls has the link cancel and consume again.
func TestQueueFederationWithRabbitMQKeepsOrderForASlowConsumer(t *testing.T) {
	ours, theirs := startStowMQ(t), useRabbitMQ(t)
	for direction, ends := range map[string][2]*broker{"from": {theirs, ours}, "to": {ours, theirs}} {
		for _, queueType := range []string{amqp.QueueTypeClassic, amqp.QueueTypeQuorum} {
			name := "slow-" + direction + "-" + queueType
			t.Run(name, func(t *testing.T) {
				up, down, args := amqptest.Dial(t, ends[0].url), amqptest.Dial(t, ends[1].url), amqp.Table{amqp.QueueTypeArg: queueType}
				up.Send("", up.DurableQueue(name, args), amqptest.Numbers(1, 300)...)
				Federate(t, ends[1].httpURL, "queues", down.DurableQueue(name, args), fmt.Sprintf(`"uri": %q, "prefetch-count": 5`, ends[0].uriFrom(ends[1])))
				defer Call(t, ends[1].httpURL, "DELETE parameters/federation-upstream/%2F/"+name, "")
				down.Must(down.Qos(1, 0, false))
				deliveries := down.Subscribe(name, "", nil)
				for _, n := range amqptest.Numbers(1, 300) {
					d := down.Receive(deliveries, n)[0]
					require.Equal(t, []any{amqp.Table{"uri": withoutLogin(t, ends[0]), "queue": name, "redelivered": false, "visit-count": int64(1)}}, d.Headers["x-received-from"])
					require.Equal(t, []any{"", name}, []any{d.Headers["x-original-exchange"], d.Headers["x-original-routing-key"]})
					if strings.HasSuffix(n, "50") {
						require.True(t, amqptest.Eventually(func() bool { return up.Inspect(name).Consumers == 0 }))
					}
					down.Must(d.Ack(false))
				}
			})
		}
	}
}

func withoutLogin(t *testing.T, b *broker) string {
	uri, err := url.Parse(b.url)
	require.NoError(t, err)
	return "amqp://" + uri.Host
}
