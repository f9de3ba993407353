package mgmt_test

import (
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestStatusCodes(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *server.Server) { s.Config.MaxMessageSize = 100 })
	const publish = "POST exchanges/%2F/amq.default/publish"
	withProperties := func(p string) string { return strings.Replace(message("q", ""), "{}", p, 1) }
	for _, step := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"PUT exchanges/%2F/x", "", 201, ""},
		{"PUT exchanges/%2f/x/", `{"type":"direct","durable":"false"}`, 204, ""},
		{"PUT exchanges/%2F/x", `{"durable":true}`, 400, `"reason":"inequivalent arg 'durable'`},
		{"PUT exchanges/%2F/y", `{"type":"nope"}`, 400, "nope"},
		{"PUT exchanges/%2F/y", `{`, 400, "not_json"},
		{"PUT exchanges/%2F/y", `[]`, 400, "JSON object"},
		{"PUT exchanges/%2F/y", `{"durable":"yes"}`, 400, "bad_request"},
		{"PUT exchanges/%2F/y", strings.Repeat(" ", 1<<20+1), 413, "larger than"},
		{"PUT exchanges/%2F/amq.x", "", 401, "not_authorised"},
		{"DELETE exchanges/%2F/amq.direct", "", 401, "not_authorised"},
		{"PUT exchanges/none/x", "", 404, "vhost_not_found"},
		{"GET exchanges/none", "", 404, "Object Not Found"},
		{"DELETE exchanges/%2F/y", "", 404, "Object Not Found"},
		{"GET nothing", "", 404, "Object Not Found"},
		{"POST overview", "", 405, ""},
		{"HEAD overview", "", 200, ""},
		{"PUT queues/%2F//", "", 400, "empty"},
		{"PUT queues/%2F/%FF", "", 400, "UTF-8"},
		{"PUT queues/%2F/q", `{"arguments":{"x-max-length":"many"}}`, 400, "x-max-length"},
		{"PUT queues/%2F/q", `{"arguments":{"x-max-length":1,"x-overflow":"reject-publish"}}`, 201, ""},
		{"POST bindings/%2F/e/x/q/none", "", 404, "no queue 'none'"},
		{"POST bindings/%2F/e/x/z/q", "", 404, ""},
		{"POST bindings/%2F/e/x/q/q", "", 201, ""},
		{"GET bindings/%2F/e/x/q/q/~", "", 200, `"properties_key":"~"`},
		{"DELETE exchanges/%2F/x?if-unused=true", "", 400, "in use"},
		{publish, `{"payload":"","payload_encoding":"string"}`, 400, "routing_key"},
		{publish, `{"routing_key":"q","payload":"!","payload_encoding":"base64"}`, 400, "base64"},
		{publish, message("q", strings.Repeat("m", 101)), 400, "max size 100"},
		{publish, message(strings.Repeat("k", 256), ""), 400, "255"},
		{publish, withProperties(`{"priority":256}`), 400, "priority"},
		{publish, withProperties(`{"type":"` + strings.Repeat("t", 256) + `"}`), 400, "type"},
		{publish, withProperties(`{"headers":{"h":"` + strings.Repeat("h", 1<<18) + `"}}`), 400, "frame_max"},
		{publish, withProperties(`{"user_id":"other"}`), 400, "user_id"},
		{publish, message("nowhere", ""), 200, `{"routed":false}`},
		{"POST exchanges/%2F//publish", message("q", ""), 200, `{"routed":true}`},
		{publish, message("q", ""), 400, "queue limits"},
		{"POST queues/%2F/q/get", `{"count":1,"encoding":"auto"}`, 400, "ackmode"},
		{"POST queues/%2F/q/get", take("-1", "ack_requeue_true"), 400, "count"},
		{"POST queues/%2F/none/get", take("1", "ack_requeue_true"), 404, "no queue"},
		{"DELETE queues/%2F/q?if-empty=true", "", 400, "not empty"},
		{"DELETE queues/%2F/q/contents", "", 204, ""},
		{"DELETE queues/%2F/q?if-empty=true", "", 204, ""},
		{"GET queues?page=2", "", 400, "page_out_of_range"},
		{"GET queues?page=1&page_size=501", "", 400, "invalid_pagination"},
		{"GET queues?name=(&use_regex=true", "", 400, "invalid pattern"},
		{"PUT policies/%2F/p", `{"definition":{"max-length":1}}`, 400, "pattern"},
		{"PUT permissions/%2F/nobody", `{}`, 400, "vhost_or_user_not_found"},
		{"PUT permissions/%2F/guest", `{"configure":"(","write":"","read":""}`, 400, "invalid pattern"},
		{"PUT vhost-limits/%2F/max-fun", `{"value":1}`, 400, "unknown limit"},
		{"POST definitions", `{"queues":[{"vhost":"none","name":"q"}]}`, 400, `"problems":[{"kind":"queue","vhost":"none","name":"q"`},
		{"POST definitions", `nonsense`, 400, "bad_request"},
		{"POST definitions?dry_run=1", `{}`, 400, "dry_run"},
		{"POST definitions?dry_run=true", `{"queues":[{"vhost":"/","name":"dry"}]}`, 200, `"action":"create"`},
		{"GET queues/%2F/dry", "", 404, ""},
		{"GET health/checks/port-listener/1", "", 503, `"missing":1`},
		{"GET health/checks/protocol-listener/amqp091,mqtt", "", 503, `"missing":["mqtt"]`},
		{"GET health/checks/certificate-expiration/1/eons", "", 400, ""},
		{"GET health/checks/ready-to-serve-clients", "", 200, `{"status":"ok"}`},
		{"GET aliveness-test/%2F", "", 200, `{"status":"ok"}`},
		{"GET queues/%2F/aliveness-test", "", 404, ""},
		{"GET stowmq/status", "", 404, ""},
		{"POST stowmq/shutdown", "", 404, ""},
		{"GET /", "", 200, "<html"},
	} {
		r.Contains(r.want(step.status, step.request, step.body).body, step.says, step.request)
	}
	r.Equal("DELETE, GET, HEAD, OPTIONS, PATCH, PUT", r.want(405, "POST queues/%2F/q", "").header.Get("Allow"))
}

