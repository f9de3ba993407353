package amqp

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	azure "github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp10"
)

var (
	someUUID  = azure.UUID{0x55, 0x0e, 0x84, 0x00, 0xe2, 0x9b, 0x41, 0xd4, 0xa7, 0x16, 0x44, 0x66, 0x55, 0x44, 0x00, 0xff}
	someTime  = time.UnixMilli(1_700_000_000_123).UTC()
	someRoute = AppendRoute(nil, "orders", "new")
)

const someURN = "urn:uuid:550e8400-e29b-41d4-a716-4466554400ff"

func marshal(t testing.TB, m *azure.Message) []byte {
	payload, err := m.MarshalBinary()
	require.NoError(t, err)
	return payload
}

func split(t testing.TB, payload []byte) (props, body []byte) {
	props, body, err := new(Splitter).Split(payload)
	require.NoError(t, err)
	return props, body
}

func send(m Outgoing) []byte {
	head, body, tail := AppendSections(nil, m)
	return slices.Concat(head, body, tail)
}

func receive(t testing.TB, m Outgoing) *azure.Message {
	var received azure.Message
	require.NoError(t, received.UnmarshalBinary(send(m)))
	return &received
}

func parsed(t testing.TB, props []byte) *Properties {
	var p Properties
	require.NoError(t, p.Parse(props))
	return &p
}

// bareAndFooter drops the sections that a broker may change.
func bareAndFooter(payload []byte) []byte {
	for len(payload) > 0 {
		d, _, rest, err := cutSection(payload)
		if err != nil || d >= amqp10.DescriptorProperties {
			break
		}
		payload = rest
	}
	return payload
}

func order() *azure.Message {
	return &azure.Message{
		Header:              &azure.MessageHeader{Durable: true, Priority: 7, TTL: time.Minute},
		DeliveryAnnotations: azure.Annotations{"x-hop": "one"},
		Annotations:         azure.Annotations{"x-basic-type": "order", "x-cc": []any{"a", "b"}, "x-routing-key": "stale", "x-n": int32(5)},
		Properties: &azure.MessageProperties{
			MessageID: someUUID, UserID: []byte("ann"), To: new("/queues/q"), Subject: new("s"), ReplyTo: new("/queues/my%20replies"),
			CorrelationID: uint64(1 << 63), ContentType: new("text/plain"), CreationTime: &someTime, GroupID: new("customer-7"),
		},
		ApplicationProperties: map[string]any{"u": someUUID, "n": uint8(3), "x-n": "hidden", "CC": "nowhere", "when": someTime},
		Data:                  [][]byte{[]byte("body")},
	}
}

func samplePayloads(t testing.TB) [][]byte {
	footer := azure.Annotations{"x-sum": "abc"}
	wideData := append(amqp10.AppendDescriptorName(nil, "amqp:data:binary"), 0xb0, 0, 0, 0, 2, 'h', 'i')
	return [][]byte{
		marshal(t, order()),
		marshal(t, azure.NewMessage(nil)),
		marshal(t, azure.NewMessage(make([]byte, 255))),
		marshal(t, azure.NewMessage(make([]byte, 256))),
		marshal(t, &azure.Message{Data: [][]byte{[]byte("a"), {}, []byte("bc")}}),
		marshal(t, &azure.Message{Data: [][]byte{[]byte("a"), {}}}),
		marshal(t, &azure.Message{Data: [][]byte{[]byte("a")}, Footer: footer}),
		marshal(t, &azure.Message{Value: map[string]any{"id": 7}, Footer: footer}),
		marshal(t, &azure.Message{Sequence: [][]any{{1, "a"}, {true}}}),
		marshal(t, &azure.Message{Properties: &azure.MessageProperties{MessageID: []byte{1, 2}}}),
		marshal(t, &azure.Message{Annotations: azure.Annotations{"x-opt-deaths": []any{map[string]any{"queue": "q"}}}, Value: 1}),
		wideData,
	}
}

