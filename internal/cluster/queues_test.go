package cluster_test

import (
	"fmt"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	wire "github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestWhatOneNodeDeclaresIsUsableOnAnother(t *testing.T) {
	c, _, _, _ := three(t)
	var declarers sync.WaitGroup
	for i, n := range c.Nodes {
		here, there := dial(t, n), dial(t, c.Nodes[(i+1)%3])
		declarers.Go(func() {
			for round := range 10 {
				name := fmt.Sprint(n.Name, "-", round)
				here.DurableExchange(name, "fanout", nil)
				here.Bind(here.DurableQueue(name, []amqp.Table{nil, quorum}[round%2]), "", name)
				there.Send(name, "", "m")
				here.Expect(name, "m")
			}
		})
	}
	declarers.Wait()
}

func TestClassicQueueLivesOnItsHome(t *testing.T) {
	c, n0, n1, n2 := three(t)
	dial(t, n0).DurableQueue("q", nil)
	publisher, consumer := dial(t, n1), dial(t, n2)
	publisher.DurableQueue("own", nil)
	deliveries := consumer.Subscribe("q", "", nil)
	publisher.Send("", "q", amqptest.Numbers(1, 500)...)
	got := consumer.Receive(deliveries, amqptest.Numbers(1, 500)...)
	consumer.Must(got[len(got)-2].Ack(true))
	consumer.Depth("q") // follows the ack

	n0.Kill()
	assert.False(t, offer(publisher, "", "q", "nacked"))
	assert.True(t, offer(publisher, "", "own", "acked"))
	_, err := dial(t, n1).QueueDeclarePassive("q", true, false, false, false, nil)
	require.ErrorContains(t, err, "home node 'n0' of queue 'q' in vhost '/' is down")

	c.Start(n0)
	publisher.Send("", "q", "later")
	assert.True(t, consumer.Receive(deliveries, string(got[len(got)-1].Body), "later")[0].Redelivered)
}

func TestQuorumQueueSurvivesEachLeader(t *testing.T) {
	c, n0, _, _ := three(t)
	dial(t, n0).DurableQueue("q", quorum)
	for range 3 {
		c.AwaitMembers("q", c.Nodes...)
		leader := c.Leader("q")
		survivors := c.Others(leader)
		l := startLoad(t, survivors[0], "q")
		l.progress(c)
		leader.Kill()
		l.progress(c)
		c.Start(leader)
		l.check(t, survivors[1], "q")
		_, err := dial(t, leader).QueueDelete("q", false, false, false)
		require.NoError(t, err)
		dial(t, survivors[0]).DurableQueue("q", quorum)
	}
}

func TestConsumerCarriesOnThroughAnElection(t *testing.T) {
	c, n0, _, _ := three(t)
	dial(t, n0).DurableQueue("q", quorum)
	leader := c.Leader("q")
	client := dial(t, c.Others(leader)[0])
	deliveries := client.Subscribe("q", "", nil)
	client.Send("", "q", "a")
	stale := client.Receive(deliveries, "a")[0]
	leader.Kill()

	other := client.Sibling()
	other.DurableQueue("q", quorum) // waits for the election
	other.DurableQueue("new", quorum)
	again := client.Receive(deliveries, "a")[0]
	assert.True(t, again.Redelivered)
	client.Must(stale.Ack(false))
	client.Must(again.Ack(false))
	client.Send("", "q", "b")
	client.Receive(deliveries, "b")
}

