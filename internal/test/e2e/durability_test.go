package e2e

import (
	"bytes"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestDurability(t *testing.T) {
	t.Parallel()
	acrossRestarts(t, map[string]func(*rig){
		"100 confirmed messages": func(r *rig) {
			orders := amqptest.Numbers(1, 100)
			r.Bind(r.DurableQueue("q", nil), "order.*", r.DurableExchange("x", "topic", nil))
			r.Send("x", "order.created", orders...)
			r.restart()
			for _, d := range r.Expect("q", orders...) {
				r.Equal([]any{"x", "order.created", false}, []any{d.Exchange, d.RoutingKey, d.Redelivered})
			}
		},
		"the three layers are independent": durabilityMatrix,
		"exclusive and auto-delete":        temporaryObjects,
		"unacked messages return in place": func(r *rig) {
			r.Send("", r.DurableQueue("q", nil), "1", "2", "3", "4", "5")
			r.Take("q")
			r.Must(r.Take("q").Ack(false))
			r.Take("q")
			r.letAcksLand()
			r.restart()
			// After a crash the broker cannot know how far deliveries had got.
			r.Equal([]bool{true, true, r.crashes, r.crashes}, redelivered(r.Expect("q", "1", "3", "4", "5")))
		},
		"a delivery just before the end is marked": func(r *rig) {
			r.Send("", r.DurableQueue("q", nil), "m")
			r.Receive(r.Subscribe("q", "", nil), "m")
			r.restart()
			r.True(r.Expect("q", "m")[0].Redelivered)
		},
		"settled messages stay gone": func(r *rig) {
			r.Send("", r.DurableQueue("q", nil), "acked", "rejected", "no-ack")
			r.Must(r.Take("q").Ack(false))
			r.Must(r.Take("q").Reject(false))
			r.Expect("q", "no-ack")
			r.letAcksLand()
			r.restart()
			r.Send("", "q", "new") // must not inherit an old ack
			r.restart()
			r.Expect("q", "new")
		},
		"purged messages stay gone": func(r *rig) {
			r.Send("", r.DurableQueue("q", nil), "unacked", "purged", "purged too")
			r.Take("q")
			_, err := r.QueuePurge("q", false)
			r.Must(err)
			r.restart()
			r.Expect("q", "unacked")
		},
		"each -ok is durable at once": func(r *rig) {
			r.DurableQueue("q", nil)
			r.restart()
			r.DurableExchange("x", "fanout", nil)
			r.restart()
			r.Bind("q", "", "x")
			r.restart()
			r.Send("x", "", "bound")
			r.Must(r.QueueUnbind("q", "", "x", nil))
			r.restart()
			r.Send("x", "", "unbound")
			r.Must(r.ExchangeDelete("x", false, false))
			r.restart()
			r.False(r.HasExchange("x"))
			r.Expect("q", "bound")
			_, err := r.QueueDelete("q", false, false, false)
			r.Must(err)
			r.restart()
			r.False(r.HasQueue("q"))
		},
		"a redeclared name inherits nothing": func(r *rig) {
			r.Bind(r.DurableQueue("q", nil), "", r.DurableExchange("x", "fanout", nil))
			r.Send("x", "", "old")
			_, err := r.QueueDelete("q", false, false, false)
			r.Must(err)
			r.Send("", r.DurableQueue("q", amqp.Table{"x-max-length": 5}), "new")
			r.restart()
			r.Send("x", "", "unbound")
			r.Expect(r.DurableQueue("q", amqp.Table{"x-max-length": 5}), "new")
		},
		"a large body in several queues": func(r *rig) {
			body := amqptest.Noise(1, 3<<20)
			queues := []string{"a", "b", "c"}
			for _, q := range queues {
				r.Bind(r.DurableQueue(q, nil), "", "amq.fanout")
			}
			r.Send("amq.fanout", "", string(body), "")
			r.restart()
			for _, q := range queues {
				r.True(bytes.Equal(body, r.Take(q).Body), "body in queue %s", q)
				r.Expect(q, "")
			}
		},
	})
}

// durabilityMatrix tries every mix of durable and transient exchange, queue and message.
func durabilityMatrix(r *rig) {
	type cell struct{ exchange, queue bool }
	cells := []cell{{true, true}, {true, false}, {false, true}, {false, false}}
	name := func(c cell) string { return fmt.Sprintf("%t-%t", c.exchange, c.queue) }
	declare := func(c cell) {
		r.Must(r.ExchangeDeclare(name(c), "direct", c.exchange, false, false, false, nil))
		_, err := r.QueueDeclare(name(c), c.queue, false, false, false, amqp.Table{"x-queue-mode": "lazy"})
		r.Must(err)
	}
	for _, c := range cells {
		declare(c)
		r.Bind(name(c), "k", name(c))
		r.SendMessages(name(c), "k", transient("1"), amqptest.Persistent("2"), transient("3"), amqptest.Persistent("4"))
		r.Equal(4, r.Depth(name(c)))
	}
	r.restart()

	probe := r.Sibling()
	probe.Post("false-true", "k", "m")
	r.Equal("NOT_FOUND - no exchange 'false-true' in vhost '/'", probe.CloseReason().Reason)
	for _, c := range cells {
		r.Equal(c.exchange, r.HasExchange(name(c)), "exchange %s", name(c))
		r.Equal(c.queue, r.HasQueue(name(c)), "queue %s", name(c))
		declare(c)
		r.Send(name(c), "k", "routed")
		var want []string
		if c.queue {
			want = []string{"2", "4"}
		}
		if c.queue && c.exchange {
			want = append(want, "routed")
		}
		r.Expect(name(c), want...)
	}
}

func temporaryObjects(r *rig) {
	declare := func(name string, durable, autoDelete, exclusive bool) {
		_, err := r.QueueDeclare(name, durable, autoDelete, exclusive, false, nil)
		r.Must(err)
		r.Must(r.ExchangeDeclare(name, "fanout", true, true, false, false, nil))
		r.Bind(name, "", name)
		r.Send(name, "", "m")
	}
	declare("exclusive", true, false, true)
	declare("transient", false, false, false)
	declare("consumed", true, true, false)
	declare("unconsumed", true, true, false)
	r.Subscribe("consumed", "", nil)
	r.Must(r.ExchangeDeclare("unbound", "fanout", true, true, false, false, nil))
	r.restart()

	// A clean stop ends the consumer, which deletes its queue. Each auto-delete exchange goes with its only queue.
	for name, kept := range map[string]bool{"exclusive": false, "transient": false, "consumed": r.crashes, "unconsumed": true} {
		r.Equal(kept, r.HasQueue(name), "queue %s", name)
		r.Equal(kept, r.HasExchange(name), "exchange %s", name)
	}
	r.True(r.HasExchange("unbound"))
	r.Subscribe("unconsumed", "t", nil)
	r.Must(r.Cancel("t", false))
	r.True(amqptest.Eventually(func() bool { return !r.HasExchange("unconsumed") }), "still auto-delete")
}
