package mgmt_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// events returns the oldest first.
func (r *rig) events(query string) []event.Event {
	r.t.Helper()
	events := decode[mgmtapi.Events](r, r.want(200, "GET stowmq/events?limit=1000&"+query, "")).Events
	slices.Reverse(events)
	return events
}

func brief(events []event.Event) (lines []string) {
	for _, e := range events {
		line := fmt.Sprint(e.Kind, " ", e.Name, " by ", e.User, "/", e.Way)
		if e.Messages != nil {
			line += fmt.Sprint(" ", *e.Messages)
		}
		if e.MayBeMore {
			line += "+"
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

// causes checks all the events of an action.
func (r *rig) causes(action func(), want ...string) {
	r.t.Helper()
	before := len(r.events(""))
	action()
	r.Equal(want, brief(r.events("")[before:]))
}

func (r *rig) doing(request, body string) func() {
	return func() {
		r.t.Helper()
		a := r.do(request, body)
		r.Less(a.status, 300, "%s: %s", request, a.body)
	}
}

func TestEachChangeOverHTTPHasItsEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Equal([]string{"vhost.created / by /config", "user.created guest by /config", "permission.created guest by /config"}, brief(r.events("")))
	for _, step := range [][]string{
		{"PUT vhosts/v", `{}`, "vhost.created v", "permission.created guest"},
		{"PUT vhosts/v", `{}`},
		{"PUT vhosts/v", `{"description":"d"}`, "vhost.updated v"},
		{"PUT vhosts/v", `{"description":"d","tracing":true}`, "vhost.tracing.started"},
		{"PUT users/u", `{"password":"hunter2","tags":"administrator"}`, "user.created u"},
		{"PUT users/u", `{"password":"hunter3","tags":"monitoring"}`, "user.password.changed u", "user.tags.set u"},
		{"PUT permissions/v/u", `{"configure":"a","write":"b","read":"c"}`, "permission.created u"},
		{"PUT topic-permissions/v/u", `{"exchange":"x","write":"b","read":"c"}`, "topic.permission.created u"},
		{"DELETE topic-permissions/v/u", ``, "topic.permission.deleted u"},
		{"PUT user-limits/u/max-channels", `{"value":1}`, "user.limits.set limits"},
		{"PUT vhost-limits/v/max-queues", `{"value":9}`, "vhost.limits.set limits"},
		{"DELETE vhost-limits/v/max-queues", ``, "vhost.limits.cleared limits"},
		{"PUT global-parameters/g", `{"value":"hunter4"}`, "parameter.set g"},
		{"PUT cluster-name", `{"name":"c"}`, "parameter.set cluster_name"},
		{"PUT exchanges/v/x", `{"type":"direct","durable":true}`, "exchange.created x"},
		{"PUT queues/v/q", `{"durable":true}`, "queue.created q"},
		{"POST bindings/v/e/x/q/q", `{}`, "binding.created"},
		{"DELETE exchanges/v/x", ``, "exchange.deleted x"},
		{"GET definitions", ``, "definitions.exported"},
		{"POST definitions?dry_run=true", `{"users":[{"name":"dry"}]}`},
		{"DELETE users/u", ``, "user.deleted u"},
	} {
		var want []string
		for _, line := range step[2:] {
			want = append(want, line+" by guest/http")
		}
		r.causes(r.doing(step[0], step[1]), want...)
	}
	r.causes(r.doing("POST definitions", `{"users":[{"name":"i","password":"hunter5"}]}`), "user.created i by guest/http", "definitions.imported by guest/http 0")
	r.causes(func() { r.want(400, "PUT policies/v/p", `{"pattern":"("}`) })

	before := r.want(200, "GET stowmq/events", "").body
	r.NotContains(before, "hunter")
	r.Regexp(`"from":"127\.0\.0\.1:\d+"`, before)
	r.restart()
	r.Equal(before, r.want(200, "GET stowmq/events", "").body)

	r.Equal([]string{"vhost.created v by guest/http", "vhost.updated v by guest/http"}, brief(r.events("vhost=v&event=vhost"))[:2])
	r.addUser("watcher", "monitoring").want(401, "GET stowmq/events", "")
	for _, query := range []string{"limit=0", "limit=1001", "since=yesterday"} {
		r.want(400, "GET stowmq/events?"+query, "")
	}
}

func TestEventsSayHowManyMessagesTheyCost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	fill := func(name string, args amqp.Table) {
		c.Send("", c.DurableQueue(name, args), amqptest.Numbers(10, 19)...)
	}
	fill("q", nil)
	r.causes(r.doing("PUT policies/%2F/p", `{"pattern":"^q$","definition":{"max-length":7}}`), "policy.set p by guest/http 3")
	r.causes(r.doing("PUT operator-policies/%2F/o", `{"pattern":"^q$","definition":{"max-length-bytes":10}}`), "policy.set o by guest/http 2")
	r.causes(r.doing("PUT policies/%2F/p", `{"pattern":"^q$","definition":{"message-ttl":3600000}}`), "policy.set p by guest/http 0")
	r.causes(r.doing("PATCH queues/%2F/q", `{"arguments":{"x-max-length":4}}`), "queue.updated q by guest/http 1")
	r.causes(r.doing("POST queues/%2F/q/get", take("1", "ack_requeue_true")))
	r.causes(r.doing("POST queues/%2F/q/get", take("1", "ack_requeue_false")), "queue.messages.taken q by guest/http 1")
	c.AwaitDepth("q", 3)
	time.Sleep(2 * time.Millisecond)
	r.causes(r.doing("PUT policies/%2F/p", `{"pattern":"^q$","definition":{"message-ttl":1}}`), "policy.set p by guest/http 3")
	c.AwaitDepth("q", 0)

	fill("dead", nil)
	r.causes(r.doing("DELETE queues/%2F/dead/contents", ""), "queue.purged dead by guest/http 10")
	fill("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.Must(c.Take("work").Reject(false))
	c.AwaitDepth("dead", 1)
	r.causes(r.doing("POST queues/%2F/dead/redrive", "{}"), "queue.redriven dead by guest/http 1")
	r.causes(r.doing("GET backup", ""), "backup.taken by guest/http 10")
	c.Take("work")
	r.causes(func() { _, _ = c.QueueDelete("work", false, false, false) }, "queue.deleted work by guest/amqp091 10")

	fill("kept", retaining(nil))
	one := func() string { return "DELETE queues/%2F/kept/messages/" + r.browse("kept", "")[0].ID }
	r.causes(r.doing(one()+"?dry_run=true", ""))
	r.causes(r.doing(one(), ""), "queue.message.removed kept by guest/http 1")
	r.causes(r.doing(one()+"?to=kept", ""), "queue.message.moved kept by guest/http 1")
	r.causes(r.doing("POST queues/%2F/kept/replay", `{"since":"1h","dry_run":true}`))
	r.causes(r.doing("POST queues/%2F/kept/replay", `{"since":"1h"}`), "queue.replayed kept by guest/http 2")
	r.causes(r.doing("DELETE queues/%2F/kept", ""), "queue.deleted kept by guest/http 11")

	c.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"})
	c.SendMessages("later", "", amqptest.Delayed("1", 3600000))
	r.causes(r.doing("DELETE exchanges/%2F/later", ""), "exchange.deleted later by guest/http 1")
	fill("a", nil)
	fill("b", quorum)
	r.causes(r.doing("DELETE vhosts/%2F", ""), "vhost.deleted / by guest/http 20")
}

func TestRefusedLoginsAndChurn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	plain := r.addUser("plain", "")
	r.causes(func() { r.False(r.as("eve").canConnect("")) }, "user.authentication.failure eve by eve/amqp091")
	r.causes(func() { r.as("eve").want(401, "GET whoami", "") }, "user.authentication.failure eve by eve/http")
	r.causes(func() { plain.want(401, "GET whoami", "") }, "user.authentication.failure plain by plain/http")
	r.causes(func() { r.False(plain.canConnect("absent")) }, "vhost.access.refused plain by plain/amqp091")
	r.causes(func() { r.as("eyJa.eyJb.c").want(401, "GET whoami", "") }, "user.authentication.failure (a token) by (a token)/http")
	r.causes(func() { r.as("").want(401, "GET whoami", "") })
	r.causes(func() {
		c := r.dial()
		for range 30 {
			q, err := c.QueueDeclare("", false, true, true, false, nil)
			c.Must(err)
			c.Bind(q.Name, "", "amq.fanout")
			_, err = c.QueueDelete(q.Name, false, false, false)
			c.Must(err)
		}
	})
	r.asOperator().want(201, "PUT vhosts/v", "{}")
	last := r.events("event=vhost.created&vhost=v")[0]
	r.Equal(event.Ctl, last.Way)
	r.Equal(fmt.Sprint("pid:", os.Getpid()), last.From)
	r.NotEmpty(last.User)
}

func TestRefusedLoginsCannotFloodTheLog(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	r := newRig(t, func(s *server.Server) { s.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	for range 50 {
		r.False(r.as("eve").canConnect(""))
		r.False(r.canConnect("absent"))
		r.as("eve").want(401, "GET whoami", "")
	}
	r.NoError(r.broker.Stop())
	r.Equal(3*21, strings.Count(log.String(), "level=WARN"), log.String())
	r.Equal(3, strings.Count(log.String(), "count=30"))
	r.Less(strings.Count(log.String(), "\n"), 75)
}

func TestTheEventExchange(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const exchange = "amq.rabbitmq.event"
	tenant := r.addUser("tenant", "").dial()
	c := r.dial()
	r.Error(tenant.Sibling().QueueBind(tenant.DurableQueue("own", nil), "#", exchange, false, nil), "only an administrator can bring it about")
	r.False(c.HasExchange(exchange))
	c.Bind(c.DurableQueue("events", nil), "#", exchange)
	r.True(tenant.HasExchange(exchange))
	heard := c.Subscribe("events", "", nil)
	next := func(key string, want amqp.Table) amqp.Delivery {
		t.Helper()
		d := amqptest.Next(t, heard)
		for d.RoutingKey != key {
			d = amqptest.Next(t, heard)
		}
		for name, value := range want {
			r.Equal(value, d.Headers[name], "%s of %s", name, key)
		}
		return d
	}
	next("consumer.created", amqp.Table{"queue": "events", "ack_required": true})

	r.False(r.as(strings.Repeat("e", 50_000)).canConnect(""))
	r.Len(next("user.authentication.failure", nil).Headers["name"], 258)

	other := r.as("tenant").dial()
	other.Bind(other.DurableQueue("q", nil), "k", "amq.direct")
	accepted := next("user.authentication.success", amqp.Table{"name": "tenant", "peer_host": "{127,0,0,1}", "auth_mechanism": "PLAIN", "ssl": false})
	opened := next("connection.created", amqp.Table{"name": accepted.Headers["connection_name"], "user": "tenant", "vhost": "/", "protocol": "{0,9,1}"})
	next("channel.created", amqp.Table{"number": int64(1), "connection": opened.Headers["pid"]})
	d := next("queue.created", amqp.Table{"name": "q", "vhost": "/", "type": "rabbit_classic_queue", "durable": true, "user_who_performed_action": "tenant"})
	r.Equal(amqp.Persistent, d.DeliveryMode)
	r.Equal(d.Timestamp.Unix(), d.Headers["timestamp_in_ms"].(int64)/1000)
	next("binding.created", amqp.Table{"source_name": "amq.direct", "source_kind": "exchange", "destination_name": "q", "routing_key": "k"})
	other.Must(other.Conn.Close())
	next("channel.closed", nil)
	next("connection.closed", amqp.Table{"pid": opened.Headers["pid"]})
	r.want(204, "DELETE users/tenant", "")
	next("permission.deleted", amqp.Table{"user": "tenant", "vhost": "/"})
	next("user.deleted", amqp.Table{"name": "tenant", "user_who_performed_action": "guest"})
	r.asOperator().want(204, "PATCH stowmq/settings", `{"disk_free_limit":{"absolute":1000000000000000000}}`)
	next("alarm.set", amqp.Table{"source": "disk"})
}

func TestTheConfigurationCanAskForTheEventExchange(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *server.Server) { s.Config.EventExchange, s.Config.HouseRules.EventVHost = true, "ops" })
	r.Contains(r.names("exchanges/ops"), "amq.rabbitmq.event")
	r.NotContains(r.names("exchanges/%2F"), "amq.rabbitmq.event")
}

func TestTracing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Bind(c.DurableQueue("trace", nil), "#", "amq.rabbitmq.trace")
	c.Bind(c.DurableQueue("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"}), "#", "amq.rabbitmq.trace")
	c.Bind(c.DurableQueue("q", nil), "k", "amq.direct")
	c.Send("amq.direct", "k", "before")
	r.want(204, "PUT vhosts/%2F", `{"tracing":true}`)
	r.want(204, "PUT vhosts/%2F", `{}`)
	r.Contains(r.want(200, "GET vhosts/%2F", "").body, `"tracing":true`)

	bodies := amqptest.Numbers(1, 50)
	c.Send("amq.direct", "k", bodies...) // which are confirmed, though a queue refuses their traces
	c.Send("", "nowhere", "unroutable")
	c.Take("q")
	traces := c.Expect("trace", append(bodies, "unroutable", "before")...)
	first, unroutable, delivery := traces[0], traces[50], traces[51]
	r.Equal([]string{"publish.amq.direct", "publish.", "deliver.q"}, []string{first.RoutingKey, unroutable.RoutingKey, delivery.RoutingKey})
	r.Contains(first.Headers["connection"], " -> ")
	delete(first.Headers, "connection")
	r.Equal(amqp.Table{
		"exchange_name": "amq.direct", "routing_keys": []any{"k"}, "routed_queues": []any{"q"}, "properties": amqp.Table{"delivery_mode": int32(2)},
		"node": r.broker.Config.NodeName, "vhost": "/", "channel": int32(1), "user": "guest",
	}, first.Headers)
	r.Equal(int32(0), delivery.Headers["redelivered"])

	// Neither the reading of those, nor what comes while tracing is off, has been traced.
	r.want(204, "PUT vhosts/%2F", `{"tracing":false}`)
	c.Send("", "q", "off")
	r.want(204, "PUT vhosts/%2F", `{"tracing":true}`)
	c.SendMessages("", "q", amqp.Publishing{Headers: amqp.Table{"all but fills a frame": strings.Repeat("x", r.broker.Config.FrameMax-100)}})
	c.Send("", "q", "on")
	c.Expect("trace", "on")

	// A shovel that moves traces does not feed itself.
	r.setShovel("s", `{"src-uri":"amqp://","src-queue":"trace","dest-uri":"amqp://","dest-queue":"moved"}`)
	c.Send("", c.DurableQueue("moved", nil), "first")
	c.AwaitDepth("moved", 2)
	c.Send("", "q", "last")
	r.await("the last trace is moved", func() bool { return c.Depth("moved") >= 3 })
	r.want(204, "PUT vhosts/%2F", `{"tracing":false}`)
	c.Expect("moved", "first", "first", "last")
}

