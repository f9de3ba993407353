package cluster_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// These tests are of nodes that act on what is no longer true.

func served(t *testing.T, c *clustertest.Cluster, n *clustertest.Node, name string) (s *queue.Server) {
	t.Helper()
	c.Await(n.Name+" serves "+name, func() bool {
		s = n.Cluster().Broker().Queue("/", name).Server()
		return s != nil
	})
	return s
}

func cutOff(c *clustertest.Cluster, n *clustertest.Node) {
	n.Isolate()
	c.Await(n.Name+" knows that it is cut off", func() bool { return !n.Cluster().Broker().HasQuorum() })
}

func TestMinorityDoesNotCallAQueueMissing(t *testing.T) {
	c, n0, _, n2 := three(t)
	client := dial(t, n2)
	cutOff(c, n2)
	dial(t, n0).Send("", dial(t, n0).DurableQueue("q", nil), "m")
	var getting sync.WaitGroup
	getting.Go(func() {
		if _, _, err := client.Get("q", true); err != nil {
			assert.ErrorContains(t, err, "majority")
		}
	})
	dial(t, n0).DurableQueue("takes a moment", nil)
	n2.Heal()
	getting.Wait()
}

func TestPublishToAQueueThatWasDeclaredAnewIsNotConfirmedAway(t *testing.T) {
	c, n0, _, n2 := three(t)
	majority, publisher := dial(t, n0), dial(t, n2)
	majority.DurableQueue("q", quorum)
	c.AwaitMembers("q", c.Nodes...)
	publisher.Must(publisher.Confirm(false))
	cutOff(c, n2)
	_, err := majority.QueueDelete("q", false, false, false)
	require.NoError(t, err)
	majority.DurableQueue("q", quorum)

	confirm, err := publisher.PublishWithDeferredConfirm("", "q", false, false, amqptest.Persistent("m"))
	require.NoError(t, err)
	c.Await("the node has the publish", func() bool { return n2.Cluster().Broker().Counters.Published.Load() == 1 })
	n2.Heal()
	assert.False(t, confirm.Wait(), "the new queue holds %d messages", majority.Depth("q"))
}

func TestDeleteThatADeposedLeaderBeganIsNotFinishedLater(t *testing.T) {
	c, n0, n1, _ := three(t)
	dial(t, n0).DurableQueue("q", quorum)
	c.AwaitMembers("q", c.Nodes...)
	old := c.Leader("q")
	service := served(t, c, old, "q")
	cutOff(c, old)
	_, _ = service.Retire(false, true) // fails if the leader has stepped down already
	dial(t, c.Leader("q")).Send("", "q", "confirmed")

	old.Heal()
	c.AwaitMembers("q", c.Nodes...)
	require.NoError(t, old.Cluster().Broker().DeleteAbandoned(0))
	dial(t, n1).Expect("q", "confirmed")
}

// Its sender would send it again after a lost answer, to a replica that had no record of it.
func TestQueueTakesNoStampedBatchBeforeItIsConverted(t *testing.T) {
	c, n0, _, _ := three(t)
	dial(t, n0).DurableQueue("q", nil)
	messages := []codec.Message{{Route: []byte{0, 0}, Props: []byte{0, 0}, TTL: codec.NoTTL}}
	assert.False(t, served(t, c, n0, "q").Publish(remote.Stamp{Node: 2, Forwarder: 1}, messages, func([]int, error) {}))
	assert.Zero(t, dial(t, n0).Depth("q"))
}

// Were the batch passed on instead, the next from the same node could overtake it.
func TestConvertedQueueTurnsALateBatchAway(t *testing.T) {
	c, n0, _, _ := three(t)
	dial(t, n0).DurableQueue("ha.q", nil)
	plain := served(t, c, n0, "ha.q")
	setPolicy(t, n0, `^ha\.`, haTwo)
	c.AwaitMembers("ha.q", c.Nodes...)
	assert.False(t, plain.Publish(remote.Stamp{}, []codec.Message{{Route: []byte{0, 0}, Props: []byte{0, 0}, TTL: codec.NoTTL}}, func([]int, error) {}))
	assert.Zero(t, dial(t, n0).Depth("ha.q"))
}
