package cluster_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// These tests are of one queue that is stuck, which must delay only itself.

func TestDelayedExchangeServesItsOtherQueuesWhileOneIsDown(t *testing.T) {
	c, n0, _, n2 := three(t, quiet)
	dial(t, n2).DurableQueue("far", nil)
	client := dial(t, n0)
	client.DurableExchange("x", "x-delayed-message", delayedFanout)
	client.Bind("far", "", "x")
	client.Bind(client.DurableQueue("near", nil), "", "x")
	c.AwaitMembers(holdingQueue, c.Nodes...)
	n2.Stop()
	c.Leader(holdingQueue)

	bodies := amqptest.Numbers(1, 5)
	for _, body := range bodies {
		client.SendMessages("x", "", amqptest.Delayed(body, 1))
		client.Expect("near", body)
	}
	c.Start(n2)
	client.SendMessages("x", "", amqptest.Delayed("last", 1))
	client.Expect("far", append(bodies, "last")...)
	client.Expect("near", "last")
}

func TestLeaderThatLoadsItsIDsHoldsUpNoOtherQueue(t *testing.T) {
	disks := clustertest.Disks{}
	c, n0, n1, n2 := three(t, quiet, disks.Use)
	client := dial(t, n0)
	c.AwaitMembers(client.DurableQueue("q", deduplicating("quorum", nil)), c.Nodes...)
	client.SendMessages("", "q", identified("a", "b")...)
	client.Expect("q", "a", "b")
	for _, n := range []*clustertest.Node{n1, n2} {
		// A follower applies entries a tick after the leader.
		id := n.Cluster().Broker().State().Queue("/", "q").ID
		c.Await(n.Name+" has the ids", func() bool { return dedup.OpenJournal(n.Cluster().Broker().Store(), id).View().Len() == 2 })
		// These push the ids out of the node's cache.
		filler := dial(t, n)
		filler.DurableQueue(n.Name, nil)
		for seed := range uint64(32) {
			filler.Send("", n.Name, string(amqptest.Noise(seed, 128<<10)))
		}
	}
	c.AwaitMembers("q", c.Nodes...)
	stall := disks.Stall(memfs.OpRead, n1, n2)
	defer stall.End()
	n0.Stop()
	leader := c.Leader("q")
	c.Await("the new leader reads its ids", stall.HasCaught)

	stuck, other := dial(t, c.Others(leader)[0]), dial(t, c.Others(leader)[0])
	stuck.Must(stuck.Confirm(false))
	waiting, err := stuck.PublishWithDeferredConfirm("", "q", false, false, identified("a")[0])
	require.NoError(t, err)
	// Nothing shows when that publish has reached the leader, so others follow it for a while.
	for began := time.Now(); time.Since(began) < 300*time.Millisecond; time.Sleep(10 * time.Millisecond) {
		other.Send("", leader.Name, "unrelated")
	}
	require.False(t, waiting.Acked(), "the publish was judged without the ids")

	stall.End()
	resend(c, other, "a", "c")
	other.Expect("q", "c")
}
