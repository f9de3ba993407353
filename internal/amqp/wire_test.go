package amqp

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func payloadOf(frame []byte) []byte { return frame[FrameHeaderSize : len(frame)-1] }

func TestParseFrame(t *testing.T) {
	wire := AppendFrame(nil, FrameBody, 0x0102, []byte("abc"))
	require.Equal(t, "\x03\x01\x02\x00\x00\x00\x03abc\xce", string(wire))
	for cut := range wire {
		_, size, err := ParseFrame(wire[:cut], len(wire))
		require.NoError(t, err)
		require.Zero(t, size)
	}
	frame, size, err := ParseFrame(AppendHeartbeat(wire), len(wire))
	require.NoError(t, err)
	require.Equal(t, len(wire), size)
	require.Equal(t, Frame{FrameBody, 0x0102, []byte("abc")}, frame)

	for _, bad := range []string{
		"\x03\x00\x01\x00\x00\x0f\xf9", // one byte over
		"\x03\x00\x01\xff\xff\xff\xff",
		"\x09\x00\x01\x00\x00\x00\x00",
		"\x41\x00\x01\x00\x00\x00\x00",
		"\x08\x00\x00\x00\x00\x00\x00\x00",
	} {
		_, _, err := ParseFrame([]byte(bad), MinFrameMax)
		requireCode(t, FrameError, err)
	}
}

func TestBodyIsSplitByFrameMax(t *testing.T) {
	const room = MinFrameMax - FrameOverhead
	for size, frames := range map[int]int{0: 0, 1: 1, room: 1, room + 1: 2, 3 * room: 3} {
		body := bytes.Repeat([]byte("abcdefg"), size)[:size]
		wire, joined := AppendBody(nil, 1, body, MinFrameMax), []byte{}
		for range frames {
			frame, n, err := ParseFrame(wire, MinFrameMax)
			require.NoError(t, err)
			joined, wire = append(joined, frame.Payload...), wire[n:]
		}
		require.Empty(t, wire)
		require.Equal(t, body, joined)
	}
}

func TestErrorText(t *testing.T) {
	require.Equal(t, "NOT_FOUND - no queue 'q'", Errorf(NotFound, "no queue '%s'", "q").Text())
	for pad := range 4 {
		text := Errorf(NotFound, "%s%s", strings.Repeat("x", pad), strings.Repeat("𝄞", 99)).Text()
		require.True(t, utf8.ValidString(text))
		require.Contains(t, []int{252, 253, 254, 255}, len(text))
	}
	require.False(t, Errorf(PreconditionFailed, "").ClosesConnection())
	require.True(t, Errorf(ConnectionForced, "").ClosesConnection())
	require.Equal(t, CloseReason{404, "NOT_FOUND - x", 50, 10}, Errorf(NotFound, "x").In(IDQueueDeclare).Reason())
}

func randomMethod(id MethodID, rng *rand.Rand) Method {
	m := methods[id].new()
	for _, field := range reflect.ValueOf(m).Elem().Fields() {
		switch {
		case field.CanUint():
			field.SetUint(rng.Uint64())
		case field.Kind() == reflect.Bool:
			field.SetBool(rng.IntN(2) == 0)
		case field.Kind() == reflect.String:
			field.SetString(strings.Repeat("n", rng.IntN(MaxShortString+1)))
		default:
			field.Set(reflect.ValueOf(tableOfEveryKind()))
		}
	}
	return m
}

func TestEveryMethodRoundTrips(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for id := range methods {
		for range 8 {
			want := randomMethod(id, rng)
			require.Equal(t, id, want.ID())
			frame, _, err := ParseFrame(AppendMethod(nil, 7, want), MinFrameMax)
			require.NoError(t, err)
			got, err := DecodeMethod(frame.Payload)
			require.NoError(t, err)
			require.Equal(t, want, got)
			_, err = DecodeMethod(frame.Payload[:rng.IntN(len(frame.Payload))])
			requireCode(t, FrameError, err)
		}
	}
}

