package protocols

import (
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestADelayIsAnAnnotationOrAnApplicationProperty(t *testing.T) {
	r := start(t)
	r.Bind(r.DurableQueue("q", nil), "", r.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"}))
	annotated, asked := withAnnotation(order("1"), "x-delay", int64(50)), withProperty(order("2"), "x-delay", uint32(50))
	began := time.Now()
	r.over10.Send("/exchanges/later", withAnnotation(order("tomorrow"), "x-delay", 86_400_000), annotated, asked)
	for _, m := range r.expect("q", annotated, asked) {
		r.Equal(int32(-50), m.Annotations["x-delay"])
	}
	r.GreaterOrEqual(time.Since(began), 50*time.Millisecond)
}

func TestDuplicatesAreFoundAcrossProtocolsAndByAnyTypeOfID(t *testing.T) {
	r := start(t)
	r.SendMessages("", r.DurableQueue("q", amqp.Table{"x-message-deduplication": true}), amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: "seen"})
	r.Must(r.Take("q").Ack(false))
	distinct := []*amqp10.Message{
		order("text"), order(uint64(7)), order(amqp10.UUID{1}), order([]byte{0, 255}), withAnnotation(order(nil), "x-deduplication-header", "named"),
	}
	r.over10.Send("/queues/q", distinct...)
	r.over10.Send("/queues/q", distinct...)
	r.over10.Send("/queues/q", order("seen"), withProperty(order("new"), "x-deduplication-header", "named"))
	r.Equal(len(distinct), r.Depth("q"))
	r.expect("q", distinct...)
}

func TestOrderPerKeyTakesTheHeaderOrElseTheGroupID(t *testing.T) {
	r := start(t)
	r.DurableQueue("q", amqp.Table{"x-message-group-header": "customer"})
	grouped := func(id, group string) *amqp10.Message {
		m := order(id)
		m.Properties.GroupID = &group
		return m
	}
	first, second, third := grouped("1", "ann"), withProperty(grouped("2", "bob"), "customer", "ann"), grouped("3", "ann")
	other, keyless := grouped("4", "bob"), order("5")
	r.over10.Send("/queues/q", first, second, third, other, keyless)
	receiver := r.over10.Receiver("q")
	held := r.over10.Receive(receiver, first, other, keyless)[0]
	for _, next := range []*amqp10.Message{second, third} {
		r.NoError(receiver.AcceptMessage(r.over10.Context, held))
		held = r.over10.Receive(receiver, next)[0]
	}
}

func TestAFailedMessageIsRetriedAndThenDiesAndIsRedriven(t *testing.T) {
	r := start(t)
	r.DurableQueue("q", amqp.Table{
		"x-delayed-retry-min": 50, "x-delayed-retry-type": "failed", "x-delivery-limit": 1,
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": r.DurableQueue("dead", nil),
	})
	sent, receiver := order("1"), r.over10.Receiver("q")
	r.over10.Send("/queues/q", sent)
	began := time.Now()
	for attempts := range uint32(2) {
		m := r.over10.Receive(receiver, sent)[0]
		r.Equal([]any{attempts, attempts == 0}, []any{m.Header.DeliveryCount, m.Header.FirstAcquirer})
		r.NoError(receiver.ModifyMessage(r.over10.Context, m, &amqp10.ModifyMessageOptions{DeliveryFailed: true}))
	}
	r.GreaterOrEqual(time.Since(began), 50*time.Millisecond)
	r.AwaitDepth("dead", 1)
	r.Contains(r.get("queues/%2F/dead/messages?details=true"), `"reason":"delivery_limit"`)

	r.Call("POST", "queues/%2F/dead/redrive", "{}")
	revived := r.over10.Receive(receiver, sent)[0]
	r.Equal("delivery_limit", revived.Annotations["x-first-death-reason"])
	r.Len(revived.Annotations["x-opt-deaths"], 1)
	r.Zero(revived.Header.DeliveryCount)
}

func TestTracesAreConverted(t *testing.T) {
	r := start(t)
	r.Bind(r.DurableQueue("traces", nil), "#", "amq.rabbitmq.trace")
	r.Call("PUT", "vhosts/%2F", `{"tracing": true}`)
	traces, sent := r.Subscribe("traces", "", nil), withProperty(order(uint64(7)), "region", "eu")
	r.over10.Send("/queues/"+r.DurableQueue("q", nil), sent)
	r.expect("q", sent)
	for _, key := range []string{"publish.", "deliver.q"} {
		trace := amqptest.Next(t, traces)
		r.Equal([]string{key, "an order"}, []string{trace.RoutingKey, string(trace.Body)})
		r.Subset(trace.Headers["properties"], amqp.Table{"message_id": "7", "headers": amqp.Table{"region": "eu"}})
	}
}
