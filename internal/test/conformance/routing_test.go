package conformance

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func topicCases() scenarios {
	type keys = []string
	cases := scenarios{}
	for pattern, c := range map[string]struct{ match, miss keys }{
		"#":         {match: keys{"", "a", "a.b", "."}},
		"#.#":       {match: keys{"", "a", "a.b.c"}},
		"*":         {keys{"a"}, keys{"", "a.b"}},
		"":          {keys{""}, keys{"a", "."}},
		"a.#":       {keys{"a", "a.", "a.b", "a..b"}, keys{"ab", "A.b"}},
		"#.a":       {keys{"a", "b.a", "a.a.a"}, keys{"a.b", ""}},
		"a.*":       {keys{"a.", "a.b"}, keys{"a", "a.b.c"}},
		"*.*":       {keys{".", "a.b"}, keys{"a"}},
		"a.*.b":     {keys{"a..b", "a.x.b"}, keys{"a.b"}},
		"a.#.b":     {keys{"a.b", "a.x.y.b", "a.b.b"}, keys{"a", "a.b.c"}},
		"a*":        {keys{"a*"}, keys{"ab"}},
		"order.*":   {keys{"order.#", "order.*"}, keys{"#", "*.*"}},
		"*.*.0.#":   {keys{"1.1.0", "0.0.0.1.q"}, keys{"0.0.1.0", "0.0"}},
		"#.a.#.b.*": {keys{"a.b.c", "x.a.a.b.b.b"}, keys{"a.b", "b.a.c"}},
	} {
		cases["pattern "+strconv.Quote(pattern)] = func(s *stage) {
			s.exchange("topic", nil)
			s.boundQueue("q", pattern, s.x)
			for _, key := range slices.Concat(c.miss, c.match) {
				s.Send(s.x, key, key)
			}
			s.Expect(s.q, c.match...)
		}
	}
	return cases
}

func headersCases() scenarios {
	type headers = []amqp.Table
	a, b, both := amqp.Table{"a": 1}, amqp.Table{"b": 2}, amqp.Table{"a": 1, "b": 2, "c": 3}
	x, ax := amqp.Table{"x-k": 1}, amqp.Table{"a": 1, "x-k": 1}
	cases := scenarios{}
	for name, c := range map[string]struct {
		binding     amqp.Table
		match, miss headers
	}{
		"no x-match":       {amqp.Table{"a": 1, "b": 2}, headers{both}, headers{a, nil}},
		"all":              {amqp.Table{"x-match": "all", "a": 1, "b": 2, "x-k": 1}, headers{both}, headers{a, b}},
		"any":              {amqp.Table{"x-match": "any", "a": 1, "b": 2, "x-k": 1}, headers{a, b, both}, headers{x, {"a": 2}}},
		"all of nothing":   {amqp.Table{"x-match": "all", "x-k": 2}, headers{nil, a, x}, nil},
		"any of nothing":   {amqp.Table{"x-match": "any", "x-k": 1}, nil, headers{nil, a, x}},
		"all-with-x":       {amqp.Table{"x-match": "all-with-x", "a": 1, "x-k": 1}, headers{ax}, headers{a, x}},
		"any-with-x":       {amqp.Table{"x-match": "any-with-x", "a": 1, "x-k": 1}, headers{a, x}, headers{b}},
		"integer width":    {a, headers{{"a": int8(1)}, {"a": int64(1)}}, headers{{"a": "1"}, {"a": 1.0}}},
		"void is presence": {amqp.Table{"a": nil}, headers{a, {"a": "anything"}}, headers{b, nil}},
	} {
		cases[name] = func(s *stage) {
			s.exchange("headers", nil)
			s.queue(nil)
			s.Must(s.QueueBind(s.q, "ignored", s.x, false, c.binding))
			for _, h := range c.miss {
				s.SendMessages(s.x, "", withHeaders("miss", h))
			}
			for i, h := range c.match {
				s.SendMessages(s.x, "", withHeaders(strconv.Itoa(i+1), h))
			}
			s.Expect(s.q, amqptest.Numbers(1, len(c.match))...)
		}
	}
	return cases
}

