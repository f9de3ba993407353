package mgmt_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

type browsed struct {
	ID, State, Payload string
	LastDeath          struct{ Queue, Reason string } `json:"last_death"`
}

func (r *rig) browse(queue, query string) []browsed {
	r.t.Helper()
	return decode[[]browsed](r, r.want(200, "GET queues/%2F/"+queue+"/messages?details=true&"+query, ""))
}

func (r *rig) wantReady(queue string, bodies ...string) {
	r.t.Helper()
	var found []string
	for _, m := range r.browse(queue, "state=ready&count=10000") {
		found = append(found, m.Payload)
	}
	r.Equal(bodies, found, queue)
}

type counts = map[string]int

// redrive leaves out the counts that are zero.
func (r *rig) redrive(queue, filter string) counts {
	r.t.Helper()
	found := decode[counts](r, r.want(200, "POST queues/%2F/"+queue+"/redrive", filter))
	maps.DeleteFunc(found, func(_ string, n int) bool { return n == 0 })
	return found
}

func deadLettersTo(queue string, more amqp.Table) amqp.Table {
	args := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
	maps.Copy(args, more)
	return args
}

// diedIn makes messages as a client would that republishes dead letters.
func diedIn(queue, reason string, bodies ...string) (messages []amqp.Publishing) {
	for _, body := range bodies {
		m := amqptest.Persistent(body)
		m.Headers = amqp.Table{"x-death": []any{amqp.Table{"queue": queue, "reason": reason}}}
		messages = append(messages, m)
	}
	return messages
}

func TestBrowseIsAGetWithNoEffect(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	for name, args := range map[string]amqp.Table{"classic": {"x-max-priority": 3}, "quorum": quorum} {
		queue := "queues/%2F/" + c.DurableQueue(name, args)
		c.Send("", name, "returned", "second")
		c.Must(c.Take(name).Reject(true))
		c.SendMessages("", name, amqp.Publishing{Body: []byte{0xff, 1}}, amqp.Publishing{Body: []byte("urgent"), Priority: 2, Headers: amqp.Table{"a": "b"}})

		all := r.want(200, "GET "+queue+"/messages", "")
		page := r.want(200, "GET "+queue+"/messages?offset=1&count=2", "")
		r.Equal(decode[[]json.RawMessage](r, all)[1:3], decode[[]json.RawMessage](r, page))
		r.wantJSON(queue+"/messages?offset=4", `[]`)
		r.wantJSON(queue+"/messages?count=0", `[]`)
		cut := r.want(200, "GET "+queue+"/messages?truncate=3&encoding=base64", "")
		r.Contains(cut.body, `"payload_bytes":6,"payload":"c2Vj"`)
		r.JSONEq(all.body, r.want(200, "POST "+queue+"/get", take("9", "ack_requeue_false")).body)
	}
	for _, query := range []string{"offset=-1", "count=x", "truncate=1.5", "encoding=hex", "offset=99999999999999999999"} {
		r.want(400, "GET queues/%2F/classic/messages?"+query, "")
	}
	r.want(404, "GET queues/%2F/absent/messages", "")

	c.DurableQueue("brief", amqp.Table{"x-expires": 1000})
	r.await("a browse is no use of a queue", func() bool { return r.do("GET queues/%2F/brief/messages", "").status == 404 })
}

func TestBrowseCutsTextBetweenCharacters(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Send("", c.DurableQueue("q", nil), "5 €", "\xff €")
	page := r.browse("q", "truncate=4")
	r.Equal([]string{"5 ", "/yDigg=="}, []string{page[0].Payload, page[1].Payload})
}

func TestRedriveRefusesAFilterInTheQuery(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("work", nil)
	c.SendMessages("", c.DurableQueue("dead", nil), diedIn("work", "expired", "1", "2")...)
	r.want(400, "POST queues/%2F/dead/redrive?count=1", "")
	r.wantReady("dead", "1", "2")
}

func TestRedriveRestoresTheMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("dead", nil)
	c.Bind(c.DurableQueue("work", deadLettersTo("dead", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1})), "#", "amq.topic")
	c.Bind(c.DurableQueue("audit", nil), "#", "amq.topic")
	c.Send("amq.topic", "order.new", "m")
	for round := range int64(2) {
		for range 2 {
			c.Must(c.Take("work").Reject(true))
		}
		c.AwaitDepth("dead", 1)
		r.Equal("delivery_limit", r.browse("dead", "")[0].LastDeath.Reason)
		r.Equal(counts{"moved": 1}, r.redrive("dead", ""))

		back := decode[[]struct {
			Exchange    string
			RoutingKey  string `json:"routing_key"`
			Redelivered bool
			Properties  struct {
				Headers struct {
					Attempts *int                    `json:"x-delivery-count"`
					Deaths   []struct{ Count int64 } `json:"x-death"`
				}
			}
		}](r, r.want(200, "GET queues/%2F/work/messages", ""))[0]
		r.Equal("amq.topic order.new", back.Exchange+" "+back.RoutingKey)
		r.False(back.Redelivered)
		r.Nil(back.Properties.Headers.Attempts)
		r.Equal(round+1, back.Properties.Headers.Deaths[0].Count)
	}
	r.Contains(r.want(200, "GET /metrics", "").body, "stowmq_messages_redriven_total 2\n")
	r.restart()
	r.wantReady("work", "m")
	r.wantReady("audit", "m")
	r.wantReady("dead")
}

