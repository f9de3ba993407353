package conformance

import (
	"slices"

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
		s.acceptedOnlyByStowMQ(quorumMaxPriority, failed("invalid arg 'x-max-priority' for $Q of queue type rabbit_quorum_queue"))
	},
	"global prefetch": func(s *stage) {
		s.queue(quorum(nil))
		s.Must(s.Qos(1, 0, true))
		_, _ = s.Consume(s.q, "", false, false, false, false, nil)
		s.acceptedOnlyByStowMQ(quorumGlobalQos, reason{code: 540, detail: "$Q does not support global qos"})
	},
	"delete if empty": func(s *stage) {
		s.queue(quorum(nil))
		_, _ = s.QueueDelete(s.q, false, true, false)
		s.acceptedOnlyByStowMQ(quorumDeleteIf, reason{
			code: 540, detail: "cannot delete $Q. queue.delete operations with if-empty flag set are not supported by quorum queues",
		})
	},
	"requeue position": func(s *stage) {
		s.filledQueue(quorum(nil), "1", "2", "3")
		first, second := s.Take(s.q), s.Take(s.q)
		s.Must(second.Reject(true))
		s.AwaitDepth(s.q, 2)
		s.Must(first.Reject(true))
		s.Expect(s.q, either(s, requeuePosition, amqptest.Numbers(1, 3), []string{"2", "1", "3"})...)
	},
	"requeue with no delivery limit": func(s *stage) {
		s.filledQueue(quorum(amqp.Table{"x-delivery-limit": -1}), "1", "2", "3")
		s.Must(s.Take(s.q).Reject(true))
		s.AwaitDepth(s.q, 3)
		s.Expect(s.q, either(s, requeueUnlimited, amqptest.Numbers(1, 3), []string{"2", "3", "1"})...)
	},
	"reject-publish": func(s *stage) {
		s.queue(quorum(amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"}))
		s.Equal([]bool{true, true, !s.stowMQ(exactOverflow), false}, s.offerOneByOne("1", "2", "3", "4"))
	},
	"reject-publish-dlx": func(s *stage) {
		s.queue(quorum(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"}))
		s.Equal([]bool{true, !s.stowMQ(quorumRejectToDLX)}, s.offerOneByOne("1", "2"))
		s.Expect(s.q, either(s, quorumRejectToDLX, "1", "2"))
	},
	"exclusive consumer": func(s *stage) {
		s.queue(quorum(nil))
		_, err := s.Consume(s.q, "", false, true, false, false, nil)
		s.Must(err)
		_, err = s.dial().Consume(s.q, "", false, false, false, false, nil)
		s.Equal(s.stowMQ(quorumExclusive), err != nil, "the second consumer got %v", err)
	},
	"x-queue-mode": func(s *stage) {
		s.tryQueue(quorum(amqp.Table{"x-queue-mode": "lazy"}))
		s.acceptedOnlyByStowMQ(quorumClassicArguments, failed("invalid arg 'x-queue-mode' for $Q of queue type rabbit_quorum_queue"))
	},
	"no prefetch limit": func(s *stage) {
		s.filledQueue(quorum(nil), amqptest.Numbers(1, 2001)...)
		s.Receive(s.Subscribe(s.q, "", nil), amqptest.Numbers(1, 2000)...)
		s.AwaitDepth(s.q, either(s, quorumPrefetchCap, 0, 1))
	},
	"a priority above 4 goes ahead": func(s *stage) {
		s.filledQueue(quorum(nil), amqptest.Numbers(1, 50)...)
		s.sendAt(4, "four")
		s.sendAt(5, "five")
		s.sendAt(9, "nine")
		s.Expect(s.q, slices.Concat([]string{"five", "nine"}, amqptest.Numbers(1, 50), []string{"four"})...)
	},
	"an older normal message has every third turn": func(s *stage) {
		s.filledQueue(quorum(nil), "a", "b")
		s.sendAt(9, amqptest.Numbers(1, 10)...)
		s.sendAt(0, "c")
		s.Receive(s.Subscribe(s.q, "", nil), "1", "2", "a", "3", "4", "b", "5", "6", "7", "8", "9", "10", "c")
	},
	"a requeued normal message stays ahead": func(s *stage) {
		s.filledQueue(quorum(nil), "a", "b")
		held := s.Take(s.q)
		s.sendAt(9, "1", "2")
		s.Must(held.Reject(true))
		s.AwaitDepth(s.q, 4)
		s.Expect(s.q, "a", "1", "b", "2")
	},
	"drop-head goes by priority": func(s *stage) {
		s.filledQueue(quorum(amqp.Table{"x-max-length": 2}), "a")
		s.sendAt(9, "1", "2")
		s.Expect(s.q, "2", "a")
	},
	"an idle single active consumer gives way at once": func(s *stage) {
		s.queue(quorum(singleActive))
		low := s.Subscribe(s.q, "low", nil)
		high := s.Subscribe(s.q, "high", amqp.Table{"x-priority": 5})
		s.Subscribe(s.q, "equal", amqp.Table{"x-priority": 5})
		s.Send("", s.q, "1", "2")
		s.Must(s.Receive(high, "1", "2")[1].Ack(true))
		s.Must(s.Cancel("equal", false))
		s.Must(s.Cancel("high", false))
		s.Send("", s.q, "3")
		s.Receive(low, "3")
	},
	"a busy single active consumer gives way when it has answered": func(s *stage) {
		s.filledQueue(quorum(singleActive), "1", "2")
		held := s.Receive(s.Subscribe(s.q, "low", nil), "1", "2")
		high := s.Subscribe(s.q, "high", amqp.Table{"x-priority": 5})
		s.Send("", s.q, "3")
		s.Must(held[0].Ack(false))
		s.Equal(1, s.Depth(s.q), "neither consumer may have it yet")
		s.Must(held[1].Reject(true))
		s.Receive(high, "2", "3")
	},
}

var singleActive = amqp.Table{"x-single-active-consumer": true}

func (s *stage) sendAt(priority uint8, bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		s.SendMessages("", s.q, amqp.Publishing{Priority: priority, Body: []byte(body)})
	}
}

// offerOneByOne tells of each publish whether it was confirmed.
func (s *stage) offerOneByOne(bodies ...string) (acks []bool) {
	s.t.Helper()
	for _, body := range bodies {
		acks = append(acks, s.Offer("", s.q, false, amqptest.Persistent(body))...)
	}
	return acks
}

func refusesFlags(durable, autoDelete, exclusive bool, property string) func(*stage) {
	return func(s *stage) {
		_, _ = s.QueueDeclare(s.q, durable, autoDelete, exclusive, false, quorum(nil))
		s.refused(s.Client, failed("invalid property '"+property+"' for $Q"))
	}
}