func TestSectionsReadAsRabbitMQConvertsThem(t *testing.T) {
	props, body := split(t, marshal(t, order()))
	require.Equal(t, "body", string(body))
	for _, p := range []*Properties{parsed(t, props), parsed(t, WithoutSections(props))} {
		require.True(t, p.Persistent())
		require.EqualValues(t, 7, p.Priority())
		require.EqualValues(t, 1_700_000_000, p.Timestamp())
		for prop, want := range map[Property]string{
			PropExpiration: "60000", PropMessageID: someURN, PropCorrelationID: "9223372036854775808", PropUserID: "ann",
			PropReplyTo: "my replies", PropContentType: "text/plain", PropAppID: "customer-7", PropType: "order",
		} {
			require.Equal(t, want, string(p.Text(prop)), prop)
		}
		require.False(t, p.Has(PropContentEncoding))
		n, _ := p.Header("x-n")
		require.Equal(t, Int32(5), n.Decode())
		require.ElementsMatch(t, Table{
			{"CC", Array(String("a"), String("b"))}, {"x-n", Int32(5)}, {"u", String(someURN)}, {"n", Uint8(3)}, {"when", Timestamp(1_700_000_000)},
		}, p.Headers().Decode())
	}
	require.EqualValues(t, 7, PriorityOf(props))
	require.Equal(t, String("customer-7"), parsed(t, props).GroupID().Decode())
}

func TestIDsAndBodiesThatZeroNineOneCannotHold(t *testing.T) {
	long := strings.Repeat("c", 256)
	props, body := split(t, marshal(t, &azure.Message{Properties: &azure.MessageProperties{MessageID: []byte{1}, CorrelationID: long}, Value: "v"}))
	p := parsed(t, WithoutSections(props))
	require.False(t, p.Has(PropMessageID) || p.Has(PropCorrelationID))
	require.Equal(t, Table{{"x-message-id", Bytes([]byte{1})}, {"x-correlation-id", String(long)}}, p.Headers().Decode())
	require.Equal(t, "amqp-1.0", string(p.Text(PropType)))
	// A client of 0-9-1 that passes it on keeps its body a value.
	require.Equal(t, "v", receive(t, Outgoing{Props: p.Append(nil), Body: body}).Value)
	require.Equal(t, "no sections", string(receive(t, Outgoing{Props: p.Append(nil), Body: []byte("no sections")}).GetData()))

	_, body = split(t, marshal(t, &azure.Message{Data: [][]byte{[]byte("a"), []byte("bc")}}))
	require.Equal(t, "abc", string(body))
}

func TestDeliveryOfSections(t *testing.T) {
	props, body := split(t, marshal(t, order()))
	m := receive(t, Outgoing{Route: someRoute, Props: props, Body: body, Offset: 9, HasOffset: true})
	require.Equal(t, &azure.MessageHeader{Durable: true, Priority: 7, TTL: time.Minute, FirstAcquirer: true}, m.Header)
	require.Empty(t, m.DeliveryAnnotations)
	require.Equal(t, azure.Annotations{
		"x-exchange": "orders", "x-routing-key": "new", "x-stream-offset": int64(9), "x-basic-type": "order", "x-cc": []any{"a", "b"}, "x-n": int32(5),
	}, m.Annotations)
	m = receive(t, Outgoing{Props: props, Body: body, Redelivered: true, Attempts: 2})
	require.False(t, m.Header.FirstAcquirer)
	require.EqualValues(t, 2, m.Header.DeliveryCount)
}

func TestPropertiesBecomeSectionsAsInRabbitMQ(t *testing.T) {
	var p Properties
	p.SetDeliveryMode(Persistent)
	p.SetTimestamp(1_700_000_000)
	for prop, text := range map[Property]string{
		PropExpiration: "315360000000", PropMessageID: someURN, PropCorrelationID: "c", PropReplyTo: "a b/+", PropAppID: "app", PropType: "t",
	} {
		p.SetText(prop, []byte(text))
	}
	death := TableValue(Table{
		{"count", Int64(2)}, {"reason", String("expired")}, {"queue", String("q")}, {"time", Timestamp(1_700_000_000)},
		{"exchange", String("x")}, {"routing-keys", Array(String("k"))},
	})
	p.EditHeaders(Table{
		{"CC", Array(String("a"))}, {"x-cc", Int8(1)}, {"x-exchange", String("forged")}, {"x-death", Array(death)},
		{"text", String("é")}, {"raw", String("\xff")}, {"price", Decimal(2, 150)}, {"nested", TableValue(nil)},
	})
	m := receive(t, Outgoing{Route: someRoute, Props: p.Append(nil), Body: []byte("body")})
	second := someTime.Truncate(time.Second)
	require.Equal(t, &azure.MessageHeader{Durable: true, Priority: 4, TTL: (1<<32 - 1) * time.Millisecond}, m.Header)
	require.True(t, second.Equal(*m.Properties.CreationTime))
	m.Properties.CreationTime = nil
	require.Equal(t, &azure.MessageProperties{MessageID: someUUID, CorrelationID: "c", ReplyTo: new("/queues/a%20b%2F%2B"), GroupID: new("app")}, m.Properties)
	require.Equal(t, map[string]any{"text": "é", "raw": []byte{0xff}, "price": 1.5}, m.ApplicationProperties)
	require.Len(t, m.Annotations["x-opt-deaths"], 1)
	delete(m.Annotations, "x-opt-deaths")
	require.Equal(t, azure.Annotations{"x-exchange": "orders", "x-routing-key": "new", "x-basic-type": "t", "x-cc": []any{"a"}}, m.Annotations)

	again, _ := split(t, send(Outgoing{Props: p.Append(nil)}))
	deaths, _ := parsed(t, again).Header("x-death")
	require.Equal(t, Array(death), deaths.Decode())
}