var routingCases = scenarios{
	"direct": func(s *stage) {
		s.exchange("direct", nil)
		a, alsoA, b := s.boundQueue("a", "a", s.x), s.boundQueue("also", "a", s.x), s.boundQueue("b", "#", s.x)
		s.Send(s.x, "a", "1")
		s.Send(s.x, "#", "2")
		s.Expect(a, "1")
		s.Expect(alsoA, "1")
		s.Expect(b, "2")
	},
	"several matching bindings give one copy": func(s *stage) {
		s.exchange("topic", nil)
		for _, pattern := range []string{"a.b", "a.*", "#", "#.#"} {
			s.boundQueue("q", pattern, s.x)
		}
		s.Send(s.x, "a.b", "m")
		s.Expect(s.q, "m")
	},
	"bindings that differ in arguments are distinct": func(s *stage) {
		s.exchange("headers", nil)
		s.queue(nil)
		one, two := amqp.Table{"a": 1}, amqp.Table{"a": 2}
		s.Must(s.QueueBind(s.q, "", s.x, false, one))
		s.Must(s.QueueBind(s.q, "", s.x, false, two))
		s.Must(s.QueueUnbind(s.q, "", s.x, one))
		s.SendMessages(s.x, "", withHeaders("1", one), withHeaders("2", two))
		s.Expect(s.q, "2")
	},
	"alternate exchange": func(s *stage) {
		fallback := s.withAlternate()
		s.boundQueue("q", "known", s.x)
		s.False(s.returned("known"))
		s.False(s.returned("unknown"))
		s.Expect(s.q, "known")
		d := s.Expect(fallback, "unknown")[0]
		s.Equal([]string{s.x, "unknown"}, []string{d.Exchange, d.RoutingKey})
	},
	"missing alternate exchange": func(s *stage) {
		s.exchange("direct", amqp.Table{"alternate-exchange": s.name("missing")})
		s.True(s.returned("k"))
	},
	"alternate exchanges in a cycle": func(s *stage) {
		other := s.DurableExchange(s.name("other"), "direct", amqp.Table{"alternate-exchange": s.x})
		s.exchange("direct", amqp.Table{"alternate-exchange": other})
		s.True(s.returned("k"))
	},
	"alternate is not used when an exchange binding matched": func(s *stage) {
		fallback := s.withAlternate()
		s.Must(s.ExchangeBind(s.DurableExchange(s.name("dead-end"), "fanout", nil), "k", s.x, false, nil))
		s.True(s.returned("k"))
		s.Expect(fallback)
	},
	"exchange bindings with a cycle": func(s *stage) {
		s.exchange("fanout", nil)
		left, right := s.DurableExchange(s.name("left"), "topic", nil), s.name("right")
		s.Must(s.ExchangeDeclare(right, "direct", true, false, true, false, nil)) // internal
		s.Must(s.ExchangeBind(left, "", s.x, false, nil))
		s.Must(s.ExchangeBind(right, "", s.x, false, nil))
		s.Must(s.ExchangeBind(s.x, "#", left, false, nil))
		s.boundQueue("q", "#", left)
		s.Bind(s.q, "k", right)
		behindRight := s.boundQueue("behind", "k", right)
		s.Send(s.x, "k", "1")
		s.Must(s.ExchangeUnbind(right, "", s.x, false, nil))
		s.Send(s.x, "k", "2")
		s.Equal(s.x, s.Expect(s.q, "1", "2")[0].Exchange)
		s.Expect(behindRight, "1")
	},
	"x-local-random": func(s *stage) { s.spreadsAtRandom("x-local-random") },
	"x-random": func(s *stage) {
		s.skipRabbitMQ(builtInExchanges)
		s.spreadsAtRandom("x-random")
	},
}

