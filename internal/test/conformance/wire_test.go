package conformance

import (
	"bytes"
	"slices"
	"strings"

	"github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/amqp"
)

// wireCases check details of well-formed conversations that a client library hides.
var wireCases = scenarios{
	"channel.close names the failing method": func(s *stage) {
		w := s.wire()
		for _, m := range []amqp.Method{
			&amqp.ExchangeDeclare{Exchange: s.x, Type: "direct", Passive: true},
			&amqp.ExchangeDelete{Exchange: "amq.direct"},
			&amqp.ExchangeBind{Source: s.x, Destination: s.x},
			&amqp.QueueDeclare{Queue: s.q, Passive: true},
			&amqp.QueueBind{Queue: s.q, Exchange: s.x},
			&amqp.QueuePurge{Queue: s.q},
			&amqp.BasicConsume{Queue: s.q},
			&amqp.BasicGet{Queue: s.q},
			&amqp.BasicPublish{Exchange: s.x},
			&amqp.BasicAck{DeliveryTag: 9},
			&amqp.BasicNack{DeliveryTag: 9},
			&amqp.BasicReject{DeliveryTag: 9},
			&amqp.TxCommit{},
		} {
			w.send(1, m)
			if m.ID() == amqp.IDBasicPublish {
				w.write(headerFrame(0))
			}
			closed := expect[*amqp.ChannelClose](w)
			s.Equal([]uint16{m.ID().Class(), m.ID().Method()}, []uint16{closed.ClassID, closed.MethodID}, closed.ReplyText)
			w.send(1, &amqp.ChannelCloseOk{})
			w.openChannel(1)
		}
	},
	"connection.close names the failing method": func(s *stage) {
		w := s.wire()
		w.send(1, &amqp.ChannelFlow{})
		closed := w.closedWith(reason{code: 540, detail: "active=false"})
		s.Equal([]uint16{20, 20}, []uint16{closed.ClassID, closed.MethodID})
	},
	"frames on a closing channel are dropped": func(s *stage) {
		s.queue(nil)
		w := s.wire()
		w.send(1, &amqp.BasicAck{DeliveryTag: 9})
		expect[*amqp.ChannelClose](w)
		w.write(method(1, &amqp.BasicAck{DeliveryTag: 1}), message(s.q, nil, "m"), method(1, &amqp.ChannelCloseOk{}))
		w.openChannel(1)
		s.Expect(s.q)
	},
	"an ack just after channel.close": func(s *stage) {
		w := s.wire()
		w.send(1, &amqp.ChannelClose{ReplyCode: 200})
		expect[*amqp.ChannelCloseOk](w)
		w.send(1, &amqp.BasicAck{DeliveryTag: 1})
		if s.stowMQ(lateSettlement) {
			w.openChannel(1)
		} else {
			w.closedWith(reason{code: 504, detail: "expected 'channel.open'"})
		}
	},
	"both sides close a channel at once": func(s *stage) {
		w := s.wire()
		w.send(1, &amqp.BasicAck{DeliveryTag: 9})
		expect[*amqp.ChannelClose](w)
		w.send(1, &amqp.ChannelClose{ReplyCode: 200})
		expect[*amqp.ChannelCloseOk](w)
		w.send(1, &amqp.ChannelCloseOk{})
		w.openChannel(1)
		w.roundTrip()
	},
	"server-named consumer": func(s *stage) {
		s.filledQueue(nil, "m")
		w := s.wire()
		w.send(1, &amqp.BasicConsume{Queue: s.q})
		tag := expect[*amqp.BasicConsumeOk](w).ConsumerTag
		s.Regexp(`^amq\.ctag-[\w-]{22}$`, tag)
		s.Equal(&amqp.BasicDeliver{ConsumerTag: tag, DeliveryTag: 1, RoutingKey: s.q}, w.method())
	},
	"a lost socket requeues": func(s *stage) {
		s.filledQueue(nil, "m")
		w := s.wire()
		w.send(1, &amqp.BasicGet{Queue: s.q})
		expect[*amqp.BasicGetOk](w)
		w.conn.Close()
		s.True(s.Expect(s.q, "m")[0].Redelivered)
	},
	"recover-async": func(s *stage) {
		s.filledQueue(nil, "m")
		w := s.wire()
		w.send(1, &amqp.BasicGet{Queue: s.q})
		expect[*amqp.BasicGetOk](w)
		w.content()
		w.send(1, &amqp.BasicRecoverAsync{Requeue: true})
		s.Expect(s.q, "m")
		w.roundTrip()
	},
	"only clients that ask are told of a cancel": func(s *stage) {
		s.queue(nil)
		told, untold := s.tuned(defaultTuning, "consumer_cancel_notify").open(), s.wire()
		for _, w := range []*wire{untold, told} {
			w.send(1, &amqp.BasicConsume{Queue: s.q, ConsumerTag: "t"})
			expect[*amqp.BasicConsumeOk](w)
		}
		_, err := s.QueueDelete(s.q, false, false, false)
		s.Must(err)
		s.Equal(&amqp.BasicCancel{ConsumerTag: "t", NoWait: true}, told.method())
		untold.roundTrip()
	},
	"one byte at a time": func(s *stage) {
		s.queue(nil)
		w := s.wire()
		for _, b := range message(s.q, nil, "body") {
			w.write([]byte{b})
		}
		s.Expect(s.q, "body")
	},
	"channels interleave their frames": func(s *stage) {
		s.queue(nil)
		w := s.wire()
		w.openChannel(2)
		w.write(publishFrame(s.q), method(2, &amqp.BasicPublish{RoutingKey: s.q}),
			amqp.AppendContentHeader(nil, 2, 2, nil), headerFrame(2),
			frame(amqp.FrameBody, 1, "a"), frame(amqp.FrameBody, 2, "x"), amqp.AppendHeartbeat(nil),
			frame(amqp.FrameBody, 2, "y"), frame(amqp.FrameBody, 1, "b"))
		s.ElementsMatch([]string{"ab", "xy"}, []string{string(s.Take(s.q).Body), string(s.Take(s.q).Body)})
	},
	"pipelined methods are answered in order": func(s *stage) {
		w := s.wire()
		w.write(method(1, &amqp.QueueDeclare{Queue: s.q, Durable: true}), message(s.q, nil, "1"), message(s.q, nil, "2"),
			method(1, &amqp.BasicGet{Queue: s.q, NoAck: true}), method(1, &amqp.QueueDelete{Queue: s.q}))
		expect[*amqp.QueueDeclareOk](w)
		expect[*amqp.BasicGetOk](w)
		w.content()
		s.Equal(&amqp.QueueDeleteOk{MessageCount: 1}, w.method())
	},
	"connection.close right behind an unconfirmed publish": func(s *stage) {
		s.queue(nil)
		for _, target := range []string{"nowhere", s.q} {
			w := s.wire()
			w.write(method(1, &amqp.ConfirmSelect{NoWait: true}), message(target, nil, "m"),
				method(0, &amqp.ConnectionClose{ReplyCode: 200}))
			last := w.method()
			if _, confirmed := last.(*amqp.BasicAck); confirmed {
				last = w.method()
			}
			s.Equal(&amqp.ConnectionCloseOk{}, last)
		}
		s.Expect(s.q, "m")
	},
	"a consumer that reads late still gets everything": func(s *stage) {
		const total = 100
		s.filledQueue(nil, slices.Repeat([]string{strings.Repeat("x", 200_000)}, total)...)
		w := s.wire()
		w.send(1, &amqp.BasicConsume{Queue: s.q, NoWait: true})
		s.await("deliveries have begun", func() bool { return s.Depth(s.q) < total })
		w.send(1, &amqp.BasicGet{Queue: s.DurableQueue(s.name("empty"), nil)})
		for deliveries, answered := 0, false; deliveries < total || !answered; {
			m := w.method()
			if _, empty := m.(*amqp.BasicGetEmpty); empty {
				answered = true
				continue
			}
			s.IsType(&amqp.BasicDeliver{}, m)
			w.content()
			deliveries++
		}
	},
	"every publish is confirmed exactly once": func(s *stage) {
		const total = 300
		s.queue(nil)
		full := s.DurableQueue(s.name("full"), amqp091.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
		targets := []string{s.q, s.q, "nowhere", s.q, full}
		burst := method(1, &amqp.ConfirmSelect{NoWait: true})
		for i := range total {
			burst = append(burst, message(targets[i%len(targets)], nil, strings.Repeat("x", i*i%9000))...)
		}
		w := s.wire()
		w.write(burst)
		order, nacked := w.confirms(total)
		for i := range total {
			s.Equal(targets[i%len(targets)] == full, nacked[uint64(i+1)], "tag %d", i+1)
		}
		if s.stowMQ(confirmOrder) {
			s.True(slices.IsSorted(order))
		}
		w.roundTrip()
	},
	"header values keep their bytes": func(s *stage) {
		s.queue(nil)
		var headers amqp.Table
		for _, v := range []amqp.Value{
			amqp.Int8(-1), amqp.Uint8(200), amqp.Int16(-2), amqp.Uint16(60000), amqp.Int32(-3), amqp.Uint32(4e9),
			amqp.Int64(-4), amqp.Float32(1.5), amqp.Float64(2.5), amqp.Timestamp(1 << 62), amqp.Bool(false), amqp.String("\xff"),
			amqp.Bytes([]byte{0}), amqp.Void(), amqp.Array(amqp.Int8(1)), amqp.TableValue(table("k", amqp.Void())),
		} {
			headers.Set(string(v.Kind()), v)
		}
		w := s.wire()
		w.write(message(s.q, headers.AppendRaw(nil), ""))
		properties, _ := w.get(s.q)
		if !s.stowMQ(headerOrder) {
			slices.SortFunc(headers, func(a, b amqp.Field) int { return strings.Compare(a.Name, b.Name) })
		}
		s.Equal(headers.AppendRaw(nil), properties.Headers())
	},
	"field type L": func(s *stage) { s.readsLength("L\x00\x00\x00\x00\x00\x00\x00\x01") },
	"field type U": func(s *stage) {
		const one = "U\x00\x01"
		if s.stowMQ(extraFieldTypes) {
			s.readsLength(one)
			return
		}
		w := s.wire()
		w.write(declareWithRawArguments(s.q, "\x01k"+one))
		s.Nil(w.method())
	},
	"x-death fields in wire order": func(s *stage) {
		dead := s.deadLetterQueue(nil)
		s.SendMessages("", s.q, expiring("m", "1"))
		s.AwaitDepth(dead, 1)
		properties, _ := s.wire().get(dead)
		deaths, _ := properties.Headers().Get("x-death")
		var fields [][]byte
		for entry := range deaths.Items() {
			death, _ := entry.Table()
			for name, value := range death.All() {
				fields = append(fields, slices.Concat(name, []byte{':', byte(value.Kind())}))
			}
		}
		s.Equal("original-expiration:S count:l reason:S queue:S time:T exchange:S routing-keys:A",
			string(bytes.Join(fields, []byte(" "))))
	},
	"empty expiration": func(s *stage) {
		var properties amqp.Properties
		properties.SetText(amqp.PropExpiration, []byte{})
		w := s.wire()
		w.write(amqp.AppendContentHeader(publishFrame(s.q), 1, 0, properties.Append(nil)))
		closed := expect[*amqp.ChannelClose](w)
		s.checkReason(reason{406, "invalid expiration '': ", "no_integer"}, int(closed.ReplyCode), closed.ReplyText)
	},
}

// readsLength checks that an encoded value, which stands for 1, works as a queue's x-max-length.
func (s *stage) readsLength(one string) {
	s.t.Helper()
	w := s.wire()
	w.write(declareWithRawArguments(s.q, "\x0cx-max-length"+one))
	expect[*amqp.QueueDeclareOk](w)
	s.filledQueue(amqp091.Table{"x-max-length": 1}, "dropped", "kept")
	s.Expect(s.q, "kept")
}

// confirms reads acks and nacks until tags 1 to total are settled. It returns the tags in the order that they were
// settled in, and whether each was nacked.
func (w *wire) confirms(total int) (order []uint64, nacked map[uint64]bool) {
	w.s.t.Helper()
	nacked = map[uint64]bool{}
	for len(order) < total {
		f, _ := w.frame()
		confirm, err := amqp.ParseSettlement(f.Payload)
		w.s.NoError(err)
		w.s.NotContains(nacked, confirm.DeliveryTag, "confirmed twice")
		first := confirm.DeliveryTag
		if confirm.Multiple {
			first = 1
		}
		for tag := first; tag <= confirm.DeliveryTag; tag++ {
			if _, settled := nacked[tag]; !settled {
				order, nacked[tag] = append(order, tag), confirm.Rejected
			}
		}
	}
	return order, nacked
}
