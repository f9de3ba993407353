package cluster_test

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestAStreamsReadersMissNothingWhenItsLeaderDies(t *testing.T) {
	c, n0, _, _ := three(t)
	c.AwaitFeatureLevel(topology.LevelStreams)
	q := dial(t, n0).Stream("log", nil)
	c.AwaitMembers(q, c.Nodes...)
	leader := c.Leader(q)
	others := c.Others(leader)
	client := dial(t, others[0])
	client.Must(client.Qos(7, 0, false))
	// One waits at the end, and the other holds its whole prefetch through the election.
	tail, stalled := dial(t, others[1]).ReadStream(q, "next"), client.Subscribe(q, "", nil)
	l := startLoad(t, others[0], q)
	l.progress(c)
	leader.Kill()
	l.progress(c)
	l.stopping.Store(true)
	l.done.Wait()
	require.NoError(t, l.err)
	require.Len(t, l.acked, l.sent)

	client.ReceiveAt(tail, 0, l.acked...)
	for offset := range 100 {
		client.Must(client.ReceiveAt(stalled, offset, strconv.Itoa(offset))[0].Ack(false))
	}
	require.Equal(t, l.sent, client.Depth(q))
}

func TestAStreamsLimitHoldsOnEveryMember(t *testing.T) {
	c, n0, _, _ := three(t)
	c.AwaitFeatureLevel(topology.LevelStreams)
	q := dial(t, n0).Stream("log", amqp.Table{"x-max-length-bytes": 2})
	c.AwaitMembers(q, c.Nodes...)
	leader := c.Leader(q)
	client := dial(t, c.Others(leader)[0])
	client.Send("", q, "a", "b", "c")
	client.AwaitDepth(q, 2)
	leader.Kill()
	client.Send("", q, "d")
	client.AwaitDepth(q, 2)
	client.ReceiveAt(client.ReadStream(q, "1h"), 2, "c", "d")
}

func TestStreamsWaitForTheFeatureLevel(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 1, clustertest.KnownLevel(topology.LevelStreams-1))
	_, err := amqptest.Dial(t, c.Nodes[0].URL).QueueDeclare("log", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	require.ErrorContains(t, err, "streams need the cluster's feature level")
}
