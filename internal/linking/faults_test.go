package linking_test

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// setDiskFreeLimit does what ctl's set_disk_free_limit does.
func (s *site) setDiskFreeLimit(bytes string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return ctlsock.Dial(ctx, s.Config.DataDir)
	}}}
	r, err := http.NewRequestWithContext(s.t.Context(), http.MethodPatch, "http://localhost/api/stowmq/settings", strings.NewReader(`{"disk_free_limit": {"absolute": `+bytes+`}}`))
	require.NoError(s.t, err)
	response, err := client.Do(r)
	require.NoError(s.t, err)
	defer response.Body.Close()
	require.Less(s.t, response.StatusCode, http.StatusMultipleChoices)
}

func TestAlarmAtTheDestinationHoldsOnePrefetch(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.from.Send("", l.from.DurableQueue("in", onceOnly), amqptest.Numbers(1, 30)...)
		l.to.setDiskFreeLimit("1000000000000000000")
		l.shovel(object{"dest-queue": "out", "src-prefetch-count": 10})
		l.node.await(func(s links.Status) bool { return s.Blocked == "low on disk" && s.Pending+s.Unconfirmed == 10 })
		assert.Equal(t, []int{20, 0}, []int{l.from.Depth("in"), l.to.Depth("out")})
		l.to.setDiskFreeLimit("1")
		l.to.Expect("out", amqptest.Numbers(1, 30)...)
	})
}

func TestNextURIIsTriedAndADelayOfZeroStaysDown(t *testing.T) {
	t.Parallel()
	s, first, second := newSite(t), newSite(t), newSite(t)
	notAMQP := "amqp://" + strings.TrimPrefix(first.HTTPURL, "http://") + "?connection_timeout=100"
	s.setShovel(object{
		"src-uri": here, "src-queue": "in", "dest-uri": []string{notAMQP, first.URL, second.URL}, "dest-queue": "out", "reconnect-delay": 0,
	})
	assert.Contains(t, s.await(isRunning).Destination.URI, first.Addr)
	first.call("DELETE users/guest", nil)
	s.await(hasFailedFor("destination: CONNECTION_FORCED - user 'guest' is deleted"))
	s.Send("", "in", "1")
	assert.Equal(t, 1, s.Depth("in"))

	require.NoError(t, s.server.Links().Restart(t.Context(), event.Actor{}, shovelID, topology.Operator))
	assert.Contains(t, s.await(isRunning).Destination.URI, second.Addr)
	second.Expect("out", "1")
}

func TestMessageThatIsTooLargeStaysAtTheSource(t *testing.T) {
	t.Parallel()
	small, large := newSite(t, func(s *server.Server) { s.Config.MaxMessageSize = 1000 }), newSite(t)
	large.Send("", large.DurableQueue("in", nil), "1", strings.Repeat("x", 200_000), "3")
	for _, l := range []layout{{small, large, small}, {large, large, small}} {
		l.shovel(object{"dest-queue": "out"})
		l.node.await(isHeldFor("200000"))
		l.node.call("DELETE "+shovelPath, nil)
		l.awaitRelease()
		assert.Equal(t, []int{2, 1}, []int{large.Depth("in"), small.Depth("out")})
	}
}

// A return names no publish, and these differ only in a header.
func TestReturnIsNeverTakenForAnotherMessage(t *testing.T) {
	t.Parallel()
	s, other := newSite(t), newSite(t)
	bind := func(kind string) {
		other.Must(other.QueueBind(other.DurableQueue(kind, nil), "", "amq.headers", false, amqp.Table{"kind": kind}))
	}
	bind("known")
	messages := make([]amqp.Publishing, 200)
	for i := range messages {
		messages[i].Headers = amqp.Table{"kind": "known"}
	}
	messages[150].Headers = amqp.Table{"kind": "new"}
	s.SendMessages("", s.DurableQueue("in", nil), messages...)
	layout{s, s, other}.shovel(object{"dest-exchange": "amq.headers"})
	s.await(isHeldFor("to no queue"))
	bind("new")
	s.await(hasForwarded(200))
	assert.Equal(t, 1, other.Depth("new"))
	assert.GreaterOrEqual(t, other.Depth("known"), 199)
}

func TestRestartsUnderTrafficMakeNoDuplicates(t *testing.T) {
	inEachLayout(t, func(t *testing.T, l layout) {
		l.from.DurableQueue("in", nil)
		l.shovel(object{"dest-queue": "out", "src-prefetch-count": 50})
		for i := range 4 {
			since := l.node.await(isRunning).Since
			l.from.Send("", "in", amqptest.Numbers(100*i+1, 100*i+100)...)
			require.NoError(t, l.node.server.Links().Restart(t.Context(), event.Actor{}, shovelID, topology.Operator))
			l.node.await(func(s links.Status) bool { return s.Since.After(since) })
		}
		l.to.Expect("out", amqptest.Numbers(1, 400)...)
	})
}

func TestMovedDeadLetterIsNoDuplicateOfItself(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.DurableQueue("in", nil)
	s.DurableQueue("out", amqp.Table{"x-message-deduplication": true, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "in"})
	order := amqp.Publishing{MessageId: "1", Headers: amqp.Table{"x-deduplication-header": "1"}, Body: []byte("1")}
	s.SendMessages("", "out", order)
	s.Must(s.Take("out").Reject(false))
	s.AwaitDepth("in", 1)
	layout{s, s, s}.shovel(object{"dest-queue": "out", "src-delete-after": "queue-length"})
	s.Expect("out", "1")
}

func TestHeldLinkLeavesItsSourcesDeliveryLimitUnreached(t *testing.T) {
	t.Parallel()
	s, other := newSite(t), newSite(t)
	other.Send("", other.DurableQueue("in", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 12}), "1")
	for range 10 {
		other.Must(other.Take("in").Reject(true))
	}
	layout{s, other, s}.shovel(object{"dest-exchange": "amq.fanout", "reconnect-delay": 0.01})
	s.await(isHeldFor("to no queue"))
	other.call("DELETE connections/username/guest", nil)
	s.await(hasFailedFor("stays down until it is restarted"))

	s.Bind(s.DurableQueue("out", nil), "", "amq.fanout")
	assert.Equal(t, 1, amqptest.Dial(t, other.URL).Depth("in"))
	s.call("DELETE shovels/vhost/%2F/s/restart", nil)
	s.Expect("out", "1")
}
