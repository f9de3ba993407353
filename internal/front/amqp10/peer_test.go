package amqp10_test

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	wire "github.com/stowmq/stowmq/internal/amqp10"
)

const patience = 20 * time.Second

// peer is a client that sends whatever frames a test gives it. It has one session, on channel 0.
type peer struct {
	*require.Assertions
	socket net.Conn
	// received counts transfer frames, and window is what each of its flows allows.
	received, window uint32
	nextID           uint32
}

type sessionFrame interface {
	AppendFrame(b []byte, channel uint16) []byte
}

func connect(t *testing.T, addr string) *peer {
	t.Helper()
	socket, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	require.NoError(t, socket.SetDeadline(time.Now().Add(patience)))
	return &peer{Assertions: require.New(t), socket: socket, window: math.MaxInt32}
}

// open logs in, with all its frames in one write, and returns the broker's open.
func (p *peer) open(open wire.Open) (answer wire.Open) {
	frames := (&wire.SASLInit{Mechanism: "PLAIN", Response: []byte("\x00guest\x00guest")}).AppendFrame([]byte(wire.HeaderSASL))
	p.write(open.AppendFrame(append(frames, wire.HeaderAMQP...)))
	p.expectBytes(wire.HeaderSASL)
	p.expect(wire.DescriptorSASLMechanisms)
	p.expect(wire.DescriptorSASLOutcome)
	p.expectBytes(wire.HeaderAMQP)
	p.NoError(answer.Decode(p.expect(wire.DescriptorOpen).Fields))
	return answer
}

// dial returns a peer with a session, whose frames may have 512 bytes.
func dial(t *testing.T, addr string) *peer {
	t.Helper()
	p := connect(t, addr)
	p.open(wire.Open{ContainerID: "peer", MaxFrameSize: wire.MinMaxFrameSize, ChannelMax: 9})
	p.begin()
	return p
}

func (p *peer) begin() {
	p.received = 0
	p.send(&wire.Begin{IncomingWindow: p.window, OutgoingWindow: math.MaxInt32, HandleMax: 9})
	p.expect(wire.DescriptorBegin)
}

func (p *peer) write(b []byte) {
	_, err := p.socket.Write(b)
	p.NoError(err)
}

func (p *peer) send(frame sessionFrame) { p.write(frame.AppendFrame(nil, 0)) }

func (p *peer) read(size int) []byte {
	b := make([]byte, size)
	_, err := io.ReadFull(p.socket, b)
	p.NoError(err)
	return b
}

func (p *peer) expectBytes(want string) { p.Equal(want, string(p.read(len(want)))) }

func (p *peer) expectHangUp() {
	_, err := p.socket.Read(make([]byte, 1))
	p.ErrorIs(err, io.EOF)
}

func (p *peer) next() (f wire.Frame) {
	size := p.read(4)
	_, err := f.Parse(append(size, p.read(int(binary.BigEndian.Uint32(size))-4)...), wire.MinMaxFrameSize)
	p.NoError(err)
	if f.Kind == wire.DescriptorTransfer {
		p.received++
	}
	return f
}

func (p *peer) expect(kind wire.Descriptor) wire.Frame {
	f := p.next()
	p.Equal(kind, f.Kind, "%q", wire.AppendValue(nil, f.Fields))
	return f
}

// expectError returns the reason of a detach, an end or a close.
func (p *peer) expectError(kind wire.Descriptor, condition wire.Condition) string {
	fields := p.expect(kind).Fields
	var detach wire.Detach
	var end wire.End
	if kind == wire.DescriptorDetach {
		p.NoError(detach.Decode(fields))
		end.Error = detach.Error
	} else {
		p.NoError(end.Decode(fields))
	}
	p.NotNil(end.Error)
	p.Equal(condition, end.Error.Condition, end.Error.Description)
	p.NotEmpty(end.Error.Description)
	return end.Error.Description
}

func (p *peer) flow(f wire.Flow) {
	f.NextIncomingID, f.IncomingWindow, f.OutgoingWindow = wire.Some(p.received), p.window, math.MaxInt32
	p.send(&f)
}

