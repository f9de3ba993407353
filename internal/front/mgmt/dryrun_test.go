package mgmt_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func withQuery(request, pair string) string {
	if strings.Contains(request, "?") {
		return request + "&" + pair
	}
	return request + "?" + pair
}

func (r *rig) preview(request, body string) preview.Preview {
	r.t.Helper()
	return decode[preview.Preview](r, r.want(200, withQuery(request, "dry_run=true"), body))
}

func said(p preview.Preview) string { return strings.Join(p.Consequences, "\n") }

func filled(c *amqptest.Client, name string, count int, args amqp.Table) {
	c.Send("", c.DurableQueue(name, args), amqptest.Numbers(1, count)...)
}

func TestADryRunChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	bob := r.addUser("bob", "").dial()
	c := r.dial()
	filled(c, "q", 3, nil)
	c.Bind("q", "k", c.DurableExchange("x", "topic", nil))
	const all, rule = `{"configure":"","write":"","read":""}`, `{"pattern":"q","definition":{"max-length":9}}`
	const shovel = `{"value":{"src-uri":"amqp://","src-queue":"from","dest-uri":"amqp://","dest-queue":"to"}}`
	c.DurableQueue("from", nil)
	c.DurableQueue("to", nil)
	for _, step := range [][2]string{
		{"PUT vhosts/v", `{}`},
		{"PUT policies/%2F/p", rule},
		{"PUT operator-policies/%2F/p", rule},
		{"PUT topic-permissions/%2F/bob/x", `{"exchange":"x","write":"a","read":"a"}`},
		{"PUT global-parameters/g", `{"value":1}`},
		{"PUT parameters/shovel/%2F/s", shovel},
		{"PUT vhost-limits/v/max-queues", `{"value":5}`},
		{"PUT user-limits/bob/max-channels", `{"value":5}`},
	} {
		r.Less(r.do(step[0], step[1]).status, 300, step[0])
	}
	before := r.want(200, "GET definitions", "").body
	const file = `{"queues":[{"vhost":"/","name":"new"}]}`
	for _, step := range [][2]string{
		{"PUT cluster-name", `{"name":"other"}`},
		{"DELETE connections/username/bob"},
		{"PATCH exchanges/%2F/x", `{"durable":false}`},
		{"DELETE exchanges/%2F/x"},
		{"PATCH queues/%2F/q", `{"arguments":{"x-max-length":0}}`},
		{"DELETE queues/%2F/q"},
		{"DELETE queues/%2F/q/contents"},
		{"DELETE bindings/%2F/e/x/q/q/k"},
		{"PUT vhosts/new", `{}`},
		{"PUT vhosts/v", `{"description":"other","tracing":true}`},
		{"DELETE vhosts/%2F"},
		{"POST vhosts/v/deletion/protection"},
		{"POST users/bulk-delete", `{"users":["bob"]}`},
		{"PUT users/bob", `{"password":"other"}`},
		{"DELETE users/bob"},
		{"PUT permissions/%2F/bob", all},
		{"DELETE permissions/%2F/bob"},
		{"PUT topic-permissions/%2F/bob", `{"exchange":"x","write":"","read":""}`},
		{"DELETE topic-permissions/%2F/bob"},
		{"DELETE topic-permissions/%2F/bob/x"},
		{"PUT policies/%2F/p", `{"pattern":"","definition":{"message-ttl":0}}`},
		{"DELETE policies/%2F/p"},
		{"PUT operator-policies/%2F/p", `{"pattern":"q","definition":{"max-length":0}}`},
		{"DELETE operator-policies/%2F/p"},
		{"PUT parameters/shovel/%2F/other", shovel},
		{"DELETE parameters/shovel/%2F/s"},
		{"DELETE shovels/vhost/%2F/s"},
		{"PUT global-parameters/g", `{"value":2}`},
		{"DELETE global-parameters/g"},
		{"PUT vhost-limits/v/max-queues", `{"value":1}`},
		{"DELETE vhost-limits/v/max-queues"},
		{"PUT user-limits/bob/max-channels", `{"value":1}`},
		{"DELETE user-limits/bob/max-channels"},
		{"POST definitions", file},
		{"POST definitions/%2F", file},
		{"POST all-configuration", file},
	} {
		p := r.preview(step[0], step[1])
		r.Positive(len(p.Changes)+len(p.Consequences), step[0])
		r.Equal(p, r.preview(strings.Replace(step[0], " ", " preview/", 1), step[1]), step[0])
	}
	r.Contains(r.want(200, "POST definitions?dry_run=true", `{}`).body, `"empty":true`)
	r.JSONEq(before, r.want(200, "GET definitions", "").body)
	r.Contains(r.want(200, "GET vhosts/v", "").body, `"tracing":false`)
	bob.Expect("q", "1", "2", "3")
}

func TestWhatOnlyLooksLikeADryRunIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	filled(c, "q", 1, nil)
	for _, step := range [][2]string{
		{"DELETE queues/%2F/q?dry_run"},
		{"DELETE queues/%2F/q?dry_run=1"},
		{"DELETE queues/%2F/q?dry-run=true"},
		{"DELETE queues/%2F/q?dryRun=true"},
		{"DELETE queues/%2F/q?dry_run=false&dry_run=true"},
		{"DELETE queues/%2F/q?dry_run=true;x=y"},
		{"DELETE preview/queues/%2F/q"},
		{"DELETE queues/%2F/q/contents", `{"dry_run":true}`},
		{"DELETE queues/%2F/q/contents", `{"dryRun":"true"}`},
		{"DELETE queues/%2F/q", `dry_run=true`},
		{"PUT policies/%2F/p", `{"pattern":"","definition":{"max-length":0},"dry_run":true}`},
		{"POST queues/%2F/q/get?dry_run=true", take("1", "ack_requeue_false")},
		{"POST exchanges/%2F/amq.default/publish?dry_run=true", message("q", "2")},
		{"PUT queues/%2F/other?dry_run=true", `{}`},
		{"PUT queues/%2F/other?if_plan=x", `{}`},
	} {
		r.Contains(r.want(400, step[0], step[1]).body, "dry", step[0])
	}
	r.want(404, "DELETE queues/%2F/absent?dry_run=true", "")
	r.want(400, "DELETE queues/%2F/q?if-empty=true&dry_run=true", "")
	r.want(400, "PATCH queues/%2F/q?dry_run=true", `{"arguments":{"x-max-length":-1}}`)
	stranger := r.addUser("stranger", "management")
	r.want(204, "PUT permissions/%2F/stranger", `{"configure":"","write":"","read":""}`)
	stranger.want(401, "DELETE queues/%2F/q/contents?dry_run=true", "")
	c.Expect("q", "1")
	r.want(204, "DELETE queues/%2F/q?dry_run=false", "")
}

// checkLosses holds each preview, which r asks for, against what the request then does to the queues of c.
func checkLosses(r *rig, c *amqptest.Client, kind string) {
	for i, step := range []struct {
		request, body string
		lost          int
	}{
		{"PATCH queues/%2F/NAME", `{"arguments":{"x-max-length":50}}`, 30},
		{"PATCH queues/%2F/NAME", `{"arguments":{"x-max-length":0}}`, 80},
		{"PATCH queues/%2F/NAME", `{"arguments":{"x-max-length":80}}`, 0},
		{"PATCH queues/%2F/NAME", `{"arguments":{"x-max-length":50,"x-overflow":"reject-publish"}}`, 0},
		{"PATCH queues/%2F/NAME", `{"arguments":{"x-max-length-bytes":20}}`, 70},
		{"PATCH queues/%2F/NAME", `{"arguments":{"x-message-ttl":60}}`, 80},
		{"PUT policies/%2F/NAME", `{"pattern":"^NAME$","definition":{"message-ttl":60}}`, 80},
		{"PUT operator-policies/%2F/NAME", `{"pattern":"^NAME$","definition":{"max-length":1}}`, 79},
		{"POST definitions", `{"policies":[{"vhost":"/","name":"NAME","pattern":"^NAME$","definition":{"max-length":2}}]}`, 78},
		{"DELETE queues/%2F/NAME/contents", "", 80},
	} {
		name := fmt.Sprint(kind, i)
		filled(c, name, 80, amqp.Table{"x-max-length": 500, "x-queue-type": kind})
		request, body := strings.ReplaceAll(step.request, "NAME", name), strings.ReplaceAll(step.body, "NAME", name)
		p := r.preview(request, body)
		r.Equal(preview.Losses{Lost: int64(step.lost)}, p.Losses, "%s %s", request, body)
		r.Len(p.Queues, 1)
		r.Equal(step.lost > 0, len(p.Consequences) > 0)
		r.Equal(80, c.Depth(name))
		r.Less(r.do(withQuery(request, "if_plan="+p.Plan), body).status, 300)
		c.AwaitDepth(name, 80-step.lost)
	}
}