func TestAnyNameCanBeAddressed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, name := range []string{"a/b", "/", "..", "100%", "%2F", "a b+c", "~", "naïve?#", `<"\>`} {
		escaped := url.PathEscape(name)
		if name != "/" {
			r.want(201, "PUT vhosts/"+escaped, "")
		}
		both := escaped + "/" + escaped
		r.want(201, "PUT queues/"+both, "")
		r.want(201, "PUT exchanges/"+both, "")
		r.Equal([]string{name}, r.names("queues/"+escaped+"/"))
		bindings := "bindings/" + escaped + "/e/" + escaped + "/q/"
		for _, arguments := range []string{`{}`, `{"n":1}`, `{"n":2}`} {
			body := fmt.Sprintf(`{"routing_key":%q,"arguments":%s}`, name, arguments)
			location := r.want(201, "POST "+bindings+escaped, body).header.Get("Location")
			r.wantJSON(bindings+location+"?columns=routing_key,arguments", body)
			if arguments != `{}` {
				r.want(204, "DELETE "+bindings+location, "")
			}
		}
		r.wantJSON(bindings+escaped+"?columns=arguments", `[{"arguments":{}}]`)
	}
}

func TestPagingSortingAndColumns(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	for i, name := range []string{"amq-c", "Order.b", "order.a", "mail"} {
		c.Send("", c.DurableQueue(name, amqp.Table{"x-max-length": 100 - 30*i}), amqptest.Numbers(0, 3*i)...)
	}
	r.Equal([]string{"mail", "order.a", "Order.b", "amq-c"}, r.names("queues?sort=messages&sort_reverse=true"))
	r.Equal([]string{"mail", "order.a", "Order.b", "amq-c"}, r.names("queues?sort=vhost,arguments.x-max-length"))
	r.Equal([]string{"mail", "order.a", "Order.b", "amq-c"}, r.names("queues?sort=vhost,vhost,vhost,arguments.x-max-length,name"))
	r.Equal([]string{"Order.b", "order.a"}, r.names("queues?name=ORDER"))
	r.Equal([]string{"amq-c", "mail"}, r.names("queues?use_regex=true&name="+url.QueryEscape(`^(?!order\.)`)))
	r.wantJSON("queues/%2F?page=2&page_size=2&name=a&sort=messages_ready&columns=name,message_stats.publish,arguments.x-max-length,nothing.here",
		`{"total_count":4,"filtered_count":3,"item_count":1,"page":2,"page_size":2,"page_count":2,
		"items":[{"name":"mail","message_stats":{"publish":10},"arguments":{"x-max-length":10}}]}`)
	r.wantJSON("queues?page=1&name=zzz", `{"total_count":4,"filtered_count":0,"item_count":0,"page":1,"page_size":100,"page_count":0,"items":[]}`)
	r.NotContains(r.want(200, "GET queues?disable_stats=true", "").body, "messages")
	r.wantJSON("overview?columns=queue_totals.messages,object_totals.queues", `{"queue_totals":{"messages":22},"object_totals":{"queues":4}}`)
}

