package routing_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	qt "github.com/stowmq/stowmq/internal/broker/queue/queuetest"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

func declare(t *testing.T, table *routing.Table, name string, kind router.Type, args ...amqp.Field) *routing.Exchange {
	def := &topology.Exchange{Name: name, Type: string(kind), Arguments: args}
	x := table.NewExchange(def, nil)
	require.NoError(t, table.Router.AddExchange(name, kind, args, x))
	table.Configure(x, def, policy.Applied{Policy: "p"})
	return x
}

func bind(t *testing.T, table *routing.Table, source string, to router.Destination) {
	_, err := table.Router.Bind(router.Binding{Source: source, Destination: to})
	assert.NoError(t, err)
}

func publish(n *qt.Node, table *routing.Table, exchange, body string) bool {
	var route routing.Route
	b, m := n.NewBatch(), qt.Message(exchange, "", body)
	table.Find(b, m, &route)
	table.Enqueue(b, m, &route)
	b.End(false)
	b.Commit()
	return true
}

func TestPublishThatWaitsForABackfillTakesTheNewBinding(t *testing.T) {
	for name, viaExchange := range map[string]bool{"to a queue": false, "to an exchange": true} {
		t.Run(name, func(t *testing.T) {
			n, table := qt.NewNode(t), routing.NewTable(qt.Quiet)
			news, q := declare(t, table, "news", router.RecentHistory), n.Declare(qt.Define("q"))
			require.NoError(t, table.Router.AddQueue("q", q))
			declare(t, table, "on", router.Fanout)
			bind(t, table, "on", router.Queue("q"))
			publish(n, table, "news", "backfilled")

			b, destination := n.NewBatch(), router.Queue("q")
			if viaExchange {
				destination = router.Exchange("on")
				table.Backfill(b, news, &topology.Binding{Source: "news", Destination: "on"}, nil)
			} else {
				table.Backfill(b, news, &topology.Binding{Source: "news", Destination: "q"}, q)
			}
			published := qt.Go(func() bool { return publish(n, table, "news", "live") })
			qt.Stays(t, published) // it has found a route without the queue
			b.CommitThen(func() { bind(t, table, "news", destination) })
			<-published
			n.Expect(q, "backfilled live")
		})
	}
}

func TestHistoriesOfTwoVHostsDoNotWaitForEachOther(t *testing.T) {
	n, one, other := qt.NewNode(t), routing.NewTable(qt.Quiet), routing.NewTable(qt.Quiet)
	declare(t, one, "news", router.RecentHistory)
	x := declare(t, other, "news", router.RecentHistory)
	b := n.NewBatch()
	one.FindFrom(b, "news", qt.Message("", "", "holds the lock"), new(routing.Route))
	publish(n, other, "news", "m")
	require.Len(t, x.History.Messages(b), 1)
	b.Commit()
}

func TestAlternateExchange(t *testing.T) {
	n, table := qt.NewNode(t), routing.NewTable(qt.Quiet)
	x, q := declare(t, table, "x", router.Topic, amqp.Field{Name: "alternate-exchange", Value: amqp.String("rest")}), n.Declare(qt.Define("q"))
	require.True(t, x.IsTopic())
	require.Equal(t, "p", x.Applied().Policy)
	require.Zero(t, table.Default.Applied())
	publish(n, table, "x", "too early")
	declare(t, table, "rest", router.Fanout)
	require.NoError(t, table.Router.AddQueue("q", q))
	bind(t, table, "rest", router.Queue("q"))
	publish(n, table, "x", "m")
	n.Expect(q, "m")
}
