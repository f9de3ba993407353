//go:build parity

package parity

import (
	"bytes"
	"crypto/rand"
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
)

// vhost has one of every kind of object, and traffic. Each test has another, since
// RabbitMQ's statistics of a deleted vhost spoil those of a new one with its name.
var vhost string

const (
	// emptyVHost has nothing, not even permissions.
	emptyVHost = prefix + "-empty"
	// user is an administrator with permissions and limits. The traffic is this user's.
	user = prefix
	// idleUser has no tags, permissions or limits.
	idleUser = prefix + "-idle"
	// globalParameter is the name of one.
	globalParameter = prefix
	// connectionName is what the one connection calls itself.
	connectionName = prefix
)

// password is that of the suite's users. It is new for each run, since one of them is an administrator.
var password = rand.Text()

func (b *broker) declareObjects(t *testing.T) {
	const all = `{"configure":".*","write":".*","read":".*"}`
	for _, step := range []struct{ method, path, body string }{
		{http.MethodPut, "vhosts/" + vhost, `{"description":"compared","tags":"one,two","default_queue_type":"classic"}`},
		{http.MethodPut, "vhosts/" + emptyVHost, `{}`},
		{http.MethodDelete, "permissions/" + emptyVHost + "/" + b.api.User.Username(), ""},
		{http.MethodPut, "users/" + user, `{"password":"` + password + `","tags":"administrator"}`},
		{http.MethodPut, "users/" + idleUser, `{"password":"` + password + `","tags":""}`},
		{http.MethodPut, "permissions/" + vhost + "/" + user, all},
		{http.MethodPut, "topic-permissions/" + vhost + "/" + user, `{"exchange":"orders","write":".*","read":".*"}`},
		{http.MethodPut, "vhost-limits/" + vhost + "/max-queues", `{"value":100}`},
		{http.MethodPut, "user-limits/" + user + "/max-connections", `{"value":100}`},
		{http.MethodPut, "global-parameters/" + globalParameter, `{"value":{"region":"north"}}`},
		{http.MethodPut, "policies/" + vhost + "/bounded", `{"pattern":"^(classic|quorum)$","apply-to":"queues","priority":1,"definition":{"max-length":1000}}`},
		{http.MethodPut, "policies/" + vhost + "/alternate", `{"pattern":"^audit$","apply-to":"exchanges","definition":{"alternate-exchange":"amq.fanout"}}`},
		{http.MethodPut, "operator-policies/" + vhost + "/capped", `{"pattern":"^(classic|quorum)$","apply-to":"queues","definition":{"max-length-bytes":1000000}}`},
		{http.MethodPut, "exchanges/" + vhost + "/orders", `{"type":"topic","durable":true}`},
		{http.MethodPut, "exchanges/" + vhost + "/audit", `{"type":"fanout","durable":true,"arguments":{"note":"kept"}}`},
		{http.MethodPut, "queues/" + vhost + "/classic", `{"durable":true,"arguments":{"x-queue-type":"classic","x-message-ttl":3600000}}`},
		{http.MethodPut, "queues/" + vhost + "/quorum", `{"durable":true,"arguments":{"x-queue-type":"quorum"}}`},
		{http.MethodPut, "queues/" + vhost + "/idle", `{"durable":true}`},
		{http.MethodPost, "bindings/" + vhost + "/e/orders/q/classic", `{"routing_key":"order.*"}`},
		{http.MethodPost, "bindings/" + vhost + "/e/orders/q/quorum", `{"routing_key":"order.*","arguments":{"note":"kept"}}`},
		{http.MethodPost, "bindings/" + vhost + "/e/orders/e/audit", `{"routing_key":"order.*"}`},
	} {
		b.must(t, step.method, "/api/"+step.path, step.body)
	}
}

// sendTraffic moves every counter. It leaves one connection with one channel, and in
// each of the queues classic and quorum one consumer, one unacked message and five ready ones.
func (b *broker) sendTraffic(t *testing.T) {
	channel, err := b.as(user).dial(t, vhost, connectionName).Channel()
	require.NoError(t, err)
	require.NoError(t, channel.Confirm(false))
	publish := func(key string, mandatory bool) {
		confirm, err := channel.PublishWithDeferredConfirm("orders", key, mandatory, false, amqp.Publishing{
			DeliveryMode: amqp.Persistent, ContentType: "text/plain", Timestamp: time.Now(), Headers: amqp.Table{"shop": "north"}, Body: []byte("an order"),
		})
		require.NoError(t, err)
		require.True(t, confirm.Wait())
	}
	for range 10 {
		publish("order.placed", false)
	}
	publish("dropped", false)
	publish("returned", true)

	get := func(queue string, autoAck bool) amqp.Delivery {
		delivery, _, err := channel.Get(queue, autoAck)
		require.NoError(t, err)
		return delivery
	}
	get("idle", true)
	require.NoError(t, channel.Qos(1, 0, false))
	for _, queue := range []string{"classic", "quorum"} {
		get(queue, true)
		require.NoError(t, get(queue, false).Ack(false))
		deliveries, err := channel.Consume(queue, queue+"-consumer", false, false, false, false, nil)
		require.NoError(t, err)
		next := func() amqp.Delivery {
			select {
			case delivery := <-deliveries:
				return delivery
			case <-time.After(patience):
				require.FailNow(t, "no delivery", "%s: %s", b.product, queue)
				panic("not reached")
			}
		}
		require.NoError(t, next().Reject(true))
		require.NoError(t, next().Ack(false))
		require.NoError(t, next().Ack(false))
		next()
	}
}

// awaitStatistics waits until the traffic shows, which on RabbitMQ takes some seconds.
func (b *broker) awaitStatistics(t *testing.T) {
	for path, texts := range map[string][]string{
		"queues/" + vhost + "/classic":     {`"messages_ready":5`, `"messages_unacknowledged":1`, `"ack":3`, `"consumer_tag"`},
		"queues/" + vhost + "/quorum":      {`"messages_ready":5`, `"messages_unacknowledged":1`, `"ack":3`, `"consumer_tag"`},
		"queues/" + vhost + "/idle":        {`"messages_ready":0`},
		"exchanges/" + vhost + "/orders":   {`"publish_in"`},
		"vhosts/" + vhost:                  {`"messages_ready":10`, `"message_stats"`},
		"vhosts/" + vhost + "/connections": {`"recv_oct"`, `"channels":1`},
		"vhosts/" + vhost + "/channels":    {`"consumer_count":2`, `"ack":6`},
	} {
		for _, text := range texts {
			b.await(t, "/api/"+path, text)
		}
	}
}

// await waits until the answer to a GET contains a text.
func (b *broker) await(t *testing.T, path, text string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		body := b.request(t, http.MethodGet, path, "").body
		if bytes.Contains(body, []byte(text)) {
			return
		}
		require.True(t, time.Now().Before(deadline), "%s: %s never had %s: %s", b.product, path, text, body)
	}
}
