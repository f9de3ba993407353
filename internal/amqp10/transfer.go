package amqp10

// The performatives of the message path. Only a state with an error allocates.

// Flow tells the windows of a session and, if it has a handle, the credit of a link.
type Flow struct {
	NextIncomingID Optional
	IncomingWindow uint32
	NextOutgoingID uint32
	OutgoingWindow uint32
	Handle         Optional
	DeliveryCount  Optional
	LinkCredit     Optional
	Available      Optional
	Drain          bool
	Echo           bool
	Properties     Value
}

// Decode reads the fields of a frame.
func (p *Flow) Decode(list Value) error {
	f := fieldsOf(list)
	p.NextIncomingID = f.optional("next-incoming-id")
	p.IncomingWindow = f.mandatory("incoming-window")
	p.NextOutgoingID = f.mandatory("next-outgoing-id")
	p.OutgoingWindow = f.mandatory("outgoing-window")
	p.Handle = f.optional("handle")
	p.DeliveryCount = f.optional("delivery-count")
	p.LinkCredit = f.optional("link-credit")
	p.Available = f.optional("available")
	p.Drain = f.flag("drain")
	p.Echo = f.flag("echo")
	p.Properties = f.table("properties")
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *Flow) AppendFrame(b []byte, channel uint16) []byte {
	return beginFrame(b, FrameAMQP, channel, DescriptorFlow).
		Optional(p.NextIncomingID).Uint(p.IncomingWindow).Uint(p.NextOutgoingID).Uint(p.OutgoingWindow).
		Optional(p.Handle).Optional(p.DeliveryCount).Optional(p.LinkCredit).Optional(p.Available).
		Flag(p.Drain).Flag(p.Echo).Value(p.Properties).endFrame(len(b))
}

// Remaining returns what is left of a window or a credit that the peer gave when it had seen so
// many frames or messages, now that so many have been sent. Those two counts wrap around.
func Remaining(given, seen, sent uint32) uint32 { return given - min(given, sent-seen) }

// maxDeliveryTag is the most bytes that a delivery's tag may have.
const maxDeliveryTag = 32

// Transfer carries a message, or a part of one. Only the first part needs an id and a tag.
type Transfer struct {
	Handle        uint32
	DeliveryID    Optional
	DeliveryTag   []byte
	MessageFormat uint32
	Settled       bool
	More          bool
	// SettleSecond, State and Aborted are only read.
	SettleSecond bool
	State        Descriptor
	Aborted      bool
}

// Decode reads the fields of a frame.
func (p *Transfer) Decode(list Value) error {
	f := fieldsOf(list)
	p.Handle = f.mandatory("handle")
	p.DeliveryID = f.optional("delivery-id")
	p.DeliveryTag = f.binary("delivery-tag")
	p.MessageFormat = f.optional("message-format").Value
	p.Settled = f.flag("settled")
	p.More = f.flag("more")
	p.SettleSecond, p.State, p.Aborted = false, 0, false
	if f.More() {
		p.SettleSecond = f.upTo("rcv-settle-mode", 1).Value == 1
		if state := f.Next(); !state.IsNull() {
			p.State, _, _ = state.Described()
		}
		f.Next() // resume
		p.Aborted = f.flag("aborted")
	}
	if len(p.DeliveryTag) > maxDeliveryTag {
		f.fail(Errorf(InvalidField, "a delivery-tag has %d bytes, and may have at most %d", len(p.DeliveryTag), maxDeliveryTag))
	}
	return f.Err()
}

// MaxTransferOverhead is the most that Transfer.AppendFrame appends.
const MaxTransferOverhead = FrameHeaderSize + 6 + 5 + 5 + 2 + maxDeliveryTag + 5 + 2

// AppendFrame appends the frame without a payload. The caller appends that and calls EndFrame.
// The frame's last byte so far is that of More, which SetMore can change.
func (p *Transfer) AppendFrame(b []byte, channel uint16) []byte {
	start := len(b)
	// Written out, since this runs for every message.
	b = append(b, 0, 0, 0, 0, FrameHeaderSize/4, byte(FrameAMQP), byte(channel>>8), byte(channel),
		codeDescribed, codeSmallUlong, byte(DescriptorTransfer), codeList8, 0, 6)
	first := len(b)
	b = AppendUint(b, p.Handle)
	if p.DeliveryID.Set {
		b = AppendUint(AppendBinary(AppendUint(b, p.DeliveryID.Value), p.DeliveryTag), p.MessageFormat)
	} else {
		b = append(b, codeNull, codeNull, codeNull)
	}
	b = AppendBool(AppendBool(b, p.Settled), p.More)
	b[first-2] = byte(len(b) - first + 1)
	return EndFrame(b, start)
}

// SetMore marks the transfer whose payload begins at b[payload:] as not the last of its message.
func SetMore(b []byte, payload int) { b[payload-1] = codeTrue }

// State is the state of a delivery. Its kind is DescriptorAccepted, DescriptorRejected,
// DescriptorReleased or DescriptorModified for an outcome, and zero if there is no state.
type State struct {
	Kind Descriptor
	// Error belongs to a rejection.
	Error *Error
	// The rest belong to a modification.
	DeliveryFailed    bool
	UndeliverableHere bool
	Annotations       Value
}

func (f *fields) state(s *State) {
	*s = State{}
	v := f.Next()
	if v.IsNull() {
		return
	}
	kind, list, ok := v.Described()
	if !ok || kind == 0 {
		f.wrong("state", v, "a described list")
		return
	}
	s.Kind = kind
	inner := fieldsOf(list)
	switch kind {
	case DescriptorRejected:
		s.Error = inner.error()
	case DescriptorModified:
		s.DeliveryFailed = inner.flag("delivery-failed")
		s.UndeliverableHere = inner.flag("undeliverable-here")
		s.Annotations = inner.table("message-annotations")
	}
	f.adopt(&inner)
}

func (c Composite) state(s *State) Composite {
	if s.Kind == 0 {
		return c.Null()
	}
	inner := BeginComposite(c.Bytes, s.Kind)
	switch s.Kind {
	case DescriptorRejected:
		inner = inner.error(s.Error)
	case DescriptorModified:
		inner = inner.Flag(s.DeliveryFailed).Flag(s.UndeliverableHere).Value(s.Annotations)
	}
	return c.Field(inner.End())
}

// Disposition tells the state of the deliveries from First to Last, which may wrap around.
type Disposition struct {
	Role        Role
	First, Last uint32
	Settled     bool
	State       State
}

// Decode reads the fields of a frame.
func (p *Disposition) Decode(list Value) error {
	f := fieldsOf(list)
	p.Role = f.role()
	p.First = f.mandatory("first")
	p.Last = f.optional("last").Or(p.First)
	p.Settled = f.flag("settled")
	f.state(&p.State)
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *Disposition) AppendFrame(b []byte, channel uint16) []byte {
	return beginFrame(b, FrameAMQP, channel, DescriptorDisposition).Bool(bool(p.Role)).
		Uint(p.First).Optional(Optional{p.Last, p.Last != p.First}).Flag(p.Settled).state(&p.State).endFrame(len(b))
}
