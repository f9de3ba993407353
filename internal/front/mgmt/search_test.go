package mgmt_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// shown returns the state and the payload of each message that a browse lists.
func (r *rig) shown(queue, query string) (found []string) {
	r.t.Helper()
	for _, m := range r.browse(queue, query) {
		found = append(found, m.State+" "+m.Payload)
	}
	return found
}

// messagePath returns the path of the first message with a text.
func (r *rig) messagePath(queue, text string) string {
	r.t.Helper()
	found := r.browse(queue, "state=all&search="+text)
	r.NotEmpty(found)
	return "queues/%2F/" + queue + "/messages/" + found[0].ID
}

// nextInstant returns a time that lies after all that has happened, and before all that will.
func nextInstant() string {
	time.Sleep(2 * time.Millisecond)
	defer time.Sleep(2 * time.Millisecond)
	return time.Now().UTC().Format(time.RFC3339Nano)
}

func TestSearchLooksEverywhereInAMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	long := strings.Repeat("x", 32<<10-3) + "Across" + strings.Repeat("x", 40_000)
	c.SendMessages("", c.DurableQueue("q", nil),
		amqp.Publishing{Body: []byte("0"), CorrelationId: "Order-1042"},
		amqp.Publishing{Body: []byte("1"), Headers: amqp.Table{"outer": []any{amqp.Table{"customer": int64(1234567890123456789)}}}},
		amqp.Publishing{Body: []byte("2" + long)},
		amqp.Publishing{Body: []byte("3 a+b & 5 €")},
	)
	for text, want := range map[string][]string{
		"order-1042": {"ready 0"}, "1234567890123456789": {"ready 1"}, "CUSTOMER": {"ready 1"}, "across": {"ready 2"}, "a+b & 5 €": {"ready 3"}, "absent": nil,
	} {
		r.Equal(want, r.shown("q", "truncate=1&search="+url.QueryEscape(text)), text)
	}
	for _, query := range []string{
		"state=lost", "since=yesterday", "since=1h&until=2h", "search=" + strings.Repeat("x", 1025), "search=x&cursor=!", "cursor=e30", "search=x&max_ms=-1",
	} {
		r.want(400, "GET queues/%2F/q/messages?"+query, "")
	}
}

func TestSearchGoesInSteps(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Send("", c.DurableQueue("q", retaining(nil)), amqptest.Numbers(1, 5000)...)
	r.want(204, "DELETE queues/%2F/q/contents", "")
	c.Send("", "q", amqptest.Numbers(1, 5000)...)

	want := []string{"1999", "2999", "3999", "4999", "999", "1999", "2999", "3999", "4999"}
	var found []string
	requests, scanned := 0, ""
	for from := "offset=1"; from != "cursor="; requests++ {
		a := r.want(200, "GET queues/%2F/q/messages?state=all&search=999&max_ms=0&"+from, "")
		for _, m := range decode[[]browsed](r, a) {
			found = append(found, m.Payload)
		}
		from, scanned = "cursor="+a.header.Get(mgmtapi.CursorHeader), a.header.Get(mgmtapi.ScannedHeader)
	}
	r.Equal(want, found)
	r.GreaterOrEqual(requests, 3)
	r.Equal("10000", scanned)
	r.Len(r.browse("q", "state=all&search=999"), 10, "without max_ms it goes to the end")
}

