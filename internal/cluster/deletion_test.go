package cluster_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/scenario"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func siteOf(t *testing.T, queueType string, nodes ...*clustertest.Node) *scenario.Site {
	t.Helper()
	var brokers []*servertest.Broker
	for _, n := range nodes {
		brokers = append(brokers, n.Broker)
	}
	return scenario.NewSite(t, queueType, brokers...)
}

var queueTypes = []string{"classic", "quorum"}

func forEachQueueType(t *testing.T, test func(t *testing.T, queueType string)) {
	t.Helper()
	t.Parallel()
	for _, queueType := range queueTypes {
		t.Run(queueType, func(t *testing.T) { test(t, queueType) })
	}
}

func play(t *testing.T, scenarios map[string]scenario.Scenario) {
	t.Helper()
	_, n0, n1, n2 := three(t, quiet, clustertest.Disks{}.Use)
	for _, queueType := range queueTypes {
		t.Run(queueType, func(t *testing.T) { scenario.Play(t, scenarios, queueType, n0.Broker, n1.Broker, n2.Broker) })
	}
}

func TestQueueThatIsBeingDeletedLosesNothingConfirmed(t *testing.T) { play(t, scenario.Deletions) }

func TestDiscardedMessagesAreCounted(t *testing.T) { play(t, scenario.Counting) }

func TestCommitRoutesAPublishAgainIfItsQueueHasGone(t *testing.T) { play(t, scenario.Transactions) }

// awaitClosed waits until a get is turned away by "q", or a second has passed
// without an answer, as it may while the queue's deletion is under way.
func awaitClosed(c *clustertest.Cluster, client *amqptest.Client) {
	c.Await("the queue is closed", func() bool {
		answer := make(chan error, 1)
		go func() {
			_, _, err := client.Get("q", true)
			answer <- err
		}()
		select {
		case err := <-answer:
			return err != nil
		case <-time.After(time.Second):
			return true
		}
	})
}

// stallADelete leaves "q" closed on its home, with a deletion that cannot be agreed
// since the other nodes' disks hang. The home is the leader of the definitions, so
// that the others need only answer it.
func stallADelete(t *testing.T) (home *clustertest.Node, stall *clustertest.Stall, deleted <-chan error) {
	t.Helper()
	disks := clustertest.Disks{}
	c, _, _, _ := three(t, quiet, disks.Use)
	home = c.MetadataLeader()
	client := dial(t, home)
	client.DurableQueue("q", nil)
	stall = disks.Stall(memfs.OpSync, c.Others(home)...)
	t.Cleanup(stall.End)
	deleted = scenario.DeleteIfEmpty(dial(t, home))
	awaitClosed(c, client)
	return home, stall, deleted
}

func TestQueueWhoseDeletionCannotBeAgreedNacksPublishes(t *testing.T) {
	home, stall, deleted := stallADelete(t)
	defer stall.End()
	publisher := siteOf(t, "classic", home).NewPublisher(0)
	for _, mandatory := range []bool{true, false} {
		outcomes, err := publisher.Publish("", "q", mandatory, amqptest.Persistent("m"))
		require.NoError(t, err)
		require.Equal(t, []scenario.Outcome{scenario.Nacked}, outcomes, "mandatory: %t", mandatory)
	}
	stall.End()
	_ = amqptest.Next(t, deleted) // may have run out of patience
	siteOf(t, "classic", home).AwaitGone("q")
}

func TestDeclareWaitsForADeletionThatIsBeingAgreed(t *testing.T) {
	home, stall, deleted := stallADelete(t)
	client := dial(t, home)
	time.AfterFunc(300*time.Millisecond, stall.End)
	client.DurableQueue("q", nil)
	require.NoError(t, amqptest.Next(t, deleted))
	require.True(t, client.HasQueue("q"), "the delete took the queue that was declared after it")
	client.Send("", "q", "m")
	client.Expect("q", "m")
}

// The deleting node finds the queue empty, and is then held up by its own disk
// before the deletion is agreed. Meanwhile the queue's server is restarted, and a
// client publishes.
func TestLateDeleteIfEmptySparesWhatWasConfirmedSince(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, queueType string) {
		disks, gates := clustertest.Disks{}, map[string]*clustertest.Gate{}
		for _, name := range []string{"n0", "n1", "n2"} {
			gates[name] = clustertest.NewGate(name)
		}
		c, _, _, _ := three(t, quiet, disks.Use, gates["n0"].Use, gates["n1"].Use, gates["n2"].Use)
		steady := c.MetadataLeader()
		home, late := c.Others(steady)[0], c.Others(steady)[1]
		siteOf(t, queueType, home).Declare("q")
		if queueType == "quorum" {
			c.AwaitMembers("q", c.Nodes...)
		}
		// The line on which late asks home to close the queue must be a new one.
		late.Stop()
		c.Start(late)
		watcher := dial(t, home)

		open := gates[home.Name].Close()
		defer open()
		deleted := scenario.DeleteIfEmpty(dial(t, late))
		amqptest.Next(t, gates[home.Name].Waiting)
		// A change that late cannot store makes its plan stale, and it cannot make another.
		stall := disks.Stall(memfs.OpSync, late)
		defer stall.End()
		go func(c *amqptest.Client) { _ = c.ExchangeDeclare("newer", "direct", true, false, false, false, nil) }(dial(t, steady))
		c.Await("there is a newer version", func() bool { return watcher.HasExchange("newer") })
		open()
		// Nothing shows that the queue is closed, and a home that is left for long deletes it by itself.
		time.Sleep(50 * time.Millisecond)

		home.Kill()
		c.Start(home)
		s := siteOf(t, queueType, steady, home)
		outcomes, err := s.NewPublisher(0).Publish("", "q", true, amqptest.Persistent("m"))
		require.NoError(t, err)
		stall.End()
		t.Logf("the publish was %s, and the delete's error is %v", outcomes[0], amqptest.Next(t, deleted))
		client := dial(t, steady)
		if outcomes[0] == scenario.Confirmed && s.Dropped()["unroutable"] == 0 {
			require.True(t, client.HasQueue("q"), "if-empty deleted a queue that had confirmed a message")
			client.Expect("q", "m")
		}
	})
}

func TestDeadLettersOfADeletedQueueReachTheirTargetAfterACrash(t *testing.T) {
	disks := clustertest.Disks{}
	c, n0, n1, n2 := three(t, quiet, disks.Use)
	var queues []string
	for _, queueType := range queueTypes {
		for _, strategy := range []string{"at-most-once", "at-least-once"} {
			queue := queueType + " " + strategy
			queues = append(queues, siteOf(t, queueType, n0).Declare(queue, amqp.Table{
				"x-dead-letter-strategy": strategy, "x-dead-letter-exchange": "",
				"x-dead-letter-routing-key": dial(t, n2).DurableQueue(queue+" dead", nil),
			}))
		}
	}
	n2.Stop()
	client := dial(t, n1)
	for _, queue := range queues {
		scenario.Reject(client, queue, "1", "2", "3")
		_, err := client.QueueDelete(queue, false, false, false)
		require.NoError(t, err)
	}

	disks.Crash(n0, n1)
	c.Start(c.Nodes...)
	client = dial(t, n2)
	for _, queue := range queues {
		require.False(t, client.HasQueue(queue))
		expectFirstCopies(t, client, queue+" dead", "1", "2", "3")
	}
}
