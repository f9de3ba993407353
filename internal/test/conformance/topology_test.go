package conformance

import (
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var topologyCases = scenarios{
	"built-in exchanges": func(s *stage) {
		for name, kind := range map[string]string{
			"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
		} {
			s.DurableExchange(name, kind, nil)
		}
		s.Must(s.ExchangeDeclare("amq.rabbitmq.trace", "topic", true, false, true, false, nil))
		s.True(s.HasExchange("amq.rabbitmq.log"))
	},
	"server-named queue": func(s *stage) {
		q, err := s.QueueDeclare("", false, false, true, false, nil)
		s.Must(err)
		s.Regexp(`^amq\.gen-[\w-]{22}$`, q.Name)
		s.Send("", q.Name, "m")
		s.Expect(q.Name, "m")
	},
	"removing what is missing is no error": func(s *stage) {
		count, err := s.QueueDelete(s.q, false, false, false)
		s.Must(err)
		s.Zero(count)
		s.Must(s.ExchangeDelete(s.x, false, false))
		s.Must(s.QueueUnbind(s.q, "k", s.x, nil))
		s.Must(s.ExchangeUnbind(s.x, "k", s.name("other"), false, nil))
		s.queue(nil)
		s.Must(s.QueueUnbind(s.q, "k", "amq.direct", nil))
		s.Must(s.Cancel("unknown", false))
		s.Must(s.Ack(0, true))
		s.Must(s.Flow(true))
	},
	"equivalent redeclarations": func(s *stage) {
		s.filledQueue(amqp.Table{"x-max-length": int32(9), "x-unknown": 1}, "m")
		s.queue(amqp.Table{"x-max-length": int64(9)})
		s.queue(amqp.Table{"x-max-length": int8(9), "x-unknown": "other"})
		q, err := s.QueueDeclare(s.q, true, false, false, false, amqp.Table{"x-max-length": int16(9), "x-queue-type": "classic"})
		s.Must(err)
		s.Equal(amqp.Queue{Name: s.q, Messages: 1}, q)

		s.DurableQueue(s.name("typed"), amqp.Table{"x-queue-type": "classic"})
		s.DurableQueue(s.name("typed"), nil)
		s.exchange("direct", nil)
		s.exchange("direct", amqp.Table{"x-unknown": 1})
	},
	"passive declare ignores type and flags": func(s *stage) {
		s.exchange("direct", nil)
		s.queue(nil)
		s.Must(s.ExchangeDeclarePassive(s.x, "nope", false, true, true, false, nil))
		_, err := s.QueueDeclarePassive(s.q, false, true, true, false, amqp.Table{"x-max-length": 1})
		s.Must(err)
	},
	"harmless arguments": func(s *stage) {
		for name, args := range map[string]amqp.Table{
			"priority": {"x-max-priority": 0},
			"mirror":   {"x-ha-policy": "all"},
			"lazy":     {"x-queue-mode": "lazy"},
			"master":   {"x-queue-master-locator": "client-local"},
			"leader":   {"x-queue-leader-locator": "client-local"},
			"false":    {"x-single-active-consumer": false},
			"long":     {"x-message-ttl": int64(1<<27) * 1000, "x-overflow": "reject-publish"},
			"year":     {"x-consumer-timeout": (365 * 24 * time.Hour).Milliseconds()},
			"types":    amqptest.EveryFieldType(),
		} {
			q := s.DurableQueue(s.name(name), args)
			s.Send("", q, name)
			s.Expect(q, name)
		}
	},
	"transient queue that is not exclusive": func(s *stage) {
		s.transientQueue(s.Client, false)
		s.Send("", s.q, "m")
		s.Must(s.Conn.Close())
		s.dial().Expect(s.q, "m")
	},
	"unusual and long names": func(s *stage) {
		long := s.name(strings.Repeat("n", 255-len(s.prefix)))
		for _, name := range []string{s.name("celery@host.pidbox"), s.name("ünï/cödé #*"), long} {
			s.Bind(s.DurableQueue(name, nil), name, s.DurableExchange(name, "direct", nil))
			s.Send(name, name, "m")
			d := s.Expect(name, "m")[0]
			s.Equal([]string{name, name}, []string{d.Exchange, d.RoutingKey})
		}
	},
	"error text about a long name is cut to fit": func(s *stage) {
		_, _, _ = s.Get(s.prefix+strings.Repeat("n", 240), true)
		s.Regexp(`^NOT_FOUND - no queue '`+s.prefix+`n{200}`, s.CloseReason().Reason)
	},
	"line breaks are stripped from names": func(s *stage) {
		q, err := s.QueueDeclare(s.prefix+"\r\nq\n", true, false, false, false, nil)
		s.Must(err)
		s.Equal(s.q, q.Name)
	},
	"empty name means the last declared queue": func(s *stage) {
		s.exchange("direct", nil)
		s.DurableQueue(s.name("earlier"), nil)
		s.queue(nil)
		s.Bind("", "", s.x)
		s.Send(s.x, s.q, "1", "2")
		s.Equal("1", string(s.Take("").Body))
		count, err := s.QueuePurge("", false)
		s.Must(err)
		s.Equal(1, count)
	},
	"no-wait methods get no reply": func(s *stage) {
		front, gone := s.name("front"), s.name("gone")
		for _, name := range []string{s.x, front, gone} {
			s.Must(s.ExchangeDeclare(name, "fanout", true, false, false, true, nil))
		}
		for _, name := range []string{s.q, gone} {
			_, err := s.QueueDeclare(name, true, false, false, true, nil)
			s.Must(err)
		}
		s.Must(s.QueueBind(s.q, "", s.x, true, nil))
		s.Must(s.ExchangeBind(s.x, "", front, true, nil))
		s.Must(s.ExchangeDelete(gone, false, true))
		_, err := s.QueueDelete(gone, false, false, true)
		s.Must(err)
		_, err = s.QueuePurge(s.q, true)
		s.Must(err)
		deliveries, err := s.Consume(s.q, "t", true, false, false, true, nil)
		s.Must(err)
		s.Post(front, "", "m")
		s.Receive(deliveries, "m")
		s.Must(s.Cancel("t", true))
		s.Zero(s.Inspect(s.q).Consumers)
		s.False(s.HasQueue(gone) || s.HasExchange(gone))
	},
	"a repeated binding is one binding": func(s *stage) {
		s.exchange("direct", nil)
		s.boundQueue("q", "k", s.x)
		s.Bind(s.q, "k", s.x)
		s.Send(s.x, "k", "bound")
		s.Must(s.QueueUnbind(s.q, "k", s.x, nil))
		s.Send(s.x, "k", "unbound")
		s.Expect(s.q, "bound")
	},
	"deleting either end removes a binding": func(s *stage) {
		s.exchange("fanout", nil)
		s.boundQueue("q", "", s.x)
		s.Send(s.x, "", "old")
		_, err := s.QueueDelete(s.q, false, false, false)
		s.Must(err)
		s.queue(nil)
		s.Send(s.x, "", "after the queue")
		s.Bind(s.q, "", s.x)
		s.Must(s.ExchangeDelete(s.x, false, false))
		s.exchange("fanout", nil)
		s.Send(s.x, "", "after the exchange")
		s.Expect(s.q)
	},
	"update-secret": func(s *stage) {
		uri, err := amqp.ParseURI(s.url)
		s.NoError(err)
		s.Must(s.Conn.UpdateSecret(uri.Password, "refresh"))
		s.filledQueue(nil, "m")
	},
}

var lifetimeCases = scenarios{
	"auto-delete queue goes with its last consumer": func(s *stage) {
		_, err := s.QueueDeclare(s.q, true, true, false, false, nil)
		s.Must(err)
		s.Send("", s.q, "m")
		s.Expect(s.q, "m") // a get is not a consumer
		other := s.dial()
		other.Subscribe(s.q, "", nil)
		s.Subscribe(s.q, "t", nil)
		s.Must(s.Cancel("t", false))
		s.Equal(1, s.Inspect(s.q).Consumers)
		s.Must(other.Conn.Close())
		s.awaitQueueGone()
	},
	"auto-delete queue that was never consumed stays": func(s *stage) {
		other := s.dial()
		_, err := other.QueueDeclare(s.q, true, true, false, false, nil)
		s.Must(err)
		s.Must(other.Conn.Close())
		s.True(s.HasQueue(s.q))
	},
	"auto-delete exchange goes with its last binding": func(s *stage) {
		s.autoDeleteExchange()
		s.boundQueue("q", "a", s.x)
		s.Bind(s.q, "b", s.x)
		s.Subscribe(s.q, "t", nil)
		s.Must(s.Cancel("t", false))
		s.Must(s.QueueUnbind(s.q, "a", s.x, nil))
		s.True(s.HasExchange(s.x))
		s.Must(s.QueueUnbind(s.q, "b", s.x, nil))
		s.False(s.HasExchange(s.x))
	},
	"auto-delete exchange goes with its last queue": func(s *stage) {
		s.autoDeleteExchange()
		_, err := s.QueueDelete(s.boundQueue("q", "", s.x), false, false, false)
		s.Must(err)
		s.False(s.HasExchange(s.x))
	},
	"auto-delete exchange goes with its last destination": func(s *stage) {
		s.autoDeleteExchange()
		back := s.DurableExchange(s.name("back"), "fanout", nil)
		s.Must(s.ExchangeBind(back, "", s.x, false, nil))
		s.Must(s.ExchangeDelete(back, false, false))
		s.False(s.HasExchange(s.x))
	},
	"auto-delete exchange that is only a destination stays": func(s *stage) {
		s.autoDeleteExchange()
		front := s.DurableExchange(s.name("front"), "fanout", nil)
		s.Must(s.ExchangeBind(s.x, "", front, false, nil))
		s.Must(s.ExchangeUnbind(s.x, "", front, false, nil))
		s.True(s.HasExchange(s.x))
	},
	"exclusive queue belongs to its connection": func(s *stage) {
		owner := s.dial()
		s.transientQueue(owner, true)
		s.Must(owner.Close())
		s.Send("", s.q, "from anyone")
		owner.Sibling().Expect(s.q, "from anyone")
		s.Must(owner.Conn.Close())
		s.awaitQueueGone()
	},
	"durable exclusive queue goes too": func(s *stage) {
		owner := s.dial()
		_, err := owner.QueueDeclare(s.q, true, false, true, false, nil)
		s.Must(err)
		s.Must(owner.Conn.Close())
		s.awaitQueueGone()
	},
	"exclusive consumer allows gets": func(s *stage) {
		s.filledQueue(nil, "1", "2")
		s.Must(s.Qos(1, 0, false))
		deliveries, err := s.Consume(s.q, "", false, true, false, false, nil)
		s.Must(err)
		s.Receive(deliveries, "1")
		s.dial().Expect(s.q, "2")
	},
	"x-expires ignores publishes and does not dead-letter": func(s *stage) {
		dead := s.deadLetterQueue(amqp.Table{"x-expires": 300})
		returns := s.NotifyReturn(make(chan amqp.Return, 1))
		s.await("the queue has expired", func() bool {
			s.Offer("", s.q, true, amqptest.Persistent("m"))
			return len(returns) > 0
		})
		s.awaitQueueGone()
		s.Expect(dead)
	},
	"x-expires is renewed by a get": renews(func(s *stage) error {
		_, _, err := s.Get(s.q, true)
		return err
	}),
	"x-expires is renewed by a passive declare": renews(func(s *stage) error {
		_, err := s.QueueDeclarePassive(s.q, true, false, false, false, nil)
		return err
	}),
	"x-expires is renewed by a redeclare": renews(func(s *stage) error {
		_, err := s.QueueDeclare(s.q, true, false, false, false, leased)
		return err
	}),
	"x-expires waits for consumers to leave": func(s *stage) {
		s.queue(leased)
		s.Subscribe(s.q, "t", nil)
		time.Sleep(lease * 5 / 4)
		s.Equal(1, s.Inspect(s.q).Consumers)
		returns := s.NotifyReturn(make(chan amqp.Return, 1))
		s.Must(s.Cancel("t", false))
		s.await("the queue has expired", func() bool { // asking for it would renew it
			s.Offer("", s.q, true, amqp.Publishing{})
			return len(returns) > 0
		})
	},
	"purge and delete count ready messages": func(s *stage) {
		s.filledQueue(nil, "1", "2", "3", "4")
		first, second := s.Take(s.q), s.Take(s.q)
		count, err := s.QueuePurge(s.q, false)
		s.Must(err)
		s.Equal(2, count)
		s.Must(first.Nack(false, true))
		s.AwaitDepth(s.q, 1)
		count, err = s.QueueDelete(s.q, false, false, false)
		s.Must(err)
		s.Equal(1, count)
		s.Must(second.Ack(false)) // its queue is gone, which is no error
		s.queue(nil)
		s.Expect(s.q)
	},
	"delete cancels consumers": func(s *stage) {
		s.queue(nil)
		cancelled := s.NotifyCancel(make(chan string, 1))
		s.Subscribe(s.q, "t", nil)
		_, err := s.dial().QueueDelete(s.q, false, false, false)
		s.Must(err)
		s.Equal("t", amqptest.Next(s.t, cancelled))
		s.queue(nil)
		s.Subscribe(s.q, "t", nil) // the tag is free again
	},
}

// lease is an x-expires that a test can keep renewing even on a busy machine.
const lease = 3 * time.Second

var leased = amqp.Table{"x-expires": lease.Milliseconds()}

// renews checks that repeating use keeps a queue alive past its x-expires.
func renews(use func(*stage) error) func(*stage) {
	return func(s *stage) {
		s.exchange("fanout", nil)
		renewed := time.Now()
		s.queue(leased)
		err := s.QueueBind(s.q, "", s.x, false, nil) // a queue that expired and was declared anew would not be bound
		for end := time.Now().Add(lease * 5 / 4); err == nil && renewed.Before(end); time.Sleep(lease / 20) {
			attempt := time.Now()
			err = use(s)
			s.skipIfStalled(renewed)
			renewed = attempt
		}
		s.NoError(err)
		returned := s.returned("m")
		s.skipIfStalled(renewed)
		s.False(returned)
	}
}

// skipIfStalled gives up on a case whose machine was too slow to renew a lease, since the queue may rightly be gone.
func (s *stage) skipIfStalled(renewed time.Time) {
	s.t.Helper()
	if gap := time.Since(renewed); gap >= lease {
		s.t.Skipf("the machine stalled for %v", gap)
	}
}

func (s *stage) autoDeleteExchange() {
	s.t.Helper()
	s.Must(s.ExchangeDeclare(s.x, "direct", true, true, false, false, nil))
}

func (s *stage) awaitQueueGone() {
	s.t.Helper()
	s.await("the queue is gone", func() bool { return !s.HasQueue(s.q) })
}
