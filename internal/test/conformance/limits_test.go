package conformance

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var expiryCases = scenarios{
	"the queue's TTL wins when smaller": func(s *stage) {
		dead := s.deadLetterQueue(amqp.Table{"x-message-ttl": 30})
		s.SendMessages("", s.q, expiring("m", "600000"))
		s.diedOf("expired", s.Expect(dead, "m"))
		s.Expect(s.q)
	},
	"the message's TTL wins when smaller": func(s *stage) {
		dead := s.deadLetterQueue(amqp.Table{"x-message-ttl": 600000})
		start := time.Now()
		s.SendMessages("", s.q, expiring("short", "300"), amqptest.Persistent("long"))
		s.diedOf("expired", s.Expect(dead, "short"))
		s.Greater(time.Since(start), 290*time.Millisecond)
		s.Expect(s.q, "long")
	},
	"without a dead-letter exchange": func(s *stage) {
		s.filledQueue(amqp.Table{"x-message-ttl": 30}, "1", "2")
		s.Expect(s.q)
	},
	"only the head expires": func(s *stage) {
		dead := s.deadLetterQueue(nil)
		s.SendMessages("", s.q, expiring("long", "600000"), expiring("short", "30"))
		s.outwait("100")
		s.Equal(2, s.Depth(s.q))
		s.Equal([]string{"long"}, amqptest.Bodies(s.Drain(s.q)))
		s.Expect(dead, "short")
	},
	"an unacked message expires only once requeued": func(s *stage) {
		dead := s.deadLetterQueue(nil)
		deliveries := s.Subscribe(s.q, "t", nil)
		s.SendMessages("", s.q, expiring("m", "1000"))
		d := s.Receive(deliveries, "m")[0]
		s.outwait("1100")
		s.Zero(s.Depth(dead))
		s.Must(d.Reject(true))
		s.diedOf("expired", s.Expect(dead, "m"))
	},
	"TTL 0 needs a ready consumer": func(s *stage) {
		dead := s.deadLetterQueue(amqp.Table{"x-message-ttl": 0})
		s.Send("", s.q, "nobody")
		s.Expect(dead, "nobody")
		s.Must(s.Qos(1, 0, false))
		deliveries := s.Subscribe(s.q, "", nil)
		s.Send("", s.q, "ready", "busy")
		s.Receive(deliveries, "ready")
		s.Expect(dead, "busy")
	},
	"the clock restarts at each hop": func(s *stage) {
		dead := s.deadLetterQueue(amqp.Table{"x-message-ttl": 300})
		first := s.DurableQueue(s.name("first"), deadLettersTo(s.q, amqp.Table{"x-message-ttl": 300}))
		start := time.Now()
		s.Send("", first, "m")
		s.Expect(dead, "m")
		s.Greater(time.Since(start), 590*time.Millisecond)
	},
}

// outwait returns once the broker's own clock has expired a new message with the given expiration.
func (s *stage) outwait(expiration string) {
	s.t.Helper()
	timer := s.DurableQueue(s.name("timer"), nil)
	s.SendMessages("", timer, expiring("tick", expiration))
	s.AwaitDepth(timer, 0)
}

var overflowCases = scenarios{
	"default":            overflows(nil, 5, []string{"4", "5"}, []string{"1", "2", "3"}),
	"drop-head":          overflows(amqp.Table{"x-overflow": "drop-head"}, 5, []string{"4", "5"}, []string{"1", "2", "3"}),
	"reject-publish":     overflows(amqp.Table{"x-overflow": "reject-publish"}, 2, []string{"1", "2"}, nil),
	"reject-publish-dlx": overflows(amqp.Table{"x-overflow": "reject-publish-dlx"}, 2, []string{"1", "2"}, []string{"3", "4", "5"}),
	"length 0": func(s *stage) {
		dead := s.deadLetterQueue(amqp.Table{"x-max-length": 0})
		s.Send("", s.q, "m")
		s.Expect(dead, "m")
	},
	"bytes count bodies only": func(s *stage) {
		s.queue(amqp.Table{"x-max-length-bytes": 8})
		padding := amqp.Table{"padding": "far more than eight bytes"}
		s.SendMessages("", s.q, withHeaders("aaaa", padding), withHeaders("bbbb", padding), withHeaders("cccc", padding))
		s.Expect(s.q, "bbbb", "cccc")
	},
	"unacked messages do not count": func(s *stage) {
		s.filledQueue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}, "1")
		s.Take(s.q)
		s.Send("", s.q, "2")
		s.Expect(s.q, "2")
	},
	"a requeue over the limit drops the head": func(s *stage) {
		dead := s.deadLetterQueue(amqp.Table{"x-max-length": 2})
		s.Send("", s.q, "1")
		held := s.Take(s.q)
		s.Send("", s.q, "2", "3")
		s.Must(held.Reject(true))
		s.diedOf("maxlen", s.Expect(dead, "1"))
		s.Expect(s.q, "2", "3")
	},
}

// overflows publishes 1 to 5, in one burst, into a queue that holds two. The first acked publishes must be acked.
func overflows(args amqp.Table, acked int, kept, deadLettered []string) func(*stage) {
	return func(s *stage) {
		dead := s.deadLetterQueue(merged(args, amqp.Table{"x-max-length": 2}))
		returns := s.NotifyReturn(make(chan amqp.Return, 5))
		var messages []amqp.Publishing
		var want []bool
		for i, body := range amqptest.Numbers(1, 5) {
			messages, want = append(messages, amqptest.Persistent(body)), append(want, i < acked)
		}
		s.Equal(want, s.Offer("", s.q, true, messages...))
		s.Empty(returns)
		s.Expect(s.q, kept...)
		s.diedOf("maxlen", s.Expect(dead, deadLettered...))
	}
}