func TestCountsAreExactAndRatesFollow(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Send("", c.DurableQueue("q", nil), "a", "bb", "ccc")
	c.Take("q")
	r.wantJSON("queues/%2F/q?columns=messages,messages_ready,messages_unacknowledged,message_bytes",
		`{"messages":3,"messages_ready":2,"messages_unacknowledged":1,"message_bytes":6}`)
	for path, rate := range map[string]string{
		"overview": "message_stats.publish_details", "queues": "message_stats.publish_details", "vhosts": "messages_details",
		"channels": "message_stats.confirm_details", "connections": "recv_oct_details", "exchanges/%2F/amq.default": "message_stats.publish_in_details",
	} {
		r.await(path+" shows a rate", func() bool {
			c.Send("", "q", "m")
			body := r.want(200, "GET "+path+"?columns="+rate, "").body
			return strings.Contains(body, `"rate":`) && !strings.Contains(body, `"rate":0}`)
		})
	}
}

func TestPublishAndGet(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("dead", nil)
	c.DurableQueue("q", amqp.Table{"x-delivery-limit": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	const properties = `{"delivery_mode":2,"priority":3,"timestamp":1700000000,"message_id":"id","headers":{"a":[1,{"b":true}]}}`
	r.want(200, "POST exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"/wA=","payload_encoding":"base64","properties":`+properties+`}`)
	c.Send("", "q", "second", "third")

	r.JSONEq(`[{"exchange":"","routing_key":"q","redelivered":false,"message_count":2,"payload_bytes":2,"payload":"/wA=",
		"payload_encoding":"base64","properties":`+properties+`}]`, r.want(200, "POST queues/%2F/q/get", take("1", "ack_requeue_true")).body)
	for _, mode := range []string{"ack_requeue_true", "reject_requeue_true"} {
		r.Len(decode[[]struct{}](r, r.want(200, "POST queues/%2F/q/get", take(`"9"`, mode))), 3, "looking uses up no delivery limit")
	}
	r.want(200, "POST queues/%2F/q/get", take("1", "ack_requeue_false"))
	r.Contains(r.want(200, "POST queues/%2F/q/get", `{"count":1,"ackmode":"reject_requeue_false","encoding":"auto","truncate":3}`).body,
		`"payload_bytes":6,"payload":"sec"`)
	c.AwaitDepth("dead", 1)
	r.restart()
	r.dial().Expect("q", "third")
	r.dial().Expect("dead", "second")
}

func TestGetIsLimitedInBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c, large := r.dial(), strings.Repeat("m", 17<<20)
	c.Send("", c.DurableQueue("q", nil), large, large, "left")
	r.Equal(2, strings.Count(r.want(200, "POST queues/%2F/q/get", take("3", "ack_requeue_false")).body, "payload_bytes"))
	c.Expect("q", "left")
}

func TestAlarmsBlockPublishing(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *server.Server) {
		s.Config.NodeName, s.Config.DiskFreeLimit = "n", config.Threshold{Bytes: math.MaxInt64 / 4}
	})
	r.want(201, "PUT queues/%2F/q", "")
	r.want(503, "POST exchanges/%2F/amq.default/publish", message("q", "m"))
	r.wantJSON("overview?columns=alarms,queue_totals.messages", `{"alarms":[{"node":"n","resource":"disk"}],"queue_totals":{"messages":0}}`)
	r.Contains(r.want(503, "GET health/checks/alarms", "").body, `"resource":"disk"`)
	r.want(503, "GET aliveness-test/%2F", "")
	r.Contains(r.want(200, "GET /metrics", "").body, "\nrabbitmq_alarms_free_disk_space_watermark 1\n")
}

