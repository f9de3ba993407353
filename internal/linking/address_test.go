package linking_test

import (
	"strings"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// shovel10 sets the shovel from the queue "in" to "out", over AMQP 1.0 at each end that is another broker.
func (l layout) shovel10(settings object) {
	l.node.t.Helper()
	end := func(prefix, queue string, at *site) {
		settings[prefix+"uri"] = here
		if at == l.node {
			settings[prefix+"queue"] = queue
		} else {
			settings[prefix+"protocol"], settings[prefix+"uri"], settings[prefix+"address"] = "amqp10", at.URL, "/queues/"+queue
		}
	}
	end("src-", "in", l.from)
	end("dest-", "out", l.to)
	l.node.setShovel(settings)
}

func (s *site) session10() *amqp10.Session {
	conn, err := amqp10.Dial(s.t.Context(), s.URL, nil)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(s.t.Context(), nil)
	require.NoError(s.t, err)
	return session
}

func TestAddressesMoveMessagesInOrderInEachAckMode(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.from.DurableQueue("in", nil)
		l.to.DurableQueue("out", nil)
		bodies := append([]string{string(amqptest.Noise(1, 400<<10))}, amqptest.Numbers(1, 150)...)
		for _, mode := range []string{"on-confirm", "on-publish", "no-ack"} {
			l.from.Send("", "in", bodies...)
			l.shovel10(object{"ack-mode": mode, "src-prefetch-count": 40})
			l.node.await(hasForwarded(151))
			l.node.call("DELETE "+shovelPath, nil)
			l.to.Expect("out", bodies...)
			l.awaitRelease()
			assert.Zero(t, l.from.Depth("in"), mode)
		}
	})
}

func TestAddressesKeepTheBareMessage(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.from.DurableQueue("in", onceOnly)
		l.to.DurableQueue("out", nil)
		sent := &amqp10.Message{
			Properties:            &amqp10.MessageProperties{MessageID: amqp10.UUID{1}, GroupID: new("customer 7"), GroupSequence: new(uint32(3))},
			ApplicationProperties: map[string]any{"total": uint16(9)}, Sequence: [][]any{{int32(1), "two"}, {true}},
		}
		sender, err := l.from.session10().NewSender(t.Context(), "/queues/in", nil)
		require.NoError(t, err)
		for range 3 {
			require.NoError(t, sender.Send(t.Context(), sent, nil))
		}
		l.shovel10(object{"dest-add-forward-headers": true, "src-delete-after": 1})
		receiver, err := l.to.session10().NewReceiver(t.Context(), "/queues/out", nil)
		require.NoError(t, err)
		got, err := receiver.Receive(t.Context(), nil)
		require.NoError(t, err)
		assert.Equal(t, []any{sent.Properties, sent.ApplicationProperties, sent.Sequence}, []any{got.Properties, got.ApplicationProperties, got.Sequence})
		if l.to != l.node {
			assert.Equal(t, "s", got.Annotations["x-opt-shovel-name"])
		}
		l.node.await(isGone)
		l.from.AwaitDepth("in", 2)
	})
}

func TestWhatAnAddressDoesNotTakeStaysAtTheSource(t *testing.T) {
	t.Parallel()
	s, other := newSite(t), newSite(t, func(s *server.Server) { s.Config.MaxMessageSize = 1000 })
	other.DurableQueue("out", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	s.Send("", s.DurableQueue("in", onceOnly), "1", "2")
	layout{s, s, other}.shovel10(object{})
	s.await(isHeldFor("the destination has re"))
	other.Must(other.Take("out").Ack(false))
	other.Expect("out", "2")

	_, err := other.QueueDelete("out", false, false, false)
	require.NoError(t, err)
	s.Send("", "in", "3")
	s.await(isHeldFor("to no queue"))
	other.DurableQueue("out", nil)
	other.Expect("out", "3")

	// This ends the session, and each new one.
	other.call("PUT permissions/%2F/guest", object{"configure": ".*", "write": "^$", "read": ".*"})
	s.Send("", "in", amqptest.Numbers(4, 40)...)
	assert.Equal(t, links.Running, s.await(isHeldFor("unauthorized-access")).State)
	other.call("PUT permissions/%2F/guest", object{"configure": ".*", "write": ".*", "read": ".*"})
	other.Expect("out", amqptest.Numbers(4, 40)...)

	s.Send("", "in", strings.Repeat("x", 200_000))
	s.await(isHeldFor("is larger than the"))
}

func TestAlarmAtAnAddressHoldsOnePrefetch(t *testing.T) {
	t.Parallel()
	s, other := newSite(t), newSite(t)
	s.Send("", s.DurableQueue("in", onceOnly), amqptest.Numbers(1, 30)...)
	other.DurableQueue("out", nil)
	other.setDiskFreeLimit("1000000000000000000")
	layout{s, s, other}.shovel10(object{"src-prefetch-count": 10})
	s.await(func(s links.Status) bool { return s.Blocked != "" && s.Pending+s.Unconfirmed == 10 })
	other.setDiskFreeLimit("1")
	other.Expect("out", amqptest.Numbers(1, 30)...)
}

func TestAddressThatCannotBeReachedSaysWhy(t *testing.T) {
	t.Parallel()
	s, other := newSite(t), newSite(t)
	for reason, uri := range map[string]string{"no queue 'in'": other.URL, "refused the login": strings.Replace(other.URL, ":guest", ":wrong", 1)} {
		s.setShovel(object{"src-protocol": "amqp10", "src-uri": uri, "src-address": "/queues/in", "dest-uri": here, "dest-queue": "out"})
		assert.Equal(t, "/queues/in", s.await(hasFailedFor(reason)).Source.Address)
	}
}
