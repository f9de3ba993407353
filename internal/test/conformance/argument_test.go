package conformance

import amqp "github.com/rabbitmq/amqp091-go"

// argumentCases are declarations, bindings and consumers with an argument that must be refused.
func argumentCases() scenarios {
	queue := func(arg string, value any, erlang string) refusal {
		return refusal{
			func(s *stage) { s.tryQueue(amqp.Table{arg: value}) },
			reason{406, "invalid arg '" + arg + "' for $Q: ", erlang},
		}
	}
	exchange := func(kind string, args amqp.Table) func(*stage) {
		return func(s *stage) { s.tryExchange(s.x, kind, args) }
	}
	binding := func(kind, key string, args amqp.Table) func(*stage) {
		return func(s *stage) {
			s.exchange(kind, nil)
			s.queue(nil)
			_ = s.QueueBind(s.q, key, s.x, false, args)
		}
	}
	historyLength := func(value any, shown string) refusal {
		return refusal{
			exchange(recentHistory, amqp.Table{"x-recent-history-length": value}),
			failed("Invalid argument " + shown + ", 'x-recent-history-length' must be a positive integer"),
		}
	}
	cases := asScenarios(map[string]refusal{
		"negative TTL":             queue("x-message-ttl", -1, "{value_negative,-1}"),
		"negative length":          queue("x-max-length", -1, "{value_negative,-1}"),
		"negative length in bytes": queue("x-max-length-bytes", -1, "{value_negative,-1}"),
		"string for an integer":    queue("x-message-ttl", "5", `"expected integer, got longstr"`),
		"double for an integer":    queue("x-max-length", 1.5, `"expected integer, got double"`),
		"zero expiry":              queue("x-expires", 0, "{value_zero,0}"),
		"priority above 255":       queue("x-max-priority", 256, "{max_value_exceeded,256}"),
		"unknown overflow":         queue("x-overflow", "z", "invalid_overflow"),
		"dead-letter key alone":    queue("x-dead-letter-routing-key", "k", "routing_key_but_no_dlx_defined"),
		"unknown strategy": {
			func(s *stage) { s.tryQueue(quorum(amqp.Table{"x-dead-letter-strategy": "z"})) },
			reason{406, "invalid arg 'x-dead-letter-strategy' for $Q: ", "invalid_dlx_strategy"},
		},
		"unknown queue type":         queue("x-queue-type", "z", `"unsupported queue type 'z'"`),
		"unknown queue mode":         queue("x-queue-mode", "z", `"unsupported queue mode 'z'"`),
		"string for single consumer": queue("x-single-active-consumer", "true", "{unacceptable_type,longstr}"),
		"dead-letter exchange not a string": {
			func(s *stage) { s.tryQueue(amqp.Table{"x-dead-letter-exchange": 1}) },
			failed("invalid type 'signedint' for arg 'x-dead-letter-exchange' in $Q"),
		},
		"alternate exchange not a string": {
			exchange("direct", amqp.Table{"alternate-exchange": 1}),
			failed("invalid type 'signedint' for arg 'alternate-exchange' in $X"),
		},
		"string for consumer priority": {func(s *stage) {
			s.queue(nil)
			_, _ = s.Consume(s.q, "", false, false, false, false, amqp.Table{"x-priority": "1"})
		}, reason{406, "invalid arg 'x-priority' for $Q: ", `"expected integer, got longstr"`}},
		"unknown x-match": {
			binding("headers", "", amqp.Table{"x-match": "z"}),
			reason{406, "Invalid x-match field value ", `<<"z">>; expected all, any, all-with-x, or any-with-x`},
		},
		"zero history length":     historyLength(0, "0"),
		"negative history length": historyLength(-1, "-1"),
		"hash weight not a number": {
			binding(consistentHash, "abc", nil), reason{406, "The binding key must be an integer: ", `<<"abc">>`},
		},
		"hash weight zero": {binding(consistentHash, "0", nil), failed("The binding key must be greater than 0")},
		"hash header and property": {
			exchange(consistentHash, amqp.Table{"hash-header": "h", "hash-property": "message_id"}),
			failed("hash-header and hash-property are mutually exclusive"),
		},
		"unknown hash property": {exchange(consistentHash, amqp.Table{"hash-property": "z"}), failed("Unsupported property: z")},
	})
	for name, value := range map[string]any{"string": "5", "double": 1.5} {
		cases[name+" for history length"] = func(s *stage) {
			s.tryExchange(s.x, recentHistory, amqp.Table{"x-recent-history-length": value})
			s.Regexp(`^PRECONDITION_FAILED - Invalid argument .+, 'x-recent-history-length' must be a positive integer$`,
				s.CloseReason().Reason)
		}
	}
	for arg, value := range map[string]any{"x-delivery-limit": 3, "x-dead-letter-strategy": "at-least-once"} {
		cases[arg+" on a classic queue"] = func(s *stage) {
			s.tryQueue(amqp.Table{arg: value})
			s.acceptedOnlyByStowMQ(limitOnAnyQueue, failed("invalid arg '"+arg+"' for $Q of queue type rabbit_classic_queue"))
		}
	}
	return cases
}

// acceptedOnlyByStowMQ checks that the last method left the channel open on StowMQ, and that RabbitMQ refused it.
func (s *stage) acceptedOnlyByStowMQ(d difference, rabbitMQ reason) {
	s.t.Helper()
	if s.stowMQ(d) {
		s.NoError(s.Qos(0, 0, false))
	} else {
		s.refused(s.Client, rabbitMQ)
	}
}