func TestDefinitionsAtBootReplaceTheDefaults(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "definitions.json")
	document := `{"vhosts":[{"name":"shop"}],"users":[{"name":"ops","password":"ops","tags":["administrator"]}]}`
	if err := os.WriteFile(path, []byte(document), 0o600); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, func(s *server.Server) { s.Config.LoadDefinitions = path }).as("ops")
	r.Equal([]string{"ops"}, r.names("users"))
	r.Equal([]string{"shop"}, r.names("vhosts"))
	form := "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"d.json\"\r\n\r\n{\"queues\":[{\"name\":\"q\"}]}\r\n--b--\r\n"
	r.want(204, "POST definitions/shop", form, "Content-Type", "multipart/form-data; boundary=b")
	r.Equal([]string{"q"}, r.names("queues/shop"))
}

func TestOperatorSocket(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	r := newRig(t, func(s *server.Server) { s.Config.DataDir = dir })
	r.NoError(r.broker.Stop())
	r.NoError(os.WriteFile(ctlsock.Path(dir), []byte("stale"), 0o600))
	r.restart()

	op, c := r.asOperator(), r.dial()
	op.wantJSON("stowmq/status?columns=pid,totals.connections", fmt.Sprintf(`{"pid":%d,"totals":{"connections":1}}`, os.Getpid()))
	op.want(200, "POST stowmq/authenticate", `{"username":"guest","password":"guest"}`)
	op.want(401, "POST stowmq/authenticate", `{"username":"guest","password":"other"}`)
	op.want(201, "PUT vhosts/v", "")
	op.want(201, "PUT queues/v/q", "")
	op.wantJSON("vhosts/v/permissions", `[]`)

	_, err := c.QueueDeclare("mine", false, false, true, false, nil)
	r.NoError(err)
	c.Send("", "mine", "a", "b")
	r.want(400, "DELETE queues/%2F/mine/contents", "")
	r.Equal("2", op.want(204, "DELETE queues/%2F/mine/contents", "").header.Get("X-Message-Count"))
	c.Send("", "mine", "c")
	r.Equal("1", op.want(204, "DELETE queues/%2F/mine", "").header.Get("X-Message-Count"))

	op.want(204, "POST stowmq/shutdown", "")
	r.Equal(amqp.ConnectionForced, c.CloseReason().Code)
	r.NoFileExists(ctlsock.Path(dir))
}

func TestProfiles(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addUser("monitor", "monitoring").want(401, "GET /debug/pprof/heap", "")
	r.as("").want(401, "GET /debug/pprof/", "")
	r.Contains(r.want(200, "GET /debug/pprof", "").body, "mutex")
	r.want(400, "GET /debug/pprof/profile?seconds=9999", "")
	for _, name := range []string{"heap", "mutex?seconds=1", "block?seconds=1"} {
		r.True(strings.HasPrefix(r.want(200, "GET /debug/pprof/"+name, "").body, "\x1f\x8b"), "%s is a compressed profile", name)
	}
}

func BenchmarkTenThousandQueues(b *testing.B) {
	r := newRig(b)
	queues := make([]string, 10_000)
	for i := range queues {
		queues[i] = fmt.Sprintf(`{"name":"queue-%d","durable":true}`, i)
	}
	r.want(204, "POST definitions/%2F", `{"queues":[`+strings.Join(queues, ",")+`]}`)
	for name, path := range map[string]string{
		"overview": "overview", "page": "queues?page=1&sort=name", "sorted-page": "queues?page=1&sort=messages",
		"columns": "queues?columns=name,messages", "all": "queues", "metrics": "/metrics",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r.want(200, "GET "+path, "")
			}
		})
	}
}