func TestMethodBytesAndErrors(t *testing.T) {
	require.Equal(t, "\x01\x00\x01\x00\x00\x00\x0d\x00\x32\x00\x0a\x00\x00\x01q\x12\x00\x00\x00\x00\xce",
		string(AppendMethod(nil, 1, &QueueDeclare{Queue: "q", Durable: true, NoWait: true})))

	_, err := DecodeMethod(payloadOf(AppendMethod(nil, 1, &QueueDeclare{Queue: "\xff"})))
	require.Equal(t, &Error{FrameError, "Malformed UTF-8 in shortstr", 50, 10}, err)
	_, err = DecodeMethod([]byte("\x00\x3c\x00\x63"))
	requireCode(t, CommandInvalid, err)
	_, err = DecodeMethod(payloadOf(AppendMethod(nil, 1, &QueueDeclare{Arguments: Table{{"k", Value{"Z"}}}})))
	requireCode(t, SyntaxError, err)
}

// FuzzMethod holds the fast paths to the general codec.
func FuzzMethod(f *testing.F) {
	rng := rand.New(rand.NewPCG(3, 4))
	for id := range methods {
		f.Add(payloadOf(AppendMethod(nil, 1, randomMethod(id, rng))))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var publish Publish
		var deliver Deliver
		settlement, settlementErr := ParseSettlement(payload)
		fastErrs := map[MethodID]error{
			IDBasicPublish: publish.Parse(payload), IDBasicDeliver: deliver.Parse(payload),
			IDBasicAck: settlementErr, IDBasicNack: settlementErr, IDBasicReject: settlementErr,
		}
		method, err := DecodeMethod(payload)
		if fastErr, ok := fastErrs[PeekMethod(payload)]; ok {
			require.Equal(t, err, fastErr)
		}
		if err != nil {
			return
		}
		wire := AppendMethod(nil, 9, method)
		again, err := DecodeMethod(payloadOf(wire))
		require.NoError(t, err)
		require.Equal(t, method, again)

		dirty := bytes.Repeat([]byte{0xAA}, 1024)[:0]
		switch m := method.(type) {
		case *BasicPublish:
			require.Equal(t, &BasicPublish{string(publish.Exchange), string(publish.Key), publish.Mandatory, publish.Immediate}, m)
			require.Equal(t, AppendRoute(nil, m.Exchange, m.RoutingKey), publish.Route)
			m.Immediate = false
			require.Equal(t, AppendMethod(nil, 9, m), AppendPublish(dirty, 9, publish.Route, m.Mandatory))
		case *BasicDeliver:
			exchange, key := SplitRoute(deliver.Route)
			require.Equal(t, []string{m.Exchange, m.RoutingKey}, []string{string(exchange), string(key)})
			require.Equal(t, wire, AppendDeliver(dirty, 9, string(deliver.ConsumerTag), deliver.DeliveryTag, deliver.Redelivered, deliver.Route))
		case *BasicAck:
			require.Equal(t, Settlement{m.DeliveryTag, m.Multiple, false, false}, settlement)
			require.Equal(t, wire, AppendAck(dirty, 9, m.DeliveryTag, m.Multiple))
		case *BasicNack:
			require.Equal(t, Settlement{m.DeliveryTag, m.Multiple, true, m.Requeue}, settlement)
			require.Equal(t, wire, AppendNack(dirty, 9, m.DeliveryTag, m.Multiple, m.Requeue))
		case *BasicReject:
			require.Equal(t, Settlement{m.DeliveryTag, false, true, m.Requeue}, settlement)
		}
	})
}

const everyProperty = "\xff\xfc\x01a\x01b\x00\x00\x00\x03\x01kV\x02\x09\x01c\x01d\x01e\x01f" +
	"\x00\x00\x00\x00\x00\x00\x00\x07\x01g\x01h\x01i\x01j"

func TestProperties(t *testing.T) {
	var p Properties
	for cut := range len(everyProperty) {
		requireCode(t, FrameError, p.Parse([]byte(everyProperty[:cut])))
	}
	requireCode(t, FrameError, p.Parse([]byte("\x00\x01")))
	requireCode(t, FrameError, p.Parse([]byte("\x00\x00x")))
	requireCode(t, SyntaxError, p.Parse([]byte("\x20\x00\x00\x00\x00\x03\x01kZ")))

	raw := []byte(everyProperty)
	require.NoError(t, p.Parse(raw))
	var texts []byte
	for prop := range PropertyCount {
		if prop.IsText() {
			texts = append(texts, p.Text(prop)...)
		}
	}
	require.Equal(t, "abcdefghij", string(texts))
	require.True(t, p.Persistent())
	require.Equal(t, uint8(9), p.Priority())
	require.Equal(t, uint64(7), p.Timestamp())

	p.Clear(PropExpiration)
	p.SetText(PropAppID, []byte("app"))
	p.EditHeaders(Table{{"n", Int8(1)}}, "k")
	want := strings.NewReplacer("\xff\xfc", "\xfe\xfc", "\x01e", "", "\x01i", "\x03app", "\x03\x01kV", "\x04\x01nb\x01")
	require.Equal(t, want.Replace(everyProperty), string(p.Append(nil)))
	require.Equal(t, everyProperty, string(raw))

	require.NoError(t, p.Parse([]byte{0, 0}))
	require.Nil(t, p.Headers(), "a reused view must not show the last message")
	require.False(t, p.Persistent())
}

