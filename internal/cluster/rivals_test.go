package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestLoneBrokersStartedTogetherFoundAtMostOneCluster(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 3)
	alone := func(n *clustertest.Node) *servertest.Broker {
		return servertest.Start(t, func(s *server.Server) { s.Config.DataDir = n.Dir })
	}
	for _, n := range c.Nodes {
		b := alone(n)
		client := amqptest.Dial(t, b.URL)
		client.Send("", client.DurableQueue("q", nil), n.Name)
		require.NoError(t, b.Stop())
	}
	for _, n := range c.Nodes {
		n.Launch()
	}
	refused := 0
	for _, n := range c.Nodes {
		if err := n.Await(); err != nil {
			require.ErrorIs(t, err, cluster.ErrRefused)
			amqptest.Dial(t, alone(n).URL).Expect("q", n.Name)
			refused++
		}
	}
	require.GreaterOrEqual(t, refused, 2)
}
