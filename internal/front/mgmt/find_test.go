package mgmt_test

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func withID(id string) amqp.Publishing {
	m := amqptest.Persistent("body of " + id)
	m.MessageId = id
	return m
}

// find requires a complete answer.
func (r *rig) find(id string) []mgmtapi.FoundMessage {
	r.t.Helper()
	a := r.want(200, "GET messages/%2F?id="+url.QueryEscape(id), "")
	r.Empty(a.header.Get(mgmtapi.IncompleteHeader))
	return decode[[]mgmtapi.FoundMessage](r, a)
}

// awaitWay waits for the copies of a message to be as described: "QUEUE STATE [WHY] DELIVERIES".
func (r *rig) awaitWay(id string, want ...string) (copies []mgmtapi.FoundMessage) {
	r.t.Helper()
	var got []string
	amqptest.Eventually(func() bool {
		copies, got = r.find(id), nil
		for _, m := range copies {
			words := fmt.Sprintln(m.Queue, m.DelayedExchange, m.State, m.WaitingFor, m.Reason, m.Deliveries)
			got = append(got, strings.Join(strings.Fields(words), " "))
		}
		return slices.Equal(want, got)
	})
	r.Equal(want, got, id)
	return copies
}

func TestFindFollowsAMessageThroughItsStates(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			c, began := r.dial(), time.Now().Truncate(time.Millisecond)
			c.DurableQueue("parked", amqp.Table{"x-queue-type": kind, "x-retention-bytes": 1 << 20})
			c.DurableQueue("orders", deadLettersTo("parked", amqp.Table{"x-queue-type": kind, "x-retention-age": "1h"}))
			c.SendMessages("", "orders", withID("1042"), withID("1043"), withID("1044"))
			found := r.awaitWay("1042", "orders ready 0")[0]
			r.Equal(r.browse("orders", "")[0].ID, found.ID)
			r.WithinRange(found.ArrivedAt, began, time.Now())
			r.Zero(found.EndedAt)

			held := c.Take("orders")
			r.awaitWay("1042", "orders unacked 1")
			c.Must(held.Reject(false))
			way := r.awaitWay("1042", "orders dead_lettered rejected 1", "parked ready 0")
			r.Equal(found.ID, way[0].ID)
			r.WithinRange(way[0].EndedAt, found.ArrivedAt, time.Now())
			r.Empty(way[0].Deaths)
			r.Equal([]mgmtapi.Death{{Queue: "orders", Reason: "rejected", Count: 1, Time: way[1].Deaths[0].Time}}, way[1].Deaths)

			c.Must(c.Take("orders").Reject(true))
			c.Must(c.Take("orders").Reject(true))
			r.awaitWay("1043", "orders ready 2")
			held = c.Take("orders")
			r.awaitWay("1043", "orders unacked 3")
			_, isCounted := held.Headers["x-delivery-count"]
			r.Equal(kind == "quorum", isCounted, "retention changes nothing for a client")
			c.Must(held.Ack(false))
			r.awaitWay("1043", "orders acked 3")
			r.want(204, "DELETE queues/%2F/orders/contents", "")
			r.restart()
			r.awaitWay("1044", "orders purged 0")
			r.Equal(way[0], r.find("1042")[0])
			r.Equal("[]", r.want(200, "GET messages/%2F?id=104", "").body)
		})
	}
}

func TestFindSeesWaitingMessagesAndForgetsSettledOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("retries", amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000, "x-max-priority": 3})
	c.SendMessages("", "retries", withID("retried"), withID("acked"), amqp.Publishing{MessageId: "transient"})
	c.Must(c.Take("retries").Reject(true))
	c.Must(c.Take("retries").Ack(false))
	due := r.awaitWay("retried", "retries waiting retry 1")[0].DueAt
	r.WithinDuration(time.Now().Add(time.Hour), due, 10*time.Minute)
	r.awaitWay("acked")
	r.awaitWay("transient", "retries ready 0")

	r.want(201, "PUT exchanges/%2F/later", `{"type":"x-delayed-message","durable":true,"arguments":{"x-delayed-type":"fanout"}}`)
	delayed := withID("delayed")
	delayed.Headers = amqp.Table{"x-delay": 3_600_000}
	c.SendMessages("later", "", delayed)
	r.WithinDuration(due, r.awaitWay("delayed", "later waiting delay 0")[0].DueAt, 10*time.Minute)
}