func TestOperationsWaitForAnElection(t *testing.T) {
	c, n0, n1, _ := three(t)
	operations := map[string]func(*amqptest.Client){
		"declare": func(client *amqptest.Client) { assert.Equal(t, 1, client.Depth("declare")) },
		"consume": func(client *amqptest.Client) { client.Receive(client.Subscribe("consume", "", nil), "m") },
		"get":     func(client *amqptest.Client) { client.Take("get") },
		"purge": func(client *amqptest.Client) {
			count, err := client.QueuePurge("purge", false)
			assert.Equal(t, []any{1, nil, 0}, []any{count, err, client.Depth("purge")})
		},
		"delete": func(client *amqptest.Client) {
			count, err := client.QueueDelete("delete", false, false, false)
			assert.Equal(t, []any{1, nil}, []any{count, err})
		},
	}
	clients := make(map[string]*amqptest.Client)
	for queue := range operations {
		clients[queue] = dial(t, n1)
		clients[queue].Send("", dial(t, n0).DurableQueue(queue, quorum), "m")
		c.AwaitMembers(queue, c.Nodes...)
	}
	n0.Kill()
	var waiting sync.WaitGroup
	for queue, operation := range operations {
		waiting.Go(func() { operation(clients[queue]) })
	}
	waiting.Wait()
}

func TestMinorityConfirmsNothing(t *testing.T) {
	c, n0, _, _ := three(t)
	dial(t, n0).DurableQueue("q", quorum)
	leader := c.Leader("q")
	publisher, declarer := dial(t, leader), dial(t, leader)
	publisher.Send("", "q", "before")
	leader.Isolate()
	declared := make(chan error)
	go func() {
		_, err := declarer.QueueDeclare("lost", true, false, false, false, nil)
		declared <- err
	}()
	assert.False(t, offer(publisher, "", "q", "cut off"))
	require.ErrorContains(t, <-declared, "majority")
	majority := dial(t, c.Leader("q"))
	majority.Bind("q", "", "amq.fanout")
	assert.False(t, offer(publisher, "amq.fanout", "", "would seem unroutable"))
	majority.Send("", "q", "after")

	leader.Heal()
	c.AwaitMembers("q", c.Nodes...)
	dial(t, leader).Expect("q", "before", "after")
	assert.False(t, majority.HasQueue("lost"))
}

