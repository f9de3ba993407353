package mgmt_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestARefusedValueComesWithTheValidOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, c := range []struct{ request, body, choices string }{
		{"PUT queues/%2F/q", `{"arguments":{"x-overflow":"reject"}}`, "drop-head, reject-publish or reject-publish-dlx"},
		{"PUT policies/%2F/p", `{"pattern":"q","definition":{"delayed-retry-type":"some"}}`, "all, failed, returned or disabled"},
		{"PUT vhosts/v", `{"default_queue_type":"fast"}`, "classic"},
		{"PUT exchanges/%2F/x", `{"type":"topics"}`, "direct, fanout, topic"},
		{"PUT exchanges/%2F/x", `{"type":"x-delayed-message"}`, "direct, fanout, topic"},
		{"PUT exchanges/%2F/x", `{"type":"x-consistent-hash","arguments":{"hash-property":"id"}}`, "correlation_id, message_id or timestamp"},
	} {
		r.Contains(r.want(400, c.request, c.body).body, "expected "+c.choices)
	}
}

func TestAnIntegerIsExactOrRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.want(201, "PUT queues/%2F/b", `{"arguments":{"n":1234567890123456788}}`)
	r.want(201, "PUT queues/%2F/a", `{"arguments":{"n":1234567890123456789}}`)
	r.Contains(r.want(200, "GET queues/%2F/a", "").body, "1234567890123456789")
	r.Contains(r.want(400, "PUT queues/%2F/c", `{"arguments":{"n":12345678901234567891}}`).body, "send it as a string")
	r.want(201, "PUT queues/%2F/double", `{"arguments":{"n":100000000000000000000}}`)

	r.want(201, "PUT policies/%2F/b", `{"pattern":"x","priority":1234567890123456788,"definition":{"expires":1}}`)
	r.want(201, "PUT policies/%2F/a", `{"pattern":"x","priority":1234567890123456789,"definition":{"expires":1}}`)
	r.Equal([]string{"b", "a"}, r.names("policies?sort=priority"))
}

func TestAPublishNamesThePropertiesThatItIgnores(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const body = `{"routing_key":"q","payload":"","payload_encoding":"string","properties":{"content-type":"a/b","type":"t"}}`
	r.JSONEq(`{"routed":false,"ignored_properties":["content-type"]}`, r.want(200, "POST exchanges/%2F/amq.default/publish", body).body)
}

func TestANameBeatsTheWordOfARoute(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.want(201, "PUT queues/%2F/outside", `{}`)
	r.Equal([]string{"outside"}, r.names("queues/detailed"))
	r.want(201, "PUT vhosts/detailed", `{}`)
	r.Empty(r.names("queues/detailed"))
	r.addUser("without-permissions", "")
	r.wantJSON("users/without-permissions?columns=name", `{"name":"without-permissions"}`)
}

func TestAConsumerCountsWhatItHoldsAndHasAcked(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("q", nil)
	for range 3 {
		c.Send("", "q", "job")
	}
	ch, err := c.Conn.Channel()
	r.NoError(err)
	r.NoError(ch.Tx())
	deliveries, err := ch.Consume("q", "", false, false, false, false, nil)
	r.NoError(err)
	held := []amqp.Delivery{<-deliveries, <-deliveries, <-deliveries}

	const figures = "consumers?columns=messages_unacknowledged,message_stats.ack"
	r.NoError(held[1].Ack(true))
	r.NoError(ch.TxRollback())
	r.wantJSON(figures, `[{"messages_unacknowledged":3,"message_stats":{"ack":0}}]`)
	r.NoError(held[1].Ack(true))
	r.NoError(ch.TxCommit())
	r.wantJSON(figures, `[{"messages_unacknowledged":1,"message_stats":{"ack":2}}]`)
}
