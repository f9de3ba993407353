//go:build links

package linked

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// switchPause is how long the runbook has a publisher wait between the two brokers.
const switchPause = 2 * time.Second

func startThreeNodes(t *testing.T) (nodes []*broker) {
	addrs, secret := proc.FixedAddrs(t, 3), t.TempDir()+"/secret"
	require.NoError(t, os.WriteFile(secret, []byte(rand.Text()), 0o600))
	var processes []*proc.Broker
	for i := range addrs {
		p := proc.New(t, proc.Options{Args: []string{
			"--node-name", fmt.Sprint("n", i), "--cluster-secret-file", secret, "--peers", fmt.Sprintf("n0=%s,n1=%s,n2=%s", addrs[0], addrs[1], addrs[2]),
		}})
		p.Launch()
		processes = append(processes, p)
	}
	for _, p := range processes {
		p.AwaitReady()
		nodes = append(nodes, &broker{url: p.URL, httpURL: p.HTTPURL})
	}
	return nodes
}

// shop is the clients of one vhost.
type shop struct {
	t         *testing.T
	vhost     string
	pipelines []*pipeline
}

// open declares a queue, and starts to publish to it.
func (s *shop) open(at *broker, queue, queueType string) *pipeline {
	c := amqptest.Dial(s.t, at.url+s.vhost)
	c.Bind(c.DurableQueue(queue, amqp.Table{amqp.QueueTypeArg: queueType}), queue, c.DurableExchange(shopExchange, "topic", nil))
	p := &pipeline{t: s.t, queue: queue}
	p.startPublisher(at.url + s.vhost)
	s.pipelines = append(s.pipelines, p)
	return p
}

func (s *shop) trade(stage string, orders int) {
	s.t.Helper()
	for _, p := range s.pipelines {
		p.awaitOrders(orders)
	}
	for _, p := range s.pipelines {
		p.logDelays(stage)
	}
}

// move follows the runbook. The run uses the target's first node, and the clients use all.
func (s *shop) move(way string, from *broker, to []*broker) {
	t := s.t
	urlFor := func(i int) string { return to[i%len(to)].url + s.vhost }
	early := follow(t, from, to[0], s.vhost, "--definitions-only")
	require.True(t, amqptest.Eventually(func() bool { return strings.Contains(early.output(), "Following the source") }))
	require.Zero(t, early.end(os.Interrupt))
	run := follow(t, from, to[0], s.vhost)
	run.awaitPhase("Consumers")
	s.trade(way+", before the switch", 500)
	for i, p := range s.pipelines {
		p.stopConsumer()
		p.startConsumer(urlFor(i + 1))
	}
	run.awaitPhase("Caught up")
	s.trade(way+", as consumers switch", 100)
	s.trade(way+", following", 1500)

	late := s.open(from, "new-"+way, amqp.QueueTypeQuorum)
	there := amqptest.Dial(t, urlFor(0))
	require.True(t, amqptest.Eventually(func() bool { return there.HasQueue(late.queue) }))
	late.startConsumer(urlFor(0))
	s.trade(way+", with a new queue", 100)
	output, status := proc.Run(t, migrateArgs(to[len(to)-1], from, s.vhost, "--follow")...)
	require.Equal(t, 1, status)
	require.Contains(t, output, "another run follows it the other way")

	// One publisher switches while the others go on, and those wait until the source is idle.
	first, others := s.pipelines[0], s.pipelines[1:]
	first.stopPublisher()
	time.Sleep(switchPause)
	run.awaitPhase("Caught up")
	first.startPublisher(urlFor(2))
	first.awaitOrders(100)
	for _, p := range others {
		p.stopPublisher()
	}
	run.awaitPhase("Idle")
	for i, p := range others {
		p.startPublisher(urlFor(i))
	}
	require.Zero(t, run.end(os.Interrupt))
	s.trade(way+", as publishers switch", 100)
}

func TestCutoverAndRollbackUnderLiveTraffic(t *testing.T) {
	theirs, ours := useRabbitMQ(t), startThreeNodes(t)
	s := &shop{t: t, vhost: "shop-" + rand.Text()[:8]}
	newVHost(t, theirs, s.vhost)
	for _, queueType := range []string{amqp.QueueTypeQuorum, amqp.QueueTypeClassic} {
		s.open(theirs, queueType, queueType).startConsumer(theirs.url + s.vhost)
	}
	s.move("cutover", theirs, ours)
	s.move("rollback", ours[1], []*broker{theirs})
	for _, p := range s.pipelines {
		p.verify()
		for _, b := range []*broker{theirs, ours[0]} {
			assert.Zero(t, amqptest.Dial(t, b.url+s.vhost).Depth(p.queue))
		}
	}
}

