package mgmt_test

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func retaining(more amqp.Table) amqp.Table {
	args := amqp.Table{"x-retention-age": "1D"}
	maps.Copy(args, more)
	return args
}

func (r *rig) replay(status int, queue, body string) mgmtapi.Replay {
	r.t.Helper()
	return decode[mgmtapi.Replay](r, r.want(status, "POST queues/%2F/"+queue+"/replay", body))
}

func TestReplayThroughAnyNode(t *testing.T) {
	t.Parallel()
	_, rigs := startCluster(t)
	r, c := rigs[2], rigs[0].dial()
	far := rigs[1].dial().DurableQueue("far", nil)
	for _, kind := range []string{"classic", "quorum"} {
		c.DurableQueue(kind, retaining(amqp.Table{"x-queue-type": kind, "x-message-deduplication": true}))
		for _, id := range []string{"1", "2", "3", "4"} {
			c.SendMessages("", kind, amqp.Publishing{MessageId: id, Body: []byte("m" + id), Headers: amqp.Table{"own": "kept"}})
		}
		first, second := c.Take(kind), c.Take(kind)
		c.Must(second.Ack(false))
		c.Must(first.Ack(false))
		r.await("the acks are retained", func() bool { return len(r.browse(kind, "state=acked")) == 2 })
		between := nextInstant()
		r.want(204, "DELETE queues/%2F/"+kind+"/contents", "")
		c.Send("", kind, "live")

		plan := r.replay(200, kind, `{"since":"1h","dry_run":true}`)
		r.Equal(mgmtapi.Replay{To: kind, DryRun: true, Done: true, Total: 4, Scanned: 4, Replayed: 4, Bytes: 8, States: map[string]int64{"acked": 2, "purged": 2}}, plan)
		r.Equal(plan, decode[mgmtapi.Replay](r, r.want(200, "POST queues/%2F/"+kind+"/replay?dry_run=true", `{"since":"1h"}`)))
		r.wantReady(kind, "live")

		for filter, want := range map[string][]string{
			`"since":"1h","state":"purged"`:                       {"m3", "m4"},
			`"since":"` + between + `"`:                           {"m3", "m4"},
			`"since":"1h","until":"` + between + `"`:              {"m1", "m2"},
			`"since":"1h","search":"m2"`:                          {"m2"},
			`"id":"` + r.browse(kind, "state=purged")[1].ID + `"`: {"m4"},
		} {
			r.EqualValues(len(want), r.replay(200, kind, `{"to":"far",`+filter+`}`).Replayed, filter)
			c.Expect(far, want...)
		}

		r.EqualValues(4, r.replay(200, kind, `{"since":"1h"}`).Replayed)
		again := c.Expect(kind, "live", "m1", "m2", "m3", "m4")[1]
		r.Equal([]any{"1", "kept", kind}, []any{again.MessageId, again.Headers["own"], again.Headers["x-replayed-from"]})
		r.WithinDuration(time.Now(), again.Headers["x-replayed-at"].(time.Time), time.Hour)
	}
}

func TestReplayStopsAtAFullQueueAndResumes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("small", amqp.Table{"x-max-length": 2})
	c.Send("", c.DurableQueue("q", retaining(nil)), "1", "2", "3")
	r.want(204, "DELETE queues/%2F/q/contents", "")
	r.EqualValues(1, r.replay(200, "q", `{"since":"1h","to":"small","dry_run":true}`).NoRoom)

	stopped := r.replay(409, "q", `{"since":"1h","to":"small"}`)
	r.EqualValues(2, stopped.Replayed)
	r.Contains(stopped.Reason, "full")
	c.Expect("small", "1", "2")
	resume := `{"resume":"` + stopped.Resume + `"}`
	r.want(400, "POST queues/%2F/"+c.DurableQueue("other", retaining(nil))+"/replay", resume)
	done := r.replay(200, "q", resume)
	r.Equal([]int64{3, 3, 0}, []int64{done.Replayed, done.Scanned, done.Gone})
	c.Expect("small", "3")
}