func TestEditsKeepTheBareMessageOrTheEncodingGoes(t *testing.T) {
	payload := marshal(t, order())
	props, body := split(t, payload)
	p := parsed(t, props)
	p.EditHeaders(Table{{"x-n", String("new")}, {ArrivalHeader, Int64(someTime.UnixMilli())}}, "CC", "BCC")
	p.Clear(PropExpiration)
	p.Clear(PropClusterID)
	p.SetTimestamp(5)
	out := Outgoing{Props: p.Append(nil), Body: body}
	require.Equal(t, bareAndFooter(payload), bareAndFooter(send(out)))
	m := receive(t, out)
	require.Zero(t, m.Header.TTL)
	require.Equal(t, "new", m.Annotations["x-n"])
	require.NotContains(t, m.Annotations, "x-cc")
	require.True(t, someTime.Equal(m.Annotations["x-opt-rabbitmq-received-time"].(time.Time)))
	require.EqualValues(t, 5, parsed(t, out.Props).Timestamp())

	for _, change := range []func(*Properties){
		func(p *Properties) { p.Clear(PropUserID) },
		func(p *Properties) { p.SetText(PropUserID, []byte("bob")) },
		func(p *Properties) { p.EditHeaders(Table{{"plain", Void()}}) },
		func(p *Properties) { p.EditHeaders(nil, "n") },
	} {
		p := parsed(t, props)
		change(p)
		require.False(t, HasSections(p.Append(nil)))
		require.Equal(t, someURN, string(parsed(t, p.Append(nil)).Text(PropMessageID)))
	}
}

func TestSplitRefuses(t *testing.T) {
	section := func(d amqp10.Descriptor, value ...byte) []byte {
		return append(amqp10.AppendDescriptor(nil, d), value...)
	}
	data, value := appendDataHead(nil, 0), section(amqp10.DescriptorValue, 0x40)
	properties, footer := section(amqp10.DescriptorProperties, 0x45), section(amqp10.DescriptorFooter, 0xc1, 1, 0)
	for want, payloads := range map[string][][]byte{
		"no section":      {{0x40}, section(amqp10.DescriptorOpen, 0x45)},
		"longer than":     {data[:4], marshal(t, order())[:40], marshal(t, &azure.Message{Properties: &azure.MessageProperties{UserID: make([]byte, 256)}})},
		"out of order":    {slices.Concat(properties, properties), slices.Concat(data, properties), slices.Concat(data, footer, data)},
		"one value":       {slices.Concat(value, value), slices.Concat(data, value)},
		"must be a":       {section(amqp10.DescriptorHeader, 0x41), section(amqp10.DescriptorData, 0x41), marshal(t, &azure.Message{Annotations: azure.Annotations{"x-cc": "a"}})},
		"its header must": {section(amqp10.DescriptorHeader, 0xc0, 2, 1, 0x43)},
		"'message-id'":    {section(amqp10.DescriptorProperties, 0xc0, 2, 1, 0x41)},
		"bytes at most": {
			marshal(t, &azure.Message{ApplicationProperties: map[string]any{"a": make([]byte, MaxSectionsSize)}}),
			bytes.Repeat(data, MaxSectionsSize/len(data)),
		},
	} {
		for _, payload := range payloads {
			_, _, err := new(Splitter).Split(payload)
			require.ErrorContains(t, err, want, "%.40x", payload)
		}
	}
}

func TestNoFrameCarriesSections(t *testing.T) {
	props, body := split(t, marshal(t, order()))
	frame, _, err := ParseFrame(AppendContent(nil, 1, props, body, 4096), 4096)
	require.NoError(t, err)
	var header ContentHeader
	err = header.Parse(frame.Payload)
	require.NoError(t, err)
	require.Equal(t, WithoutSections(props), header.Properties)
	err = header.Parse(append(frame.Payload[:propertiesAt], props...))
	require.ErrorContains(t, err, "unknown property flags")
}

