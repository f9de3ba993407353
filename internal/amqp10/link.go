package amqp10

import "math"

// Role is the part that the sender of a frame has on a link.
type Role bool

// The roles.
const (
	Sender   Role = false
	Receiver Role = true
)

// SenderSettleMode says whether a link's messages are settled when they are sent.
type SenderSettleMode uint8

// The modes of a sender.
const (
	SendUnsettled SenderSettleMode = iota
	SendSettled
	SendMixed
)

// Attach begins a link.
type Attach struct {
	Name       string
	Handle     uint32
	Role       Role
	SettleMode SenderSettleMode
	// SettleSecond is the receiver's mode "second", in which it settles only after the sender.
	SettleSecond bool
	Source       *Source
	Target       *Target
	// Coordinator says that the target is a coordinator of transactions. It is only read.
	Coordinator bool
	// InitialDeliveryCount is sent by the sender alone.
	InitialDeliveryCount uint32
	// MaxMessageSize is zero for no limit.
	MaxMessageSize uint64
	Properties     Value
}

// Decode reads the fields of a frame.
func (p *Attach) Decode(list Value) error {
	f := fieldsOf(list)
	p.Name = f.text("name")
	p.Handle = f.mandatory("handle")
	p.Role = f.role()
	p.SettleMode = SenderSettleMode(f.upTo("snd-settle-mode", uint32(SendMixed)).Or(uint32(SendMixed)))
	p.SettleSecond = f.upTo("rcv-settle-mode", 1).Value == 1
	p.Source = f.source()
	p.Target, p.Coordinator = f.target()
	f.Next() // unsettled
	f.Next() // incomplete-unsettled
	p.InitialDeliveryCount = f.optional("initial-delivery-count").Value
	p.MaxMessageSize, _ = f.number("max-message-size", math.MaxUint64)
	f.Next() // offered-capabilities
	f.Next() // desired-capabilities
	p.Properties = f.table("properties")
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *Attach) AppendFrame(b []byte, channel uint16) []byte {
	c := beginFrame(b, FrameAMQP, channel, DescriptorAttach)
	c = c.Field(AppendString(c.Bytes, p.Name)).Uint(p.Handle).Bool(bool(p.Role))
	c = c.Field(AppendUbyte(c.Bytes, uint8(p.SettleMode)))
	var receiverMode uint8
	if p.SettleSecond {
		receiverMode = 1
	}
	c = c.Field(AppendUbyte(c.Bytes, receiverMode)).source(p.Source).target(p.Target).Null().Null().
		Optional(Optional{p.InitialDeliveryCount, p.Role == Sender})
	if p.MaxMessageSize == 0 {
		c = c.Null()
	} else {
		c = c.Field(AppendUlong(c.Bytes, p.MaxMessageSize))
	}
	return c.Null().Null().Value(p.Properties).endFrame(len(b))
}

// Terminus is what a source and a target have in common.
type Terminus struct {
	// Address is empty if it is null.
	Address string
	// Durable is 0 for nothing, 1 for the configuration and 2 for the unsettled state too.
	Durable uint32
	// ExpiryPolicy is empty for the default, "session-end".
	ExpiryPolicy          string
	Timeout               uint32
	Dynamic               bool
	DynamicNodeProperties Value
	Capabilities          []string
}

func (f *fields) terminus() Terminus {
	return Terminus{
		Address:               f.text("address"),
		Durable:               f.optional("durable").Value,
		ExpiryPolicy:          f.text("expiry-policy"),
		Timeout:               f.optional("timeout").Value,
		Dynamic:               f.flag("dynamic"),
		DynamicNodeProperties: f.table("dynamic-node-properties"),
	}
}

func (c Composite) terminus(t *Terminus) Composite {
	return c.String(t.Address).Uint(t.Durable).Symbol(t.ExpiryPolicy).Uint(t.Timeout).Flag(t.Dynamic).Value(t.DynamicNodeProperties)
}

// Source is where a link's messages come from.
type Source struct {
	Terminus
	DistributionMode string
	// Filter maps names to described values.
	Filter Value
	// DefaultOutcome is that of a message which is settled without one.
	DefaultOutcome State
	Outcomes       []string
}

func (f *fields) source() *Source {
	inner, present := f.composite("source", DescriptorSource)
	if !present {
		return nil
	}
	s := &Source{Terminus: inner.terminus(), DistributionMode: inner.text("distribution-mode"), Filter: inner.table("filter")}
	inner.state(&s.DefaultOutcome)
	s.Outcomes = inner.symbols("outcomes")
	s.Capabilities = inner.symbols("capabilities")
	f.adopt(&inner)
	return s
}

func (c Composite) source(s *Source) Composite {
	if s == nil {
		return c.Null()
	}
	return c.Field(BeginComposite(c.Bytes, DescriptorSource).terminus(&s.Terminus).Symbol(s.DistributionMode).
		Value(s.Filter).state(&s.DefaultOutcome).symbols(s.Outcomes).symbols(s.Capabilities).End())
}

// Target is where a link's messages go.
type Target struct{ Terminus }

func (f *fields) target() (t *Target, coordinator bool) {
	ahead := *f
	d, _, _ := ahead.Next().Described()
	if d == DescriptorCoordinator {
		*f = ahead
		return nil, true
	}
	inner, present := f.composite("target", DescriptorTarget)
	if !present {
		return nil, false
	}
	t = &Target{inner.terminus()}
	t.Capabilities = inner.symbols("capabilities")
	f.adopt(&inner)
	return t, false
}

func (c Composite) target(t *Target) Composite {
	if t == nil {
		return c.Null()
	}
	return c.Field(BeginComposite(c.Bytes, DescriptorTarget).terminus(&t.Terminus).symbols(t.Capabilities).End())
}

// Detach ends a link.
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

// Decode reads the fields of a frame.
func (p *Detach) Decode(list Value) error {
	f := fieldsOf(list)
	*p = Detach{f.mandatory("handle"), f.flag("closed"), f.error()}
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *Detach) AppendFrame(b []byte, channel uint16) []byte {
	return beginFrame(b, FrameAMQP, channel, DescriptorDetach).Uint(p.Handle).Flag(p.Closed).error(p.Error).endFrame(len(b))
}