// Its own copies are acked and retained while it runs.
func TestAPacedReplayTellsOfEachStepAndEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	bodies := amqptest.Numbers(1, 30)
	c.Send("", c.DurableQueue("q", retaining(nil)), bodies...)
	r.want(204, "DELETE queues/%2F/q/contents", "")
	deliveries, err := c.Consume("q", "", true, false, false, false, nil)
	r.NoError(err)

	began := time.Now()
	var progress []int64
	for line := range strings.Lines(r.want(200, "POST queues/%2F/q/replay", `{"since":"1h","rate":100,"progress":true}`).body) {
		var step mgmtapi.Replay
		r.NoError(json.Unmarshal([]byte(line), &step))
		progress = append(progress, step.Replayed)
	}
	r.GreaterOrEqual(time.Since(began), 200*time.Millisecond)
	r.Equal([]int64{0, 10, 20, 30, 30}, progress)
	c.Receive(deliveries, bodies...)
}

func TestReplayRefusesWhatItWouldNotHeed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c, user := r.dial(), r.addUser("user", "management")
	c.Bind(c.DurableQueue("q", retaining(nil)), "#", "amq.topic")
	c.Send("amq.topic", "key", "m")
	r.want(204, "DELETE queues/%2F/q/contents", "")
	forged := base64.RawURLEncoding.EncodeToString([]byte(`{"Source":1,"Filter":{"Outcomes":"/w=="}}`))
	for _, body := range []string{
		``, `{"since":""}`, `{"since":"soon"}`, `{"since":"1h","stat":"acked"}`, `{"since":"1h","state":"ready"}`, `{"since":"1h","state":","}`,
		`{"since":"1h","to":""}`, `{"since":"1h","rate":0}`, `{"id":"m"}`, `{"resume":"e30"}`, `{"resume":"` + forged + `"}`,
	} {
		r.want(400, "POST queues/%2F/q/replay", body)
	}
	const all = `{"since":"1h"}`
	r.want(400, "POST queues/%2F/q/replay?state=acked", all)
	r.want(404, "POST queues/%2F/q/replay", `{"since":"1h","to":"absent"}`)
	r.Contains(r.want(400, "POST queues/%2F/"+c.DurableQueue("plain", nil)+"/replay", all).body, "x-retention-age")
	r.Contains(r.want(400, "POST queues/%2F/"+c.DurableQueue("log", amqp.Table{"x-queue-type": "stream"})+"/replay", all).body, "offset")

	allow := func(write, read string) {
		r.want(204, "PUT permissions/%2F/user", `{"configure":"","write":"`+write+`","read":"`+read+`"}`)
	}
	allow(".*", "plain")
	user.want(401, "POST queues/%2F/q/replay", all)
	allow("amq.topic", "q")
	user.want(401, "POST queues/%2F/q/replay", all)
	allow("amq.default", "q")
	r.EqualValues(1, user.replay(200, "q", all).NotPermitted)
	r.wantReady("q")
}

func TestReplayOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	cluster, rigs := startCluster(t)
	rigs[0].dial().DurableQueue("q", retaining(quorum))
	cluster.AwaitMembers("q", cluster.Nodes...)
	leader, r := cluster.Leader("q"), rigs[0]
	if leader == cluster.Nodes[0] {
		r = rigs[1]
	}
	c, bodies := r.dial(), amqptest.Numbers(1, 600)
	deliveries := c.Subscribe(c.DurableQueue("again", nil), "", nil)
	c.Send("", "q", bodies...)
	r.want(204, "DELETE queues/%2F/q/contents", "")

	killed := make(chan amqp.Delivery, 1)
	go func() {
		first := <-deliveries
		leader.Kill()
		killed <- first
	}()
	r.EqualValues(len(bodies), r.replay(200, "q", `{"since":"1h","to":"again","rate":2000}`).Replayed)

	// The step that was under way may have been made twice.
	seen := map[string]bool{string(amqptest.Next(t, killed).Body): true}
	for len(seen) < len(bodies) {
		if body := string(amqptest.Next(t, deliveries).Body); !seen[body] {
			r.Equal(bodies[len(seen)], body)
			seen[body] = true
		}
	}
}