func FuzzContentHeader(f *testing.F) {
	f.Add(AppendContentHeader(nil, 1, 5, []byte(everyProperty)))
	f.Add(AppendContentHeader(nil, 1, 0, nil))
	f.Fuzz(func(t *testing.T, wire []byte) {
		frame, size, err := ParseFrame(wire, MinFrameMax)
		if err != nil || size == 0 {
			return
		}
		require.Equal(t, wire[:size], AppendFrame(nil, frame.Type, frame.Channel, frame.Payload))
		var p Properties
		var header ContentHeader
		err = header.Parse(frame.Payload)
		if err != nil || p.Parse(header.Properties) != nil {
			return
		}
		again := AppendContentHeader(nil, 1, header.BodySize, p.Append(nil))
		require.Equal(t, frame.Payload[4:], payloadOf(again)[4:])
	})
}

// forward does a broker's codec work for one message: a publish in, a delivery
// and a confirm out.
func forward(dst, wire []byte, p *Properties) []byte {
	var publish Publish
	method, n, _ := ParseFrame(wire, MinFrameMax)
	headerFrame, m, _ := ParseFrame(wire[n:], MinFrameMax)
	body, _, _ := ParseFrame(wire[n+m:], MinFrameMax)
	var header ContentHeader
	err := header.Parse(headerFrame.Payload)
	if err != nil || publish.Parse(method.Payload) != nil || p.Parse(header.Properties) != nil {
		return nil
	}
	dst = AppendDeliver(dst, 1, "consumer", 1, false, publish.Route)
	return AppendAck(AppendContent(dst, 1, header.Properties, body.Payload, MinFrameMax), 1, 1, true)
}

func publishFrames(p *Properties) []byte {
	wire := AppendPublish(nil, 1, AppendRoute(nil, "orders", "order.created"), false)
	return AppendContent(wire, 1, p.Append(nil), make([]byte, 16), MinFrameMax)
}

func TestMessagePathDoesNotAllocate(t *testing.T) {
	var p Properties
	table := tableOfEveryKind()
	p.EditHeaders(table)
	wire, dst, matched := publishFrames(&p), make([]byte, 0, 1024), 0
	require.Zero(t, testing.AllocsPerRun(10, func() {
		dst, matched = forward(dst[:0], wire, &p), 0
		for _, f := range table {
			v, _ := p.Headers().Get(f.Name)
			for range v.Items() {
				matched++
			}
			if v.Kind() != KindArray && v.Kind() != KindTable && v.Equal(f.Value) {
				matched++
			}
		}
	}))
	require.NotEmpty(t, dst)
	require.Equal(t, len(table), matched)
}

func BenchmarkForward(b *testing.B) {
	var p Properties
	p.SetDeliveryMode(Persistent)
	wire, dst := publishFrames(&p), make([]byte, 0, 1024)
	b.ReportAllocs()
	for b.Loop() {
		dst = forward(dst[:0], wire, &p)
	}
}

func TestRepeatedDeliveryEqualsAnEncodedOne(t *testing.T) {
	route := AppendRoute(nil, "orders", "eu")
	for _, consumerTag := range []string{"", "worker", strings.Repeat("t", MaxShortString)} {
		deliver := func(dst []byte, tag uint64, body string) []byte {
			return AppendContent(AppendDeliver(dst, 7, consumerTag, tag, true, route), 7, []byte{0x10, 0, 2}, []byte(body), MinFrameMax)
		}
		const earlier = "earlier output"
		first := slices.Clip(deliver([]byte(earlier), 1, "one"))
		require.Equal(t, deliver(first, 1<<40, "two"), AppendDeliveryAgain(first, len(first)-len(earlier), 1<<40, []byte("two")))
	}
}
