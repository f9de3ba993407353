package cluster_test

import (
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	wire "github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var quorum = amqp.Table{"x-queue-type": "quorum"}

// three starts three nodes, beside the other tests.
func three(t *testing.T, options ...func(*server.Server)) (c *clustertest.Cluster, n0, n1, n2 *clustertest.Node) {
	t.Helper()
	t.Parallel()
	c = clustertest.Start(t, 3, options...)
	return c, c.Nodes[0], c.Nodes[1], c.Nodes[2]
}

func dial(t *testing.T, n *clustertest.Node) *amqptest.Client {
	t.Helper()
	return amqptest.Dial(t, n.URL)
}

func offer(c *amqptest.Client, exchange, key, body string) bool {
	return c.Offer(exchange, key, false, amqptest.Persistent(body))[0]
}

func state(n *clustertest.Node) *topology.State { return n.Cluster().Broker().State() }

func setPolicy(t *testing.T, n *clustertest.Node, pattern string, definition wire.Table) {
	t.Helper()
	require.NoError(t, n.Cluster().Broker().Change(event.Actor{}, func(plan *topology.Plan) error {
		return plan.Put(&topology.Policy{VHost: "/", Name: pattern, Pattern: pattern, Definition: topology.Arguments(definition)})
	}))
}

var haTwo = wire.Table{
	{Name: "ha-mode", Value: wire.String("exactly")},
	{Name: "ha-params", Value: wire.Int32(2)},
	{Name: "ha-sync-mode", Value: wire.String("automatic")},
}

// load publishes numbered messages without pause, and notes which were acked.
type load struct {
	acks     atomic.Int64
	stopping atomic.Bool
	done     sync.WaitGroup
	acked    []string
	sent     int
	err      error
}

func startLoad(t *testing.T, n *clustertest.Node, queue string) *load {
	t.Helper()
	c, l := dial(t, n), new(load)
	c.Must(c.Confirm(false))
	l.done.Go(func() {
		for !l.stopping.Load() {
			var pending [20]*amqp.DeferredConfirmation
			for i := range pending {
				pending[i], l.err = c.PublishWithDeferredConfirm("", queue, false, false, amqptest.Persistent(strconv.Itoa(l.sent+i)))
				if l.err != nil {
					return
				}
			}
			for _, confirm := range pending {
				if confirm.Wait() {
					l.acked = append(l.acked, strconv.Itoa(l.sent))
					l.acks.Add(1)
				}
				l.sent++
			}
		}
	})
	t.Cleanup(func() { l.stopping.Store(true) })
	return l
}

// progress waits until more has been acked than could have been in flight.
func (l *load) progress(c *clustertest.Cluster) {
	goal := l.acks.Load() + 100
	c.Await("publishes are acked", func() bool { return l.acks.Load() >= goal })
}

// check is checkAcked, and expects no nack.
func (l *load) check(t *testing.T, n *clustertest.Node, queue string) {
	t.Helper()
	l.checkAcked(t, n, queue)
	require.Zero(t, l.sent-len(l.acked), "publishes were nacked")
}

// checkAcked stops the load, and expects the queue to hold all that was acked, in
// order and once, and nothing that was not sent.
func (l *load) checkAcked(t *testing.T, n *clustertest.Node, queue string) {
	t.Helper()
	l.stopping.Store(true)
	l.done.Wait()
	require.NoError(t, l.err)
	c := dial(t, n)
	depth, deliveries := c.Depth(queue), c.Subscribe(queue, "", nil)
	missing, last := l.acked, -1
	for range depth {
		body := string(amqptest.Next(t, deliveries).Body)
		number, err := strconv.Atoi(body)
		require.NoError(t, err)
		require.True(t, last < number && number < l.sent, "%d after %d, of %d", number, last, l.sent)
		last = number
		if len(missing) > 0 && missing[0] == body {
			missing = missing[1:]
		}
	}
	require.Empty(t, missing[:min(len(missing), 1)], "an acked message is lost")
}

// quiet keeps expected errors out of the test's output.
func quiet(s *server.Server) { s.Logger = slog.New(slog.DiscardHandler) }
