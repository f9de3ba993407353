package protocols

import (
	"strconv"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var fromFirst = amqp10.NewLinkFilter("rabbitmq:stream-offset-spec", 0, "first")

func sql(condition string) amqp10.LinkFilter {
	return amqp10.NewLinkFilter("amqp:sql-filter", 0, condition)
}

func TestAStreamMixesTheProtocols(t *testing.T) {
	r := start(t)
	r.DurableQueue("s", amqp.Table{"x-queue-type": "stream"})
	sent := withAnnotation(withProperty(order("1"), "n", 2), "x-stream-filter-value", "eu")
	r.SendMessages("", "s", amqp.Publishing{Headers: amqp.Table{"n": 1}}, amqp.Publishing{Headers: amqp.Table{"n": int32(2)}, Body: []byte("old")})
	r.over10.Send("/queues/s", sent)
	got := r.over10.Receive(r.over10.Receiver("s", fromFirst, sql("n = 2")), withProperty(amqptest.Durable10("old"), "n", int32(2)), sent)
	r.Equal([]any{int64(1), int64(2)}, []any{got[0].Annotations["x-stream-offset"], got[1].Annotations["x-stream-offset"]})

	r.Must(r.Qos(10, 0, false))
	converted := r.Receive(r.Subscribe("s", "", amqp.Table{"x-stream-offset": "first", "x-stream-filter": "eu"}), "an order")[0]
	r.Subset(converted.Headers, amqp.Table{"x-stream-offset": int64(2), "n": int64(2)})
}

func TestAFilterThatCannotBeAppliedRefusesTheLink(t *testing.T) {
	r := start(t)
	attach := func(queue, condition string) error {
		_, err := r.over10.NewReceiver(r.over10.Context, "/queues/"+queue, &amqp10.ReceiverOptions{Filters: []amqp10.LinkFilter{sql(condition)}})
		return err
	}
	r.ErrorContains(attach(r.DurableQueue("s", amqp.Table{"x-queue-type": "stream"}), "n >"), "expected a value at character 4")
	r.ErrorContains(attach(r.DurableQueue("q", nil), "n > 1"), "is no stream")
	r.NoError(attach("s", "n > 1"))
}

func TestFiltersHoldOnAnotherNodeAndThroughAnElection(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	c.AwaitFeatureLevel(topology.LevelLatest)
	first := visit(t, c.Nodes[0].Broker)
	first.NoError(first.over10.Manager()("PUT", "/queues/s", map[string]any{"arguments": map[string]any{"x-queue-type": "stream"}}))
	c.AwaitMembers("s", c.Nodes...)
	leader := c.Leader("s")
	r := visit(t, c.Others(leader)[0].Broker)
	var all []*amqp10.Message
	for n := range 8 {
		all = append(all, withAnnotation(withProperty(order(strconv.Itoa(n)), "n", n), "x-stream-filter-value", strconv.Itoa(n%4)))
	}
	receiver := r.over10.Receiver("s", fromFirst, sql("n % 2 = 1"), amqp10.NewLinkFilter("rabbitmq:stream-filter", 0, []any{"2", "3"}),
		amqp10.NewLinkFilter("amqp:properties-filter", 0, map[amqp10.Symbol]any{"subject": "&p:pa"}))
	r.over10.Send("/queues/s", all[:4]...)
	r.over10.Receive(receiver, all[3])
	leader.Stop()
	r.over10.Send("/queues/s", all[4:]...)
	r.Equal(int64(7), r.over10.Receive(receiver, all[7])[0].Annotations["x-stream-offset"])
}
