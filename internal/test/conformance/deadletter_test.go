package conformance

import (
	"fmt"
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var deadLetterCases = scenarios{
	"exact headers": func(s *stage) {
		dead := s.deadLetterQueue(nil)
		s.exchange("direct", nil)
		s.Bind(s.q, "k", s.x)
		m := withHeaders("m", amqp.Table{"own": "kept", "CC": []any{"cc"}, "BCC": []any{"bcc"}})
		m.Expiration, m.MessageId = "600000", "id"
		s.SendMessages(s.x, "k", m)
		s.Must(s.Take(s.q).Reject(true))
		s.Must(s.Take(s.q).Reject(false))

		d := s.Expect(dead, "m")[0]
		s.Equal([]any{s.name("dlx"), "k", false, "", "id", amqp.Persistent},
			[]any{d.Exchange, d.RoutingKey, d.Redelivered, d.Expiration, d.MessageId, d.DeliveryMode})
		when, ok := s.deaths(&d)[0]["time"].(time.Time)
		s.True(ok)
		s.WithinDuration(time.Now(), when, 5*time.Minute)
		s.Equal(amqp.Table{
			"own": "kept", "CC": []any{"cc"},
			"x-death": []any{amqp.Table{
				"original-expiration": "600000", "count": int64(1), "reason": "rejected", "queue": s.q, "time": when,
				"exchange": s.x, "routing-keys": []any{"k", "cc"},
			}},
			"x-first-death-exchange": s.x, "x-first-death-queue": s.q, "x-first-death-reason": "rejected",
			"x-last-death-exchange": s.x, "x-last-death-queue": s.q, "x-last-death-reason": "rejected",
		}, d.Headers)
	},
	"a new routing key replaces CC and BCC": func(s *stage) {
		dead, cc, bcc := s.DurableQueue(s.name("dead"), nil), s.DurableQueue(s.name("cc"), nil), s.DurableQueue(s.name("bcc"), nil)
		s.queue(deadLettersTo(dead, nil))
		s.SendMessages("", s.q, withHeaders("m", amqp.Table{"CC": []any{cc}, "BCC": []any{bcc}}))
		s.Must(s.Take(s.q).Nack(false, false))
		d := s.Expect(dead, "m")[0]
		s.Equal(dead, d.RoutingKey)
		s.NotContains(d.Headers, "BCC")
		s.NotContains(s.deaths(&d)[0], "original-expiration")
		s.Expect(cc, "m")
		s.Expect(bcc, "m")
	},
	"a multiple nack keeps order": func(s *stage) {
		dead := s.deadLetterQueue(nil)
		bodies := amqptest.Numbers(1, 50)
		s.Send("", s.q, bodies...)
		s.Receive(s.Subscribe(s.q, "", nil), bodies...)
		s.Must(s.Nack(50, true, false))
		s.diedOf("rejected", s.Expect(dead, bodies...))
	},
	"three deaths, newest first": func(s *stage) {
		dead := s.deadLetterQueue(amqp.Table{"x-max-length": 0})
		second := s.DurableQueue(s.name("second"), deadLettersTo(s.q, amqp.Table{"x-message-ttl": 1}))
		first := s.DurableQueue(s.name("first"), deadLettersTo(second, nil))
		s.SendMessages("", first, withHeaders("m", amqptest.EveryFieldType()))
		s.Must(s.Take(first).Reject(false))
		d := s.Expect(dead, "m")[0]
		s.Equal([]string{s.q + " maxlen 1", second + " expired 1", first + " rejected 1"}, s.deathSummary(&d))
		for name, value := range merged(amqptest.EveryFieldType(), amqp.Table{
			"x-first-death-queue": first, "x-first-death-reason": "rejected",
			"x-last-death-queue": s.q, "x-last-death-reason": "maxlen",
		}) {
			s.Equal(value, d.Headers[name], name)
		}
	},
	"a retry loop raises both counts": func(s *stage) {
		wait := s.DurableQueue(s.name("wait"), deadLettersTo(s.q, amqp.Table{"x-message-ttl": 10}))
		s.filledQueue(deadLettersTo(wait, nil), "m")
		d := s.Take(s.q)
		for lap := 1; lap <= 3; lap++ {
			s.Must(d.Reject(false))
			d = s.Take(s.q)
			s.Equal([]string{fmt.Sprint(wait, " expired ", lap), fmt.Sprint(s.q, " rejected ", lap)}, s.deathSummary(&d))
		}
	},
	"a cycle of expiries is dropped": func(s *stage) {
		tap := s.deadLetterQueue(amqp.Table{"x-message-ttl": 10})
		s.Bind(s.q, "", s.name("dlx"))
		s.Send("", s.q, "m")
		s.AwaitDepth(tap, 1)
		s.outwait("200")
		s.Expect(s.q)
		s.Expect(tap, "m")
	},
	"a missing exchange drops the message": func(s *stage) {
		s.filledQueue(amqp.Table{"x-dead-letter-exchange": s.x}, "dropped", "next")
		c := s.Sibling()
		s.Must(c.Take(s.q).Reject(false))
		s.Must(c.Close())
		s.Expect(s.q, "next")
	},
	"purge and delete do not dead-letter": func(s *stage) {
		dead := s.deadLetterQueue(nil)
		s.Send("", s.q, "purged")
		_, err := s.QueuePurge(s.q, false)
		s.Must(err)
		s.Send("", s.q, "rejected", "deleted")
		s.Must(s.Take(s.q).Reject(false))
		s.AwaitDepth(dead, 1)
		_, err = s.QueueDelete(s.q, false, false, false)
		s.Must(err)
		s.Expect(dead, "rejected")
	},
	"a republished x-death": func(s *stage) {
		dead := s.deadLetterQueue(nil)
		m := amqptest.Persistent("m")
		for lap := 1; lap <= 3; lap++ {
			s.SendMessages("", s.q, m)
			s.Must(s.Take(s.q).Reject(false))
			d := s.Expect(dead, "m")[0]
			s.Equal([]string{fmt.Sprint(s.q, " rejected ", either(s, deathCounts, lap, 1))}, s.deathSummary(&d))
			m = republished(&d)
		}
	},
	"a malformed x-death": func(s *stage) {
		dead := s.deadLetterQueue(nil)
		for _, header := range []any{"text", []any{int32(1)}, []any{amqp.Table{"queue": int32(1), "count": "many"}}} {
			s.SendMessages("", s.q, withHeaders("m", amqp.Table{"x-death": header}))
			s.Must(s.Take(s.q).Reject(false))
			entries, ok := s.Expect(dead, "m")[0].Headers["x-death"].([]any)
			s.True(ok)
			s.Subset(entries[0], amqp.Table{"queue": s.q, "count": int64(1)})
		}
	},
	"delivery limit on a classic queue": func(s *stage) {
		s.skipRabbitMQ(limitOnAnyQueue)
		s.deliveredTimes(3, amqp.Table{"x-delivery-limit": 2})
	},
}

func merged(tables ...amqp.Table) amqp.Table {
	all := amqp.Table{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

// deadLettersTo adds the arguments that dead-letter straight into a queue.
func deadLettersTo(queue string, args amqp.Table) amqp.Table {
	return merged(args, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue})
}

// deadLetterQueue declares the main queue with a fanout dead-letter exchange, and returns the queue behind that.
func (s *stage) deadLetterQueue(args amqp.Table) string {
	s.t.Helper()
	dlx := s.DurableExchange(s.name("dlx"), "fanout", nil)
	dead := s.boundQueue("dead", "", dlx)
	s.queue(merged(args, amqp.Table{"x-dead-letter-exchange": dlx}))
	return dead
}

func (s *stage) deaths(d *amqp.Delivery) []amqp.Table {
	s.t.Helper()
	entries, ok := d.Headers["x-death"].([]any)
	s.True(ok, "no x-death in %v", d.Headers)
	deaths := make([]amqp.Table, len(entries))
	for i, entry := range entries {
		deaths[i], ok = entry.(amqp.Table)
		s.True(ok, "x-death holds a %T", entry)
	}
	return deaths
}

// deathSummary gives each x-death entry as "queue reason count".
func (s *stage) deathSummary(d *amqp.Delivery) []string {
	s.t.Helper()
	var summary []string
	for _, death := range s.deaths(d) {
		summary = append(summary, fmt.Sprintf("%s %s %d", death["queue"], death["reason"], death["count"]))
	}
	return summary
}

// diedOf checks that each message died once, in the main queue.
func (s *stage) diedOf(cause string, deliveries []amqp.Delivery) {
	s.t.Helper()
	for i := range deliveries {
		s.Equal([]string{s.q + " " + cause + " 1"}, s.deathSummary(&deliveries[i]))
	}
}

// deliveredTimes requeues a message until its delivery limit dead-letters it, which must take n deliveries.
func (s *stage) deliveredTimes(n int64, args amqp.Table) {
	s.t.Helper()
	dead := s.deadLetterQueue(args)
	s.Send("", s.q, "m")
	deliveries := s.Subscribe(s.q, "", nil)
	for earlier := range n {
		d := s.Receive(deliveries, "m")[0]
		if earlier == 0 {
			s.NotContains(d.Headers, "x-delivery-count")
		} else {
			s.Equal(earlier, d.Headers["x-delivery-count"])
		}
		s.Must(d.Nack(false, true))
	}
	s.diedOf("delivery_limit", s.Expect(dead, "m"))
}
