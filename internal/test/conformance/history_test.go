package conformance

import (
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

const recentHistory = "x-recent-history"

var historyCases = scenarios{
	"routes like fanout": func(s *stage) {
		s.exchange(recentHistory, nil)
		a, b := s.boundQueue("a", "a", s.x), s.boundQueue("b", "b", s.x)
		s.Send(s.x, "other", "m")
		s.Expect(a, "m")
		s.Expect(b, "m")
	},
	"an unroutable message is returned and stored": func(s *stage) {
		s.exchange(recentHistory, nil)
		s.True(s.returned("m"))
		s.Expect(s.boundQueue("q", "", s.x), "m")
	},
	"keeps 20 by default": func(s *stage) {
		s.history(amqptest.Numbers(1, 25)...)
		s.Expect(s.boundQueue("q", "", s.x), amqptest.Numbers(6, 25)...)
	},
	"redeclaring does not change the length": func(s *stage) {
		s.exchange(recentHistory, amqp.Table{"x-recent-history-length": 2})
		s.exchange(recentHistory, amqp.Table{"x-recent-history-length": 5})
		s.Send(s.x, "", "1", "2", "3", "4")
		s.Expect(s.boundQueue("q", "", s.x), "3", "4")
	},
	"replay keeps key and properties": func(s *stage) {
		s.exchange(recentHistory, nil)
		sent := amqp.Publishing{Headers: amqp.Table{"h": "v"}, MessageId: "id", DeliveryMode: 1, Body: []byte("old")}
		s.SendMessages(s.x, "original", sent)
		s.boundQueue("q", "other", s.x)
		s.Send(s.x, "", "live")
		d := s.Expect(s.q, "old", "live")[0]
		s.Equal(sent, republished(&d))
		s.Equal([]any{s.x, "original", false}, []any{d.Exchange, d.RoutingKey, d.Redelivered})
	},
	"replay to a quorum queue": func(s *stage) {
		s.history("1", "2")
		s.queue(quorum(nil))
		s.Bind(s.q, "", s.x)
		s.Receive(s.Subscribe(s.q, "", nil), "1", "2")
	},
	"only a new binding replays": func(s *stage) {
		s.history("1")
		s.Expect(s.boundQueue("q", "a", s.x), "1")
		s.Bind(s.q, "a", s.x)
		s.Expect(s.q)
		s.Bind(s.q, "b", s.x)
		s.Send(s.x, "", "2")
		s.Expect(s.q, "1", "2")
		s.Must(s.QueueUnbind(s.q, "a", s.x, nil))
		s.Bind(s.q, "a", s.x)
		s.Expect(s.q, "1", "2")
	},
	"replay through an exchange": func(s *stage) {
		s.history("1", "2", "3")
		back := s.DurableExchange(s.name("back"), "fanout", nil)
		s.boundQueue("q", "", back)
		s.Must(s.ExchangeBind(back, "", s.x, false, nil))
		s.Expect(s.q, either(s, historyReplay, []string{"1", "2", "3"}, []string{"3", "2", "1"})...)
		s.Expect(s.boundQueue("late", "", back))
	},
	"replay that routes nowhere": func(s *stage) {
		s.history("old")
		back := s.DurableExchange(s.name("back"), "fanout", nil)
		_ = s.ExchangeBind(back, "", s.x, false, nil)
		s.acceptedOnlyByStowMQ(historyReplay, reason{code: 541, detail: "could not find queue/exchange ''"})
		s.Client = s.dial()
		s.boundQueue("q", "", back)
		s.Send(s.x, "", "live")
		s.Expect(s.q, "live")
	},
	"stores what another exchange passes on": func(s *stage) {
		s.exchange(recentHistory, nil)
		front := s.DurableExchange(s.name("front"), "fanout", nil)
		s.Must(s.ExchangeBind(s.x, "", front, false, nil))
		s.Send(front, "", "m")
		s.Equal(front, s.Expect(s.boundQueue("q", "", s.x), "m")[0].Exchange)
	},
	"no-store header": func(s *stage) {
		s.exchange(recentHistory, nil)
		live := s.boundQueue("live", "", s.x)
		for i, value := range []any{true, false, "true", 1} {
			s.SendMessages(s.x, "", withHeaders(strconv.Itoa(i), amqp.Table{"x-recent-history-no-store": value}))
		}
		s.Expect(live, "0", "1", "2", "3")
		s.Expect(s.boundQueue("q", "", s.x), "1", "2", "3")
	},
	"queue limits and expiration leave it alone": func(s *stage) {
		s.exchange(recentHistory, nil)
		dead := s.deadLetterQueue(amqp.Table{"x-max-length": 1})
		s.Bind(s.q, "", s.x)
		s.SendMessages(s.x, "", expiring("1", "1000"), expiring("2", "1000"))
		s.Expect(dead, "1", "2")
		late := s.DurableQueue(s.name("late"), nil)
		deliveries := s.Subscribe(late, "", nil)
		s.Bind(late, "", s.x)
		s.Receive(deliveries, "1", "2")
	},
	"deleting the exchange erases it": func(s *stage) {
		s.history("old")
		s.Must(s.ExchangeDelete(s.x, false, false))
		s.history("new")
		s.Expect(s.boundQueue("q", "", s.x), "new")
	},
	"no gap or duplicate under concurrent publishing": func(s *stage) {
		s.skipRabbitMQ(historyOrdering)
		const publishers, subscribers = 3, 8
		s.history(amqptest.Numbers(1, 20)...)
		stop := make(chan struct{})
		var load errgroup.Group
		for p := range publishers {
			c := s.dial()
			load.Go(func() error { return publishUntil(c, s.x, strconv.Itoa(p), stop) })
		}
		everything := s.boundQueue("all", "", s.x)
		var queues []string
		for i := range subscribers {
			s.await("more is published", func() bool { return s.Depth(everything) > 40*(i+1) })
			queues = append(queues, s.boundQueue(strconv.Itoa(i), "", s.x))
		}
		close(stop)
		s.NoError(load.Wait())

		all := s.bodiesByKey(everything)
		for _, q := range queues {
			total := 0
			// From each publisher, history followed by live messages must be an unbroken tail of all that it sent.
			for key, got := range s.bodiesByKey(q) {
				s.LessOrEqual(len(got), len(all[key]))
				s.Equal(all[key][len(all[key])-len(got):], got, "from publisher %q", key)
				total += len(got)
			}
			s.GreaterOrEqual(total, 20)
		}
	},
}

// history declares the main exchange with the default history length and publishes to it.
func (s *stage) history(bodies ...string) {
	s.t.Helper()
	s.exchange(recentHistory, nil)
	s.Send(s.x, "", bodies...)
}

// publishUntil publishes numbered messages in small bursts until stop is closed, and then closes c.
func publishUntil(c *amqptest.Client, exchange, key string, stop <-chan struct{}) error {
	for n := 0; ; n++ {
		if err := c.Publish(exchange, key, false, false, amqptest.Persistent(strconv.Itoa(n))); err != nil {
			return err
		}
		if n%4 == 0 {
			select {
			case <-stop:
				return c.Close()
			case <-time.After(time.Millisecond):
			}
		}
	}
}

// bodiesByKey consumes all that a queue holds, and groups it by routing key.
func (s *stage) bodiesByKey(queue string) map[string][]string {
	s.t.Helper()
	depth := s.Depth(queue)
	deliveries := s.Subscribe(queue, "", nil)
	bodies := map[string][]string{}
	for range depth {
		d := amqptest.Next(s.t, deliveries)
		bodies[d.RoutingKey] = append(bodies[d.RoutingKey], string(d.Body))
	}
	return bodies
}
