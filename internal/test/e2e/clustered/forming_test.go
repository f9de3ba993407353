package clustered

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestNodesStartInAnyOrder(t *testing.T) {
	for _, order := range [][size]int{{0, 2, 1}, {1, 0, 2}, {2, 1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			t.Parallel()
			c, first, second, third := newCluster(t), order[0], order[1], order[2]
			c.nodes[first].Launch()
			require.True(t, amqptest.Eventually(func() bool { return strings.Contains(c.nodes[first].Log(), "Waiting to join the cluster") }))
			require.NotContains(t, c.nodes[first].Log(), "startup complete", "one node of three must not serve")
			c.start(second)
			c.nodes[first].AwaitReady()
			c.dial(second).Send("", c.dial(first).DurableQueue("orders", quorum), "early")

			// The latecomer gets a replica, and is then needed for a majority.
			c.start(third)
			c.nodes[first].Kill()
			late := c.dial(third)
			late.AwaitDepth("orders", 1)
			late.Send("", "orders", "late")
			late.Expect("orders", "early", "late")
		})
	}
}

func TestStrangersAreRefused(t *testing.T) {
	foreign := startCluster(t)
	for _, n := range foreign.nodes {
		n.Kill()
	}
	c := startCluster(t)
	client, own := c.dial(0), c.nodes[2]
	client.Send("", client.DurableQueue("orders", quorum), "kept")
	own.Stop()

	wrongSecret := []string{"--cluster-secret-file", secretFile(t, "the secret of some other cluster")}
	for _, stranger := range []struct {
		dataDir string
		args    []string
		refusal string
	}{
		{own.DataDir, wrongSecret, "cluster secret"},
		{t.TempDir(), wrongSecret, "cluster secret"},
		{foreign.nodes[2].DataDir, nil, "different clusters"},
		{foreign.nodes[1].DataDir, nil, `belongs to node "n1"`},
	} {
		output, status := proc.Run(t, slices.Concat(proc.ServeArgs(stranger.dataDir), own.Args, stranger.args)...)
		require.Positive(t, status, output)
		lastWords := output[max(strings.LastIndex(output, "refused by the cluster"), 0):]
		require.Contains(t, lastWords, "refused by the cluster")
		require.Contains(t, lastWords, stranger.refusal)
		t.Log(lastWords)
	}
	c.start(2)
	c.dial(2).Expect("orders", "kept")
}