// checkKeptLosses is checkLosses for retained messages and a stream's.
func checkKeptLosses(r *rig, c *amqptest.Client) {
	tens := slices.Repeat([]string{"ten bytes."}, 10)
	r.want(201, "PUT policies/%2F/keep", `{"pattern":"^kept$","definition":{"retention-age":"1D","retention-bytes":150}}`)
	c.Send("", c.DurableQueue("kept", nil), tens...)
	r.Contains(said(r.preview("DELETE queues/%2F/kept/contents", "")), "can be replayed")
	r.want(204, "DELETE queues/%2F/kept/contents", "")
	for _, step := range []struct {
		request, body string
		lost          int64
	}{
		{"DELETE queues/%2F/kept", "", 10},
		{"DELETE policies/%2F/keep", "", 10},
		{"PATCH queues/%2F/kept", `{"arguments":{"x-retention-bytes":30}}`, 7},
		{"PATCH queues/%2F/kept", `{"arguments":{"x-retention-age":"1h"}}`, 0},
		{"PATCH queues/%2F/kept", `{"arguments":{"x-retention-age":"1s"}}`, 10},
	} {
		p := r.preview(step.request, step.body)
		r.Equal(preview.Losses{RetainedLost: step.lost}, p.Losses, "%s %s", step.request, step.body)
		r.Equal(step.lost > 0, strings.Contains(said(p), "neither found nor replayed"))
	}
	c.Send("", "kept", tens...)
	r.Equal(preview.Losses{Lost: 10, RetainedLost: 5}, r.preview("DELETE queues/%2F/kept/contents", "").Losses)

	c.Send("", c.DurableQueue("log", amqp.Table{"x-queue-type": "stream"}), tens...)
	c.Must(c.Qos(3, 0, false))
	c.Receive(c.Subscribe("log", "", amqp.Table{"x-stream-offset": "first"}), tens[:3]...)
	r.Equal(preview.Losses{Lost: 10, ConsumersCutOff: 1}, r.preview("DELETE queues/%2F/log", "").Losses)
	limit := func(definition string) string { return `{"pattern":"^log$","definition":` + definition + `}` }
	r.Equal(preview.Losses{Lost: 10}, r.preview("PUT policies/%2F/log", limit(`{"max-age":"1s"}`)).Losses)
	r.Equal(preview.Losses{AtRisk: 10}, r.preview("PUT policies/%2F/log", limit(`{"max-age":"1h"}`)).Losses)
	r.Equal(preview.Losses{Lost: 6}, r.preview("PUT policies/%2F/log", limit(`{"max-length-bytes":40}`)).Losses)
	r.want(201, "PUT policies/%2F/log", limit(`{"max-length-bytes":40}`))
	r.awaitBody("queues/%2F/log", `"messages_ready":4`)
}

func TestAPreviewCountsWhatIsThenLost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	checkLosses(r, r.dial(), "classic")
	checkKeptLosses(r, r.dial())
}

func TestAPreviewCountsOnOtherNodes(t *testing.T) {
	t.Parallel()
	cluster, rigs := startCluster(t)
	r, far := rigs[0], rigs[2].dial()
	checkLosses(r, far, "classic")
	checkLosses(r, far, "quorum")
	checkKeptLosses(r, far)

	filled(far, "plain", 2, nil)
	far.Receive(far.Subscribe("plain", "", nil), "1", "2")
	p := r.preview("DELETE queues/%2F/plain", "")
	r.Equal(preview.Losses{Lost: 2, ConsumersCutOff: 1}, p.Losses)
	r.Len(p.Consumers, 1)
	r.EqualValues(1, r.preview("DELETE users/guest", "").ConnectionsClosed)

	cluster.Nodes[2].Stop()
	r.awaitBody("queues/%2F/plain", `"down"`)
	p = r.preview("DELETE vhosts/%2F", "")
	r.True(p.MayBeMore)
	r.Contains(said(p), "could not all be counted")
	filled(r.dial(), "near", 0, nil)
	p = r.preview("DELETE vhosts/%2F", "")
	r.dial().Send("", "near", "1")
	r.Contains(r.want(409, "DELETE vhosts/%2F?if_plan="+p.Plan, "").body, "has been growing", "what could be counted is still a bound")
}