func TestFollowingSurvivesKills(t *testing.T) {
	const window = 20
	for _, way := range []string{"cutover", "rollback"} {
		t.Run(way, func(t *testing.T) {
			ours, theirs, vhost := startStowMQ(t), useRabbitMQ(t), "kills-"+rand.Text()[:8]
			from, to := theirs, ours
			if way == "rollback" {
				from, to = ours, theirs
			}
			newVHost(t, from, vhost)
			newVHost(t, to, vhost)
			for _, b := range []*broker{from, to} {
				c := amqptest.Dial(t, b.url+vhost)
				c.Bind(c.DurableQueue("q", amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}), "k", "amq.direct")
			}
			time.Sleep(2 * time.Second) // RabbitMQ loses a quorum queue if it is killed just after declaring it
			orders := PublishOrders(t, from.url+vhost, "amq.direct", "k")
			orders.AwaitMore(1000)
			start := func() *following { return follow(t, from, to, vhost, "--window", fmt.Sprint(window)) }
			run := start()
			for _, kill := range []func(){
				func() { run.end(os.Kill); run = start() },
				func() { ours.kill(); ours.start() },
				func() { theirs.kill(); theirs.start() },
			} {
				c := amqptest.Dial(t, to.url+vhost)
				goal := c.Depth("q") + 5*window
				require.True(t, amqptest.Eventually(func() bool { return c.Depth("q") >= goal }), "the run is stuck")
				kill()
			}
			orders.AwaitMore(100)
			// A source that is killed also forgets the acks that it has not synced, so there is no bound to check.
			orders.Verify(to.url+vhost, "q")
			run.awaitPhase("Idle")
			require.Zero(t, run.end(os.Interrupt))
		})
	}
}

