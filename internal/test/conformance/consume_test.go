package conformance

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var consumeCases = scenarios{
	"gets and deliveries share a channel's tags": func(s *stage) {
		s.filledQueue(nil, "1", "2", "3")
		got := s.Take(s.q)
		s.Equal([]any{uint64(1), uint32(2), "", s.q, false},
			[]any{got.DeliveryTag, got.MessageCount, got.Exchange, got.RoutingKey, got.Redelivered})
		d := s.Receive(s.Subscribe(s.q, "t", nil), "2", "3")[1]
		s.Equal([]any{uint64(3), "t", "", s.q, false},
			[]any{d.DeliveryTag, d.ConsumerTag, d.Exchange, d.RoutingKey, d.Redelivered})
	},
	"nack requeues in place": requeuesInPlace(func(c *amqptest.Client) {
		c.Must(c.Nack(3, false, true))
		c.Must(c.Reject(1, true))
	}),
	"multiple nack requeues in place":   requeuesInPlace(func(c *amqptest.Client) { c.Must(c.Nack(3, true, true)) }),
	"nack of all requeues in place":     requeuesInPlace(func(c *amqptest.Client) { c.Must(c.Nack(0, true, true)) }),
	"recover requeues in place":         requeuesInPlace(func(c *amqptest.Client) { c.Must(c.Recover(true)) }), //nolint:staticcheck // Deprecated methods need checking too.
	"channel close requeues in place":   requeuesInPlace(func(c *amqptest.Client) { c.Must(c.Close()) }),
	"channel error requeues in place":   requeuesInPlace(func(c *amqptest.Client) { c.Must(c.Ack(99, false)) }),
	"connection loss requeues in place": requeuesInPlace(func(c *amqptest.Client) { c.Must(c.Conn.Close()) }),
	"multiple ack settles up to its tag, across queues": func(s *stage) {
		s.filledQueue(nil, "1", "3")
		other := s.DurableQueue(s.name("other"), nil)
		s.Send("", other, "2", "4")
		c := s.Sibling()
		for _, q := range []string{s.q, other, s.q, other} {
			c.Take(q)
		}
		s.Must(c.Ack(3, true))
		s.Must(c.Close())
		s.Expect(other, "4")
		s.Expect(s.q)
	},
	"ack of tag 0 with multiple settles everything": func(s *stage) {
		s.filledQueue(nil, "1", "2")
		c := s.Sibling()
		c.Receive(c.Subscribe(s.q, "", nil), "1", "2")
		s.Must(c.Ack(0, true))
		s.Must(c.Close())
		s.Send("", s.q, "3")
		s.Expect(s.q, "3")
	},
	"cancel leaves deliveries unacked": func(s *stage) {
		s.filledQueue(nil, "1", "2")
		c := s.Sibling()
		first := c.Receive(c.Subscribe(s.q, "t", nil), "1", "2")[0]
		s.Must(c.Cancel("t", false))
		s.Equal(amqp.Queue{Name: s.q}, c.Inspect(s.q))
		s.Must(first.Ack(false))
		s.Must(c.Close())
		s.Expect(s.q, "2")
	},
	"a requeued message goes to a waiting consumer": func(s *stage) {
		s.filledQueue(nil, "m")
		held := s.Take(s.q)
		deliveries := s.dial().Subscribe(s.q, "", nil)
		s.Must(held.Reject(true))
		s.True(s.Receive(deliveries, "m")[0].Redelivered)
	},
	"round robin, ignoring no-local": func(s *stage) {
		s.queue(nil)
		first := s.Subscribe(s.q, "", nil)
		second, err := s.Consume(s.q, "", false, false, true, false, nil)
		s.Must(err)
		s.Send("", s.q, amqptest.Numbers(1, 6)...)
		s.Receive(first, "1", "3", "5")
		s.Receive(second, "2", "4", "6")
	},
	"consumer priority": func(s *stage) {
		s.queue(nil)
		s.Must(s.Qos(2, 0, false))
		low := s.Subscribe(s.q, "", amqp.Table{"x-priority": -1})
		high := s.Subscribe(s.q, "", amqp.Table{"x-priority": 10})
		normal := s.Subscribe(s.q, "", nil)
		s.Send("", s.q, amqptest.Numbers(1, 5)...)
		s.Receive(high, "1", "2")
		s.Receive(normal, "3", "4")
		s.Receive(low, "5")
	},
	"single active consumer": func(s *stage) {
		s.queue(amqp.Table{"x-single-active-consumer": true})
		s.Must(s.Qos(2, 0, false))
		active := s.Subscribe(s.q, "active", nil)
		s.Subscribe(s.q, "low", amqp.Table{"x-priority": 1})
		high := s.Subscribe(s.q, "high", amqp.Table{"x-priority": 5})
		s.Send("", s.q, "1", "2", "3", "4")
		s.Receive(active, "1", "2")
		s.Equal(amqp.Queue{Name: s.q, Messages: 2, Consumers: 3}, s.Inspect(s.q))
		s.Equal("3", string(s.Take(s.q).Body))
		s.Must(s.Cancel("active", false))
		s.Receive(high, "4")
	},
	"single active consumer hands over on disconnect": func(s *stage) {
		s.filledQueue(amqp.Table{"x-single-active-consumer": true}, "1", "2")
		first := s.dial()
		first.Receive(first.Subscribe(s.q, "", nil), "1", "2")
		standby := s.Subscribe(s.q, "", nil)
		s.Must(first.Conn.Close())
		s.Receive(standby, "1", "2")
	},
	"message priority": func(s *stage) {
		s.queue(amqp.Table{"x-max-priority": 5})
		for i, priority := range []uint8{0, 1, 5, 9, 3, 5, 0} {
			s.SendMessages("", s.q, amqp.Publishing{Priority: priority, Body: fmt.Appendf(nil, "%d:%d", i, priority)})
		}
		s.Must(s.Take(s.q).Reject(true))
		s.Expect(s.q, "2:5", "3:9", "5:5", "4:3", "1:1", "0:0", "6:0")
	},
	"priority is ignored without the argument": func(s *stage) {
		s.filledQueue(nil, "low")
		s.SendMessages("", s.q, amqp.Publishing{Priority: 9, Body: []byte("high")})
		s.Expect(s.q, "low", "high")
	},
	"timeout from the queue":    func(s *stage) { s.timesOut(amqp.Table{"x-consumer-timeout": 1000}, nil) },
	"timeout from the consumer": func(s *stage) { s.timesOut(nil, amqp.Table{"x-consumer-timeout": 1000}) },
	"an acked delivery does not time out": func(s *stage) {
		s.filledQueue(amqp.Table{"x-consumer-timeout": lease.Milliseconds()}, "m")
		s.Must(s.Receive(s.Subscribe(s.q, "", nil), "m")[0].Ack(false))
		time.Sleep(lease * 3 / 2)
		s.Equal(1, s.Inspect(s.q).Consumers)
	},
	"close under load loses nothing": func(s *stage) {
		const total = 2000
		s.filledQueue(nil, amqptest.Numbers(1, total)...)
		for range 5 {
			c := s.dial()
			c.Receive(c.Subscribe(s.q, "", nil), "1")
			s.Must(c.Conn.Close())
			s.AwaitDepth(s.q, total)
		}
		s.Receive(s.Subscribe(s.q, "", nil), amqptest.Numbers(1, total)...)
	},
}

