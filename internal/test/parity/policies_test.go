//go:build parity

package parity

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// policyKeys are all that RabbitMQ 4.2 takes in a policy, and whether an operator policy may have them.
var policyKeys = map[string]bool{
	`"alternate-exchange":"x"`: false, `"consumer-timeout":60000`: false, `"dead-letter-exchange":"x"`: false,
	`"dead-letter-routing-key":"k"`: false, `"dead-letter-strategy":"at-most-once"`: false, `"queue-mode":"lazy"`: false,
	`"max-age":"7D"`: false, `"stream-max-segment-size-bytes":1000000`: false, `"stream-filter-size-bytes":32`: false,
	`"queue-leader-locator":"balanced"`: false, `"queue-master-locator":"client-local"`: false, `"initial-cluster-size":3`: false,
	`"message-ttl":60000`: true, `"expires":600000`: true, `"max-length":10`: true, `"max-length-bytes":10`: true,
	`"max-in-memory-length":10`: true, `"max-in-memory-bytes":10`: true, `"queue-version":2`: true,
	`"overflow":"reject-publish"`: true, `"delivery-limit":5`: true, `"target-group-size":3`: true,
}

// Each key is in a policy of its own, above one that matches everything. StowMQ gets RabbitMQ's export.
func TestQueuesTakeTheSamePolicies(t *testing.T) {
	const vhost = prefix + "-policies"
	p := startEmptyPair(t, proc.Options{})
	put := func(kind, name, body string) { p.rabbit.must(t, http.MethodPut, "/api/"+kind+"/"+vhost+"/"+name, body) }
	for _, b := range p.both() {
		b.must(t, http.MethodPut, "/api/vhosts/"+vhost, "")
	}
	for _, kind := range []string{"policies", "operator-policies"} {
		put(kind, "rest", `{"pattern":".*","apply-to":"queues","definition":{"max-length":100}}`)
	}
	var queues []string
	for setting, isForOperators := range policyKeys {
		key := strings.Split(setting, `"`)[1]
		body := fmt.Sprintf(`{"pattern":"^%s\\.","priority":1,"definition":{%s}}`, key, setting)
		put("policies", key, body)
		if isForOperators {
			put("operator-policies", key, strings.Replace(body, "{", `{"apply-to":"queues",`, 1))
		}
		for _, queueType := range []string{"classic", "quorum"} {
			queues = append(queues, key+"."+queueType)
			put("queues", key+"."+queueType, `{"durable":true,"arguments":{"x-queue-type":"`+queueType+`"}}`)
		}
	}
	p.stow.must(t, http.MethodPost, "/api/definitions/"+vhost, string(p.rabbit.must(t, http.MethodGet, "/api/definitions/"+vhost, "")))

	type taken struct {
		Policy   string `json:"policy"`
		Operator string `json:"operator_policy"`
	}
	for _, queue := range queues {
		path := "/api/queues/" + vhost + "/" + queue
		var want, got taken
		// RabbitMQ names the operator policy only once it has sampled the queue.
		for deadline := time.Now().Add(patience); want.Operator == ""; time.Sleep(20 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "RabbitMQ shows no operator policy for %s", queue)
			p.rabbit.get(t, path, &want)
		}
		p.stow.get(t, path, &got)
		assert.Equal(t, want, got, queue)
	}
}

// A queue's settings, each of which can be an argument or a key of a policy.
var settings = []amqp.Table{
	{},
	{"max-length": 4},
	{"max-length-bytes": 3, "dead-letter-exchange": "dead"},
	{"max-length": 3, "overflow": "drop-head", "dead-letter-exchange": "dead", "dead-letter-routing-key": "moved"},
	{"overflow": "reject-publish"},
	{"max-length": 5, "overflow": "reject-publish-dlx", "dead-letter-exchange": "dead"},
	{"dead-letter-exchange": "missing"},
	{"delivery-limit": 1, "dead-letter-exchange": "dead"},
}

