package amqp10

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type performative interface{ Decode(Value) error }

// decode returns nil for a frame that has no Decode.
func decode(f *Frame) (performative, error) {
	p := map[Descriptor]performative{
		DescriptorOpen: &Open{}, DescriptorBegin: &Begin{}, DescriptorAttach: &Attach{}, DescriptorFlow: &Flow{},
		DescriptorTransfer: &Transfer{}, DescriptorDisposition: &Disposition{}, DescriptorDetach: &Detach{},
		DescriptorEnd: &End{}, DescriptorClose: &Close{}, DescriptorSASLMechanisms: &SASLMechanisms{},
		DescriptorSASLInit: &SASLInit{}, DescriptorSASLResponse: &SASLResponse{}, DescriptorSASLOutcome: &SASLOutcome{},
	}[f.Kind]
	if p == nil {
		return nil, nil
	}
	return p, p.Decode(f.Fields)
}

// encode returns nil for a performative that is only read.
func encode(p performative) []byte {
	switch p := p.(type) {
	case interface{ AppendFrame([]byte) []byte }:
		return p.AppendFrame(nil)
	case interface{ AppendFrame([]byte, uint16) []byte }:
		return p.AppendFrame(nil, 7)
	}
	return nil
}

func samples(t testing.TB) []performative {
	t.Helper()
	table, reason := ValueOf(unhex(t, "c1 06 02 a30161 5407")), Errorf(NotFound, "no queue")
	terminus := Terminus{Address: "/queues/q", Durable: 2, ExpiryPolicy: "never", Timeout: 5, Dynamic: true, DynamicNodeProperties: table, Capabilities: []string{"a", "b"}}
	return []performative{
		&Open{ContainerID: "c", Hostname: "vhost:v", MaxFrameSize: 512, ChannelMax: 3, IdleTimeout: 1000, OfferedCapabilities: []string{"x"}, Properties: table},
		&Begin{RemoteChannel: Some(0), NextOutgoingID: math.MaxUint32, IncomingWindow: 1, OutgoingWindow: 2, HandleMax: 3},
		&Attach{
			Name: "n", Handle: 1, SettleMode: SendSettled, SettleSecond: true, InitialDeliveryCount: 9, MaxMessageSize: 1 << 40, Properties: table,
			Source: &Source{terminus, "move", table, State{Kind: DescriptorReleased}, []string{"amqp:accepted:list"}}, Target: &Target{terminus},
		},
		&Attach{Role: Receiver},
		&Flow{NextIncomingID: Some(1), IncomingWindow: 2, NextOutgoingID: 3, OutgoingWindow: 4, Handle: Some(0), DeliveryCount: Some(5), LinkCredit: Some(6), Drain: true, Echo: true},
		&Transfer{Handle: 300, DeliveryID: Some(70000), DeliveryTag: []byte("tag"), Settled: true, More: true},
		&Transfer{Handle: 1},
		&Disposition{Role: Receiver, First: math.MaxUint32, Last: 1, Settled: true, State: State{Kind: DescriptorRejected, Error: reason}},
		&Disposition{State: State{Kind: DescriptorModified, DeliveryFailed: true, UndeliverableHere: true, Annotations: table}},
		&Detach{Handle: 2, Closed: true, Error: reason},
		&End{}, &Close{reason},
		&SASLMechanisms{[]string{"PLAIN"}}, &SASLInit{"PLAIN", []byte("\x00u\x00p"), "host"}, &SASLOutcome{SASLRefused},
	}
}

func TestPerformativesSurviveTheWire(t *testing.T) {
	for _, sent := range samples(t) {
		frame := encode(sent)
		var f Frame
		for cut := range frame {
			size, err := f.Parse(frame[:cut], MinMaxFrameSize)
			require.NoError(t, err)
			require.Zero(t, size, "the frame is not whole")
		}
		size, err := f.Parse(append(frame, EmptyFrame...), MinMaxFrameSize)
		require.NoError(t, err)
		assert.Len(t, frame, size)
		got, err := decode(&f)
		require.NoError(t, err)
		assert.Equal(t, sent, got)
	}
}

func TestAbsentFieldsHaveTheirDefaults(t *testing.T) {
	var open Open
	require.NoError(t, open.Decode(ValueOf(unhex(t, "c0 03 01 a100"))))
	assert.Equal(t, Open{MaxFrameSize: math.MaxUint32, ChannelMax: math.MaxUint16}, open)
	var attach Attach
	require.NoError(t, attach.Decode(ValueOf(unhex(t, "c0 05 03 a100 43 41"))))
	assert.Equal(t, Attach{Role: Receiver, SettleMode: SendMixed}, attach)
}

func TestMalformedFramesAreRefused(t *testing.T) {
	for text, want := range map[string]Condition{
		"00000201 02 00 0000":                           FramingError, // too large
		"00000008 01 00 0000":                           FramingError, // the body lies in the header
		"00000008 03 00 0000":                           FramingError, // or behind the frame
		"00000008 02 02 0000":                           FramingError,
		"00000009 02 00 0000 40":                        DecodeError,
		"0000000c 02 00 0000 005314 40":                 DecodeError,
		"0000000c 02 00 0000 005314 45":                 InvalidField, // no handle
		"00000010 02 00 0000 005314 c0 03 01 a100":      DecodeError,
		"00000012 02 00 0000 005312 c0 05 04 404341 50": DecodeError,
	} {
		var f Frame
		_, err := f.Parse(unhex(t, text), MinMaxFrameSize)
		if err == nil {
			_, err = decode(&f)
		}
		var refusal *Error
		require.ErrorAs(t, err, &refusal, text)
		assert.Equal(t, want, refusal.Condition, text)
	}
}

func TestMessagePathAllocatesNothing(t *testing.T) {
	buffer, tag := make([]byte, 0, 256), make([]byte, maxDeliveryTag)
	var f Frame
	var transfer Transfer
	var disposition Disposition
	var failure error
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		frame := (&Transfer{Handle: math.MaxUint32, DeliveryID: Some(math.MaxUint32), DeliveryTag: tag, MessageFormat: math.MaxUint32}).AppendFrame(buffer, 0)
		_, _ = f.Parse(frame, MaxTransferOverhead)
		failure = transfer.Decode(f.Fields)
		if failure == nil {
			_, _ = f.Parse((&Disposition{Last: 9, State: State{Kind: DescriptorAccepted}}).AppendFrame(buffer, 0), MinMaxFrameSize)
			failure = disposition.Decode(f.Fields)
		}
	}))
	assert.NoError(t, failure)
}

// FuzzFrame checks that no frame panics, and that what is understood is sent so that it is understood again.
func FuzzFrame(f *testing.F) {
	for _, p := range samples(f) {
		f.Add(encode(p))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var frame Frame
		size, err := frame.Parse(input, 1<<16)
		if size == 0 || err != nil {
			return
		}
		p, err := decode(&frame)
		once := encode(p)
		if err != nil || once == nil {
			return
		}
		_, err = frame.Parse(once, math.MaxUint32)
		require.NoError(t, err)
		p, err = decode(&frame)
		require.NoError(t, err)
		require.Equal(t, once, encode(p))
	})
}

func BenchmarkDecodeTransfer(b *testing.B) {
	input := (&Transfer{DeliveryID: Some(70000), DeliveryTag: []byte("1234")}).AppendFrame(nil, 0)
	var f Frame
	var transfer Transfer
	for b.Loop() {
		_, _ = f.Parse(input, MinMaxFrameSize)
		_ = transfer.Decode(f.Fields)
	}
}