// withAlternate declares the main exchange with an alternate, and returns the queue behind the alternate.
func (s *stage) withAlternate() string {
	s.t.Helper()
	alternate := s.DurableExchange(s.name("alternate"), "fanout", nil)
	s.exchange("direct", amqp.Table{"alternate-exchange": alternate})
	return s.boundQueue("fallback", "", alternate)
}

// returned publishes key as a mandatory message to the main exchange, and reports whether it came back.
func (s *stage) returned(key string) bool {
	s.t.Helper()
	c := s.Sibling()
	returns := c.NotifyReturn(make(chan amqp.Return, 1))
	s.Equal([]bool{true}, c.Offer(s.x, key, true, amqptest.Persistent(key)))
	return len(returns) == 1
}

func (s *stage) spreadsAtRandom(kind string) {
	s.t.Helper()
	s.exchange(kind, nil)
	a, b := s.boundQueue("a", "", s.x), s.boundQueue("b", "", s.x)
	bodies := amqptest.Numbers(1, 100)
	s.Send(s.x, "", bodies...)
	inA, inB := s.Drain(a), s.Drain(b)
	s.NotEmpty(inA)
	s.NotEmpty(inB)
	s.ElementsMatch(bodies, amqptest.Bodies(slices.Concat(inA, inB)))
}

const consistentHash = "x-consistent-hash"

var hashCases = scenarios{
	"keys split by weight, the same way each time": func(s *stage) {
		s.exchange(consistentHash, nil)
		light, heavy := s.boundQueue("light", "1", s.x), s.boundQueue("heavy", "3", s.x)
		split := func() []string {
			for _, key := range amqptest.Numbers(1, 400) {
				s.Post(s.x, key, key)
			}
			inLight := amqptest.Bodies(s.Drain(light))
			s.AwaitDepth(heavy, 400-len(inLight))
			_, err := s.QueuePurge(heavy, false)
			s.Must(err)
			return inLight
		}
		first := split()
		s.InDelta(100, len(first), 45)
		s.Bind(light, "20", s.x) // a queue's second binding changes nothing
		s.Equal(first, split())
	},
	"hash-header": func(s *stage) {
		s.hashesOn(amqp.Table{"hash-header": "h"}, func(value string) amqp.Publishing {
			return withHeaders(value, amqp.Table{"h": value})
		})
	},
	"hash-property": func(s *stage) {
		s.hashesOn(amqp.Table{"hash-property": "message_id"}, func(value string) amqp.Publishing {
			return amqp.Publishing{MessageId: value, Body: []byte(value)}
		})
	},
	"an unbound queue's keys move": func(s *stage) {
		s.exchange(consistentHash, nil)
		s.Must(s.QueueUnbind(s.boundQueue("gone", "5", s.x), "5", s.x, nil))
		s.boundQueue("q", "1", s.x)
		keys := amqptest.Numbers(1, 20)
		for _, key := range keys {
			s.Post(s.x, key, key)
		}
		s.Expect(s.q, keys...)
	},
}

// hashesOn checks that the value that message carries picks the queue whatever the routing key, and that messages
// without one stay together.
func (s *stage) hashesOn(args amqp.Table, message func(value string) amqp.Publishing) {
	s.t.Helper()
	s.exchange(consistentHash, args)
	queues := []string{s.boundQueue("a", "1", s.x), s.boundQueue("b", "1", s.x)}
	for _, value := range amqptest.Numbers(1, 40) {
		for _, key := range []string{"k", strings.Repeat(value, 2)} {
			s.Must(s.PublishWithContext(s.t.Context(), s.x, key, false, false, message(value)))
		}
		s.Post(s.x, value, "none")
	}
	home, total := map[string]string{}, 0
	for _, q := range queues {
		for _, body := range amqptest.Bodies(s.Drain(q)) {
			s.Contains([]string{"", q}, home[body], "value %q went to both queues", body)
			home[body] = q
			total++
		}
	}
	s.Equal(120, total)
	delete(home, "none")
	s.Subset(slices.Collect(maps.Values(home)), queues)
}
