package conformance

import (
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// A refusal is an action that must make the broker close the channel or the connection. Actions ignore the error of
// their last call, since the close carries it.
type refusal struct {
	act  func(*stage)
	want reason
}

func asScenarios(refusals map[string]refusal) scenarios {
	cases := scenarios{}
	for name, r := range refusals {
		cases[name] = func(s *stage) {
			r.act(s)
			s.refused(s.Client, r.want)
		}
	}
	return cases
}

func refusalCases() scenarios {
	all := map[string]refusal{}
	for _, part := range []map[string]refusal{notFound(), accessRefused(), locked(), inequivalent(), preconditions(), fatal()} {
		maps.Copy(all, part)
	}
	return asScenarios(all)
}

func (s *stage) tryPublish(m amqp.Publishing) {
	_ = s.PublishWithContext(s.t.Context(), "", s.q, false, false, m)
}

func (s *stage) tryQueue(args amqp.Table) {
	_, _ = s.QueueDeclare(s.q, true, false, false, false, args)
}

func (s *stage) tryExchange(name, kind string, args amqp.Table) {
	_ = s.ExchangeDeclare(name, kind, true, false, false, false, args)
}

// queueUses are the methods that need an existing queue.
var queueUses = map[string]func(*stage){
	"get":             func(s *stage) { _, _, _ = s.Get(s.q, true) },
	"consume":         func(s *stage) { _, _ = s.Consume(s.q, "", false, false, false, false, nil) },
	"purge":           func(s *stage) { _, _ = s.QueuePurge(s.q, false) },
	"bind":            func(s *stage) { _ = s.QueueBind(s.q, "k", "amq.direct", false, nil) },
	"passive declare": func(s *stage) { _, _ = s.QueueDeclarePassive(s.q, true, false, false, false, nil) },
}

func notFound() map[string]refusal {
	noExchange := reason{code: 404, detail: "no $X"}
	refusals := map[string]refusal{
		"publish to a missing exchange": {func(s *stage) { s.Post(s.x, "", "m") }, noExchange},
		"publish to a missing exchange in a transaction": {func(s *stage) {
			s.Must(s.Tx())
			s.Post(s.x, "", "m")
		}, noExchange},
		"bind to a missing exchange": {func(s *stage) {
			s.queue(nil)
			_ = s.QueueBind(s.q, "", s.x, false, nil)
		}, noExchange},
		"bind with both ends missing":      {func(s *stage) { _ = s.QueueBind(s.q, "", s.x, false, nil) }, noExchange},
		"exchange bind without source":     {func(s *stage) { _ = s.ExchangeBind("amq.direct", "", s.x, false, nil) }, noExchange},
		"exchange bind with no target":     {func(s *stage) { _ = s.ExchangeBind(s.x, "", "amq.direct", false, nil) }, noExchange},
		"no-wait bind to missing exchange": {func(s *stage) { _ = s.QueueBind(s.q, "", s.x, true, nil) }, noExchange},
		"passive declare of a missing exchange": {func(s *stage) {
			_ = s.ExchangeDeclarePassive(s.x, "direct", true, false, false, false, nil)
		}, noExchange},
		"empty queue name with none declared": {
			func(s *stage) { _, _, _ = s.Get("", true) }, reason{code: 404, detail: "no previously declared queue"},
		},
	}
	for name, use := range queueUses {
		refusals[name+" of a missing queue"] = refusal{use, reason{code: 404, detail: "no $Q"}}
	}
	return refusals
}

func accessRefused() map[string]refusal {
	because := func(detail string) reason { return reason{code: 403, detail: detail} }
	onDefault := because("operation not permitted on the default exchange")
	consumeTwice := func(first, second bool) func(*stage) {
		return func(s *stage) {
			s.queue(nil)
			_, err := s.dial().Consume(s.q, "", false, first, false, false, nil)
			s.Must(err)
			_, _ = s.Consume(s.q, "", false, second, false, false, nil)
		}
	}
	return map[string]refusal{
		"reserved exchange name": {
			func(s *stage) { s.tryExchange("amq.foo", "direct", nil) },
			because("exchange name 'amq.foo' contains reserved prefix 'amq.*'"),
		},
		"reserved queue name": {
			func(s *stage) { _, _ = s.QueueDeclare("amq.foo", true, false, false, false, nil) },
			because("queue name 'amq.foo' contains reserved prefix 'amq.*'"),
		},
		"delete a built-in exchange": {
			func(s *stage) { _ = s.ExchangeDelete("amq.direct", false, false) },
			because("deletion of system exchange 'amq.direct' in vhost '/' not allowed"),
		},
		"declare the default exchange": {func(s *stage) { s.tryExchange("", "direct", nil) }, onDefault},
		"passively declare the default exchange": {func(s *stage) {
			_ = s.ExchangeDeclarePassive("", "direct", true, false, false, false, nil)
		}, onDefault},
		"delete the default exchange": {func(s *stage) { _ = s.ExchangeDelete("", false, false) }, onDefault},
		"bind to the default exchange": {func(s *stage) {
			s.queue(nil)
			_ = s.QueueBind(s.q, "k", "", false, nil)
		}, onDefault},
		"publish to an internal exchange": {func(s *stage) {
			s.Must(s.ExchangeDeclare(s.x, "fanout", true, false, true, false, nil))
			s.Post(s.x, "", "m")
		}, because("cannot publish to internal $X")},
		"publish to the trace exchange": {
			func(s *stage) { s.Post("amq.rabbitmq.trace", "", "m") },
			because("cannot publish to internal exchange 'amq.rabbitmq.trace' in vhost '/'"),
		},
		"exclusive consumer beside another": {consumeTwice(false, true), because("$Q in exclusive use")},
		"consumer beside an exclusive one":  {consumeTwice(true, false), because("$Q in exclusive use")},
	}
}

func locked() map[string]refusal {
	want := reason{code: 405, detail: "cannot obtain exclusive access to locked $Q. It could be originally declared on " +
		"another connection or the exclusive property value does not match that of the original declaration."}
	declareExclusive := func(s *stage) { _, _ = s.QueueDeclare(s.q, false, false, true, false, nil) }
	uses := maps.Clone(queueUses)
	uses["declare"] = declareExclusive
	uses["delete"] = func(s *stage) { _, _ = s.QueueDelete(s.q, false, false, false) }

	refusals := map[string]refusal{
		"redeclare as exclusive": {func(s *stage) {
			s.transientQueue(s.Client, false)
			declareExclusive(s)
		}, want},
		"redeclare as not exclusive": {func(s *stage) {
			s.transientQueue(s.Client, true)
			_, _ = s.QueueDeclare(s.q, false, false, false, false, nil)
		}, want},
	}
	for name, use := range uses {
		refusals[name+" of another connection's exclusive queue"] = refusal{func(s *stage) {
			s.transientQueue(s.dial(), true)
			use(s)
		}, want}
	}
	return refusals
}

// transientQueue declares the case's main queue, not durable, through c.
func (s *stage) transientQueue(c *amqptest.Client, exclusive bool) {
	s.t.Helper()
	_, err := c.QueueDeclare(s.q, false, false, exclusive, false, nil)
	s.NoError(err)
}

func inequivalent() map[string]refusal {
	differs := func(arg, of, how string) reason {
		return reason{code: 406, detail: "inequivalent arg '" + arg + "' for " + of + ": received " + how}
	}
	exchange := func(kind string, durable, autoDelete, internal bool, args amqp.Table) func(*stage) {
		return func(s *stage) {
			s.exchange("direct", nil)
			_ = s.ExchangeDeclare(s.x, kind, durable, autoDelete, internal, false, args)
		}
	}
	queue := func(durable, autoDelete bool, before, after amqp.Table) func(*stage) {
		return func(s *stage) {
			s.queue(before)
			_, _ = s.QueueDeclare(s.q, durable, autoDelete, false, false, after)
		}
	}
	const nowFalse, nowTrue = "'false' but current is 'true'", "'true' but current is 'false'"
	ttl := func(ms int32) amqp.Table { return amqp.Table{"x-message-ttl": ms} }
	return map[string]refusal{
		"exchange durable differs":     {exchange("direct", false, false, false, nil), differs("durable", "$X", nowFalse)},
		"exchange auto-delete differs": {exchange("direct", true, true, false, nil), differs("auto_delete", "$X", nowTrue)},
		"exchange internal differs":    {exchange("direct", true, false, true, nil), differs("internal", "$X", nowTrue)},
		"exchange type differs": {
			exchange("topic", true, false, false, nil), differs("type", "$X", "'topic' but current is 'direct'"),
		},
		"alternate exchange added": {
			exchange("direct", true, false, false, amqp.Table{"alternate-exchange": "ae"}),
			differs("alternate-exchange", "$X", "the value 'ae' of type 'longstr' but current is none"),
		},
		"queue durable differs":     {queue(false, false, nil, nil), differs("durable", "$Q", nowFalse)},
		"queue auto-delete differs": {queue(true, true, nil, nil), differs("auto_delete", "$Q", nowTrue)},
		"queue argument differs": {
			queue(true, false, ttl(1000), ttl(5)), differs("x-message-ttl", "$Q", "'5' but current is '1000'"),
		},
		"queue argument added": {
			queue(true, false, nil, ttl(5)),
			differs("x-message-ttl", "$Q", "the value '5' of type 'signedint' but current is none"),
		},
		"queue argument omitted": {
			queue(true, false, ttl(1000), nil),
			differs("x-message-ttl", "$Q", "none but current is the value '1000' of type 'signedint'"),
		},
		"queue mode omitted": {
			queue(true, false, amqp.Table{"x-queue-mode": "lazy"}, nil),
			differs("x-queue-mode", "$Q", "none but current is the value 'lazy' of type 'longstr'"),
		},
		"quorum queue redeclared without a type": {
			queue(true, false, quorum(nil), nil), differs("x-queue-type", "$Q", "'classic' but current is 'quorum'"),
		},
	}
}

func failed(detail string) reason { return reason{code: 406, detail: detail} }

func preconditions() map[string]refusal {
	expiration := func(value, erlang string) refusal {
		return refusal{
			func(s *stage) { s.tryPublish(expiring("m", value)) },
			reason{406, "invalid expiration '" + value + "': ", erlang},
		}
	}
	return map[string]refusal{
		"unknown exchange type":       {func(s *stage) { s.tryExchange(s.x, "nope", nil) }, failed("unknown exchange type 'nope'")},
		"ack of an unknown tag":       {func(s *stage) { _ = s.Ack(99, false) }, failed("unknown delivery tag 99")},
		"multiple ack of unknown tag": {func(s *stage) { _ = s.Ack(99, true) }, failed("unknown delivery tag 99")},
		"ack of tag 0":                {func(s *stage) { _ = s.Ack(0, false) }, failed("unknown delivery tag 0")},
		"nack of an unknown tag":      {func(s *stage) { _ = s.Nack(99, false, true) }, failed("unknown delivery tag 99")},
		"reject of an unknown tag":    {func(s *stage) { _ = s.Reject(99, true) }, failed("unknown delivery tag 99")},
		"second ack": {func(s *stage) {
			s.filledQueue(nil, "m")
			d := s.Take(s.q)
			s.Must(d.Ack(false))
			_ = d.Ack(false)
		}, failed("unknown delivery tag 1")},
		"ack of a no-ack delivery": {func(s *stage) {
			s.filledQueue(nil, "m")
			_ = s.Expect(s.q, "m")[0].Ack(false)
		}, failed("unknown delivery tag 1")},
		"delete if empty": {func(s *stage) {
			s.filledQueue(nil, "m")
			_, _ = s.QueueDelete(s.q, false, true, false)
		}, failed("$Q not empty")},
		"delete queue if unused": {func(s *stage) {
			s.queue(nil)
			s.Subscribe(s.q, "", nil)
			_, _ = s.QueueDelete(s.q, true, false, false)
		}, failed("$Q in use")},
		"delete exchange if unused": {func(s *stage) {
			s.exchange("direct", nil)
			s.boundQueue("q", "k", s.x)
			_ = s.ExchangeDelete(s.x, true, false)
		}, failed("$X in use")},
		"expiration not a number": expiration("abc", "no_integer"),
		"expiration negative":     expiration("-1", "{value_negative,-1}"),
		"expiration fractional":   expiration("1.5", `{leftover_string,".5"}`),
		"expiration too large":    expiration("315360000001", "{value_too_large,315360000001}"),
		"user_id of someone else": {
			func(s *stage) { s.tryPublish(amqp.Publishing{UserId: "bob"}) },
			failed("user_id property set to 'bob' but authenticated user was 'guest'"),
		},
		"CC not an array": {
			func(s *stage) { s.tryPublish(withHeaders("m", amqp.Table{"CC": "k"})) },
			reason{406, "invalid message: ", `{unacceptable_type_in_header,"CC",longstr}`},
		},
		"confirm then tx": {func(s *stage) {
			s.Must(s.Confirm(false))
			_ = s.Tx()
		}, failed("cannot switch from confirm to tx mode")},
		"tx then confirm": {func(s *stage) {
			s.Must(s.Tx())
			_ = s.Confirm(false)
		}, failed("cannot switch from tx to confirm mode")},
		"commit without tx":   {func(s *stage) { _ = s.TxCommit() }, failed("channel is not transactional")},
		"rollback without tx": {func(s *stage) { _ = s.TxRollback() }, failed("channel is not transactional")},
	}
}

// fatal lists the refusals that close the whole connection.
func fatal() map[string]refusal {
	unimplemented := func(detail string) reason { return reason{code: 540, detail: detail} }
	return map[string]refusal{
		"duplicate consumer tag": {func(s *stage) {
			s.queue(nil)
			s.Subscribe(s.q, "t", nil)
			_, _ = s.Consume(s.q, "t", false, false, false, false, nil)
		}, reason{code: 530, detail: "attempt to reuse consumer tag 't'"}},
		"immediate": {func(s *stage) {
			_ = s.PublishWithContext(s.t.Context(), "", s.q, false, true, amqp.Publishing{})
		}, unimplemented("immediate=true")},
		"flow off":                {func(s *stage) { _ = s.Flow(false) }, unimplemented("active=false")},
		"recover without requeue": {func(s *stage) { _ = s.Recover(false) }, unimplemented("requeue=false")}, //nolint:staticcheck // Deprecated methods need checking too.
	}
}
