package cluster_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func declareOn(n *clustertest.Node, name string) error {
	return n.Cluster().Broker().Change(event.Actor{}, func(plan *topology.Plan) error { return plan.Put(&topology.Queue{VHost: "/", Name: name}) })
}

func TestConcurrentChangesShareEntriesAndKeepTheRules(t *testing.T) {
	c, n0, _, _ := three(t)
	const clients, rounds, limit = 30, 5, 100
	put(t, n0, &topology.VHostLimit{VHost: "/", Name: topology.MaxQueues, Value: limit})
	before := n0.Cluster().Version()
	var declared atomic.Int64
	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() {
			for round := range rounds {
				name := fmt.Sprint(i, "-", round)
				err := declareOn(c.Nodes[i%3], name)
				if err != nil {
					assert.ErrorContains(t, err, "queue limit")
					continue
				}
				declared.Add(1)
				for _, n := range c.Nodes {
					assert.NotNil(t, n.Cluster().Broker().Queue("/", name), "usable on every node at once")
				}
			}
		})
	}
	all.Wait()
	require.EqualValues(t, limit, declared.Load())
	require.Equal(t, limit, topology.Count(state(n0).Queues()))
	require.Less(t, n0.Cluster().Version()-before, uint64(limit))
}

func TestOneNameDeclaredAndDeletedByManyStaysOneQueue(t *testing.T) {
	c, n0, _, _ := three(t)
	var all sync.WaitGroup
	for i := range 12 {
		all.Go(func() {
			client, err := c.Nodes[i%3].Cluster().Broker().AsOperator(event.Actor{}, "/")
			for round := 0; round < 10 && err == nil; round++ {
				_, err = client.DeleteQueue("q", false, false)
				if err == nil {
					_, err = client.DeclareQueue(topology.Queue{Name: "q"}, false)
				}
			}
			assert.NoError(t, err)
		})
	}
	all.Wait()
	require.NoError(t, declareOn(n0, "q"))
	for _, n := range c.Nodes {
		require.Equal(t, state(n0).Queue("/", "q").ID, n.Cluster().Broker().Queue("/", "q").Definition().ID)
		require.True(t, offer(dial(t, n), "", "q", "m"))
	}
	require.Equal(t, 3, dial(t, n0).Depth("q"))
}

func TestAPlanThatIsSlowToBuildIsNotStarvedByQuickOnes(t *testing.T) {
	c, n0, _, _ := three(t)
	var stopping atomic.Bool
	var quick sync.WaitGroup
	defer quick.Wait()
	defer stopping.Store(true)
	before := n0.Cluster().Version()
	for _, n := range c.Nodes[1:] {
		quick.Go(func() {
			for !stopping.Load() {
				assert.NoError(t, declareOn(n, ""))
			}
		})
	}
	c.Await("the quick ones are at work", func() bool { return n0.Cluster().Version() > before+5 })
	require.NoError(t, n0.Cluster().Broker().Change(event.Actor{}, func(plan *topology.Plan) error {
		time.Sleep(100 * time.Millisecond)
		return plan.Put(&topology.Queue{VHost: "/", Name: "slow"})
	}))
}
