package e2e

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// metric returns the sum of the samples of a metric that carry all the given labels, such as `queue="q"`.
func (r *rig) metric(name string, labels ...string) float64 {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.broker.HTTPURL+"/metrics", nil)
	r.NoError(err)
	response, err := http.DefaultClient.Do(request)
	r.NoError(err)
	defer response.Body.Close()
	r.Equal(http.StatusOK, response.StatusCode)
	page, err := io.ReadAll(response.Body)
	r.NoError(err)

	sum := 0.0
	for line := range strings.Lines(string(page)) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			r.NoError(err)
			sum += value
		}
	}
	return sum
}

func (r *rig) awaitMetric(want float64, name string, labels ...string) {
	r.t.Helper()
	if !amqptest.Eventually(func() bool { return r.metric(name, labels...) == want }) {
		r.t.Fatalf("%s%v is %v, want %v", name, labels, r.metric(name, labels...), want)
	}
}

func TestMetricsFollowTraffic(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DurableQueue("q", nil)
	for range 10 {
		r.Send("", "q", strings.Repeat(`{"sku":"A-1","quantity":2},`, 400))
	}
	for range 3 {
		r.Take("q")
	}
	r.Must(r.Ack(2, true))

	r.awaitMetric(10, "rabbitmq_global_messages_received_total")
	r.awaitMetric(10, "rabbitmq_global_messages_confirmed_total")
	r.awaitMetric(3, "rabbitmq_global_messages_delivered_total")
	r.awaitMetric(2, "rabbitmq_global_messages_acknowledged_total")
	r.awaitMetric(8, "rabbitmq_queue_messages", `vhost="/"`, `queue="q"`)
	r.GreaterOrEqual(r.metric("stowmq_sync_duration_seconds_count"), 10.0, "each awaited confirm takes a sync")
	r.Positive(r.metric("stowmq_sync_duration_seconds_sum"))
	r.Positive(r.metric("stowmq_messages_per_sync_sum"))
	r.Greater(r.metric("stowmq_compression_ratio"), 2.0)

	r.restart()
	r.awaitMetric(8, "rabbitmq_queue_messages", `vhost="/"`, `queue="q"`)
}

func TestDroppedMessagesAreCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Send("", "nowhere", "m")
	r.Send("", r.DurableQueue("expired", amqp.Table{"x-message-ttl": 1}), "m")
	r.Send("", r.DurableQueue("maxlen", amqp.Table{"x-max-length": 1}), "m", "m")
	r.Send("", r.DurableQueue("rejected", nil), "m")
	r.Must(r.Take("rejected").Reject(false))
	r.Send("", r.DurableQueue("poison", amqp.Table{"x-delivery-limit": 0}), "m")
	r.Must(r.Take("poison").Reject(true))
	r.Send("", r.DurableQueue("orphan", amqp.Table{"x-dead-letter-exchange": "missing-dlx"}), "m")
	r.Must(r.Take("orphan").Reject(false))

	for _, reason := range []string{"unroutable", "expired", "maxlen", "delivery_limit", "no_dead_letter_exchange", "rejected"} {
		r.awaitMetric(1, "stowmq_messages_dropped_total", `reason="`+reason+`"`)
	}
	r.Equal(6.0, r.metric("stowmq_messages_dropped_total"), "each is counted once")
}

func TestMissingExchangesAreLoggedButNotForEachMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	bodies := amqptest.Numbers(1, 200)
	r.Send(r.DurableExchange("x", "direct", amqp.Table{"alternate-exchange": "missing-alternate"}), "", bodies...)
	r.Send("", r.DurableQueue("q", amqp.Table{"x-dead-letter-exchange": "missing-dlx", "x-max-length": 0}), bodies...)
	r.awaitMetric(400, "stowmq_messages_dropped_total")
	r.broker.Stop()
	for _, name := range []string{"missing-alternate", "missing-dlx"} {
		lines := strings.Count(r.broker.Log(), name)
		r.True(lines >= 1 && lines <= 20, "%s is logged %d times", name, lines)
	}
}
