package e2e

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestExchangeFeaturesSurviveRestart(t *testing.T) {
	t.Parallel()
	acrossRestarts(t, map[string]func(*rig){
		"every field type": func(r *rig) {
			fields := amqptest.EveryFieldType()
			r.DurableQueue("q", fields)
			r.Must(r.QueueBind("q", "", r.DurableExchange("x", "headers", fields), false, fields))
			message := amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: fields, MessageId: "id", Body: []byte("match")}
			r.SendMessages("x", "", message)
			r.restart()
			r.Send("x", "", "no headers")
			r.SendMessages("x", "", message)
			r.Must(r.QueueUnbind("q", "", "x", fields))
			r.SendMessages("x", "", message)
			d := r.Expect("q", "match", "match")[0]
			r.Equal([]any{fields, "id"}, []any{d.Headers, d.MessageId})
		},
		"exchange bindings, internal and alternate": func(r *rig) {
			r.DurableExchange("front", "topic", amqp.Table{"alternate-exchange": "amq.fanout"})
			r.Bind(r.DurableQueue("unmatched", nil), "", "amq.fanout")
			for _, name := range []string{"left", "right"} {
				r.Must(r.ExchangeDeclare(name, "fanout", true, false, true, false, nil))
				r.Must(r.ExchangeBind(name, "order.#", "front", false, nil))
				r.Must(r.ExchangeBind("front", "", name, false, nil))
				r.Bind(r.DurableQueue(name, nil), "", name)
			}
			r.restart()
			r.Send("front", "order.paid", "order")
			r.Send("front", "other", "other")
			r.Expect("left", "order")
			r.Expect("right", "order")
			r.Expect("unmatched", "other")
			r.Post("left", "", "m")
			r.Contains(r.CloseReason().Reason, "cannot publish to internal exchange")
		},
		"consistent hash": func(r *rig) {
			r.DurableExchange("x", "x-consistent-hash", nil)
			queues := []string{"c", "a", "gone", "b"}
			for i, q := range queues {
				r.Bind(r.DurableQueue(q, nil), fmt.Sprint(i+1), "x")
			}
			r.Bind("c", "50", "x") // only a queue's first binding counts
			r.Must(r.QueueUnbind("gone", "3", "x", nil))
			spread := func() map[string][]string {
				for _, key := range amqptest.Numbers(1, 100) {
					r.SendMessages("x", key, transient(key))
				}
				homes := map[string][]string{}
				for _, q := range queues {
					homes[q] = amqptest.Bodies(r.Drain(q))
				}
				return homes
			}
			before := spread()
			r.NotEmpty(before["c"])
			r.restart()
			r.Equal(before, spread())
		},
		"recent history is cleared": func(r *rig) {
			r.DurableExchange("x", "x-recent-history", amqp.Table{"x-recent-history-length": 2})
			r.Send("x", "", "old")
			r.Bind(r.DurableQueue("early", nil), "", "x")
			r.restart()
			r.Bind(r.DurableQueue("late", nil), "", "x")
			r.Send("x", "", "1", "2", "3")
			r.Bind(r.DurableQueue("last", nil), "", "x")
			r.Expect("early", "old", "1", "2", "3")
			r.Expect("late", "1", "2", "3")
			r.Expect("last", "2", "3")
		},
		"durable recent history is kept": func(r *rig) {
			r.DurableExchange("x", "x-recent-history", amqp.Table{"x-recent-history-length": 3, "x-recent-history-durable": true})
			r.Send("x", "k", "1", "2", "3", "4")
			r.Bind(r.DurableQueue("early", nil), "", "x")
			r.restart()
			r.Send("x", "k", "5")
			r.restart()
			r.Bind(r.DurableQueue("late", nil), "", "x")
			r.Expect("early", "2", "3", "4", "5")
			d := r.Expect("late", "3", "4", "5")[0]
			r.Equal([]string{"x", "k"}, []string{d.Exchange, d.RoutingKey})
		},
	})
}

