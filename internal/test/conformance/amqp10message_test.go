package conformance

import (
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	someTime = time.Unix(1_700_000_000, 0).UTC()
	someUUID = amqp10.UUID{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
)

// through returns a message as a 1.0 consumer gets it.
func (s *stage10) through(m *amqp10.Message) *amqp10.Message {
	s.t.Helper()
	s.queue(nil)
	s.send(s.address, m)
	return s.next(s.receiver(s.address, nil))
}

// converted returns a message as a 0-9-1 consumer gets it.
func (s *stage10) converted(m *amqp10.Message) amqp.Delivery {
	s.t.Helper()
	s.queue(nil)
	s.send(s.address, m)
	return s.Take(s.q)
}

var amqp10MessageCases = scenarios10{
	"the bare message is unchanged": func(s *stage10) {
		sent := durableWith("first", amqp10.MessageProperties{
			MessageID: someUUID, CorrelationID: uint64(7), To: new("somewhere"), Subject: new("paid"), ReplyTo: new("/queues/replies"),
			ContentType: new("text/plain"), GroupID: new("cart-1"), GroupSequence: new(uint32(3)), ReplyToGroupID: new("carts"),
		})
		sent.Data = append(sent.Data, []byte("second"))
		sent.ApplicationProperties = map[string]any{"uuid": someUUID, "ulong": uint64(1 << 63), "null": nil, "binary": []byte{0, 255}}
		sent.Annotations, sent.Footer = amqp10.Annotations{"x-opt-list": []any{"a", int64(1)}}, amqp10.Annotations{"x-opt-hash": "abc"}
		got := s.through(sent)
		s.Equal(sent.Properties, got.Properties)
		s.Equal(sent.ApplicationProperties, got.ApplicationProperties)
		s.Equal(sent.Data, got.Data)
		s.Equal(sent.Footer, got.Footer)
		s.Equal(sent.Annotations["x-opt-list"], got.Annotations["x-opt-list"])
		s.True(got.Header.Durable)
	},
	"value body": func(s *stage10) {
		value := map[string]any{"id": int64(1042)}
		s.Equal(value, s.through(&amqp10.Message{Value: value}).Value)
	},
	"sequence body": func(s *stage10) {
		sequence := [][]any{{"a", int64(1)}, {true}}
		s.Equal(sequence, s.through(&amqp10.Message{Sequence: sequence}).Sequence)
	},
	"to 0-9-1": func(s *stage10) {
		m := durableWith("one ", amqp10.MessageProperties{
			MessageID: someUUID, CorrelationID: uint64(7), ReplyTo: new("/queues/a%2Fb"), ContentType: new("text/plain"),
			ContentEncoding: new("identity"), CreationTime: new(someTime.Add(999 * time.Millisecond)), GroupID: new("shop"),
		})
		m.Data = append(m.Data, []byte("two"))
		m.Header.Priority, m.Header.TTL = 7, time.Minute
		m.Annotations = amqp10.Annotations{"x-basic-type": "order.paid", "x-opt-note": "n"}
		m.ApplicationProperties = map[string]any{"text": "t", "ulong": uint64(5), "flag": true}
		d := s.converted(m)
		s.Equal([]string{"one two", "urn:uuid:01020304-0506-0708-090a-0b0c0d0e0f10", "7", "a/b", "text/plain", "identity", "shop", "order.paid", "60000"},
			[]string{string(d.Body), d.MessageId, d.CorrelationId, d.ReplyTo, d.ContentType, d.ContentEncoding, d.AppId, d.Type, d.Expiration})
		s.Equal([]uint8{amqp.Persistent, 7}, []uint8{d.DeliveryMode, d.Priority})
		s.Equal(someTime, d.Timestamp.UTC())
		s.Subset(d.Headers, amqp.Table{"x-opt-note": "n", "text": "t", "ulong": int64(5), "flag": true})
	},
	"a binary id becomes a header": func(s *stage10) {
		d := s.converted(durableWith("m", amqp10.MessageProperties{MessageID: []byte{0, 255}}))
		s.Empty(d.MessageId)
		s.Contains(d.Headers, "x-message-id")
	},
	"a value body stays encoded": func(s *stage10) {
		d := s.converted(&amqp10.Message{Value: "hi"})
		s.Equal("amqp-1.0", d.Type)
		s.Equal("\x00\x53\x77\xa1\x02hi", string(d.Body))
	},
	"from 0-9-1": func(s *stage10) {
		s.queue(nil)
		s.SendMessages("", s.q, amqp.Publishing{
			DeliveryMode: amqp.Persistent, Priority: 7, Expiration: "60000", MessageId: "urn:uuid:01020304-0506-0708-090a-0b0c0d0e0f10",
			CorrelationId: "cart-1", ReplyTo: "a/b", AppId: "shop", Type: "order.paid", ContentType: "text/plain", Timestamp: someTime,
			Headers: amqp.Table{"text": "t", "number": int64(5), "list": []any{"dropped"}, "x-list": []any{"kept"}}, Body: []byte("m"),
		})
		m := s.expect(s.receiver(s.address, nil), "m")
		s.Equal(amqp10.MessageHeader{Durable: true, Priority: 7, TTL: time.Minute, FirstAcquirer: true}, *m.Header)
		p := m.Properties
		s.Equal([]any{someUUID, "cart-1", "/queues/a%2Fb", "shop", "text/plain", someTime},
			[]any{p.MessageID, p.CorrelationID, *p.ReplyTo, *p.GroupID, *p.ContentType, p.CreationTime.UTC()})
		s.Equal(map[string]any{"text": "t", "number": int64(5)}, m.ApplicationProperties)
		s.Equal([]any{"order.paid", []any{"kept"}}, []any{m.Annotations["x-basic-type"], m.Annotations["x-list"]})
	},
	"routing by application properties": func(s *stage10) {
		s.exchange("headers", nil)
		s.queue(nil)
		s.Must(s.QueueBind(s.q, "", s.x, false, amqp.Table{"region": "eu"}))
		m := durable("m")
		m.ApplicationProperties = map[string]any{"region": "eu"}
		s.send("/exchanges/"+s.x, m)
		s.Expect(s.q, "m")
	},
	"x-cc": func(s *stage10) {
		s.exchange("direct", nil)
		first, second, m := s.boundQueue("first", "a", s.x), s.boundQueue("second", "b", s.x), durable("m")
		m.Annotations = amqp10.Annotations{"x-cc": []any{"b"}}
		s.send("/exchanges/"+s.x+"/a", m)
		s.Expect(first, "m")
		s.Expect(second, "m")
	},
	"ttl": func(s *stage10) {
		dead, m := s.deadLetterQueue(nil), durable("m")
		m.Header.TTL = 10 * time.Millisecond
		s.send(s.address, m)
		s.diedOf("expired", s.Expect(dead, "m"))
	},
	"priority": func(s *stage10) {
		s.queue(amqp.Table{"x-max-priority": 9})
		low, high := durable("low"), durable("high")
		low.Header.Priority, high.Header.Priority = 1, 8
		s.send(s.address, low, high)
		s.expect(s.receiver(s.address, nil), "high", "low")
	},
}