func (p *peer) expectFlow() (f wire.Flow) {
	p.NoError(f.Decode(p.expect(wire.DescriptorFlow).Fields))
	return f
}

// expectNothing passes if the broker has sent nothing by the time that it has handled all that came before.
func (p *peer) expectNothing() {
	for range 2 { // the first answer can overtake the deliveries of its own read
		p.flow(wire.Flow{Echo: true})
		p.False(p.expectFlow().Handle.Set)
	}
}

func sender(handle uint32, address string) *wire.Attach {
	return &wire.Attach{Name: "sender", Handle: handle, SettleMode: wire.SendMixed, Target: &wire.Target{Terminus: wire.Terminus{Address: address}}}
}

func receiver(handle uint32, address string) *wire.Attach {
	return &wire.Attach{Name: "receiver", Handle: handle, Role: wire.Receiver, Source: &wire.Source{Terminus: wire.Terminus{Address: address}}}
}

func (p *peer) attach(request *wire.Attach) (answer wire.Attach) {
	p.send(request)
	p.NoError(answer.Decode(p.expect(wire.DescriptorAttach).Fields))
	if request.Role == wire.Sender && answer.Target != nil {
		p.Positive(p.expectFlow().LinkCredit.Value)
	}
	return answer
}

func (p *peer) detach(handle uint32) {
	p.send(&wire.Detach{Handle: handle, Closed: true})
	p.expect(wire.DescriptorDetach)
}

func credit(handle, deliveryCount, credit uint32) wire.Flow {
	return wire.Flow{Handle: wire.Some(handle), DeliveryCount: wire.Some(deliveryCount), LinkCredit: wire.Some(credit)}
}

// durable returns a message, with a to field unless that is empty.
func durable(to, body string) []byte {
	b := wire.BeginComposite(nil, wire.DescriptorHeader).Bool(true).End()
	b = wire.BeginComposite(b, wire.DescriptorProperties).Null().Null().String(to).End()
	return wire.AppendBinary(wire.AppendDescriptor(b, wire.DescriptorData), body)
}

func appendTransfer(b []byte, t wire.Transfer, payload []byte) []byte {
	return wire.EndFrame(append(t.AppendFrame(b, 0), payload...), len(b))
}

// publish sends unsettled messages in one write.
func (p *peer) publish(handle uint32, messages ...[]byte) {
	var frames []byte
	for _, m := range messages {
		frames = appendTransfer(frames, wire.Transfer{Handle: handle, DeliveryID: wire.Some(p.nextID)}, m)
		p.nextID++
	}
	p.write(frames)
}

func (p *peer) expectOutcome(kind wire.Descriptor, first, last uint32) wire.State {
	var d wire.Disposition
	p.NoError(d.Decode(p.expect(wire.DescriptorDisposition).Fields))
	p.Equal([]any{kind, first, last, true}, []any{d.State.Kind, d.First, d.Last, d.Settled}, "%v", d.State.Error)
	return d.State
}

func (p *peer) settle(kind wire.Descriptor, first, last uint32) {
	p.send(&wire.Disposition{Role: wire.Receiver, First: first, Last: last, Settled: true, State: wire.State{Kind: kind}})
}

// expectPart returns the payload of a transfer.
func (p *peer) expectPart() (t wire.Transfer, payload []byte) {
	f := p.expect(wire.DescriptorTransfer)
	p.NoError(t.Decode(f.Fields))
	return t, f.Payload
}

// expectMessages takes one frame for each body.
func (p *peer) expectMessages(bodies ...string) {
	for _, want := range bodies {
		_, payload := p.expectPart()
		p.Equal(want, bodyOf(payload))
	}
}

func bodyOf(payload []byte) string {
	var last wire.Value
	for sections := wire.NewReader(payload); sections.More(); {
		_, last, _ = sections.Next().Described()
	}
	body, _ := last.Bytes()
	return string(body)
}