func TestRollbackNamesWhatRabbitMQCannotTake(t *testing.T) {
	ours, theirs, vhost := startStowMQ(t), useRabbitMQ(t), "back-"+rand.Text()[:8]
	newVHost(t, ours, vhost)
	here := amqptest.Dial(t, ours.url+vhost)
	for name, args := range map[string]amqp.Table{
		"limited":  {"x-delivery-limit": 3, "x-delayed-retry-min": 3_600_000, "x-message-group-header": "customer"},
		"ranked":   {"x-queue-type": "quorum", "x-max-priority": 5},
		"holding":  {"x-dead-letter-exchange": "amq.fanout", "x-dead-letter-strategy": "at-least-once"},
		"mirrored": nil,
	} {
		here.Send("", here.DurableQueue(name, args), "1", "2")
	}
	require.NoError(t, here.Take("limited").Reject(true))
	here.Bind("ranked", "k", here.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"}))
	here.SendMessages("later", "k", amqptest.Delayed("waits", 3_600_000))
	here.DurableExchange("shards", "x-consistent-hash", nil)
	for request, body := range map[string]string{
		"policies/V/ha":                       `{"pattern": "^mirrored$", "apply-to": "queues", "definition": {"ha-mode": "all", "max-length": 10}}`,
		"policies/V/once":                     `{"pattern": "^ranked$", "definition": {"message-deduplication": true}}`,
		"operator-policies/V/cap":             `{"pattern": "^none$", "apply-to": "queues", "definition": {"max-length": 10, "cache-ttl": 5}}`,
		"policies/V/odd":                      `{"pattern": "^none$", "definition": {"queue-version": 7}}`,
		"vhost-limits/V/max-queues":           `{"value": 100}`,
		"policies/V/fed":                      `{"pattern": "^none$", "definition": {"federation-upstream": "up", "message-ttl": 5}}`,
		"parameters/federation-upstream/V/up": `{"value": {"uri": "` + ours.url + vhost + `"}}`,
		"parameters/shovel/V/s":               `{"value": {"src-uri": "amqp:///` + vhost + `", "src-queue": "in", "dest-uri": "amqp:///` + vhost + `", "dest-queue": "out"}}`,
	} {
		Call(t, ours.httpURL, "PUT "+strings.Replace(request, "V", vhost, 1), body)
	}

	named := []string{
		`refuses the argument x-delivery-limit on a classic queue.*\n    for queue "limited"`,
		`refuses the argument x-max-priority on a quorum queue.*\n    for queue "ranked"`,
		`lacks the policy key ha-mode.*\n    for policy "ha"`,
		`lacks the policy key cache-ttl.*\n    for operator policy "cap"`,
		`message-group-header goes from "customer" .*to none`,
		`delayed-retry-min goes from a wait of 1h0m0s .* to no wait`,
		`message-deduplication goes from on .*to off`,
		`Left: policy "once".* none of its keys`,
		`Left: exchange "later".* lacks the exchange type`,
		`Left: binding "later -> queue ranked`,
		`Left: 1 message\(s\) in exchange "later"`,
		`Left: 1 message\(s\) in queue "limited".* wait for a retry`,
		`Left: 2 message\(s\) in queue "holding".* at-least-once .*to at-most-once`,
		`key federation-upstream is left out.*\n    for policy "fed"`,
		`Left: parameter "federation-upstream/up".* without running it`,
		`Left: parameter "shovel/s".* without running it`,
	}
	for _, c := range []struct{ flags, also []string }{
		{[]string{"--dry-run"}, []string{`Would create queue "ranked"`, `Would move 2 message\(s\) of queue "ranked"`}},
		{nil, []string{`Left: policy "odd".* RabbitMQ refuses it: .*queue.version`, `Moved 5 message`}},
		{nil, []string{`Definitions: 0 change`}},
	} {
		output, status := proc.Run(t, migrateArgs(ours, theirs, vhost, c.flags...)...)
		require.Equal(t, 2, status, output)
		for _, pattern := range slices.Concat(named, c.also) {
			assert.Regexp(t, pattern, output)
		}
		assert.NotContains(t, output, "stowmq ctl")
	}
	there := amqptest.Dial(t, theirs.url+vhost)
	there.Expect("limited", "2")
	there.Expect("ranked", "1", "2")
	there.Expect("mirrored", "1", "2")
	here.Expect("holding", "1", "2")
	assert.True(t, there.HasExchange("shards"))
}

func TestMessagesArriveAtRabbitMQInTheirOwnQueue(t *testing.T) {
	ours, theirs, vhost := startStowMQ(t), useRabbitMQ(t), "back-"+rand.Text()[:8]
	newVHost(t, ours, vhost)
	Call(t, ours.httpURL, "PUT users/"+vhost, `{"password": "secret", "tags": ""}`)
	Call(t, ours.httpURL, "PUT permissions/"+vhost+"/"+vhost, `{"configure": ".*", "write": ".*", "read": ".*"}`)
	asAuthor := func(b *broker) *amqptest.Client {
		return amqptest.Dial(t, strings.Replace(b.url, "guest:guest", vhost+":secret", 1)+vhost)
	}
	here := asAuthor(ours)
	for _, name := range []string{"main", "copy"} {
		here.Bind(here.DurableQueue(name, nil), name, "amq.direct")
	}
	headers := amqptest.EveryFieldType()
	headers["CC"] = []any{"copy"}
	here.SendMessages("amq.direct", "main", amqp.Publishing{Headers: headers, DeliveryMode: amqp.Persistent, Body: []byte("rich")})
	here.SendMessages("", "main", amqptest.Persistent("plain"), amqp.Publishing{UserId: vhost, Body: []byte("signed")})
	here.Send("", here.DurableQueue("short", amqp.Table{"x-max-length": 3}), "1", "2", "3")

	output, status := proc.Run(t, migrateArgs(ours, theirs, vhost, "--definitions-only")...)
	require.Zero(t, status, output)
	there := asAuthor(theirs)
	there.Send("", "short", "a", "b")
	output, status = proc.Run(t, migrateArgs(ours, theirs, vhost)...)
	require.Equal(t, 2, status, output)
	assert.Regexp(t, `Left: 1 message\(s\) in queue "main".* impersonator`, output)
	assert.Regexp(t, `Left: 2 message\(s\) in queue "short".* length limit`, output)
	there.Expect("short", "a", "b", "1")
	output, status = proc.Run(t, migrateArgs(ours, theirs, vhost, "--force")...)
	require.Zero(t, status, output)

	headers["x-original-exchange"] = "amq.direct"
	main, copied := there.Expect("main", "rich", "plain", "signed"), there.Expect("copy", "rich")
	for _, d := range []amqp.Delivery{main[0], copied[0]} {
		assert.Equal(t, "main", d.RoutingKey)
		assert.Equal(t, headers, d.Headers)
		assert.False(t, there.HasExchange(d.Exchange), "the temporary exchange is gone")
	}
	assert.Empty(t, main[1].Exchange)
	assert.Empty(t, main[1].Headers)
	assert.Equal(t, amqp.Table{"x-original-user-id": vhost}, main[2].Headers)
}

// RabbitMQ confirms a message that reaches no queue.
func TestFollowingLosesNothingToADeletedQueueOfRabbitMQ(t *testing.T) {
	ours, theirs, vhost := startStowMQ(t), useRabbitMQ(t), "back-"+rand.Text()[:8]
	newVHost(t, ours, vhost)
	here := amqptest.Dial(t, ours.url+vhost)
	here.Send("", here.DurableQueue("q", nil), "1")
	run := follow(t, ours, theirs, vhost)
	run.awaitPhase("Caught up")
	there := amqptest.Dial(t, theirs.url+vhost)
	there.Expect("q", "1")
	_, err := there.QueueDelete("q", false, false, false)
	require.NoError(t, err)
	here.Send("", "q", "2", "3")
	run.awaitPhase("Behind")
	there.Expect(there.DurableQueue("q", nil), "2", "3")
}
