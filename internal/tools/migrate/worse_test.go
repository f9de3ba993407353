package migrate_test

import (
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/tools/migrate"
)

func TestAPolicyThatRabbitMQPassesOverSparesTheBacklog(t *testing.T) {
	r := newRig(t)
	if !r.isRabbitMQ {
		t.Skip("StowMQ's classic queues take a delivery limit")
	}
	r.putPolicy(r.api, "retries", ".*", definition{"delivery-limit": 5, "message-ttl": 1})
	r.from.Send("", r.from.DurableQueue("q", nil), amqptest.Numbers(0, 100)...)
	for _, mode := range []func(*migrate.Options){dryRun, func(*migrate.Options) {}} {
		output := r.succeeds(mode)
		r.Contains(output, "is narrowed to quorum_queues")
		r.NotContains(output, "Worse:")
	}
	r.to().Expect("q", amqptest.Numbers(0, 100)...)
}

func TestNothingMovesIntoAWorseQueue(t *testing.T) {
	r := newRig(t)
	to := r.prepareTarget()
	for _, c := range []*amqptest.Client{r.from, to} {
		c.Bind(c.DurableQueue("dead", nil), "#", c.DurableExchange("dlx", "topic", nil))
		c.DurableExchange("unbound", "fanout", nil)
		c.Bind("dead", "a.*", c.DurableExchange("partial", "topic", nil))
	}
	r.from.Bind("dead", "", "unbound")
	r.from.Bind("dead", "b.*", "partial")
	deadLetters := func(exchange string, more ...string) amqp.Table {
		args := amqp.Table{"x-dead-letter-exchange": exchange}
		for _, key := range more {
			args["x-dead-letter-routing-key"] = key
		}
		return args
	}
	holding := amqp.Table{
		"x-queue-type": "quorum", "x-delivery-limit": 20, "x-dead-letter-exchange": "dlx", "x-overflow": "reject-publish", "x-dead-letter-strategy": "at-least-once",
	}
	cases := map[string]struct {
		was, now amqp.Table
		// harm is empty for a queue that is no worse.
		harm string
	}{
		"ttl":       {amqp.Table{"x-message-ttl": 7_200_000}, amqp.Table{"x-message-ttl": 3_600_000}, `message-ttl goes from 2h0m0s to 1h0m0s \(its argument\)`},
		"longer":    {amqp.Table{"x-message-ttl": 3_600_000}, nil, ""},
		"length":    {nil, amqp.Table{"x-max-length": 10}, "max-length goes from none to 10"},
		"bytes":     {amqp.Table{"x-max-length-bytes": 20}, amqp.Table{"x-max-length-bytes": 10}, "max-length-bytes goes from 20"},
		"overflow":  {amqp.Table{"x-max-length": 9, "x-overflow": "reject-publish"}, amqp.Table{"x-max-length": 9}, "overflow goes from reject-publish .* to drop-head"},
		"unbounded": {amqp.Table{"x-overflow": "reject-publish"}, nil, ""},
		"expires":   {nil, amqp.Table{"x-expires": 3_600_000}, "expires goes from none"},
		"limit":     {nil, amqp.Table{"x-delivery-limit": 3}, "delivery-limit goes from none to 3"},
		"gains":     {nil, amqp.Table{"x-queue-type": "quorum"}, "default delivery limit of 20, .* dropped"},
		"classic":   {quorum, nil, "transient messages"},
		"dedup":     {nil, amqp.Table{"x-message-deduplication": true}, "message-deduplication goes from off to on"},
		"no-dlx":    {deadLetters("dlx"), nil, `dead-letter-exchange goes from "dlx" .* to none`},
		"same-dlx":  {deadLetters("dlx"), deadLetters("dlx"), ""},
		"nowhere":   {deadLetters("unbound"), deadLetters("unbound"), "routes to no queue"},
		"some-keys": {deadLetters("partial"), deadLetters("partial"), "lacks some of its routes"},
		"kept-key":  {deadLetters("partial", "a.1"), deadLetters("partial", "a.1"), ""},
		"lost-key":  {deadLetters("partial", "b.1"), deadLetters("partial", "b.1"), "routes to no queue"},
		"onward":    {deadLetters("", "ttl"), deadLetters("", "ttl"), `dead letters may come to queue "ttl", where message-ttl`},
		"strategy":  {holding, amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": "dlx"}, "at-least-once .* to at-most-once"},
	}
	for name, c := range cases {
		r.from.Send("", r.from.DurableQueue(name, c.was), "1")
		to.DurableQueue(name, c.now)
	}
	for name, autoDelete := range map[string]bool{"transient": false, "auto-delete": true} {
		r.from.Send("", r.from.DurableQueue(name, nil), "1")
		_, err := to.QueueDeclare(name, autoDelete, autoDelete, false, false, nil)
		r.NoError(err)
	}

	foreseen := r.leaves(`1 message\(s\) in queue "transient".* is durable`, messagesOnly, dryRun)
	output := r.leaves(`1 message\(s\) in queue "auto-delete".* is deleted when`, messagesOnly)
	for name, c := range cases {
		if c.harm == "" {
			to.Expect(name, "1")
			continue
		}
		for _, said := range []string{foreseen, output} {
			r.Regexp(`Left: 1 message\(s\) in queue "`+name+`".* treat them worse: .*`+c.harm, said)
		}
		r.Zero(to.Depth(name), name)
		r.Equal(1, r.from.Depth(name), name)
	}
	r.Contains(r.succeeds(messagesOnly, force, only("ttl")), "Worse: message-ttl")
	to.Expect("ttl", "1")
}

func TestTheTargetsOwnPoliciesCount(t *testing.T) {
	r := newRig(t)
	to := r.prepareTarget()
	r.must(r.targetAPI().PutOperatorPolicy(r.vhost, "cap", rabbithole.OperatorPolicy{Pattern: "^capped$", Definition: definition{"message-ttl": 1}}))
	for _, name := range []string{"capped", "later"} {
		r.from.Send("", r.from.DurableQueue(name, nil), "1")
	}
	capped := `1 message\(s\) in queue "capped".* message-ttl goes from none to 1ms \(operator policy "cap"\)`
	r.Contains(r.leaves(capped, dryRun), `Would move 1 message(s) of queue "later"`)
	r.Regexp(`Worse: message-ttl .*\n    for queue "capped" .*\n    remedy: `, r.succeeds(definitionsOnly))

	r.putPolicy(r.targetAPI(), "since", "^later$", definition{"message-ttl": 1})
	r.Regexp(`Left: .*"later".*policy "since"`, r.leaves(capped, messagesOnly))
	r.must(r.targetAPI().DeletePolicy(r.vhost, "since"))
	r.must(r.targetAPI().DeleteOperatorPolicy(r.vhost, "cap"))
	r.succeeds()
	to.Expect("capped", "1")
	to.Expect("later", "1")
}

func TestWhatTheTargetsConfigurationAddsToAnImportCounts(t *testing.T) {
	r := newRig(t, func(s *server.Server) {
		s.Config.HouseRules.MaxExchanges = 1
		s.Config.HouseRules.NewVHosts.OperatorPolicies = []topology.DefaultPolicy{{
			Name: "tidy", VHostPattern: ".*", QueuePattern: "^brief$", ApplyTo: "all",
			Definition: topology.Arguments{{Name: "message-ttl", Value: wire.Int64(1)}},
		}}
	})
	r.from.Send("", r.from.DurableQueue("brief", nil), "1")
	r.from.Bind(r.from.DurableQueue("dead", nil), "", r.from.DurableExchange("dlx", "fanout", nil))
	r.from.Send("", r.from.DurableQueue("orders", amqp.Table{"x-dead-letter-exchange": "dlx"}), "1")
	for _, mode := range []func(*migrate.Options){dryRun, func(*migrate.Options) {}} {
		output := r.leaves(`.*"brief".* message-ttl goes from none to 1ms \(operator policy "tidy"\)`, mode)
		r.Contains(output, "clear_operator_policy")
		r.Regexp(`Left: .*"orders".* routes to no queue`, output)
	}
	r.from.Expect("brief", "1")
}

func TestAnImportSparesTheTargetsOwnMessages(t *testing.T) {
	r := newRig(t)
	to := r.prepareTarget()
	to.Send("", to.DurableQueue("theirs", nil), "1", "2")
	r.putPolicy(r.api, "short", ".*", definition{"max-length": 1})
	r.from.Send("", r.from.DurableQueue("q", nil), "a")
	for _, mode := range []func(*migrate.Options){dryRun, definitionsOnly} {
		r.Regexp(`Worse: the import changes queue "theirs".* max-length goes from none to 1`, r.leaves("everything", mode))
	}
	r.False(to.HasQueue("q"))
	r.Equal(2, to.Depth("theirs"))
	r.succeeds(definitionsOnly, force)
	r.succeeds()
	to.Expect("q", "a")
}

func TestADeadLetterQueueThatIsLeftOutHoldsItsSourceBack(t *testing.T) {
	r := newRig(t)
	r.from.Bind(r.from.DurableQueue("dead", nil), "", r.from.DurableExchange("catch", "fanout", nil))
	r.from.DurableExchange("dlx", "direct", amqp.Table{"alternate-exchange": "catch"})
	r.putPolicy(r.api, "dlx", "^q$", definition{"dead-letter-exchange": "dlx"})
	r.from.Send("", r.from.DurableQueue("q", nil), "1")
	r.leaves(`.*"q".* routes to no queue`, only("q"), dryRun)
	r.leaves(`.*"q".* routes to no queue`, only("q"))
	r.NotContains(r.succeeds(), "Worse:")
	r.to().Expect("q", "1")
}

func TestABacklogThatIsOlderThanItsTTLStays(t *testing.T) {
	r := newRig(t)
	if !r.isRabbitMQ {
		t.Skip("at StowMQ, a new TTL holds for the backlog too")
	}
	r.from.Send("", r.from.DurableQueue("q", nil), "1")
	r.putPolicy(r.api, "ttl", ".*", definition{"message-ttl": 1})
	r.leaves(`.*"q".* older than the policy`)
	r.from.Expect("q", "1")
}

// hook calls a function for each line that starts with a prefix, and so holds up the run.
type hook struct {
	prefix string
	call   func()
}

func (h hook) Write(line []byte) (int, error) {
	if strings.HasPrefix(string(line), h.prefix) {
		h.call()
	}
	return len(line), nil
}

func TestAQueueDoesNotExpireWhileTheRunLasts(t *testing.T) {
	const lifetime = 2 * time.Second
	r := newRig(t)
	r.from.Send("", r.from.DurableQueue("q", nil), "1")
	r.succeeds(definitionsOnly)
	to := r.to()
	r.putPolicy(r.targetAPI(), "brief", "^q$", definition{"expires": lifetime.Milliseconds()})
	r.succeeds(messagesOnly, force, func(o *migrate.Options) {
		o.Out = hook{"Moved 1 message(s) of", func() {
			// This one is not renewed, so its end shows that the time has passed.
			to.DurableQueue("witness", amqp.Table{"x-expires": lifetime.Milliseconds() + 200})
			r.True(amqptest.Eventually(func() bool {
				_, err := r.targetAPI().GetQueue(r.vhost, "witness")
				return err != nil
			}))
		}}
	})
	to.Expect("q", "1")
}

func TestADryRunNamesWhatRabbitMQDidOtherwise(t *testing.T) {
	r := newRig(t)
	if !r.isRabbitMQ {
		t.Skip("these are differences from RabbitMQ")
	}
	r.from.DurableExchange("shards", "x-consistent-hash", nil)
	r.from.Bind(r.from.DurableQueue("overridden", amqp.Table{"x-queue-type": "quorum", "x-max-length": 5, "x-overflow": "reject-publish"}), "1", "shards")
	r.from.Bind(r.from.DurableQueue("inert", amqp.Table{"x-message-deduplication": true, "x-delayed-retry-min": 1000}), "1", "shards")
	r.putPolicy(r.api, "drop", "^overridden$", definition{"overflow": "drop-head"})
	output := r.succeeds(dryRun)
	for _, difference := range []string{
		`most keys change shard.*\n    for exchange "shards"`,
		`overflow goes from drop-head to reject-publish \(its argument says reject-publish, and policy "drop" says drop-head\)\n    for queue "overridden"`,
		`message-deduplication goes from off to on.*\n    for queue "inert"`,
		`goes from no wait after a requeue to a wait of 1s.*\n    for queue "inert"`,
	} {
		r.Regexp(difference+`.*\n    remedy: `, output)
	}
}