func TestBrowseAndRemoveInEveryState(t *testing.T) {
	t.Parallel()
	_, rigs := startCluster(t)
	r := rigs[2]
	for _, kind := range []string{"classic", "quorum"} {
		c := rigs[0].dial()
		c.DurableQueue(kind, retaining(amqp.Table{"x-queue-type": kind, "x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000}))
		c.Send("", kind, "m-acked", "m-waiting", "m-unacked")
		unackedPath := r.messagePath(kind, "m-unacked")
		between := nextInstant()
		c.Send("", kind, "m-ready", "m-moved")
		c.Must(c.Take(kind).Ack(false))
		c.Must(c.Take(kind).Reject(true))
		c.Take(kind)
		r.await("the ack is retained", func() bool { return len(r.browse(kind, "state=acked")) == 1 })

		r.Equal([]string{"waiting m-waiting", "ready m-ready", "ready m-moved"}, r.shown(kind, "search=m-"))
		r.Equal([]string{"waiting m-waiting"}, r.shown(kind, "state=all&until="+between))
		r.Equal([]string{"ready m-ready", "ready m-moved", "acked m-acked"}, r.shown(kind, "state=all&since="+between))
		r.Contains(r.want(200, "GET "+unackedPath, "").body, `"state":"unacked"`)
		r.Contains(r.want(409, "DELETE "+unackedPath, "").body, "unacked")
		r.want(404, "DELETE "+r.messagePath(kind, "m-acked"), "")

		waiting := r.messagePath(kind, "m-waiting")
		r.Contains(r.want(200, "DELETE "+waiting+"?dry_run=true", "").body, `"messages_lost":1`)
		r.want(204, "DELETE "+waiting, "")
		r.want(404, "DELETE "+waiting, "")
		far := rigs[1].dial().DurableQueue("beside-"+kind, nil)
		r.want(204, "DELETE "+r.messagePath(kind, "m-moved")+"?to="+far, "")
		r.Equal(kind, c.Expect(far, "m-moved")[0].RoutingKey)
		r.Equal([]string{"ready m-ready", "acked m-acked", "removed m-waiting", "removed m-moved"}, r.shown(kind, "state=all"))
		r.Equal("m-waiting", r.want(200, "GET "+waiting+"/body", "").body)
	}
}

func TestARefusedRemovalLeavesTheMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c, user := r.dial(), r.addUser("user", "management")
	c.Send("", c.DurableQueue("full", amqp.Table{"x-max-length": 1}), "first")
	c.Send("", c.DurableQueue("q", nil), "poison")
	path := r.messagePath("q", "poison")
	for query, status := range map[string]int{
		"to=absent": 404, "to=full": 409, "to=": 400, "queue=full": 400, "to=full;x": 400, "to=%zz": 400, "dry_run=1": 400, "to=full&to=q": 400, "to=q&dry_run=true": 200,
	} {
		r.want(status, "DELETE "+path+"?"+query, "")
	}
	r.want(400, "DELETE "+path, `{"to":"full"}`)
	r.want(400, "DELETE queues/%2F/q/messages/poison", "")
	r.want(404, "DELETE queues/%2F/q/messages/999-0-00000000", "")
	r.want(404, "DELETE queues/%2F/q/messages/0-18446744073709551615-00000000", "")
	r.want(404, "DELETE "+strings.Replace(path, "/q/", "/full/", 1), "")

	r.want(204, "PUT permissions/%2F/user", `{"configure":"","write":"","read":"^full$"}`)
	user.want(401, "GET "+path+"/body", "")
	user.want(401, "DELETE "+path, "")
	r.want(204, "PUT permissions/%2F/user", `{"configure":"","write":"","read":"^q$"}`)
	user.want(401, "DELETE "+path+"?to=q", "")
	r.False(c.Expect("q", "poison")[0].Redelivered)
	c.Expect("full", "first")
}

func TestABodyIsOnlyEverAFile(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	body := "<script>\xff\x00</script>"
	c.SendMessages("", c.DurableQueue("q", nil), amqp.Publishing{Body: []byte(body), ContentType: "text/html"})
	a := r.want(200, "GET "+r.messagePath("q", "script")+"/body", "")
	r.Equal(body, a.body)
	r.Equal("application/octet-stream", a.header.Get("Content-Type"))
	r.Contains(a.header.Get("Content-Disposition"), "attachment")
}

func TestGetCutsTextBetweenCharacters(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Send("", c.DurableQueue("q", nil), "5 €")
	a := r.want(200, "POST queues/%2F/q/get", `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto","truncate":4}`)
	r.Contains(a.body, `"payload_bytes":5,"payload":"5 ","payload_encoding":"string"`)
}

func TestAStreamIsSearchedAndKeepsItsMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Send("", c.DurableQueue("log", amqp.Table{"x-queue-type": "stream"}), "first", "second")
	r.Equal([]string{"ready second"}, r.shown("log", "state=all&search=sec"))
	path := r.messagePath("log", "sec")
	r.Contains(r.want(400, "DELETE "+path, "").body, "stream")
	r.Equal("second", r.want(200, "GET "+path+"/body", "").body)
}

func TestMessagesOfAMQP10AreSearchedMovedAndReplayedAsTheyAre(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("q", retaining(nil))
	c.DurableQueue("aside", nil)
	conn, err := amqp10.Dial(t.Context(), r.url(""), nil)
	r.NoError(err)
	defer conn.Close()
	session, err := conn.NewSession(t.Context(), nil)
	r.NoError(err)
	sender, err := session.NewSender(t.Context(), "/queues/q", nil)
	r.NoError(err)
	sent := &amqp10.Message{
		Properties:            &amqp10.MessageProperties{MessageID: uint64(1042), Subject: new("refund"), GroupID: new("basket-7")},
		Annotations:           amqp10.Annotations{"x-opt-till": "north"},
		ApplicationProperties: map[string]any{"customer": int64(1234567890123456789)},
		Value:                 map[string]any{"item": "kettle"},
	}
	r.NoError(sender.Send(t.Context(), amqp10.NewMessage([]byte("other")), nil))
	r.NoError(sender.Send(t.Context(), sent, nil))
	for _, text := range []string{"1042", "refund", "basket-7", "north", "1234567890123456789", "kettle"} {
		r.Len(r.browse("q", "search="+text), 1, text)
	}
	r.Contains(r.want(200, "GET "+r.messagePath("q", "kettle"), "").body, `"subject":"refund"`)

	r.want(204, "DELETE "+r.messagePath("q", "kettle")+"?to=aside", "")
	r.EqualValues(1, r.replay(200, "q", `{"since":"1h","to":"aside"}`).Replayed)
	receiver, err := session.NewReceiver(t.Context(), "/queues/aside", &amqp10.ReceiverOptions{Credit: 2})
	r.NoError(err)
	for _, replayedFrom := range []any{nil, "q"} {
		got, err := receiver.Receive(t.Context(), nil)
		r.NoError(err)
		r.Equal([]any{sent.Properties, sent.ApplicationProperties, sent.Value}, []any{got.Properties, got.ApplicationProperties, got.Value})
		r.Equal(replayedFrom, got.Annotations["x-replayed-from"])
	}
}

func TestWhatTheFirstReleaseWouldMistakeWaitsForTheFeatureLevel(t *testing.T) {
	t.Parallel()
	_, rigs := startCluster(t, clustertest.KnownLevel(topology.LevelFirst))
	r, c := rigs[1], rigs[0].dial()
	c.Send("", c.DurableQueue("q", retaining(nil)), "m")
	const messages = "queues/%2F/q/messages"
	one := messages + "/" + r.browse("q", "")[0].ID
	for request, body := range map[string]string{
		"GET " + messages + "?search=m":      "",
		"GET " + messages + "?since=1h":      "",
		"GET " + messages + "?state=waiting": "",
		"GET " + messages + "?state=acked":   "",
		"GET " + one:                         "",
		"GET " + one + "/body":               "",
		"DELETE " + one:                      "",
		"DELETE " + one + "?to=q":            "",
		"POST queues/%2F/q/replay":           `{"since":"1h"}`,
		"PUT queues/%2F/log":                 `{"durable":true,"arguments":{"x-queue-type":"stream"}}`,
		"PUT vhosts/logs":                    `{"default_queue_type":"stream"}`,
	} {
		r.Contains(r.want(400, request, body).body, "feature level 2", request)
	}
	c.Expect("q", "m")
}
