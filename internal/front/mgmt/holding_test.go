package mgmt_test

import (
	"testing"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestAHoldingQueueIsNeitherListedNorUsable(t *testing.T) {
	t.Parallel()
	const holding = "amq.delayed."
	const document = `{"exchanges":[{"name":"later","vhost":"/","type":"x-delayed-message","durable":true,"arguments":{"x-delayed-type":"fanout"}}]}`
	r := newRig(t)
	r.Contains(r.want(200, "POST definitions?dry_run=true", document).body, `"changes":[{"action":"create","kind":"exchange","vhost":"/","name":"later"}]`)
	r.want(204, "POST definitions", document)
	r.dial().SendMessages("later", "", amqptest.Delayed("m", 3_600_000))

	r.wantJSON("exchanges/%2F/later?columns=messages_delayed", `{"messages_delayed":1}`)
	r.wantJSON("overview?columns=object_totals.queues,queue_totals.messages", `{"object_totals":{"queues":0},"queue_totals":{"messages":0}}`)
	for _, path := range []string{"queues", "bindings", "definitions", "definitions/%2F", "durability", "/metrics"} {
		r.NotContains(r.want(200, "GET "+path, "").body, holding, path)
	}
	queue := "queues/%2F/" + holding + "later"
	for request, body := range map[string]string{
		"GET " + queue: "", "GET " + queue + "/messages": "", "DELETE " + queue: "", "DELETE " + queue + "/contents": "",
		"PATCH " + queue: `{"durable":false}`, "POST " + queue + "/redrive": "", "POST " + queue + "/replay": `{"since":"1h"}`,
		"POST " + queue + "/get": take("1", "ack_requeue_false"),
	} {
		r.want(404, request, body)
	}
}
