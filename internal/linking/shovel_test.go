package linking_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestEachAckModeMovesMessagesInOrderAndUnchanged(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.from.DurableQueue("in", nil)
		rich := amqp.Publishing{
			Headers: amqptest.EveryFieldType(), DeliveryMode: amqp.Persistent, MessageId: "m", UserId: "guest",
			Timestamp: time.Unix(1e9, 0), Body: amqptest.Noise(1, 400<<10),
		}
		l.from.SendMessages("", "in", rich)
		want := l.from.Drain("in")[0]
		for _, mode := range []string{"on-confirm", "on-publish", "no-ack"} {
			l.from.SendMessages("", "in", rich, amqp.Publishing{})
			l.from.Send("", "in", amqptest.Numbers(1, 150)...)
			l.shovel(object{"dest-queue": "out", "ack-mode": mode, "src-prefetch-count": 40})
			l.node.await(hasForwarded(152))
			l.node.call("DELETE "+shovelPath, nil)
			got := l.to.Expect("out", append([]string{string(rich.Body), ""}, amqptest.Numbers(1, 150)...)...)[0]
			assert.Equal(t, []any{want.Headers, want.MessageId, want.UserId, want.Timestamp}, []any{got.Headers, got.MessageId, got.UserId, got.Timestamp})
			l.awaitRelease()
			assert.Zero(t, l.from.Depth("in"), mode)
		}
	})
}

// awaitRelease waits until a shovel that is gone has let go of its source.
func (l layout) awaitRelease() {
	l.node.t.Helper()
	require.True(l.node.t, amqptest.Eventually(func() bool { return len(l.node.server.Links().OwnStatuses()) == 0 }))
}

func TestExchangesAtBothEndsWithForwardHeaders(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.to.Bind(l.to.DurableQueue("out", nil), "order.new", "amq.direct")
		l.shovel(object{
			"src-exchange": "amq.topic", "src-exchange-key": "order.*", "dest-exchange": "amq.direct",
			"add-forward-headers": true, "dest-add-timestamp-header": true, "publish-properties": object{"app_id": "shovel", "priority": 3},
		})
		status := l.node.await(isRunning)
		l.from.Send("amq.topic", "invoice.new", "other")
		l.from.SendMessages("amq.topic", "order.new", amqp.Publishing{Body: []byte("1"), Headers: amqp.Table{"x-shovelled": []any{"earlier"}}})
		got := l.to.Expect("out", "1")[0]
		assert.Equal(t, []any{"shovel", uint8(3)}, []any{got.AppId, got.Priority})
		assert.IsType(t, int64(0), got.Headers["x-shovelled-timestamp"])
		assert.Equal(t, []any{amqp.Table{
			"shovelled-by": l.node.Config.NodeName, "shovel-type": "dynamic", "shovel-name": "s", "shovel-vhost": "/",
			"src-uri": status.Source.URI, "src-exchange": "amq.topic", "src-exchange-key": "order.*",
			"dest-uri": status.Destination.URI, "dest-exchange": "amq.direct",
		}, "earlier"}, got.Headers["x-shovelled"])
		assert.NotContains(t, status.Source.URI+status.Destination.URI, "guest")
	})
}

func TestDeleteAfter(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.from.Send("", l.from.DurableQueue("in", nil), amqptest.Numbers(1, 30)...)
		l.to.DurableQueue("out", nil)
		for _, step := range []struct {
			after any
			moved []string
		}{{0, nil}, {7, amqptest.Numbers(1, 7)}, {7, amqptest.Numbers(8, 14)}, {"queue-length", amqptest.Numbers(15, 30)}, {"queue-length", nil}} {
			l.shovel(object{"dest-queue": "out", "src-delete-after": step.after, "prefetch-count": 3})
			l.node.await(isGone)
			l.to.Expect("out", step.moved...)
		}
		assert.Zero(t, l.from.Depth("in"))
	})
}

// onceOnly is a source that drops a message at its first requeue.
var onceOnly = amqp.Table{"x-delivery-limit": 0}

func TestUnroutableMessageStaysAndHoldsBackTheRest(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.from.Bind(l.from.DurableQueue("in", onceOnly), "#", "amq.topic")
		l.from.Send("amq.topic", "known", "1", "2")
		l.from.Send("amq.topic", "new", "3")
		l.from.Send("amq.topic", "known", "4", "5")
		l.shovel(object{"dest-exchange": "sales"})
		l.node.await(isHeldFor("no exchange 'sales'"))

		l.to.Bind(l.to.DurableQueue("out", nil), "known", l.to.DurableExchange("sales", "direct", nil))
		status := l.node.await(isHeldFor("routes the key 'new' to no queue"))
		assert.Equal(t, links.Running, status.State)
		assert.Equal(t, 3, status.Pending+status.Unconfirmed)
		l.to.Expect("out", "1", "2")

		l.to.Bind("out", "new", "sales")
		l.to.Expect("out", "3", "4", "5")
		assert.Empty(t, l.node.await(hasForwarded(5)).Held)
	})
}

func TestFullQueueHoldsMessagesBack(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.from.Send("", l.from.DurableQueue("in", onceOnly), amqptest.Numbers(1, 9)...)
		l.shovel(object{"dest-queue": "out", "dest-queue-args": object{"x-max-length": 3, "x-overflow": "reject-publish"}})
		l.node.await(isHeldFor("full"))
		var got []string
		for range 9 {
			d := l.to.Take("out")
			require.NoError(t, d.Ack(false))
			got = append(got, string(d.Body))
		}
		assert.Equal(t, amqptest.Numbers(1, 9), got)
	})
}

func TestLocalRetriesLeaveNoTrace(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.DurableQueue("dead", nil)
	full := amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	s.Bind(s.DurableQueue("small", full), "", "amq.fanout")
	s.Bind(s.DurableQueue("large", nil), "", "amq.fanout")
	s.Send("", s.DurableQueue("in", onceOnly), "1", "2", "3")
	l := layout{s, s, s}
	l.shovel(object{"dest-exchange": "amq.fanout"})
	s.await(isHeldFor("queue 'small' in vhost '/' is full"))
	s.call("DELETE "+shovelPath, nil)
	l.awaitRelease()
	s.Expect("in", "2", "3")
	s.Expect("large", "1")
	s.Expect("dead")
}

func TestSourceQueueIsDeclaredAgainAfterItsDeletion(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.shovel(object{"dest-queue": "out", "reconnect-delay": 0.05})
		l.node.await(isRunning)
		_, err := l.from.QueueDelete("in", false, false, false)
		require.NoError(t, err)
		require.True(t, amqptest.Eventually(func() bool { return l.from.HasQueue("in") }))
		l.from.Send("", "in", "1")
		l.to.Expect("out", "1")
	})
}