func TestConvertedHeadersFitAFrame(t *testing.T) {
	props, _ := split(t, marshal(t, &azure.Message{Annotations: azure.Annotations{"x-many": make([]any, 100_000), "x-wide": slices.Repeat([]any{uint64(0)}, 20_000)}}))
	require.Len(t, parsed(t, WithoutSections(props)).Headers().Decode(), 1)
}

func TestFromOneZeroToOneZeroAllocatesNothing(t *testing.T) {
	m := order()
	m.Annotations = azure.Annotations{"x-n": 1}
	first := marshal(t, m)
	m.Data[0] = make([]byte, 300)
	alike := marshal(t, m)
	copy(alike, first[:len(first)-len("body")-5]) // the client writes maps in any order
	m.Properties.MessageID = "other"
	other := marshal(t, m)
	var s Splitter
	var p Properties
	var out []byte
	var repeats [3]bool
	require.Zero(t, testing.AllocsPerRun(10, func() {
		s.Reset()
		for i, payload := range [...][]byte{first, alike, other} {
			props, body, _ := s.Split(payload)
			repeats[i] = s.Repeated()
			_ = p.Parse(props)
			p.Header("CC")
			p.Text(PropUserID)
			out, _, _ = AppendSections(out[:0], Outgoing{Route: someRoute, Props: props, Body: body})
		}
	}))
	require.Equal(t, [...]bool{false, true, false}, repeats)
	require.Equal(t, "/queues/q s", string(s.To())+" "+string(s.Subject()))
}

func BenchmarkSplit(b *testing.B) {
	m := order()
	first := marshal(b, m)
	m.Properties.MessageID = "other"
	for name, second := range map[string][]byte{"repeated": first, "distinct": marshal(b, m)} {
		b.Run(name, func(b *testing.B) {
			var s Splitter
			payloads := [...][]byte{first, second}
			for i := 0; b.Loop(); i++ {
				if i%100 == 0 { // about one read
					s.Reset()
				}
				_, _, _ = s.Split(payloads[i%2])
			}
		})
	}
}

func BenchmarkAppendSections(b *testing.B) {
	stored, body := split(b, marshal(b, order()))
	for name, props := range map[string][]byte{"as sent": stored, "converted": WithoutSections(stored)} {
		b.Run(name, func(b *testing.B) {
			var out []byte
			for b.Loop() {
				out, _, _ = AppendSections(out[:0], Outgoing{Route: someRoute, Props: props, Body: body})
			}
		})
	}
}

// FuzzSplit checks that whatever is accepted keeps its bare message, also through an edit, and converts to valid properties.
func FuzzSplit(f *testing.F) {
	for _, payload := range samplePayloads(f) {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		original := bytes.Clone(payload)
		props, body, err := new(Splitter).Split(payload)
		require.Equal(t, original, payload)
		if err != nil {
			return
		}
		p := parsed(t, props)
		require.Equal(t, props, p.Append(nil))
		require.False(t, parsed(t, WithoutSections(props)).HasSections())
		p.EditHeaders(Table{{DeathHeader, p.Deaths().Decode()}}, "x-n")
		for _, props := range [][]byte{props, p.Append(nil)} {
			sent := send(Outgoing{Route: someRoute, Props: props, Body: body})
			require.Equal(t, string(bareAndFooter(payload)), string(bareAndFooter(sent)))
			if len(sent) < MaxSectionsSize {
				split(t, sent)
			}
		}
	})
}

// FuzzAppendSections takes properties of 0-9-1, which must become a valid message, and damaged ones of 1.0, which must not panic.
func FuzzAppendSections(f *testing.F) {
	for _, payload := range samplePayloads(f) {
		props, body := split(f, payload)
		f.Add(props, body)
		f.Add(WithoutSections(props), body)
	}
	f.Fuzz(func(t *testing.T, props, body []byte) {
		var p Properties
		if p.Parse(props) != nil {
			return
		}
		WithoutSections(props)
		for r := amqp10.NewReader(send(Outgoing{Route: someRoute, Props: props, Body: body})); r.More() && !p.HasSections(); {
			d, section, _ := r.Next().Described()
			require.NoError(t, r.Err())
			if err := section.Validate(); err != nil && d < amqp10.DescriptorData {
				require.ErrorContains(t, err, "nest deeper") // which 0-9-1 allows
			}
		}
	})
}