func TestAClusterRecordsEachEventOnceAndShowsThemAll(t *testing.T) {
	t.Parallel()
	c, rigs := startCluster(t)
	r, far := rigs[0], rigs[2].dial()
	far.Bind(far.DurableQueue("events", nil), "queue.purged", "amq.rabbitmq.event")
	for name, args := range map[string]amqp.Table{"safe": quorum, "plain": nil, "gone": quorum} {
		far.Send("", far.DurableQueue(name, args), amqptest.Numbers(1, 10)...)
	}
	c.AwaitMembers("safe", c.Nodes...)
	r.Equal([]string{"queue.created safe by guest/amqp091"}, brief(r.events("event=queue&text=safe")))
	rigs[1].want(201, "PUT policies/%2F/p", `{"pattern":"safe|plain","definition":{"max-length":6}}`)
	r.Equal([]string{"policy.set p by guest/http 8"}, brief(r.events("event=policy")))
	rigs[1].want(204, "DELETE queues/%2F/gone", "")
	r.Equal([]string{"queue.deleted gone by guest/http 10"}, brief(r.events("event=queue.deleted")))
	rigs[1].want(204, "DELETE queues/%2F/safe/contents", "")
	r.Equal("n1", far.Expect("events", "")[0].Headers["node"])

	r.want(204, "PUT vhosts/%2F", `{"tracing":true}`)
	r.Contains(rigs[2].want(200, "GET vhosts/%2F", "").body, `"tracing":true`)

	r.Equal("n2", c.Leader("safe").Name)
	r.asOperator().want(204, "POST stowmq/nodes/n2/drain", "")
	r.Len(r.events("event=maintenance.draining"), 1)
	r.awaitBody("stowmq/events?event=queue.leader.changed", `"old_leader":"n2"`)
	r.Len(r.events("event=queue.leader.changed"), 1)

	c.Nodes[2].Stop()
	r.awaitBody("stowmq/events", `"unreachable_nodes":["n2"]`)
	r.Contains(r.want(503, "PUT vhosts/%2F", `{"tracing":false}`).body, "n2")
	r.want(204, "PUT vhosts/%2F", `{"tracing":false}`)
	c.Nodes[2].Dir = t.TempDir()
	c.Start(c.Nodes[2])
	r.Equal([]string{"queue.messages.lost events by /broker 0+", "queue.messages.lost plain by /broker 0+"}, brief(r.events("event=queue.messages.lost")))
	r.Equal([]string{"node.replaced n2 by /broker"}, brief(r.events("event=node.replaced")))
}
