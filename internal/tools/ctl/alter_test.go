package ctl_test

import (
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// declareTransient declares a transient queue, bound to a transient fanout of the same name.
func declareTransient(c *amqptest.Client, name string, args amqp.Table) {
	_, err := c.QueueDeclare(name, false, false, false, false, args)
	c.Must(err)
	c.Must(c.ExchangeDeclare(name, "fanout", false, false, false, false, nil))
	c.Bind(name, "", name)
}

func TestQueueMadeDurableUnderTrafficSurvivesAKill(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	declareTransient(c, "q", amqp.Table{"x-max-priority": 3})
	c.Send("q", "", "acked", "unacked")
	c.SendMessages("q", "", amqp.Publishing{Body: []byte("transient")})
	c.Must(c.Take("q").Ack(false))
	c.Take("q")

	altered, sent := make(chan struct{}), make(chan int)
	publisher := amqptest.Dial(t, r.URL)
	go func() {
		n := 0
		defer func() { sent <- n }()
		for more := true; more; n++ {
			select {
			case <-altered:
				more = false
			default:
			}
			publisher.Send("q", "", strconv.Itoa(n))
		}
	}()
	r.play(`
alter_queue q --durable true
  Altering queue 'q' in vhost '/' ...
-q alter_exchange q --durable=true`)
	close(altered)
	count := <-sent
	r.Kill()
	r.Restart()

	c = amqptest.Dial(t, r.URL)
	c.DurableQueue("q", amqp.Table{"x-max-priority": 3})
	c.Send("q", "", "bound")
	kept := c.Expect("q", append(append([]string{"unacked"}, amqptest.Numbers(0, count-1)...), "bound")...)
	assert.True(t, kept[0].Redelivered)

	r.run(0, "alter_queue", "q", "--durable", "false")
	c.Send("q", "", "still bound")
	c.Expect("q", "still bound")
	r.Kill()
	r.Restart()
	r.play("-s list_queues\n-s list_bindings")
}

func TestAlteredArgumentsHoldForTheBacklogAndTheConsumers(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.DurableQueue("dead", nil)
	c.Send("", c.DurableQueue("q", amqp.Table{"x-queue-type": "quorum", "x-expires": 3600_000}), "1", "2", "3")
	r.play(`
-q alter_queue q --arguments {"x-max-length":1,"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead","x-expires":null}`)
	c.AwaitDepth("dead", 2)
	c.Expect("dead", "1", "2")
	c.Expect("q", "3")
	c.DurableQueue("q", amqp.Table{"x-queue-type": "quorum", "x-max-length": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	_, err := c.Sibling().QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-expires": 3600_000})
	require.ErrorContains(t, err, "inequivalent arg 'x-expires'")

	c.DurableQueue("shared", nil)
	first, second := c.Subscribe("shared", "first", nil), c.Subscribe("shared", "second", nil)
	r.run(0, "alter_queue", "shared", "--arguments", `{"x-single-active-consumer":true}`)
	c.Send("", "shared", "1", "2", "3")
	c.Receive(first, "1", "2", "3")
	r.run(0, "alter_queue", "shared", "--arguments", `{"x-single-active-consumer":null}`)
	c.Send("", "shared", "4", "5")
	c.Receive(first, "4")
	c.Receive(second, "5")
}

func TestAlteredExchangesRouteByTheirNewArguments(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.Bind(c.DurableQueue("q", nil), "", "amq.fanout")
	c.Bind("q", "a.*", c.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"}))
	c.Send("later", "a.b", "dropped")
	r.run(0, "alter_exchange", "later", "--arguments", `{"x-delayed-type":"topic"}`)
	c.Send("later", "a.b", "matched")
	c.Send("later", "b", "dropped")
	r.run(0, "alter_exchange", "later", "--arguments", `{"alternate-exchange":"amq.fanout"}`)
	c.Send("later", "b", "alternate")
	c.Expect("q", "matched", "alternate")

	c.Must(c.ExchangeDeclare("news", "x-recent-history", false, false, false, false, nil))
	c.Send("news", "", "1", "2", "3")
	r.run(0, "alter_exchange", "news", "--durable", "true", "--arguments", `{"x-recent-history-length":2,"x-recent-history-durable":true}`)
	r.Kill()
	r.Restart()
	c = amqptest.Dial(t, r.URL)
	c.Bind(c.DurableQueue("late", nil), "", "news")
	c.Expect("late", "2", "3")
}

func TestWhatCannotBeAlteredIsRefused(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.DurableQueue("quorum", quorum)
	c.Bind(c.DurableQueue("q", nil), "key", c.DurableExchange("x", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"}))
	_, err := c.QueueDeclare("mine", false, false, true, false, nil)
	require.NoError(t, err)
	r.play(`
64 alter_queue q
  nothing to change
64 alter_queue q --durable yes
  must be true or false
64 alter_queue q --arguments 5
  not a JSON object
64 alter_queue absent --durable true
  No such queue
64 alter_exchange absent --durable true
  No such exchange
69 alter_queue q --durable false --arguments {"x-max-length":-1}
  invalid arg 'x-max-length'
69 alter_queue q --arguments {"x-queue-type":"quorum"}
  its type cannot change
69 alter_queue quorum --arguments {"x-queue-type":null}
  its type cannot change
69 alter_queue q --arguments {"x-max-priority":5}
  x-max-priority cannot change
69 alter_queue quorum --arguments {"x-quorum-initial-group-size":5}
  add or delete members
69 alter_queue quorum --durable false
  a quorum queue is always durable
69 alter_queue mine --durable true
  an exclusive queue
69 alter_exchange amq.direct --durable false
  it is built in
69 alter_exchange x --arguments {"x-delayed-type":null}
  must be an existing exchange type
69 alter_exchange x --arguments {"x-delayed-type":"x-consistent-hash"}
  its binding to 'q' does not suit
69 alter_exchange x --arguments {"x-delayed-type":"x-recent-history"}
  cannot change to or from
-s list_queues name durable
  mine|false
  q|true
  quorum|true`)
}

func TestQueueIsMadeDurableThroughAnotherNode(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	home, r := c.Nodes[0], on(t, c.Nodes[1])
	local := amqptest.Dial(t, home.URL)
	r.run(0, "set_policy", "ha", "^mirrored$", `{"ha-mode":"all"}`)
	for _, name := range []string{"plain", "mirrored"} {
		declareTransient(local, name, nil)
		local.Send(name, "", "1", "2")
	}
	deliveries := local.Subscribe("mirrored", "stays", nil)
	local.Receive(deliveries, "1", "2")

	r.run(0, "alter_queue", "mirrored", "--durable", "true")
	c.AwaitMembers("mirrored", c.Nodes...)
	local.Receive(deliveries, "1", "2") // as after any change of leader
	r.play(`
69 alter_queue mirrored --durable false
  a mirrored queue is always durable
-q alter_queue plain --durable true`)
	home.Kill()
	c.Await("the home node is missed", func() bool {
		return strings.Contains(r.run(0, "cluster_status", "--formatter=json"), `"running_nodes":["n1","n2"]`)
	})
	r.play(`
69 alter_queue plain --durable false
  node 'n0', which holds its messages, is down
-q alter_queue mirrored --arguments {"x-max-length":1}`)
	remote := amqptest.Dial(t, c.Nodes[2].URL)
	remote.AwaitDepth("mirrored", 1)
	remote.Expect("mirrored", "2")
	c.Start(home)
	remote.Expect("plain", "1", "2")
}