func TestQueueFeaturesSurviveRestart(t *testing.T) {
	t.Parallel()
	acrossRestarts(t, map[string]func(*rig){
		"priorities": func(r *rig) {
			send := func(body string, priority uint8) {
				m := amqptest.Persistent(body)
				m.Priority = priority
				r.SendMessages("", "q", m)
			}
			r.DurableQueue("q", amqp.Table{"x-max-priority": 5})
			send("low", 0)
			send("high", 5)
			send("middle", 2)
			send("high too", 9)
			r.restart()
			send("middle too", 2)
			r.Expect("q", "high", "high too", "middle", "middle too", "low")
		},
		"TTLs run while the broker is down": func(r *rig) {
			const ttl = 500 * time.Millisecond
			r.deadLettering(amqp.Table{})
			r.DurableQueue("queue-ttl", amqp.Table{"x-message-ttl": ttl.Milliseconds()})
			short, long := amqptest.Persistent("short"), amqptest.Persistent("long")
			short.Expiration, long.Expiration = fmt.Sprint(ttl.Milliseconds()), "600000"
			r.SendMessages("", "q", short, long)
			r.Send("", "queue-ttl", "m")
			if r.crashes {
				r.broker.Kill()
			} else {
				r.broker.Stop()
			}
			time.Sleep(ttl)
			r.restart()
			r.Empty(r.Drain("queue-ttl"))
			r.Equal("expired", r.Expect("dead", "short")[0].Headers["x-first-death-reason"])
			r.Expect("q", "long")
		},
		"timers start again": func(r *rig) {
			r.deadLettering(amqp.Table{"x-message-ttl": 1000})
			r.DurableQueue("unused", amqp.Table{"x-expires": 1000})
			r.Send("", "q", "m")
			r.restart()
			r.Expect("dead", "m")
			returns := r.NotifyReturn(make(chan amqp.Return, 1))
			r.True(amqptest.Eventually(func() bool { // asking for the queue would renew it
				r.Offer("", "unused", true, transient("m"))
				return len(returns) > 0
			}), "the unused queue expires")
		},
		"length limits": func(r *rig) {
			r.deadLettering(amqp.Table{"x-max-length": 2})
			r.DurableQueue("bytes", amqp.Table{"x-max-length-bytes": 8, "x-overflow": "reject-publish"})
			r.Send("", "q", "1", "2", "3")
			r.SendMessages("", "bytes", amqptest.Persistent("kept"), transient("lost"))
			r.restart()
			r.Send("", "q", "4")
			r.Expect("dead", "1", "2")
			r.Expect("q", "3", "4")
			r.Equal([]bool{true, false}, r.Offer("", "bytes", false, amqptest.Persistent("fits"), amqptest.Persistent("full")))
			r.Expect("bytes", "kept", "fits")
		},
		"a dead letter is in exactly one queue": func(r *rig) {
			bodies := amqptest.Numbers(1, 200)
			r.deadLettering(amqp.Table{})
			r.Send("", "q", bodies...)
			for _, d := range r.Receive(r.Subscribe("q", "", nil), bodies...) {
				r.Must(d.Reject(false))
			}
			r.restart()
			r.ElementsMatch(bodies, amqptest.Bodies(append(r.Drain("dead"), r.Drain("q")...)))
		},
		"delivery counts": func(r *rig) {
			r.deadLettering(amqp.Table{"x-delivery-limit": 2})
			r.Send("", "q", "m")
			for range 2 {
				r.Must(r.Take("q").Reject(true))
			}
			r.letAcksLand()
			r.restart()
			last := r.Take("q")
			r.Equal(int64(2), last.Headers["x-delivery-count"])
			r.Must(last.Reject(true))
			r.Equal("delivery_limit", r.Expect("dead", "m")[0].Headers["x-first-death-reason"])
		},
		"quorum queues keep transient messages": func(r *rig) {
			r.DurableQueue("q", amqp.Table{"x-queue-type": "quorum"})
			r.SendMessages("", "q", transient("1"), amqptest.Persistent("2"))
			r.restart()
			d := r.Expect("q", "1", "2")[0]
			r.Equal([]any{amqp.Transient, false}, []any{d.DeliveryMode, d.Redelivered})
			_, err := r.QueueDeclare("q", true, false, false, false, nil)
			r.ErrorContains(err, "received 'classic' but current is 'quorum'")
		},
		"single active consumer": func(r *rig) {
			r.DurableQueue("q", amqp.Table{"x-single-active-consumer": true})
			r.restart()
			active := r.Subscribe("q", "", nil)
			r.Subscribe("q", "", nil)
			r.Send("", "q", "1", "2", "3")
			r.Receive(active, "1", "2", "3")
		},
		"transactions": func(r *rig) {
			r.Send("", r.DurableQueue("in", nil), "1", "2")
			r.DurableQueue("out", nil)
			tx := r.Sibling()
			r.Must(tx.Tx())
			move := func() {
				d := tx.Take("in")
				tx.Post("", "out", string(d.Body))
				r.Must(d.Ack(false))
			}
			move()
			r.Must(tx.TxCommit())
			move()
			r.Equal(1, tx.Depth("out"))
			r.restart()
			r.Expect("in", "2")
			r.Expect("out", "1")
		},
	})
}