func TestAPreviewFollowsMessagesThatNoDepthShows(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	filled(c, "retried", 3, amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 600_000})
	c.Must(c.Take("retried").Reject(true))
	c.Must(c.Take("retried").Reject(true))
	c.Take("retried")
	r.awaitBody("queues/%2F/retried", `"messages_delayed":2`)
	p := r.preview("DELETE queues/%2F/retried/contents", "")
	r.Equal("2 messages in queue \"retried\" will be lost for good.\nThat includes 2 waiting for a retry.", said(p))
	r.Contains(said(r.preview("DELETE queues/%2F/retried", "")), "2 waiting for a retry and 1 delivered but not acked")

	filled(c, "idle", 4, nil)
	p = r.preview("PATCH queues/%2F/idle", `{"arguments":{"x-expires":60}}`)
	r.EqualValues(4, p.Lost)
	r.Contains(said(p), "will be deleted after 60ms")
	for _, body := range []string{`{"arguments":{"x-message-ttl":3600000}}`, `{"durable":false}`} {
		r.Equal(preview.Losses{AtRisk: 4}, r.preview("PATCH queues/%2F/idle", body).Losses, body)
	}

	// Clearing a policy lets one of lower priority take over.
	r.want(201, "PUT policies/%2F/high", `{"pattern":"idle","priority":1,"definition":{"max-length":9}}`)
	r.want(201, "PUT policies/%2F/low", `{"pattern":"idle","definition":{"max-length":1}}`)
	answer := r.want(200, "DELETE policies/%2F/high?dry_run=true", "").body
	r.Contains(answer, `"messages_lost":3`)
	r.Contains(answer, `"old":{"max-length":9,"policy":"high"},"new":{"max-length":1,"policy":"low"}`)

	c.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
	c.SendMessages("later", "", amqptest.Delayed("m", 3_600_000))
	r.Contains(said(r.preview("DELETE exchanges/%2F/later", "")), `1 message in exchange "later" will be lost`)
}

func TestAPreviewFollowsDeadLetters(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableExchange("dlx", "fanout", nil)
	filled(c, "q", 10, amqp.Table{"x-dead-letter-exchange": "dlx"})
	const shorter = `{"arguments":{"x-max-length":2}}`
	r.Equal(preview.Losses{Lost: 8}, r.preview("PATCH queues/%2F/q", shorter).Losses, "the exchange has no queue")
	c.Bind(c.DurableQueue("dead", amqp.Table{"x-max-length": 5}), "", "dlx")
	r.Equal(preview.Losses{Lost: 3, DeadLettered: 5}, r.preview("PATCH queues/%2F/q", shorter).Losses)
	r.Equal(preview.Losses{Lost: 10}, r.preview("PUT policies/%2F/p", `{"pattern":"","definition":{"message-ttl":60}}`).Losses,
		"the dead letters expire too")

	p := r.preview("DELETE exchanges/%2F/dlx", "")
	r.Equal(`The dead letters of queue "q" will have no exchange to go to.`, said(p))
	r.Equal(2, p.QueueCount)
	r.Contains(said(r.preview("DELETE queues/%2F/dead", "")), `The dead letters of queue "q" may be left with no queue`)
}

func TestAPreviewTellsOfWaysThatAreCut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Bind(c.DurableQueue("work", nil), "", c.DurableExchange("back", "fanout", nil))

	const noExchange = `The dead letters of queue "wait" will have no exchange`
	r.want(201, "PUT policies/%2F/retry", `{"pattern":"^wait$","definition":{"dead-letter-exchange":"back"}}`)
	filled(c, "wait", 5, amqp.Table{"x-message-ttl": 3_600_000})
	for _, step := range [][2]string{
		{"DELETE policies/%2F/retry"},
		{"PUT policies/%2F/higher", `{"pattern":"^wait$","priority":1,"definition":{"max-length":9}}`},
		{"PATCH queues/%2F/wait", `{"arguments":{"x-dead-letter-exchange":"mistyped"}}`},
	} {
		p := r.preview(step[0], step[1])
		r.Contains(said(p), noExchange, step[0])
		r.Equal(preview.Losses{AtRisk: 5}, p.Losses, step[0])
	}
	r.Empty(r.preview("PATCH queues/%2F/wait", `{"arguments":{"x-max-length":9}}`).Consequences)

	const noAlternate = `What exchange "in" cannot route will have no alternate`
	c.DurableExchange("in", "direct", nil)
	r.want(201, "PUT policies/%2F/spare", `{"pattern":"^in$","definition":{"alternate-exchange":"back"}}`)
	r.Contains(said(r.preview("DELETE policies/%2F/spare", "")), noAlternate)
	r.Contains(said(r.preview("PATCH exchanges/%2F/in", `{"arguments":{"alternate-exchange":"mistyped"}}`)), noAlternate)

	c.Bind(c.DurableQueue("due", nil), "k", c.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"}))
	for _, request := range []string{"DELETE queues/%2F/due", "DELETE bindings/%2F/e/later/q/due/k"} {
		r.Contains(said(r.preview(request, "")), `wait in exchange "later" may be left with no queue`, request)
	}
}