// requeuesInPlace has a client take messages 1 to 3 of 4, ack the second, and give the others back.
func requeuesInPlace(giveBack func(*amqptest.Client)) func(*stage) {
	return func(s *stage) {
		s.filledQueue(nil, "1", "2", "3", "4")
		c := s.dial()
		for range 3 {
			c.Take(s.q)
		}
		s.Must(c.Ack(2, false))
		giveBack(c)
		for i, d := range s.Expect(s.q, "1", "3", "4") {
			s.Equal(i < 2, d.Redelivered)
			s.Empty(d.Headers)
		}
	}
}

func (s *stage) timesOut(queueArgs, consumerArgs amqp.Table) {
	s.t.Helper()
	s.skipRabbitMQ(promptTimeout)
	s.filledQueue(queueArgs, "m")
	c, start := s.dial(), time.Now()
	c.Receive(c.Subscribe(s.q, "", consumerArgs), "m")
	s.refused(c, failed("delivery acknowledgement on channel 1 timed out. Timeout value used: 1000 ms. "+
		"This timeout value can be configured, see consumers doc guide to learn more"))
	s.Greater(time.Since(start), 900*time.Millisecond)
	s.True(s.Expect(s.q, "m")[0].Redelivered)
}

// arrive expects exactly n more deliveries to one or two consumers. A cluster
// sets messages aside under a global prefetch, so the queue's depth would not tell.
func (s *stage) arrive(n int, first, second <-chan amqp.Delivery) {
	s.t.Helper()
	got := 0
	take := func(wait time.Duration) bool {
		select {
		case <-first:
		case <-second:
		case <-time.After(wait):
			return false
		}
		got++
		return true
	}
	s.await("the deliveries have arrived", func() bool { return take(time.Millisecond) && got == n })
	s.Depth(s.q)
	s.False(take(100*time.Millisecond), "more than %d deliveries arrived", n)
}

