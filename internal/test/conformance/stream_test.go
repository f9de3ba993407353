package conformance

import (
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func stream(args amqp.Table) amqp.Table { return merged(args, amqp.Table{"x-queue-type": "stream"}) }

// filledStream declares the case's main queue as a stream. RabbitMQ finds offsets and filters by
// the batch in which it has written messages, so each is confirmed before the next is sent.
func (s *stage) filledStream(args amqp.Table, bodies ...string) {
	s.t.Helper()
	s.queue(stream(args))
	for _, body := range bodies {
		s.Send("", s.q, body)
	}
}

// read subscribes to the main queue on a channel of its own.
func (s *stage) read(prefetch int, args amqp.Table) <-chan amqp.Delivery {
	s.t.Helper()
	c := s.Sibling()
	s.Must(c.Qos(prefetch, 0, false))
	return c.Subscribe(s.q, "", args)
}

func (s *stage) readFrom(offset any) <-chan amqp.Delivery {
	s.t.Helper()
	return s.read(100, amqp.Table{"x-stream-offset": offset})
}

func (s *stage) offsetOf(d amqp.Delivery) int64 {
	s.t.Helper()
	offset, ok := d.Headers["x-stream-offset"].(int64)
	s.True(ok, "headers: %v", d.Headers)
	return offset
}

// startsWith checks where an offset starts in a stream of a, b and c, to which d is then added.
func startsWith(offset any, bodies ...string) func(*stage) {
	return func(s *stage) {
		s.filledStream(nil, "a", "b", "c")
		args := amqp.Table{"x-stream-offset": offset}
		if offset == nil {
			args = nil
		}
		deliveries := s.read(100, args)
		s.Send("", s.q, "d")
		s.Receive(deliveries, bodies...)
	}
}

// filters checks what a filter passes of a message for each of eu, us and no value. One more for eu follows.
func filters(args amqp.Table, bodies ...string) func(*stage) {
	return func(s *stage) {
		s.filledStream(nil)
		for _, body := range []string{"eu", "us", "none", "eu"} {
			m := withHeaders(body, amqp.Table{"x-stream-filter-value": body})
			if body == "none" {
				m.Headers = nil
			}
			s.SendMessages("", s.q, m)
		}
		s.Receive(s.read(100, merged(args, amqp.Table{"x-stream-offset": "first"})), bodies...)
	}
}

// onlyFreesPrefetch checks that an answer brings the next message, and not the same one.
func onlyFreesPrefetch(answer func(amqp.Delivery) error) func(*stage) {
	return func(s *stage) {
		s.filledStream(nil, "a", "b", "c")
		deliveries := s.read(1, amqp.Table{"x-stream-offset": "first"})
		for _, body := range []string{"a", "b", "c"} {
			d := s.Receive(deliveries, body)[0]
			s.False(d.Redelivered)
			s.Must(answer(d))
		}
		s.Receive(s.readFrom("first"), "a", "b", "c")
	}
}

// awaitOldest waits until the oldest message of the main queue is one that is wanted, and returns it.
func (s *stage) awaitOldest(isWanted func(amqp.Delivery) bool) (oldest amqp.Delivery) {
	s.t.Helper()
	s.await("the oldest messages are dropped", func() bool {
		c := s.Sibling()
		s.Must(c.Qos(1, 0, false))
		oldest = amqptest.Next(s.t, c.Subscribe(s.q, "", amqp.Table{"x-stream-offset": 0}))
		s.Must(c.Close())
		time.Sleep(50 * time.Millisecond)
		return isWanted(oldest)
	})
	return oldest
}

var streamCases = scenarios{
	"no offset":          startsWith(nil, "d"),
	"next":               startsWith("next", "d"),
	"first":              startsWith("first", "a", "b", "c", "d"),
	"last":               startsWith("last", "c", "d"),
	"offset":             startsWith(int64(1), "b", "c", "d"),
	"offset of 16 bits":  startsWith(int16(2), "c", "d"),
	"negative offset":    startsWith(-5, "a", "b", "c", "d"),
	"age":                startsWith("1h", "a", "b", "c", "d"),
	"time before all":    startsWith(time.Unix(1000, 0), "a", "b", "c", "d"),
	"time in the future": startsWith(time.Now().Add(time.Hour), "d"),
	"last of an empty one": func(s *stage) {
		s.filledStream(nil)
		deliveries := s.readFrom("last")
		s.Send("", s.q, "a")
		s.Receive(deliveries, "a")
	},
	"offset past the end": func(s *stage) {
		s.filledStream(nil, "0")
		deliveries := s.readFrom(3)
		for _, body := range amqptest.Numbers(1, 4) {
			s.Send("", s.q, body)
		}
		s.Receive(deliveries, "3", "4")
	},
	"time between two messages": func(s *stage) {
		s.filledStream(nil, "a", "b")
		since := time.Now().Truncate(time.Second).Add(time.Second)
		time.Sleep(time.Until(since) + 10*time.Millisecond)
		s.Send("", s.q, "c", "d")
		s.Receive(s.readFrom(since), "c", "d")
	},
	"each consumer gets all, with offsets and routes": func(s *stage) {
		s.filledStream(nil)
		s.exchange("topic", nil)
		s.Bind(s.q, "#", s.x)
		one, other := s.readFrom("next"), s.readFrom("next")
		s.Send(s.x, "k", "a", "b", "c")
		for _, deliveries := range []<-chan amqp.Delivery{one, other} {
			for i, d := range s.Receive(deliveries, "a", "b", "c") {
				s.Equal([]any{int64(i), s.x, "k"}, []any{s.offsetOf(d), d.Exchange, d.RoutingKey})
			}
		}
	},
	"a publisher's offset header is replaced": func(s *stage) {
		s.filledStream(nil)
		s.SendMessages("", s.q, withHeaders("a", amqp.Table{"x-stream-offset": int64(77), "own": "header"}))
		s.Equal(amqp.Table{"x-stream-offset": int64(0), "own": "header"}, s.Receive(s.readFrom("first"), "a")[0].Headers)
	},
	"properties": func(s *stage) {
		s.filledStream(nil)
		s.SendMessages("", s.q, amqp.Publishing{
			Body: []byte("a"), MessageId: "id", CorrelationId: "c", ContentType: "text/plain", Priority: 7, Expiration: "1",
			Headers: amqp.Table{"list": []any{"x"}},
		})
		time.Sleep(20 * time.Millisecond) // a message's TTL counts for nothing
		d := s.Receive(s.readFrom("first"), "a")[0]
		s.Equal([]any{"id", "c", "text/plain", uint8(7), "1"}, []any{d.MessageId, d.CorrelationId, d.ContentType, d.Priority, d.Expiration})
		want := either(s, streamHeaders, []any{[]any{"x"}, uint8(0)}, []any{nil, amqp.Transient})
		got := []any{d.Headers["list"], d.DeliveryMode}
		s.Equal(want, got)
	},
	"prefetch": func(s *stage) {
		s.filledStream(nil, "a", "b", "c")
		deliveries := s.read(2, amqp.Table{"x-stream-offset": "first"})
		held := s.Receive(deliveries, "a", "b")
		s.Receive(s.readFrom("first"), "a", "b", "c")
		s.Empty(deliveries)
		s.Must(held[1].Ack(true))
		s.Receive(deliveries, "c")
	},
	"ack":     onlyFreesPrefetch(func(d amqp.Delivery) error { return d.Ack(false) }),
	"requeue": onlyFreesPrefetch(func(d amqp.Delivery) error { return d.Nack(false, true) }),
	"reject":  onlyFreesPrefetch(func(d amqp.Delivery) error { return d.Reject(false) }),
	"recover": func(s *stage) {
		s.filledStream(nil, "a")
		s.Must(s.Qos(10, 0, false))
		deliveries := s.Subscribe(s.q, "", amqp.Table{"x-stream-offset": "first"})
		s.Receive(deliveries, "a")
		s.Must(s.Recover(true)) //nolint:staticcheck // Deprecated methods need checking too.
		s.Sibling().Send("", s.q, "b")
		s.Receive(deliveries, "b")
	},
	"an exclusive consumer keeps nobody out": func(s *stage) {
		s.filledStream(nil, "a")
		s.Must(s.Qos(10, 0, false))
		_, err := s.Consume(s.q, "", false, true, false, false, nil)
		s.Must(err)
		s.Receive(s.readFrom("first"), "a")
	},
	"transaction": func(s *stage) {
		s.filledStream(nil)
		s.Must(s.Tx())
		s.Post("", s.q, "rolled back")
		s.Must(s.TxRollback())
		s.Post("", s.q, "a", "b")
		s.Must(s.TxCommit())
		s.Receive(s.readFrom("first"), "a", "b")
	},
	"takes dead letters": func(s *stage) {
		s.filledStream(nil)
		source := s.DurableQueue(s.name("source"), amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": s.q})
		s.Send("", source, "a")
		s.Equal("expired", s.Receive(s.readFrom("first"), "a")[0].Headers["x-first-death-reason"])
	},
	"filter":                    filters(amqp.Table{"x-stream-filter": "eu"}, "eu", "eu"),
	"filter of several values":  filters(amqp.Table{"x-stream-filter": []any{"us", "eu"}}, "eu", "us", "eu"),
	"filter and the unfiltered": filters(amqp.Table{"x-stream-filter": "eu", "x-stream-match-unfiltered": true}, "eu", "none", "eu"),
	"filter that is a number":   filters(amqp.Table{"x-stream-filter": 5}, "eu", "us", "none", "eu"),
	"limit on size": func(s *stage) {
		s.filledStream(amqp.Table{"x-max-length-bytes": 20_000, "x-stream-max-segment-size-bytes": 10_000})
		for i := range 50 {
			s.Send("", s.q, strconv.Itoa(10+i)+strings.Repeat(".", 998))
		}
		oldest := s.awaitOldest(func(d amqp.Delivery) bool { return string(d.Body[:2]) >= "40" })
		if s.stowMQ(streamLimits) {
			s.Equal(int64(30), s.offsetOf(oldest))
			s.Equal(20, s.Depth(s.q))
		}
	},
	"limit on age": func(s *stage) {
		s.filledStream(amqp.Table{"x-max-age": "1s", "x-stream-max-segment-size-bytes": 1000}, strings.Repeat("old", 500))
		s.awaitOldest(func(d amqp.Delivery) bool {
			s.Send("", s.q, strings.Repeat("new", 500)) // RabbitMQ drops a segment only as it opens one
			return string(d.Body[:3]) == "new"
		})
	},
	"delete heeds no condition": func(s *stage) {
		s.filledStream(nil, "a")
		c := s.Sibling()
		cancels := c.NotifyCancel(make(chan string, 1))
		s.Must(c.Qos(10, 0, false))
		s.Receive(c.Subscribe(s.q, "reader", amqp.Table{"x-stream-offset": "first"}), "a")
		count, err := s.QueueDelete(s.q, true, true, false)
		s.Must(err)
		s.Zero(count)
		s.Equal("reader", amqptest.Next(s.t, cancels))
		s.False(s.HasQueue(s.q))
	},
	"all arguments, twice": func(s *stage) {
		args := amqp.Table{
			"x-max-age": "7D", "x-max-length-bytes": 1 << 30, "x-stream-max-segment-size-bytes": 1 << 20,
			"x-stream-filter-size-bytes": 32, "x-initial-cluster-size": 7, "x-queue-leader-locator": "balanced",
		}
		s.filledStream(args, "a")
		s.filledStream(args, "b")
		s.Receive(s.readFrom("first"), "a", "b")
	},
	"offset of another type": func(s *stage) {
		s.skipRabbitMQ(streamOffsetType)
		for _, offset := range []any{"bogus", 1.5, true} {
			s.filledStream(nil)
			c := s.Sibling()
			s.Must(c.Qos(1, 0, false))
			_, err := c.Consume(s.q, "", false, false, false, false, amqp.Table{"x-stream-offset": offset})
			s.ErrorContains(err, "PRECONDITION_FAILED - invalid arg 'x-stream-offset'")
		}
	},
}

func streamRefusals() scenarios {
	declare := func(args amqp.Table) func(*stage) { return func(s *stage) { s.tryQueue(stream(args)) } }
	flags := func(durable, autoDelete, exclusive bool) func(*stage) {
		return func(s *stage) { _, _ = s.QueueDeclare(s.q, durable, autoDelete, exclusive, false, stream(nil)) }
	}
	consume := func(prefetch, shared int, noAck bool, args amqp.Table) func(*stage) {
		return func(s *stage) {
			s.filledStream(nil)
			s.Must(s.Qos(prefetch, 0, false))
			if shared > 0 {
				s.Must(s.Qos(shared, 0, true))
			}
			_, _ = s.Consume(s.q, "", noAck, false, false, false, args)
		}
	}
	use := func(method string) func(*stage) {
		return func(s *stage) {
			s.filledStream(nil, "a")
			queueUses[method](s)
		}
	}
	refusals := map[string]refusal{
		"not durable": {flags(false, false, false), failed("invalid property 'non-durable' for $Q")},
		"auto-delete": {flags(true, true, false), failed("invalid property 'auto-delete' for $Q")},
		"exclusive":   {flags(true, false, true), failed("invalid property 'exclusive-owner' for $Q")},
		"server-named": {
			func(s *stage) { _, _ = s.QueueDeclare("", true, false, false, false, stream(nil)) },
			failed("Cannot declare a server-named queue for type rabbit_stream_queue"),
		},
		"large segments": {declare(amqp.Table{"x-stream-max-segment-size-bytes": int64(4e9)}), failed("Exceeded max value for x-stream-max-segment-size-bytes")},
		"small filter":   {declare(amqp.Table{"x-stream-filter-size-bytes": 8}), failed("Invalid value for  x-stream-filter-size-bytes")},
		"no members": {
			declare(amqp.Table{"x-initial-cluster-size": 0}),
			reason{code: 406, detail: "invalid arg 'x-initial-cluster-size' for $Q: ", erlang: "{value_zero,0}"},
		},
		"unknown locator": {
			declare(amqp.Table{"x-queue-leader-locator": "near"}),
			reason{code: 406, detail: "invalid arg 'x-queue-leader-locator' for $Q: ", erlang: "invalid_queue_locator_arg"},
		},
		"the same age in other words": {func(s *stage) {
			s.filledStream(amqp.Table{"x-max-age": "1h"})
			s.tryQueue(stream(amqp.Table{"x-max-age": "60m"}))
		}, failed("inequivalent arg 'x-max-age' for $Q: received '60m' but current is '1h'")},
		"no prefetch":     {consume(0, 0, false, nil), failed("consumer prefetch count is not set for stream $Q")},
		"no acks":         {consume(1, 0, true, nil), reason{code: 540, detail: "automatic acknowledgement not supported by stream $Q"}},
		"global prefetch": {consume(1, 1, false, nil), reason{code: 540, detail: "$Q does not support global qos"}},
		"consumer's priority": {
			consume(1, 0, false, amqp.Table{"x-priority": 1}), failed("invalid arg 'x-priority' for $Q of queue type rabbit_stream_queue"),
		},
		"offset as a string": {
			consume(1, 0, false, amqp.Table{"x-stream-offset": "2"}),
			reason{code: 406, detail: "invalid arg 'x-stream-offset' for $Q: ", erlang: `{invalid_stream_offset_arg,{longstr,<<"2">>}}`},
		},
		"get":   {use("get"), reason{code: 540, detail: "basic.get not supported by stream queues $Q"}},
		"purge": {use("purge"), reason{code: 540, detail: "queue.purge not supported by stream queues $Q"}},
	}
	for _, age := range []string{"1d", "0s", "10"} {
		refusals["age "+age] = refusal{
			declare(amqp.Table{"x-max-age": age}), reason{code: 406, detail: "invalid arg 'x-max-age' for $Q: ", erlang: "invalid_max_age"},
		}
	}
	for name, value := range (amqp.Table{
		"x-message-ttl": 1000, "x-expires": 1000, "x-max-length": 1, "x-overflow": "reject-publish", "x-dead-letter-exchange": "",
		"x-max-priority": 1, "x-delivery-limit": 1, "x-single-active-consumer": true, "x-queue-mode": "lazy",
	}) {
		refusals[name] = refusal{declare(amqp.Table{name: value}), failed("invalid arg '" + name + "' for $Q of queue type rabbit_stream_queue")}
	}
	return asScenarios(refusals)
}