func TestAPreviewTellsOfWhatLinksKeep(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.want(201, "PUT vhosts/far", `{}`)
	r.dial().DurableExchange("x", "topic", nil)
	const upstream = "parameters/federation-upstream/%2F/u"
	r.want(201, "PUT "+upstream, `{"value":{"uri":"amqp:///far"}}`)
	r.want(201, "PUT policies/%2F/f", `{"pattern":"^x$","definition":{"federation-upstream":"u"}}`)
	tap := func(queue string) string {
		return `{"value":{"src-uri":"amqp://","src-exchange":"x","dest-uri":"amqp:///far","dest-queue":"` + queue + `"}}`
	}
	r.want(201, "PUT parameters/shovel/far/secret", tap("a"))
	for _, step := range [][2]string{
		{"DELETE " + upstream},
		{"PUT " + upstream, `{"value":{"uri":"amqp:///far","exchange":"other"}}`},
		{"DELETE policies/%2F/f"},
		{"PUT policies/%2F/higher", `{"pattern":"^x$","priority":1,"definition":{"alternate-exchange":"y"}}`},
		{"DELETE exchanges/%2F/x"},
		{"DELETE vhosts/%2F"},
		{"PUT parameters/shovel/far/secret", tap("b")},
	} {
		r.Contains(said(r.preview(step[0], step[1])), "not counted here", step[0])
	}
	r.Empty(r.preview("PUT "+upstream, `{"value":{"uri":"amqp:///far","prefetch-count":5}}`).Consequences)

	r.Contains(said(r.preview("DELETE exchanges/%2F/x", "")), "shovel/secret")
	answer := r.addUser("bob", "management").want(200, "DELETE exchanges/%2F/x?dry_run=true", "").body
	r.Contains(answer, "a shovel in another vhost")
	r.NotContains(answer, "secret")
	r.NotContains(answer, "far")
}

func TestAnAgreementHoldsOnlyForWhatWasShown(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	refused := func(request, body, plan string) preview.Preview {
		return decode[struct{ Preview preview.Preview }](r, r.want(409, request+"?if_plan="+plan, body)).Preview
	}
	for _, request := range []string{"DELETE queues/%2F/q/contents", "DELETE queues/%2F/q"} {
		c.DurableQueue("q", nil)
		empty := r.preview(request, "")
		c.Send("", "q", "1", "2")
		refused(request, "", "nonsense")
		refused(request, "", "")
		grown := refused(request, "", empty.Plan)
		r.EqualValues(2, grown.Lost)
		r.Contains(said(grown), "covers up to 10")
		c.Send("", "q", amqptest.Numbers(3, 10)...)
		r.Equal(10, c.Depth("q"))
		r.want(204, request+"?if_plan="+grown.Plan, "")
	}

	r.addUser("bob", "")
	const edit = `{"tags":"monitoring"}`
	p := r.preview("PUT users/bob", edit)
	r.want(204, "DELETE users/bob", "")
	r.Equal(preview.Create, refused("PUT users/bob", edit, p.Plan).Changes[0].Action)
	r.want(404, "GET users/bob", "")
}

func TestAPreviewTellsOfAccess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.preview("PUT users/guest", `{"tags":"management"}`)
	r.True(p.LocksOut)
	r.Contains(said(p), "You will no longer be an administrator")

	answer := r.want(200, "POST definitions?dry_run=true", `{"users":[{"name":"guest","password":"s3cret","tags":"administrator"}]}`)
	r.Contains(said(decode[preview.Preview](r, answer)), "You are signed in with a password that this takes away")
	r.NotContains(answer.body, "s3cret")

	bob := r.addUser("bob", "").dial()
	_, err := bob.QueueDeclare("own", false, false, true, false, nil)
	bob.Must(err)
	bob.Send("", "own", "1")
	bob.Subscribe(bob.DurableQueue("shared", nil), "", nil)
	p = r.preview("DELETE users/bob", "")
	r.Equal(preview.Losses{Lost: 1, ConsumersCutOff: 1}, p.Losses)
	r.Contains(said(p), `This also deletes queue "own"`)
	const narrow = `{"configure":"^own","write":"^own","read":"^own"}`
	r.Equal(`1 consumer of queue "shared" will be cut off.`, said(r.preview("PUT permissions/%2F/bob", narrow)))
	r.want(204, "PUT permissions/%2F/bob", narrow)
	r.Contains(said(r.preview("PUT permissions/%2F/bob", `{"configure":".*","write":".*","read":".*"}`)), "may widen")
}