// Most of these cases read how many of ten messages were handed out from how many the queue has left.
var prefetchCases = scenarios{
	"each consumer has its own, fixed when it starts": func(s *stage) {
		s.backlog()
		s.Must(s.Qos(2, 0, false))
		first := s.Subscribe(s.q, "", nil)
		s.handedOut(2)
		s.Must(s.Qos(3, 0, false))
		s.Subscribe(s.q, "", nil)
		s.handedOut(5)
		s.Must(s.Receive(first, "1")[0].Ack(false))
		s.Must(s.Receive(first, "2", "6")[0].Reject(false))
		s.handedOut(7)
	},
	"global is shared and can be raised": func(s *stage) {
		s.backlog()
		s.Must(s.Qos(3, 0, true))
		first, second := s.Subscribe(s.q, "", nil), s.Subscribe(s.q, "", nil)
		s.arrive(3, first, second)
		s.Must(s.Qos(5, 0, true))
		s.arrive(2, first, second)
		s.Must(s.Ack(1, false))
		s.arrive(1, first, second)
	},
	"global spans queues": func(s *stage) {
		s.backlog()
		other := s.DurableQueue(s.name("other"), nil)
		s.Send("", other, "a", "b")
		s.Must(s.Qos(3, 0, true))
		held := s.Receive(s.Subscribe(other, "", nil), "a", "b")
		deliveries := s.Subscribe(s.q, "", nil)
		s.arrive(1, deliveries, nil)
		s.Must(held[1].Ack(true))
		s.arrive(2, deliveries, nil)
	},
	"per consumer then global: both hold": func(s *stage) {
		s.backlog()
		s.Must(s.Qos(2, 0, false))
		s.Must(s.Qos(3, 0, true))
		first := s.Subscribe(s.q, "", nil)
		s.arrive(2, first, nil)
		s.arrive(1, first, s.Subscribe(s.q, "", nil))
	},
	"global then per consumer: global is gone": func(s *stage) {
		s.backlog()
		s.Must(s.Qos(3, 0, true))
		s.Must(s.Qos(2, 0, false))
		s.Subscribe(s.q, "", nil)
		s.Subscribe(s.q, "", nil)
		s.handedOut(4)
	},
	"gets and no-ack consumers ignore it": func(s *stage) {
		s.backlog()
		s.Must(s.Qos(1, 0, false))
		s.Must(s.Qos(1, 0, true))
		s.Take(s.q)
		s.Take(s.q)
		deliveries, err := s.Consume(s.q, "", true, false, false, false, nil)
		s.Must(err)
		s.Receive(deliveries, amqptest.Numbers(3, backlogSize)...)
	},
	"a no-ack consumer beside a full global prefetch": func(s *stage) {
		s.backlog()
		s.Must(s.Qos(1, 0, true))
		s.Receive(s.Subscribe(s.q, "", nil), "1")
		deliveries, err := s.Consume(s.q, "", true, false, false, false, nil)
		s.Must(err)
		if s.stowMQ(autoAckPrefetch) {
			s.Receive(deliveries, amqptest.Numbers(2, backlogSize)...)
			return
		}
		select {
		case <-deliveries:
			s.Fail("the no-ack consumer did not wait")
		case <-time.After(200 * time.Millisecond):
		}
	},
}

const backlogSize = 10

func (s *stage) backlog() {
	s.t.Helper()
	s.filledQueue(nil, amqptest.Numbers(1, backlogSize)...)
}

func (s *stage) handedOut(n int) {
	s.t.Helper()
	s.AwaitDepth(s.q, backlogSize-n)
	s.Equal(backlogSize-n, s.Depth(s.q), "deliveries went on")
}