func TestRedriveByTheFirstDeath(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("parking", nil)
	c.DurableQueue("retry", deadLettersTo("parking", amqp.Table{"x-message-ttl": 0}))
	c.Send("", c.DurableQueue("work", deadLettersTo("retry", nil)), "m")
	c.Must(c.Take("work").Reject(false))
	c.AwaitDepth("parking", 1)

	r.Equal(counts{"moved": 1}, r.redrive("parking", ""), "it comes round again, but only after the end")
	c.AwaitDepth("parking", 1)
	r.Equal(counts{"not_matching": 1}, r.redrive("parking", `{"origin":"work"}`))
	r.Equal(counts{"moved": 1}, r.redrive("parking", `{"origin":"work","death":"first"}`))
	r.wantReady("work", "m")
}

func TestRedriveLeavesTheRestAsItWas(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	for name, args := range map[string]amqp.Table{
		"dead": nil, "a": nil, "b": nil,
		"drops":   {"x-max-length": 1},
		"refuses": deadLettersTo("dead", amqp.Table{"x-max-length-bytes": 3, "x-overflow": "reject-publish-dlx"}),
	} {
		c.DurableQueue(name, args)
	}
	c.Send("", "dead", "alive")
	for _, deaths := range []any{"text", []any{1}, []any{amqp.Table{"queue": "a", "routing-keys": []any{strings.Repeat("k", 256)}}}} {
		c.SendMessages("", "dead", amqp.Publishing{Body: []byte("odd"), Headers: amqp.Table{"x-death": deaths}})
	}
	c.SendMessages("", "dead", diedIn("gone", "rejected", "g")...)
	c.SendMessages("", "dead", diedIn("a", "rejected", "a1", "a2", "a3")...)
	c.SendMessages("", "dead", diedIn("b", "expired", "b1", "b2")...)
	c.SendMessages("", "dead", diedIn("drops", "maxlen", "d1", "d2")...)
	c.SendMessages("", "dead", diedIn("refuses", "maxlen", "r1", "r2", "r")...)

	for _, filter := range []string{`{"orign":"a"}`, `{"origin":""}`, `{"reason":"x"}`, `{"count":-1}`, `{"id":"7"}`, `{"death":"x"}`, `[]`, `{`} {
		r.want(400, "POST queues/%2F/dead/redrive", filter)
	}
	r.want(404, "POST queues/%2F/absent/redrive", "")
	r.Empty(r.redrive("dead", `{"count":0}`))
	r.Empty(r.redrive("dead", `{"id":"0-2-00000000"}`), "another message had that place")
	r.Empty(r.redrive("dead", `{"id":"65535-18446744073709551615-00000000"}`))
	one := `{"id":"` + r.browse("dead", "offset=7")[0].ID + `"}`
	r.Equal(counts{"moved": 1, "no_death": 4, "not_matching": 1}, r.redrive("dead", `{"origin":"a","count":1}`))
	r.Equal(counts{"moved": 1}, r.redrive("dead", one))
	r.Empty(r.redrive("dead", one))
	r.Equal(counts{"moved": 2, "no_death": 4, "not_matching": 7}, r.redrive("dead", `{"reason":"expired"}`))
	r.Equal(counts{"moved": 3, "no_death": 4, "queue_gone": 1, "queue_full": 3}, r.redrive("dead", ""))

	c.Expect("a", "a1", "a3", "a2")
	c.Expect("b", "b1", "b2")
	c.Expect("drops", "d1")
	c.Expect("refuses", "r1")
	for _, d := range c.Expect("dead", "alive", "odd", "odd", "odd", "g", "d2", "r2", "r") {
		r.False(d.Redelivered)
	}
}

func TestBrowseAndRedriveNeedPermissions(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c, user := r.dial(), r.addUser("user", "management")
	c.DurableQueue("dead", nil)
	c.Bind(c.DurableQueue("work", deadLettersTo("dead", nil)), "#", "amq.topic")
	c.Send("amq.topic", "key", "m")
	c.Must(c.Take("work").Reject(false))
	c.AwaitDepth("dead", 1)
	allow := func(write, read string) {
		r.want(204, "PUT permissions/%2F/user", `{"configure":"","write":"`+write+`","read":"`+read+`"}`)
	}
	allow(".*", "work")
	user.want(401, "GET queues/%2F/dead/messages", "")
	user.want(401, "POST queues/%2F/dead/redrive", "")
	allow("amq.topic", "dead")
	user.wantReady("dead", "m")
	user.want(401, "POST queues/%2F/dead/redrive", "")
	allow("amq.default", "dead")
	r.Equal(counts{"not_permitted": 1}, user.redrive("dead", ""))
	allow("amq", "dead")
	r.want(201, "PUT topic-permissions/%2F/user", `{"exchange":"amq.topic","write":"^other$","read":""}`)
	r.Equal(counts{"not_permitted": 1}, user.redrive("dead", ""))
	r.want(204, "DELETE topic-permissions/%2F/user", "")
	r.Equal(counts{"moved": 1}, user.redrive("dead", ""))
}

