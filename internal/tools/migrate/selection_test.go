package migrate_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/tools/migrate"
)

func only(names ...string) func(*migrate.Options) {
	return func(o *migrate.Options) { o.Queues = names }
}

func skip(names ...string) func(*migrate.Options) {
	return func(o *migrate.Options) { o.Skip = names }
}

func TestQueuesCanBeChosenAndSkipped(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"orders", "orders.eu/1", "orders.test", "ordersXeu", "mail"} {
		r.from.Bind(r.from.DurableQueue(name, nil), "", "amq.fanout")
	}
	r.from.Send("amq.fanout", "", "1")
	for _, mistyped := range []func(*migrate.Options){only("order"), skip("mail", "test")} {
		_, err := r.migrate(mistyped)
		r.ErrorContains(err, "matches no queue")
	}

	output := r.succeeds(only("orders", "orders.*"), skip("*.test"))
	r.Contains(output, `does not reach queue "mail", queue "orders.test", queue "ordersXeu"`)
	to := r.to()
	for _, name := range []string{"orders", "orders.eu/1"} {
		to.Expect(name, "1")
	}
	for _, name := range []string{"orders.test", "ordersXeu", "mail"} {
		r.False(to.HasQueue(name), name)
		r.Equal(1, r.from.Depth(name), name)
	}
	r.NotContains(r.succeeds(), "does not reach")
	to.Expect("mail", "1")
}

func TestQueuesAndLeadersAreSpread(t *testing.T) {
	r := newSource(t)
	c := clustertest.Start(t, 3)
	for i := range 6 {
		r.from.Bind(r.from.DurableQueue("plain"+strconv.Itoa(i), nil), "", "amq.fanout")
		r.from.Bind(r.from.DurableQueue("safe"+strconv.Itoa(i), quorum), "", "amq.fanout")
	}
	r.from.Send("amq.fanout", "", "1", "2")
	r.target = c.Nodes[0].Broker
	r.succeeds(only("*0", "*1"))
	r.succeeds() // a later run takes up where that one has left off
	queues, err := r.targetAPI().ListQueuesIn(r.vhost)
	r.NoError(err)
	r.Len(queues, 12)
	served, to := make(map[string]int), r.to()
	for _, q := range queues {
		served[q.Type+" on "+q.Node]++
		r.Equal([]string{"1", "2"}, amqptest.Bodies(to.Drain(q.Name)), q.Name)
	}
	for share, count := range served {
		if strings.HasPrefix(share, "classic") {
			r.Equal(2, count, share)
		} else {
			r.LessOrEqual(count, 4, share) // two, unless a stalled node has lost its own
		}
	}
}
