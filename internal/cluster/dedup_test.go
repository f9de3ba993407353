package cluster_test

import (
	"maps"
	"slices"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	wire "github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// identified returns persistent messages whose ids are their bodies.
func identified(ids ...string) []amqp.Publishing {
	messages := make([]amqp.Publishing, len(ids))
	for i, id := range ids {
		messages[i] = amqptest.Persistent(id)
		messages[i].MessageId = id
	}
	return messages
}

// resend publishes to "q" until all are acked at once.
func resend(c *clustertest.Cluster, client *amqptest.Client, ids ...string) {
	c.Await("all are acked", func() bool {
		return !slices.Contains(client.Offer("", "q", true, identified(ids...)...), false)
	})
}

func deduplicating(kind string, more amqp.Table) amqp.Table {
	args := amqp.Table{"x-queue-type": kind, "x-message-deduplication": true}
	maps.Copy(args, more)
	return args
}

// deduplicationRules hold wherever a queue is served. Each declares queues whose names start with q.
var deduplicationRules = map[string]func(t *testing.T, home, c *amqptest.Client, kind, q string){
	"a duplicate is routed and confirmed, even after the first is consumed": func(t *testing.T, home, c *amqptest.Client, kind, q string) {
		home.DurableQueue(q, deduplicating(kind, nil))
		returns := c.NotifyReturn(make(chan amqp.Return, 8))
		require.NotContains(t, c.Offer("", q, true, identified("a", "b", "a", "", "", "c", "b")...), false)
		c.Expect(q, "a", "b", "", "", "c")
		home.SendMessages("", q, identified("c", "d", "a")...)
		c.Expect(q, "d")
		require.Empty(t, returns)
	},
	"the oldest id makes way": func(_ *testing.T, home, c *amqptest.Client, kind, q string) {
		home.DurableQueue(q, deduplicating(kind, amqp.Table{"x-cache-size": 2}))
		c.SendMessages("", q, identified("a", "b", "a", "c", "b", "a")...)
		c.Expect(q, "a", "b", "c", "a")
	},
	"an id expires": func(t *testing.T, home, c *amqptest.Client, kind, q string) {
		home.DurableQueue(q, deduplicating(kind, amqp.Table{"x-cache-ttl": 50}))
		require.True(t, amqptest.Eventually(func() bool {
			c.SendMessages("", q, identified("a")...)
			return c.Depth(q) == 2
		}))
	},
	"a full queue confirms a duplicate and forgets what it refuses": func(t *testing.T, home, c *amqptest.Client, kind, q string) {
		home.DurableQueue(q, deduplicating(kind, amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"}))
		require.Equal(t, []bool{true, true, true, false, true, false}, c.Offer("", q, false, identified("a", "a", "b", "c", "b", "c")...))
		c.Expect(q, "a", "b")
		c.SendMessages("", q, identified("c")...)
		c.Expect(q, "c")
	},
	"a rollback leaves no id, and a duplicate takes no room in a transaction": func(t *testing.T, home, c *amqptest.Client, kind, q string) {
		home.DurableQueue(q, deduplicating(kind, amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"}))
		c.Must(c.Tx())
		for _, end := range []func() error{c.TxRollback, c.TxCommit, c.TxCommit} {
			for _, m := range identified("a", "a", "b") {
				c.Must(c.PublishWithContext(t.Context(), "", q, false, false, m))
			}
			c.Must(end())
		}
		home.Expect(q, "a", "b")
	},
	"each queue of a fanout judges for itself": func(_ *testing.T, home, c *amqptest.Client, kind, q string) {
		home.DurableExchange(q, "fanout", nil)
		home.Bind(home.DurableQueue(q+"1", deduplicating(kind, nil)), "", q)
		home.Bind(home.DurableQueue(q+"2", deduplicating(kind, nil)), "", q)
		home.Bind(home.DurableQueue(q+"3", nil), "", q)
		c.SendMessages("", q+"1", identified("a")...)
		c.Expect(q+"1", "a")
		c.SendMessages(q, "", identified("a", "b", "a")...)
		c.Expect(q+"1", "b")
		c.Expect(q+"2", "a", "b")
		c.Expect(q+"3", "a", "b", "a")
	},
	"a retry loop keeps its message": func(_ *testing.T, home, c *amqptest.Client, kind, q string) {
		home.DurableQueue(q, deduplicating(kind, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": q + "wait"}))
		c.DurableQueue(q+"wait", deduplicating(kind, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": q, "x-message-ttl": 1}))
		c.SendMessages("", q, identified("a")...)
		for range 3 {
			c.Must(c.Take(q).Reject(false))
		}
		c.Expect(q, "a")
	},
	"a delayed publish is judged, and a delayed dead letter is not": func(_ *testing.T, home, c *amqptest.Client, kind, q string) {
		home.DurableExchange(q, "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
		home.Bind(home.DurableQueue(q, deduplicating(kind, amqp.Table{"x-dead-letter-exchange": q})), "", q)
		messages := identified("a", "a", "b", "c")
		for i := range messages {
			messages[i].Headers = amqp.Table{"x-delay": 1}
		}
		c.SendMessages(q, "", messages[:3]...)
		c.Expect(q, "a", "b")
		c.SendMessages("", q, messages[3])
		c.Must(c.Take(q).Reject(false))
		c.Expect(q, "c")
	},
	"a new queue of the same name starts afresh": func(_ *testing.T, home, c *amqptest.Client, kind, q string) {
		for range 2 {
			c.SendMessages("", home.DurableQueue(q, deduplicating(kind, nil)), identified("a")...)
			c.Expect(q, "a")
			_, err := home.QueueDelete(q, false, false, false)
			c.Must(err)
		}
	},
}

func TestDeduplicationRules(t *testing.T) {
	_, n0, n1, _ := three(t)
	lone := servertest.Start(t).URL
	for place, urls := range map[string][2]string{"lone": {lone, lone}, "home": {n0.URL, n0.URL}, "away": {n0.URL, n1.URL}} {
		for _, kind := range []string{"classic", "quorum"} {
			for name, rule := range deduplicationRules {
				t.Run(place+"/"+kind+"/"+name, func(t *testing.T) {
					rule(t, amqptest.Dial(t, urls[0]), amqptest.Dial(t, urls[1]), kind, t.Name())
				})
			}
		}
	}
}

func TestResendingThroughElectionsStoresEachMessageOnce(t *testing.T) {
	c, n0, _, _ := three(t)
	dial(t, n0).DurableQueue("q", deduplicating("quorum", nil))
	const perRound = 1000
	for round := range 3 {
		c.AwaitMembers("q", c.Nodes...)
		leader, ids := c.Leader("q"), amqptest.Numbers(1, (round+1)*perRound)
		var publishers sync.WaitGroup
		for _, n := range c.Others(leader) {
			client := dial(t, n)
			publishers.Go(func() { resend(c, client, ids...) })
		}
		c.Await("the round has begun", func() bool { return leader.Cluster().Broker().Queue("/", "q").Deduplication().IDs > round*perRound })
		leader.Kill()
		publishers.Wait()
		c.Start(leader)
	}
	client := dial(t, n0)
	require.Equal(t, 3*perRound, client.Depth("q"))
	// A nack lets later messages pass, so the order is not the point.
	got, deliveries := map[string]bool{}, client.Subscribe("q", "", nil)
	for range 3 * perRound {
		got[amqptest.Next(t, deliveries).MessageId] = true
	}
	require.Len(t, got, 3*perRound)
}

func TestADuplicateFailsWithItsOriginal(t *testing.T) {
	c, n0, _, _ := three(t, quiet)
	dial(t, n0).DurableQueue("q", deduplicating("quorum", nil))
	c.AwaitMembers("q", c.Nodes...)
	leader := c.Leader("q")
	first, second := dial(t, leader), dial(t, leader)
	first.SendMessages("", "q", identified("a")...)
	leader.Isolate()
	first.Must(first.PublishWithContext(t.Context(), "", "q", false, false, identified("b")[0]))
	require.Equal(t, []bool{false, false}, second.Offer("", "q", false, identified("b", "b")...))

	other := dial(t, c.Others(leader)[0])
	resend(c, other, "a", "c")
	leader.Heal()
	resend(c, second, "a", "b", "c")
	other.Expect("q", "a", "c", "b")
}

func TestIDsSurviveAConversionAndASnapshot(t *testing.T) {
	c, n0, n1, n2 := three(t)
	on := wire.Table{{Name: "x-message-deduplication", Value: wire.Bool(true)}}
	client := dial(t, n1)
	dial(t, n0).DurableQueue("q", nil)
	setPolicy(t, n0, "q", on)
	client.SendMessages("", "q", identified("a", "b", "a")...)
	client.Expect("q", "a", "b")

	setPolicy(t, n0, "q", append(on, haTwo...))
	c.AwaitMembers("q", n0, n1, n2)
	n0.Kill()
	resend(c, client, "a", "c", "b")
	client.Expect("q", "c")
	for _, n := range []*clustertest.Node{n1, n2} {
		b := n.Cluster().Broker()
		b.RefreshStats(t.Context(), []*queue.Queue{b.Queue("/", "q")})
		require.Equal(t, 3, b.Queue("/", "q").Deduplication().IDs)
	}

	setPolicy(t, n1, "q", haTwo)
	client.SendMessages("", "q", identified("a", "a")...)
	setPolicy(t, n1, "q", append(on, haTwo...))
	client.SendMessages("", "q", identified("b", "b")...)
	client.Expect("q", "a", "a", "b")
}
