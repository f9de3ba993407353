package cluster_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// Each way of publishing is caught with its entry on the followers' disks, and no answer.
func TestEveryKindOfPublishIsStoredOnceThroughALeadersDeath(t *testing.T) {
	disks := clustertest.Disks{}
	c, n0, n1, n2 := three(t, quiet, disks.Use)
	leader := dial(t, n0)
	leader.DurableExchange("x", "x-delayed-message", delayedFanout)
	queues := []string{"confirmed", "committed", "dead", holdingQueue}
	for _, name := range queues[:3] {
		leader.DurableQueue(name, quorum)
	}
	for _, name := range queues {
		c.AwaitMembers(name, c.Nodes...)
		require.Same(t, n0, c.Leader(name))
	}
	publisher, rejecter, committer := dial(t, n1), dial(t, n1), dial(t, n1)
	publisher.Must(publisher.Confirm(false))
	rejecter.Send("", rejecter.DurableQueue("source", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}), "dead")
	taken := rejecter.Take("source")
	committer.Must(committer.Tx())

	stall := disks.Stall(memfs.OpSync, n1, n2)
	defer stall.End()
	before := make(map[string]uint64)
	for _, name := range queues {
		before[name] = n1.Cluster().LastEntry(name)
	}
	plain, err := publisher.PublishWithDeferredConfirm("", "confirmed", false, false, amqptest.Persistent("confirmed"))
	require.NoError(t, err)
	delayed, err := publisher.PublishWithDeferredConfirm("x", "", false, false, amqptest.Delayed("delayed", 3_600_000))
	require.NoError(t, err)
	committer.Post("", "committed", "committed")
	commit := make(chan error, 1)
	go func() { commit <- committer.TxCommit() }()
	rejecter.Must(taken.Reject(false))
	for _, name := range queues {
		c.Await(name+" has an entry on its way", func() bool {
			return min(n1.Cluster().LastEntry(name), n2.Cluster().LastEntry(name)) > before[name]
		})
	}
	n0.Kill()
	stall.End()

	require.Equal(t, []bool{true, true}, []bool{plain.Wait(), delayed.Wait()})
	require.NoError(t, amqptest.Next(t, commit))
	source := served(t, c, n1, "source")
	c.Await("the dead letter has moved", func() bool { return source.Core().Stats().Dying == 0 })
	for _, name := range queues {
		require.EqualValues(t, 1, c.Leader(name).Cluster().Backlog(name), name)
	}
}

func TestNoStampIsWrittenBelowItsFeatureLevel(t *testing.T) {
	c, n0, n1, n2 := three(t, quiet, older)
	upgrade(t, n0, n1)
	dial(t, n0).DurableQueue("q", quorum)
	dial(t, n1).Send("", "q", "unstamped")
	require.Zero(t, c.Leader("q").Cluster().CountKeys("replica/forwarders/"))

	upgrade(t, n2)
	c.AwaitFeatureLevel(topology.LevelResend)
	dial(t, n1).Send("", "q", "stamped")
	require.Equal(t, 1, c.Leader("q").Cluster().CountKeys("replica/forwarders/"))
	dial(t, n2).Expect("q", "unstamped", "stamped")
}