func TestRedrivenMessageIsNoDuplicate(t *testing.T) {
	t.Parallel()
	_, rigs := startCluster(t)
	r, c := rigs[1], rigs[0].dial()
	c.DurableQueue("dead", nil)
	for _, kind := range []string{"classic", "quorum"} {
		c.DurableQueue(kind, deadLettersTo("dead", amqp.Table{"x-queue-type": kind, "x-message-deduplication": true}))
		m := amqp.Publishing{MessageId: "1", Body: []byte("m")}
		c.SendMessages("", kind, m, m)
		c.Must(c.Take(kind).Reject(false))
		c.AwaitDepth("dead", 1)
		r.Equal(counts{"moved": 1}, r.redrive("dead", ""))
		c.SendMessages("", kind, m)
		r.wantReady(kind, "m")
	}
}

func TestBrowseAndRedriveAmongRetriesAndKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("work", nil)
	c.DurableQueue("dead", amqp.Table{"x-message-group-header": "key", "x-delayed-retry-min": 3_600_000})
	for _, body := range []string{"a1", "a2", "b1", "b2", "b3", "c1"} {
		m := diedIn("work", map[bool]string{true: "expired", false: "rejected"}[body[1] == '2'], body)[0]
		m.Headers["key"] = body[:1]
		c.SendMessages("", "dead", m)
	}
	c.Must(c.Take("dead").Reject(true))
	b1 := c.Take("dead")
	c.Must(c.Take("dead").Ack(false)) // c1, which has passed those of the busy keys
	c.AwaitDepth("dead", 3)
	r.wantReady("dead", "a2", "b2", "b3")

	r.Equal(counts{"moved": 2, "not_matching": 1}, r.redrive("dead", `{"reason":"expired"}`))
	c.Expect("work", "a2", "b2")
	r.Empty(c.Drain("dead"), "the keys are still busy")
	c.Must(b1.Ack(false))
	b3 := c.Take("dead")
	r.Equal("b3", string(b3.Body))
	r.False(b3.Redelivered)
}

func TestRedriveThroughAnyNode(t *testing.T) {
	t.Parallel()
	cluster, rigs := startCluster(t)
	c := rigs[0].dial()
	c.DurableQueue("near", nil)
	c.DurableQueue("safe", quorum)
	rigs[1].dial().DurableQueue("far", nil)
	rigs[1].dial().DurableQueue("small", amqp.Table{"x-max-length": 1})
	for name, args := range map[string]amqp.Table{"dead": nil, "safely-dead": quorum} {
		c.DurableQueue(name, args)
		for _, target := range []string{"near", "safe", "far", "small"} {
			c.SendMessages("", name, diedIn(target, "rejected", "1", "2")...)
		}
		r := rigs[2]
		r.Equal(r.browse(name, ""), rigs[0].browse(name, ""))
		r.Equal(counts{"moved": 7, "queue_full": 1}, r.redrive(name, ""))
		r.wantReady(name, "2")
		c.Expect("small", "1")
		for _, target := range []string{"near", "safe", "far"} {
			c.Expect(target, "1", "2")
		}
	}

	c.SendMessages("", "dead", diedIn("far", "rejected", "3")...)
	cluster.Nodes[1].Kill()
	rigs[2].Equal(counts{"queue_unreachable": 2}, rigs[2].redrive("dead", ""))
	rigs[2].want(404, "GET queues/%2F/far/messages", "")
	for _, d := range c.Expect("dead", "2", "3") {
		rigs[2].False(d.Redelivered)
	}
}

func TestRedriveOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	cluster, rigs := startCluster(t)
	rigs[0].dial().DurableQueue("dead", quorum)
	cluster.AwaitMembers("dead", cluster.Nodes...)
	leader := cluster.Leader("dead")
	r := rigs[0]
	if leader == cluster.Nodes[0] {
		r = rigs[1]
	}
	c, bodies := r.dial(), amqptest.Numbers(1, 20_000)
	deliveries := c.Subscribe(c.DurableQueue("work", nil), "", nil)
	c.SendMessages("", "dead", diedIn("work", "rejected", bodies...)...)
	id := r.browse("dead", "offset=19999")[0].ID
	r.Equal(id, rigs[2].browse("dead", "offset=19999")[0].ID)

	killed := make(chan amqp.Delivery, 1)
	go func() {
		first := <-deliveries
		leader.Kill()
		killed <- first
	}()
	r.Len(r.redrive("dead", ""), 1, "nothing but moves")
	r.wantReady("dead")

	// The step that was under way may have been made twice.
	seen := map[string]bool{string(amqptest.Next(t, killed).Body): true}
	for len(seen) < len(bodies) {
		if body := string(amqptest.Next(t, deliveries).Body); !seen[body] {
			r.Equal(bodies[len(seen)], body)
			seen[body] = true
		}
	}
}
