package cluster_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var (
	older  = clustertest.KnownLevel(topology.LevelFirst)
	latest = clustertest.KnownLevel(topology.LevelLatest)
)

func upgrade(t *testing.T, nodes ...*clustertest.Node) {
	t.Helper()
	for _, n := range nodes {
		n.Stop()
		n.Launch(latest)
		require.NoError(t, n.Await())
	}
}

// requireLevelStays has every running node try to raise the level.
func requireLevelStays(t *testing.T, c *clustertest.Cluster) {
	t.Helper()
	for _, n := range c.Others() {
		n.Cluster().RaiseLevel()
		require.Equal(t, topology.LevelFirst, n.Cluster().FeatureLevel())
	}
}

func TestLevelRisesOnlyWhenEveryMemberKnowsIt(t *testing.T) {
	c, n0, n1, n2 := three(t, quiet, older)
	upgrade(t, n0, n1)
	requireLevelStays(t, c)
	status := n0.Cluster().Status(t.Context())
	require.Equal(t, topology.LevelFirst, status.FeatureLevel)
	require.Equal(t, topology.LevelLatest, status.Nodes[0].KnownLevel)

	n2.Stop()
	requireLevelStays(t, c)

	const nowhere = "127.0.0.1:1"
	require.NoError(t, n0.Cluster().AddNode(event.Actor{}, "n3", nowhere))
	upgrade(t, n2)
	requireLevelStays(t, c)

	require.NoError(t, n0.Cluster().ForgetNode(event.Actor{}, "n3", false))
	c.AwaitFeatureLevel(topology.LevelLatest)
	upgrade(t, n2)
	require.Equal(t, topology.LevelLatest, n2.Cluster().FeatureLevel(), "after a restart")
}

func TestOlderReleaseIsRefusedOnceTheLevelHasRisen(t *testing.T) {
	c, n0, _, n2 := three(t, quiet)
	dial(t, n0).Send("", dial(t, n0).DurableQueue("q", quorum), "m")
	c.AwaitMembers("q", c.Nodes...)
	n2.Stop()
	requireRefused := func(reason string) {
		t.Helper()
		n2.Launch(older)
		err := n2.Await()
		require.ErrorIs(t, err, cluster.ErrRefused)
		require.ErrorContains(t, err, reason)
	}
	requireRefused("the data directory needs feature level 2")
	requireKept(t, n2)

	n2.Dir = t.TempDir()
	requireRefused(`the cluster needs feature level 2, so "n2" must run a newer release`)
	c.Start(n2)
	dial(t, n2).Expect("q", "m")
	n2.Stop()
	requireRefused("the data directory needs feature level 2") // though it joined after the rise
}

// novelty is a record that no level has.
type novelty struct{}

func (novelty) Key() string { return "Z" }

func TestNoEntryAboveTheLevelIsProposed(t *testing.T) {
	c, n0, _, _ := three(t, quiet, older)
	upgrade(t, n0)
	propose := func(r topology.Record) error {
		return n0.Cluster().Broker().Change(event.Actor{}, func(plan *topology.Plan) error {
			plan.Restore(r)
			return nil
		})
	}
	id := state(n0).Cluster().ID
	require.ErrorContains(t, propose(novelty{}), "needs a newer release on every node")
	require.ErrorContains(t, propose(&topology.Cluster{ID: id, FeatureLevel: topology.LevelLatest}), "cannot go from 1 to 2")
	upgrade(t, c.Others(n0)...)
	c.AwaitFeatureLevel(topology.LevelLatest)
	require.ErrorContains(t, propose(&topology.Cluster{ID: id}), "cannot go from 2 to 1")
}

func TestHaltedNodeComesBackWholeWithANewerRelease(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"entry", "snapshot"} {
		t.Run(way, func(t *testing.T) {
			c, n0, n1, n2 := three(t, quiet, older)
			upgrade(t, n0, n1)
			client := dial(t, n2)
			client.Send("", client.DurableQueue("q", quorum), "replicated")
			client.Send("", client.DurableQueue("own", nil), "only here")
			c.AwaitMembers("q", c.Nodes...)
			replica := replicaOn(c, n2)
			if way == "snapshot" {
				n2.Kill()
			}
			c.Await("the entry is applied", func() bool {
				record := fmt.Sprintf(`4{"id":%q,"feature_level":2}`, state(n0).Cluster().ID)
				c.MetadataLeader().Cluster().ProposeUnchecked(entryWith(record, "", ""))
				return n0.Cluster().FeatureLevel() == topology.LevelLatest
			})
			if way == "snapshot" {
				client = dial(t, n0)
				for i := range 12 { // more log than is kept for a node that is away
					client.DurableExchange("x", "fanout", amqp.Table{"padding": string(amqptest.Noise(uint64(i), 32<<10))})
					client.Must(client.ExchangeDelete("x", false, false))
				}
				n0.Stop() // the next leader weighs its log anew
				n0.Launch(latest)
				require.NoError(t, n0.Await())
				n2.Launch()
			}
			err := awaitHalt(c, n2)
			require.ErrorIs(t, err, cluster.ErrHalted)
			require.ErrorContains(t, err, way)
			require.ErrorContains(t, err, `unknown field "feature_level"`)

			n2.Launch(latest)
			require.NoError(t, n2.Await())
			require.Equal(t, topology.LevelLatest, n2.Cluster().FeatureLevel())
			require.Equal(t, replica, replicaOn(c, n2), "the replica was not rebuilt")
			dial(t, n2).Expect("own", "only here")
			dial(t, n2).Expect("q", "replicated")
		})
	}
}
