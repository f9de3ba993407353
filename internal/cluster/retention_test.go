package cluster_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	wire "github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// endings describes what a queue retains on the node that serves it, and when each message ended.
func endings(t *testing.T, n *clustertest.Node, queue string) (described []string, times []int64) {
	t.Helper()
	server := n.Cluster().Broker().Queue("/", queue).Server()
	if server == nil {
		return nil, nil
	}
	scan := store.ScanRetained(server.Core().Streams(), retention.Filter{}, nil)
	defer scan.Close()
	for {
		m, err := scan.Next()
		if errors.Is(err, io.EOF) {
			return described, times
		}
		require.NoError(t, err)
		if m != nil {
			described = append(described, strings.TrimSpace(fmt.Sprint(string(m.Body), " ", m.Ending.Outcome, " ", m.Ending.Deliveries, " ", m.Ending.Cause)))
			times = append(times, m.Ending.Time)
		}
	}
}

func awaitEndings(t *testing.T, n *clustertest.Node, queue string, want ...string) (times []int64) {
	t.Helper()
	var got []string
	amqptest.Eventually(func() bool {
		got, times = endings(t, n, queue)
		return slices.Equal(got, want)
	})
	require.Equal(t, want, got, "queue %s on %s", queue, n.Name)
	return times
}

func TestEveryEndingIsRetained(t *testing.T) {
	c, n0, _, _ := three(t)
	c.AwaitFeatureLevel(topology.LevelLatest)
	client := dial(t, n0)
	client.DurableQueue("dead", nil)
	for _, queueType := range []string{"classic", "quorum"} {
		for name, want := range map[string][]string{
			"plain":    {"dropped 1 rejected", "expired 0 expired", "dropped 2 delivery_limit", "dropped 0 maxlen"},
			"unrouted": {"dropped 1 rejected", "expired 0 expired", "dropped 2 delivery_limit", "dropped 0 maxlen"},
			"dead":     {"dead_lettered 1 rejected", "dead_lettered 0 expired", "dead_lettered 2 delivery_limit", "dead_lettered 0 maxlen"},
		} {
			args := amqp.Table{"x-queue-type": queueType, "x-retention-age": "1h", "x-max-length": 1, "x-delivery-limit": 1}
			if name != "plain" {
				maps.Copy(args, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": name, "x-dead-letter-strategy": "at-most-once"})
			}
			q := client.DurableQueue(queueType+"."+name, args)
			client.Send("", q, "a")
			client.Must(client.Take(q).Ack(false))
			client.Send("", q, "b")
			client.Must(client.Take(q).Reject(false))
			client.SendMessages("", q, amqp.Publishing{Expiration: "0", Body: []byte("c")})
			client.AwaitDepth(q, 0)
			client.Send("", q, "d")
			client.Must(client.Take(q).Reject(true))
			client.Must(client.Take(q).Reject(true))
			client.Send("", q, "e", "f")
			client.AwaitDepth(q, 1)
			_, err := client.QueuePurge(q, false)
			client.Must(err)
			client.Send("", q, "live")
			awaitEndings(t, n0, q, "a acked 1", "b "+want[0], "c "+want[1], "d "+want[2], "e "+want[3], "f purged 0")
			client.Expect(q, "live")
		}
	}
}

func TestRetainedMessagesFollowAQueueToItsNewMembers(t *testing.T) {
	c, n0, _, _ := three(t)
	c.AwaitFeatureLevel(topology.LevelLatest)
	client := dial(t, n0)
	q := client.DurableQueue("orders", amqp.Table{"x-retention-age": "1h", "x-max-priority": 2})
	client.SendMessages("", q, amqptest.Persistent("unacked"), amqptest.Persistent("acked"),
		amqp.Publishing{DeliveryMode: amqp.Persistent, Priority: 2, Body: []byte("urgent")}, amqp.Publishing{Body: []byte("transient")})
	client.Must(client.Take(q).Ack(false))
	client.Take(q)
	client.Must(client.Take(q).Ack(false))
	client.Must(client.Take(q).Reject(false))
	want := []string{"acked acked 1", "urgent acked 1", "transient dropped 1 rejected"}
	times := awaitEndings(t, n0, q, want...)

	// The new members are sent a snapshot, and what ends afterwards through the log.
	setPolicy(t, n0, q, wire.Table{{Name: "ha-mode", Value: wire.String("all")}})
	c.AwaitMembers(q, c.Nodes...)
	client.Send("", q, "later")
	client.Take(q)
	client.Must(client.Take(q).Ack(false))
	client.Must(client.Close())
	want = append(want, "later acked 1")
	times = append(times, awaitEndings(t, n0, q, want...)[3])

	n0.Kill()
	next := c.Leader(q)
	require.Equal(t, times, awaitEndings(t, next, q, want...))
	stats := next.Cluster().Broker().Queue("/", q).Stats()
	require.EqualValues(t, len("unacked"), stats.Total().Bytes)
	require.EqualValues(t, len("ackedurgenttransientlater"), stats.Retained.Bytes)
	dial(t, next).Expect(q, "unacked")
}

func TestAReplicatedQueueRetainsOnlyOnceEveryMemberCan(t *testing.T) {
	c, n0, n1, n2 := three(t, quiet, older)
	q := dial(t, n0).DurableQueue("orders", amqp.Table{"x-queue-type": "quorum", "x-retention-bytes": 1000})
	finish := func(n *clustertest.Node, body string) {
		client := dial(t, n)
		client.Send("", q, body)
		client.Must(client.Take(q).Ack(false))
		client.Must(client.Close())
	}
	upgrade(t, n0, n1)
	finish(n0, "early")
	upgrade(t, n2)
	c.AwaitFeatureLevel(topology.LevelLatest)
	finish(n0, "late")
	leader := c.Leader(q)
	awaitEndings(t, leader, q, "late acked 1")
	c.AwaitMembers(q, c.Nodes...)
	require.NoError(t, leader.Cluster().Drain(t.Context(), event.Actor{}, leader.Name))
	c.Await("the queue has moved", func() bool { return c.Leader(q) != leader })
	awaitEndings(t, c.Leader(q), q, "late acked 1")
}

// A restored backup and a survivor become clusters in this way too.
func TestALoneBrokersHistoryAndStreamsReachEveryNodeThatJoins(t *testing.T) {
	t.Parallel()
	lone := servertest.Start(t)
	client := amqptest.Dial(t, lone.URL)
	q := client.DurableQueue("orders", amqp.Table{"x-queue-type": "quorum", "x-retention-age": "1h"})
	client.Send("", q, "old")
	client.Must(client.Take(q).Ack(false))
	client.Send("", client.Stream("log", nil), "old")
	require.NoError(t, lone.Stop())

	c := clustertest.New(t, 3)
	n0, n1, n2 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	n0.Dir = lone.Config.DataDir
	c.Start(n0)
	require.Equal(t, topology.LevelLatest, n0.Cluster().FeatureLevel(), "or the first to join would be sent no history")
	c.Start(n1)
	n2.Launch(older)
	require.ErrorContains(t, n2.Await(), "must run a newer release", "it would serve the stream as a classic queue")
	c.Start(n2)
	c.AwaitMembers(q, c.Nodes...)
	c.AwaitMembers("log", c.Nodes...)

	n0.Kill()
	awaitEndings(t, c.Leader(q), q, "old acked 1")
	client = dial(t, n1)
	client.ReceiveAt(client.ReadStream("log", "first"), 0, "old")
}
