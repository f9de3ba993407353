package conformance

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func quorum(args amqp.Table) amqp.Table { return merged(args, amqp.Table{"x-queue-type": "quorum"}) }

var quorumCases = scenarios{
	"not durable": refusesFlags(false, false, false, "non-durable"),
	"auto-delete": refusesFlags(true, true, false, "auto-delete"),
	"exclusive":   refusesFlags(true, false, true, "exclusive-owner"),
	"server-named": func(s *stage) {
		_, _ = s.QueueDeclare("", true, false, false, false, quorum(nil))
		s.refused(s.Client, failed("Cannot declare a server-named queue for type rabbit_quorum_queue"))
	},
	"keeps the delivery mode": func(s *stage) {
		s.queue(quorum(nil))
		s.queue(quorum(nil))
		s.SendMessages("", s.q, amqp.Publishing{DeliveryMode: amqp.Transient})
		s.Equal(amqp.Transient, s.Take(s.q).DeliveryMode)
	},
	"default delivery limit": func(s *stage) { s.deliveredTimes(21, quorum(nil)) },
	"delivery limit":         func(s *stage) { s.deliveredTimes(3, quorum(amqp.Table{"x-delivery-limit": 2})) },
	"delivery limit 0":       func(s *stage) { s.deliveredTimes(1, quorum(amqp.Table{"x-delivery-limit": 0})) },
	"no delivery limit": func(s *stage) {
		s.filledQueue(quorum(amqp.Table{"x-delivery-limit": -1}), "m")
		deliveries := s.Subscribe(s.q, "", nil)
		for range 25 {
			s.Must(s.Receive(deliveries, "m")[0].Reject(true))
		}
	},
	"a lost connection counts as a delivery": func(s *stage) {
		dead := s.deadLetterQueue(quorum(amqp.Table{"x-delivery-limit": 1}))
		s.Send("", s.q, "m")
		for range 2 {
			c := s.dial()
			c.Receive(c.Subscribe(s.q, "", nil), "m")
			s.Must(c.Conn.Close())
		}
		deadLetters := s.Expect(dead, "m")
		s.diedOf("delivery_limit", deadLetters)
		s.NotContains(deadLetters[0].Headers, "x-delivery-count")
	},
	"at-least-once dead-lettering": func(s *stage) {
		dead := s.deadLetterQueue(quorum(amqp.Table{
			"x-message-ttl": 10, "x-overflow": "reject-publish", "x-dead-letter-strategy": "at-least-once",
		}))
		s.Send("", s.q, "m")
		s.diedOf("expired", s.Expect(dead, "m"))
	},
	"x-max-priority": func(s *stage) {
		s.tryQueue(quorum(amqp.Table{"x-max-priority": 5}))
		s.acceptedOnlyByStowMQ(oneSetOfRules, failed("invalid arg 'x-max-priority' for $Q of queue type rabbit_quorum_queue"))
	},
	"global prefetch": func(s *stage) {
		s.queue(quorum(nil))
		s.Must(s.Qos(1, 0, true))
		_, _ = s.Consume(s.q, "", false, false, false, false, nil)
		s.acceptedOnlyByStowMQ(oneSetOfRules, reason{code: 540, detail: "$Q does not support global qos"})
	},
	"delete if empty": func(s *stage) {
		s.queue(quorum(nil))
		_, _ = s.QueueDelete(s.q, false, true, false)
		s.acceptedOnlyByStowMQ(oneSetOfRules, reason{
			code: 540, detail: "cannot delete $Q. queue.delete operations with if-empty flag set are not supported by quorum queues",
		})
	},
	"requeue position": func(s *stage) {
		s.filledQueue(quorum(nil), "1", "2", "3")
		first, second := s.Take(s.q), s.Take(s.q)
		s.Must(second.Reject(true))
		s.AwaitDepth(s.q, 2)
		s.Must(first.Reject(true))
		s.Expect(s.q, either(s, oneSetOfRules, amqptest.Numbers(1, 3), []string{"2", "1", "3"})...)
	},
}

func refusesFlags(durable, autoDelete, exclusive bool, property string) func(*stage) {
	return func(s *stage) {
		_, _ = s.QueueDeclare(s.q, durable, autoDelete, exclusive, false, quorum(nil))
		s.refused(s.Client, failed("invalid property '"+property+"' for $Q"))
	}
}