func TestGroupSize(t *testing.T) {
	c, n0, n1, _ := three(t)
	client := dial(t, n1)
	for size, want := range map[int32]int{1: 1, 2: 2, 5: 3} {
		name := client.DurableQueue(fmt.Sprint("q", size), amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": size})
		assert.Len(t, c.Queue(name).Members, want)
		client.Send("", name, "m")
		dial(t, n0).Expect(name, "m")
	}
}

func TestTransientObjectsGoWithTheirNodes(t *testing.T) {
	c, n0, n1, n2 := three(t)
	client := dial(t, n0)
	client.Must(client.ExchangeDeclare("x", "fanout", false, false, false, false, nil))
	declare := func(n *clustertest.Node, name string, exclusive bool) {
		_, err := dial(t, n).QueueDeclare(name, false, false, exclusive, false, nil)
		require.NoError(t, err)
	}
	declare(n0, "restarted", false)
	declare(n1, "absent", true)
	declare(n2, "stays", false)
	dial(t, n2).DurableQueue("kept", quorum)
	dial(t, n2).Send("", "kept", "m")

	n0.Kill()
	c.Start(n0)
	client = dial(t, n0)
	assert.False(t, client.HasQueue("restarted"))
	n1.Kill()
	c.Await("the absent node's queue has gone", func() bool { return state(n0).Queue("/", "absent") == nil })
	assert.True(t, client.HasQueue("stays"))
	assert.True(t, client.HasExchange("x"))

	n0.Stop()
	n2.Stop()
	c.Start(c.Nodes...)
	client = dial(t, n1)
	assert.False(t, client.HasQueue("stays"))
	assert.False(t, client.HasExchange("x"))
	client.Expect("kept", "m")
}

func TestQueuesAreDeletedThroughAnyNode(t *testing.T) {
	c, n0, n1, n2 := three(t)
	home, other := dial(t, n0), dial(t, n1)
	for _, durable := range []bool{false, true} {
		_, err := home.QueueDeclare("auto", durable, true, false, false, nil)
		require.NoError(t, err)
		other.Subscribe("auto", "tag", nil)
		other.Must(other.Cancel("tag", false))
		assert.False(t, home.HasQueue("auto"))
	}

	home.DurableQueue("q", quorum)
	home.Send("", "q", "m")
	_, err := dial(t, n2).QueueDelete("q", false, true, false)
	require.ErrorContains(t, err, "not empty")
	count, err := other.QueueDelete("q", true, false, false)
	require.NoError(t, err)
	assert.Equal(t, 1, count)

	home.DurableQueue("expires", amqp.Table{"x-queue-type": "quorum", "x-expires": 200})
	c.Await("nothing is left of the queues", func() bool {
		for _, n := range c.Nodes {
			if len(n.Cluster().Broker().Store().Streams()) > 1 { // the metadata's log
				return false
			}
		}
		return state(n2).Queue("/", "expires") == nil
	})
}

func TestHistoryIsTheSameThroughAnyNode(t *testing.T) {
	c, n0, n1, n2 := three(t)
	dial(t, n0).DurableExchange("x", "x-recent-history", amqp.Table{"x-recent-history-length": 3, "x-recent-history-durable": true})
	for _, n := range []*clustertest.Node{n1, n0, n2, n1} {
		dial(t, n).Send("x", "", n.Name)
	}
	replayed := func(n *clustertest.Node, queue string, args amqp.Table) []string {
		client := dial(t, n)
		client.Bind(client.DurableQueue(queue, args), "", "x")
		bodies := amqptest.Bodies(client.Drain(queue))
		client.Must(client.QueueUnbind(queue, "", "x", nil))
		return bodies
	}
	for i, n := range c.Nodes {
		assert.Equal(t, []string{"n0", "n2", "n1"}, replayed(n, n.Name, []amqp.Table{nil, quorum}[i%2]))
	}

	n0.Kill()
	client := dial(t, n1)
	client.Bind("n2", "", "x")
	c.Await("a publish goes round the home", func() bool { return offer(client, "x", "", "not kept") })
	client.Expect("n2", "not kept")
	c.Start(n0)
	assert.Equal(t, []string{"n0", "n2", "n1"}, replayed(n1, "late", nil))
}

func TestDirectReplyCrossesNodes(t *testing.T) {
	_, n0, n1, _ := three(t)
	asker, answerer := dial(t, n0), dial(t, n1)
	replies, err := asker.Consume(broker.ReplyQueue, "", true, false, false, false, nil)
	require.NoError(t, err)
	asker.SendMessages("", answerer.DurableQueue("rpc", nil), amqp.Publishing{ReplyTo: broker.ReplyQueue})
	address := answerer.Take("rpc").ReplyTo
	assert.True(t, answerer.HasQueue(address))
	assert.False(t, answerer.HasQueue(address+"x"))
	answerer.Send("", address, "answer")
	asker.Receive(replies, "answer")
}

func TestDeadLettersWaitForTheirTarget(t *testing.T) {
	c, n0, n1, n2 := three(t)
	dial(t, n2).DurableQueue("dead", nil)
	client := dial(t, n1)
	dial(t, n0).DurableQueue("q", amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	client.Send("", "q", "a", "b")
	n2.Kill()
	for range 2 {
		client.Must(client.Take("q").Reject(false))
	}
	client.Depth("q") // follows the rejects
	c.Start(n2)
	client.Expect("dead", "a", "b")

	// The source keeps what has not arrived, through a change of leader too.
	client.Send("", "q", "c")
	c.AwaitMembers("q", c.Nodes...)
	n2.Kill()
	client.Must(client.Take("q").Reject(false))
	source := c.Leader("q").Cluster().Broker().Queue("/", "q")
	c.Await("the dead letter is held", func() bool { return source.Stats().DeadLetters.Count == 1 })
	client.Depth("q") // follows the mark
	n0.Kill()
	c.Start(n2)
	client.Expect("dead", "c")
}

func TestTransactionAcrossNodes(t *testing.T) {
	_, n0, n1, n2 := three(t)
	dial(t, n0).DurableQueue("in", quorum)
	dial(t, n2).DurableQueue("out", nil)
	dial(t, n0).Send("", "in", "m")
	client := dial(t, n1)
	client.Must(client.Tx())
	client.Must(client.Take("in").Ack(false))
	client.Post("", "out", "done")
	client.Must(client.TxCommit())
	assert.Equal(t, 1, dial(t, n0).Depth("out"))

	n2.Kill()
	client.Post("", "out", "lost")
	require.ErrorContains(t, client.TxCommit(), "partial tx completion")
	assert.Equal(t, 0, dial(t, n1).Depth("in"))
}

func TestPolicyMirrorsNewQueues(t *testing.T) {
	c, n0, n1, _ := three(t)
	setPolicy(t, n1, `^ha\.`, haTwo)
	assert.Empty(t, state(n0).NotInEffect(haTwo))
	client := dial(t, n0)
	client.DurableQueue("ha.q", nil)
	client.DurableQueue("other", nil)
	client.Send("", "ha.q", "m")
	assert.False(t, c.Queue("other").Replicated)
	require.ErrorContains(t, n0.Cluster().RemoveMember(event.Actor{}, "/", "ha.q", "n1"), "a policy keeps")

	n0.Kill()
	client = dial(t, n1)
	client.DurableQueue("ha.q", nil)
	for range 25 { // past a quorum queue's delivery limit
		client.Must(client.Take("ha.q").Reject(true))
	}
	client.Expect("ha.q", "m")
}

func TestMirroringModes(t *testing.T) {
	c, n0, n1, n2 := three(t)
	mode := func(name string, params wire.Value) wire.Table {
		return wire.Table{{Name: "ha-mode", Value: wire.String(name)}, {Name: "ha-params", Value: params}}
	}
	setPolicy(t, n1, "^all", wire.Table{{Name: "ha-mode", Value: wire.String("all")}})
	setPolicy(t, n1, "^one", mode("exactly", wire.Int32(1)))
	setPolicy(t, n1, "^named", mode("nodes", wire.Array(wire.String("n2"))))
	client := dial(t, n0)
	c.AwaitMembers(client.DurableQueue("all", nil), c.Nodes...)
	c.AwaitMembers(client.DurableQueue("one", nil), n0)
	c.AwaitMembers(dial(t, n2).DurableQueue("named there", nil), n2)
	c.AwaitMembers(client.DurableQueue("named elsewhere", nil), c.Nodes...)
	_, err := client.QueueDeclare("all transient", false, false, false, false, nil)
	require.NoError(t, err)
	c.AwaitMembers("all transient", n0)
}

func TestPolicyConvertsAQueueUnderLoad(t *testing.T) {
	c, n0, n1, n2 := three(t)
	dial(t, n0).DurableQueue("ha.local", nil)
	dial(t, n0).DurableQueue("ha.remote", nil)
	dial(t, n0).DurableQueue("ha.idle", amqp.Table{"x-max-priority": 2})
	dial(t, n0).SendMessages("", "ha.idle", amqp.Publishing{Body: []byte("transient")}, amqp.Publishing{Body: []byte("urgent"), Priority: 2, DeliveryMode: 2})
	local, remote := startLoad(t, n0, "ha.local"), startLoad(t, n1, "ha.remote")
	local.progress(c)
	remote.progress(c)
	setPolicy(t, n2, `^ha\.`, haTwo)
	local.progress(c)
	remote.progress(c)
	local.stopping.Store(true)
	remote.stopping.Store(true)
	local.done.Wait()
	for _, queue := range []string{"ha.local", "ha.remote", "ha.idle"} {
		c.AwaitMembers(queue, c.Nodes...)
	}
	n0.Kill()
	local.check(t, n2, "ha.local")
	remote.check(t, n2, "ha.remote")
	dial(t, n1).Expect("ha.idle", "urgent", "transient")
}