func TestFindGoesByThreeKindsOfID(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	queues := map[string]amqp.Table{
		"named": {"x-id-header": "order"}, "keyed": {"x-message-group-header": "order"}, "by-policy": nil, "plain": nil,
		"stream": {"x-queue-type": "stream", "x-id-header": "order"},
	}
	for name, args := range queues {
		c.DurableQueue(name, args)
		c.SendMessages("", name, withID("first"), amqp.Publishing{MessageId: "m\xff", CorrelationId: "a b&c", Headers: amqp.Table{"order": 1042}})
	}
	r.want(201, "PUT policies/%2F/ids", `{"pattern":"^by-policy$","definition":{"id-header":"order"}}`)
	for id, matched := range map[string]string{"m\xff": "message_id", "a b&c": "correlation_id", "1042": "header"} {
		var names []string
		for _, m := range r.find(id) {
			r.Equal(matched, m.Matched)
			r.Equal("ready", m.State)
			if m.Queue == "stream" {
				r.Equal(new(uint64(1)), m.Offset)
			} else {
				r.Nil(m.Offset)
			}
			names = append(names, m.Queue)
		}
		want := []string{"named", "keyed", "by-policy", "stream"}
		if matched != "header" {
			want = append(want, "plain")
		}
		r.ElementsMatch(want, names, id)
	}
	r.want(400, "GET messages/%2F", "")
	r.want(404, "GET messages/absent?id=1", "")
}

func TestFindReadsTheIDsOfAMQP10(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.dial().DurableQueue("q", amqp.Table{"x-id-header": "order"})
	conn, err := amqp10.Dial(t.Context(), r.url(""), nil)
	r.NoError(err)
	defer conn.Close()
	session, err := conn.NewSession(t.Context(), nil)
	r.NoError(err)
	sender, err := session.NewSender(t.Context(), "/queues/q", nil)
	r.NoError(err)
	r.NoError(sender.Send(t.Context(), &amqp10.Message{
		Properties:            &amqp10.MessageProperties{MessageID: uint64(7), CorrelationID: "cart"},
		ApplicationProperties: map[string]any{"order": int64(1042)},
		Value:                 "kettle",
	}, nil))
	for _, id := range []string{"7", "cart", "1042"} {
		r.Len(r.find(id), 1, id)
	}
}

func TestFindShowsOnlyWhatMayBeRead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	for _, name := range []string{"open", "secret"} {
		c.SendMessages("", c.DurableQueue(name, nil), withID("1042"))
	}
	_, err := c.QueueDeclare("open-but-exclusive", false, false, true, false, nil)
	r.NoError(err)
	c.SendMessages("", "open-but-exclusive", withID("1042"))
	r.want(201, "PUT vhosts/other", "")
	r.want(201, "PUT queues/other/open", `{"durable":true}`)
	r.want(200, "POST exchanges/other/amq.default/publish", `{"routing_key":"open","payload":"","payload_encoding":"string","properties":{"message_id":"1042"}}`)
	everywhere := func(r *rig) int {
		return len(decode[[]mgmtapi.FoundMessage](r, r.want(200, "GET messages?id=1042", "")))
	}
	r.Equal(3, everywhere(r))

	for _, tags := range []string{"management", "monitoring", "administrator"} {
		user := r.addUser(tags, tags)
		r.do("DELETE permissions/%2F/"+tags, "")
		r.Zero(everywhere(user), tags)
		r.NotContains(user.do("GET messages/%2F?id=1042", "").body, "open")
		r.want(201, "PUT permissions/%2F/"+tags, `{"configure":".*","write":".*","read":"^open"}`)
		user.awaitWay("1042", "open ready 0")
		r.Equal(1, everywhere(user), tags)
	}
}

func TestFindSaysWhenThereAreTooManyCopies(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.SendMessages("", c.DurableQueue("q", nil), slices.Repeat([]amqp.Publishing{withID("same")}, 1000)...)
	r.Len(r.find("same"), 1000)
	c.SendMessages("", "q", withID("same"))
	a := r.want(200, "GET messages/%2F?id=same", "")
	r.Len(decode[[]mgmtapi.FoundMessage](r, a), 1000)
	r.Equal("There are more copies than the 1000 that an answer holds.", a.header.Get(mgmtapi.IncompleteHeader))
}

func TestFindAsksEveryNodeAndNamesWhatIsDown(t *testing.T) {
	t.Parallel()
	c, rigs := startCluster(t)
	client := rigs[0].dial()
	client.DurableQueue("safe", amqp.Table{"x-queue-type": "quorum", "x-retention-age": "1h"})
	c.AwaitMembers("safe", c.Nodes...)
	client.SendMessages("", "safe", withID("1042"), withID("1042"))
	client.Must(client.Take("safe").Ack(false))
	client.SendMessages("", "safe", withID("takes the ack along"))
	leader := slices.Index(c.Nodes, c.Leader("safe"))
	home := rigs[leader].dial()
	home.SendMessages("", home.DurableQueue("plaïn", nil), withID("1042"))
	for _, r := range rigs {
		for _, m := range r.awaitWay("1042", "safe acked 1", "safe ready 0", "plaïn ready 0") {
			r.Equal("n"+strconv.Itoa(leader), m.Node)
		}
	}

	c.Nodes[leader].Kill()
	r := rigs[(leader+1)%3]
	var a answer
	r.await("the next leader answers", func() bool {
		a = r.want(200, "GET messages/%2F?id=1042", "")
		return len(decode[[]mgmtapi.FoundMessage](r, a)) == 2
	})
	r.Equal("acked", decode[[]mgmtapi.FoundMessage](r, a)[0].State)
	r.Contains(a.header.Get(mgmtapi.IncompleteHeader), `No node has answered for the queue "pla\u00efn".`)
}
