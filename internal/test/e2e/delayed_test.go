package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// Delays, in milliseconds.
const shortly, anHour = 1500, 3_600_000

func (r *rig) delayedExchange(name, routing string, args amqp.Table) string {
	r.t.Helper()
	all := amqp.Table{"x-delayed-type": routing}
	maps.Copy(all, args)
	return r.DurableExchange(name, "x-delayed-message", all)
}

// delayedFanout declares exchange "x", and queue "q" behind it.
func (r *rig) delayedFanout(queueArgs amqp.Table) {
	r.t.Helper()
	r.Bind(r.DurableQueue("q", queueArgs), "", r.delayedExchange("x", "fanout", nil))
}

// listed returns what ctl says of the messages that wait in each exchange.
func (r *rig) listed() string { return r.control("list_exchanges", "name", "messages_delayed") }

func (r *rig) control(args ...string) string {
	r.t.Helper()
	output, status := proc.Run(r.t, append([]string{"ctl", "--data-dir", r.broker.DataDir, "--silent"}, args...)...)
	r.Zero(status, output)
	return output
}

func TestDelayedMessages(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*rig){
		"in due order and never early": func(r *rig) {
			r.delayedFanout(nil)
			deliveries, began := r.Subscribe("q", "", nil), time.Now()
			messages := []amqp.Publishing{amqptest.Delayed("never", anHour), amqptest.Delayed("last", shortly)}
			for _, body := range amqptest.Numbers(1, 200) {
				messages = append(messages, amqptest.Delayed(body, 100))
			}
			r.Must(r.Tx()) // one commit, so that a slow machine cannot change the order
			for _, m := range messages {
				r.Must(r.Publish("x", "key", false, false, m))
			}
			r.Must(r.TxCommit())
			r.Receive(deliveries, amqptest.Numbers(1, 200)...)
			r.GreaterOrEqual(time.Since(began), 100*time.Millisecond)
			d := r.Receive(deliveries, "last")[0]
			r.GreaterOrEqual(time.Since(began), shortly*time.Millisecond)
			r.Equal([]any{"x", "key", amqp.Table{"x-delay": int32(-shortly)}}, []any{d.Exchange, d.RoutingKey, d.Headers})
		},
		"a rollback leaves nothing": func(r *rig) {
			r.delayedFanout(nil)
			r.Must(r.Tx())
			r.Must(r.Publish("x", "", false, false, amqptest.Delayed("undone", 1)))
			r.Must(r.TxRollback())
			r.Must(r.Publish("x", "", false, false, amqptest.Delayed("done", 2)))
			r.Must(r.TxCommit())
			r.Expect("q", "done")
		},
		"every kind of number delays": func(r *rig) {
			r.delayedFanout(nil)
			for _, delay := range []any{int8(20), uint8(20), int16(20), uint16(20), int32(20), uint32(20), int64(20), "20", []byte("20"), 20.9, float32(20), amqp.Decimal{Scale: 1, Value: 205}} {
				r.SendMessages("x", "", amqptest.Delayed("m", delay))
				r.Equal(int32(-20), r.Expect("q", "m")[0].Headers["x-delay"], "%T", delay)
			}
		},
		"no delay is routed at once": func(r *rig) {
			r.delayedFanout(nil)
			r.Send("x", "", "absent")
			for i, delay := range []any{0, -anHour, "-1", nil, true} {
				r.SendMessages("x", "", amqptest.Delayed("m", delay))
				r.Equal(i+2, r.Depth("q"))
			}
		},
		"bad delays are refused": func(r *rig) {
			r.delayedFanout(nil)
			const year = int64(366 * 24 * anHour)
			r.SendMessages("x", "", amqptest.Delayed("longest", year))
			for delay, why := range map[any]string{
				year + 1: "longer than a year", "99999999999999999999": "longer than a year", 1e30: "longer than a year", "5s": "not a whole number",
			} {
				c := r.Sibling()
				c.Must(c.Publish("x", "", false, false, amqptest.Delayed("m", delay)))
				reason := c.CloseReason()
				r.Equal(amqp.PreconditionFailed, reason.Code)
				r.Contains(reason.Reason, why)
			}
			r.SendMessages("", "q", amqptest.Delayed("other exchanges ignore it", "5s"))
			r.Equal(1, r.Depth("q"))
		},
		"bad types are refused": func(r *rig) {
			for _, args := range []amqp.Table{nil, {"x-delayed-type": "none"}, {"x-delayed-type": 1}, {"x-delayed-type": "x-delayed-message"}} {
				r.ErrorContains(r.Sibling().ExchangeDeclare("x", "x-delayed-message", true, false, false, false, args), "'x-delayed-type' must be an existing exchange type")
			}
			r.DurableQueue("q", nil)
			r.ErrorContains(r.Sibling().QueueBind("q", "no weight", r.delayedExchange("x", "x-consistent-hash", nil), false, nil), "PRECONDITION_FAILED")
		},
		"every routing type": func(r *rig) {
			for routing, key := range map[string]string{
				"direct": "a.b", "topic": "a.*", "fanout": "", "headers": "", "x-consistent-hash": "1", "x-random": "", "x-local-random": "", "x-recent-history": "",
			} {
				r.Bind(r.DurableQueue(routing, nil), key, r.delayedExchange(routing, routing, nil))
				r.SendMessages(routing, "a.b", amqptest.Delayed("never", anHour), amqptest.Delayed("m", 1))
				r.Expect(routing, "m")
			}
			r.Bind(r.DurableQueue("late", nil), "", "x-recent-history")
			r.Expect("late", "m")
		},
		"through a binding, an alternate and a dead letter": func(r *rig) {
			r.delayedFanout(nil)
			r.Must(r.ExchangeBind("x", "", r.DurableExchange("front", "fanout", nil), false, nil))
			r.Bind(r.DurableQueue("now", nil), "", "front")
			r.DurableExchange("unbound", "direct", amqp.Table{"alternate-exchange": "x"})
			r.DurableQueue("dying", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "x"})
			for exchange, shown := range map[string]string{"front": "front", "unbound": "unbound", "": "x"} {
				r.SendMessages(exchange, "dying", amqptest.Delayed("never", anHour), amqptest.Delayed("m", 1))
				r.Equal(shown, r.Expect("q", "m")[0].Exchange)
			}
			r.Equal(int32(1), r.Expect("now", "never", "m")[1].Headers["x-delay"])
		},
		"two delayed exchanges delay once": func(r *rig) {
			r.delayedFanout(nil)
			r.Must(r.ExchangeBind("x", "", r.delayedExchange("first", "fanout", nil), false, nil))
			r.Must(r.ExchangeBind("first", "", "x", false, nil))
			r.SendMessages("first", "", amqptest.Delayed("1", 1), amqptest.Delayed("2", 20))
			r.Expect("q", "1", "2")
		},
		"by the bindings when due, and not returned": func(r *rig) {
			r.DurableQueue("q", nil)
			r.Bind(r.DurableQueue("unmatched", nil), "", "amq.fanout")
			r.delayedExchange("x", "direct", amqp.Table{"alternate-exchange": "amq.fanout"})
			r.delayedExchange("bare", "direct", nil)
			returns := r.NotifyReturn(make(chan amqp.Return, 2))
			r.Offer("bare", "k", true, amqptest.Delayed("kept", 1), amqptest.Delayed("returned", 0))
			r.Equal("returned", string(amqptest.Next(r.t, returns).Body))

			// The transaction starts the delay after the bind, but routes before it.
			tx := r.Sibling()
			tx.Must(tx.Tx())
			blind := amqptest.Delayed("bound", 1)
			blind.Headers["BCC"] = []any{"k"}
			tx.Must(tx.Publish("x", "other", false, false, blind))
			tx.Must(tx.Publish("x", "other", false, false, amqptest.Delayed("stray", 1)))
			tx.Bind("q", "k", "x")
			tx.Must(tx.TxCommit())
			r.Expect("q", "bound")
			r.Expect("unmatched", "stray")
			r.awaitMetric(1, "stowmq_messages_dropped_total", `reason="delayed_unroutable"`)
		},
		"a full queue loses nothing": func(r *rig) {
			r.delayedFanout(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
			r.Bind(r.DurableQueue("spilling", amqp.Table{
				"x-max-length": 1, "x-overflow": "reject-publish-dlx", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": r.DurableQueue("dead", nil),
			}), "", "x")
			r.SendMessages("x", "", amqptest.Delayed("1", 1), amqptest.Delayed("2", 1), amqptest.Delayed("3", 1))
			r.Expect("q", "1", "2", "3")
			r.Expect("dead", "2", "3")
			r.Expect("spilling", "1")
		},
		"a TTL starts when it is routed": func(r *rig) {
			r.deadLettering(amqp.Table{})
			r.Bind("q", "", r.delayedExchange("x", "fanout", nil))
			m, began := amqptest.Delayed("m", 300), time.Now()
			m.Expiration = "200"
			r.SendMessages("x", "", m)
			r.Expect("dead", "m")
			r.GreaterOrEqual(time.Since(began), 499*time.Millisecond) // arrival times are whole milliseconds
		},
		"the holding queue is out of sight, and goes with its exchange": func(r *rig) {
			r.delayedFanout(nil)
			r.SendMessages("x", "", amqptest.Delayed("1", anHour), amqptest.Delayed("2", anHour))
			r.False(r.HasQueue("amq.delayed.x"))
			r.Equal("q\n", r.control("list_queues", "name"))
			r.Contains(r.listed(), "x\t2\n")
			r.awaitMetric(2, "stowmq_exchange_messages_delayed")
			file := filepath.Join(r.t.TempDir(), "definitions.json")
			r.control("export_definitions", file)
			exported, err := os.ReadFile(file)
			r.NoError(err)
			r.NotContains(string(exported), "amq.delayed")

			r.Must(r.ExchangeDelete("x", false, false))
			r.control("import_definitions", file)
			r.Contains(r.listed(), "x\t0\n")
			r.SendMessages("x", "", amqptest.Delayed("new", 1))
			r.Expect("q", "new")
		},
		"a backup has them": func(r *rig) {
			r.delayedFanout(nil)
			r.SendMessages("x", "", amqptest.Delayed("never", anHour), amqptest.Delayed("2", 2*shortly), amqptest.Delayed("1", 1))
			file, dir := filepath.Join(r.t.TempDir(), "backup"), r.t.TempDir()
			r.control("backup", file)
			output, status := proc.Run(r.t, "restore", "--data-dir", dir, file)
			r.Zero(status, output)
			r.broker.DataDir = dir
			r.restart()
			r.ElementsMatch([]string{"1", "2"}, amqptest.Bodies([]amqp.Delivery{r.Take("q"), r.Take("q")}))
			r.Contains(r.listed(), "x\t1\n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newRig(t))
		})
	}
}

func TestDelayedMessagesSurviveRestart(t *testing.T) {
	t.Parallel()
	acrossRestarts(t, map[string]func(*rig){
		"durable exchange": func(r *rig) {
			r.delayedFanout(amqp.Table{"x-queue-type": "quorum"})
			fleeting := amqptest.Delayed("transient", shortly)
			fleeting.DeliveryMode = amqp.Transient
			began := time.Now()
			r.SendMessages("x", "", amqptest.Delayed("never", anHour), fleeting, amqptest.Delayed("persistent", shortly))
			r.restart()
			r.Expect("q", "transient", "persistent")
			r.GreaterOrEqual(time.Since(began), shortly*time.Millisecond)
			r.Contains(r.listed(), "x\t1\n")
		},
		"transient exchange": func(r *rig) {
			r.Must(r.ExchangeDeclare("x", "x-delayed-message", false, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
			r.SendMessages("x", "", amqptest.Delayed("gone", anHour))
			r.restart()
			r.False(r.HasExchange("x"))
			r.delayedFanout(nil)
			r.Contains(r.listed(), "x\t0\n")
		},
	})
}