var acceptedFates = []accepted{
	{"A quorum queue that rejects publishes takes none over its limit, and neither reject-publish-dlx nor a policy makes it drop", []string{
		"quorum *: the fate is nacked *",
	}},
}

// Every pair of settings is tried as arguments under a policy, on each type of queue.
func TestMessagesMeetTheSameFate(t *testing.T) {
	const vhost = prefix + "-fates"
	p, d := startEmptyPair(t, proc.Options{}), expectDifferences(t, acceptedFates)
	for _, b := range p.both() {
		b.must(t, http.MethodPut, "/api/vhosts/"+vhost, "")
	}
	for i, definition := range settings[1:] {
		body, err := json.Marshal(map[string]any{"pattern": fmt.Sprintf("^%d\\.", i+1), "apply-to": "queues", "definition": definition})
		require.NoError(t, err)
		p.rabbit.must(t, http.MethodPut, fmt.Sprintf("/api/policies/%s/%d", vhost, i+1), string(body))
	}
	p.stow.must(t, http.MethodPost, "/api/definitions/"+vhost, string(p.rabbit.must(t, http.MethodGet, "/api/definitions/"+vhost, "")))

	there, here := p.rabbit.dial(t, vhost, "fates"), p.stow.dial(t, vhost, "fates")
	for _, queueType := range []string{"classic", "quorum"} {
		for i, definition := range settings {
			for j, given := range settings {
				if queueType == "classic" && given["delivery-limit"] != nil {
					continue // RabbitMQ refuses the argument
				}
				arguments := amqp.Table{"x-queue-type": queueType}
				for key, value := range given {
					arguments["x-"+key] = value
				}
				name := fmt.Sprintf("%d.%d.%s", i, j, queueType)
				subject := fmt.Sprintf("%s with %v under %v", queueType, given, definition)
				d.compare(subject, "the fate", fate(t, there, name, arguments), fate(t, here, name, arguments))
			}
		}
	}
}

// fate publishes seven messages, rejects one and requeues one twice. It tells which were nacked, and where all have ended.
func fate(t *testing.T, connection *amqp.Connection, queue string, arguments amqp.Table) string {
	ch, err := connection.Channel()
	require.NoError(t, err)
	defer ch.Close()
	must := func(err error) { require.NoError(t, err, queue) }
	declare := func(name string, arguments amqp.Table) {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		must(err)
	}
	must(ch.ExchangeDeclare("dead", amqp.ExchangeFanout, true, false, false, false, nil))
	declare("dead", nil)
	must(ch.QueueBind("dead", "", "dead", false, nil))
	declare(queue, arguments)
	must(ch.Confirm(false))

	var story strings.Builder
	for i, priority := range []uint8{0, 0, 9, 4, 5, 7, 0} {
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Priority: priority, Body: fmt.Append(nil, i)})
		must(err)
		if !confirm.Wait() {
			fmt.Fprintf(&story, "nacked %d, ", i)
		}
	}
	take := func(from string) (amqp.Delivery, bool) {
		d, ok, err := ch.Get(from, false)
		must(err)
		return d, ok
	}
	for _, requeue := range []bool{false, true, true} {
		if d, ok := take(queue); ok {
			fmt.Fprintf(&story, "rejected %s, ", d.Body)
			must(d.Reject(requeue))
		}
	}
	for d, ok := take(queue); ok; d, ok = take(queue) {
		fmt.Fprintf(&story, "kept %s, ", d.Body)
		must(d.Ack(false))
	}
	time.Sleep(100 * time.Millisecond) // nothing tells that the last dead letter has arrived
	for d, ok := take("dead"); ok; d, ok = take("dead") {
		fmt.Fprintf(&story, "%s %s as %s, ", d.Headers["x-first-death-reason"], d.Body, d.RoutingKey)
		must(d.Ack(false))
	}
	return story.String()
}
