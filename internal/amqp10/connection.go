package amqp10

import "math"

// The performatives that open and close connections and sessions. Decode fills in the default of an
// absent field, and AppendFrame sends a number as it is, so a zero limit means zero.

// Open begins a connection.
type Open struct {
	ContainerID  string
	Hostname     string
	MaxFrameSize uint32
	ChannelMax   uint16
	// IdleTimeout is in milliseconds. Zero is none.
	IdleTimeout         uint32
	OfferedCapabilities []string
	DesiredCapabilities []string
	Properties          Value
}

// Decode reads the fields of a frame.
func (p *Open) Decode(list Value) error {
	f := fieldsOf(list)
	p.ContainerID = f.text("container-id")
	p.Hostname = f.text("hostname")
	p.MaxFrameSize = f.optional("max-frame-size").Or(math.MaxUint32)
	p.ChannelMax = uint16(f.upTo("channel-max", math.MaxUint16).Or(math.MaxUint16))
	p.IdleTimeout = f.optional("idle-time-out").Value
	f.Next() // outgoing-locales
	f.Next() // incoming-locales
	p.OfferedCapabilities = f.symbols("offered-capabilities")
	p.DesiredCapabilities = f.symbols("desired-capabilities")
	p.Properties = f.table("properties")
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *Open) AppendFrame(b []byte) []byte {
	c := beginFrame(b, FrameAMQP, 0, DescriptorOpen)
	c = c.Field(AppendString(c.Bytes, p.ContainerID)).String(p.Hostname).Uint(p.MaxFrameSize)
	return c.Field(AppendUshort(c.Bytes, p.ChannelMax)).Optional(Optional{p.IdleTimeout, p.IdleTimeout != 0}).
		Null().Null().symbols(p.OfferedCapabilities).symbols(p.DesiredCapabilities).Value(p.Properties).endFrame(len(b))
}

// TextProperties returns the properties of an Open, given names and their values in turn.
func TextProperties(pairs ...string) Value {
	b, start := BeginMap(nil)
	for i := 0; i < len(pairs); i += 2 {
		b = AppendString(AppendSymbol(b, pairs[i]), pairs[i+1])
	}
	return ValueOf(EndElements(b, start, len(pairs)))
}

// Close ends a connection.
type Close struct{ Error *Error }

// Decode reads the fields of a frame.
func (p *Close) Decode(list Value) error {
	f := fieldsOf(list)
	p.Error = f.error()
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *Close) AppendFrame(b []byte) []byte {
	return beginFrame(b, FrameAMQP, 0, DescriptorClose).error(p.Error).endFrame(len(b))
}

// Begin begins a session.
type Begin struct {
	// RemoteChannel is set in the answer, to the channel on which the peer has begun.
	RemoteChannel  Optional
	NextOutgoingID uint32
	IncomingWindow uint32
	OutgoingWindow uint32
	HandleMax      uint32
}

// Decode reads the fields of a frame.
func (p *Begin) Decode(list Value) error {
	f := fieldsOf(list)
	p.RemoteChannel = f.upTo("remote-channel", math.MaxUint16)
	p.NextOutgoingID = f.mandatory("next-outgoing-id")
	p.IncomingWindow = f.mandatory("incoming-window")
	p.OutgoingWindow = f.mandatory("outgoing-window")
	p.HandleMax = f.optional("handle-max").Or(math.MaxUint32)
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *Begin) AppendFrame(b []byte, channel uint16) []byte {
	c := beginFrame(b, FrameAMQP, channel, DescriptorBegin)
	if p.RemoteChannel.Set {
		c = c.Field(AppendUshort(c.Bytes, uint16(p.RemoteChannel.Value)))
	} else {
		c = c.Null()
	}
	return c.Uint(p.NextOutgoingID).Uint(p.IncomingWindow).Uint(p.OutgoingWindow).Uint(p.HandleMax).endFrame(len(b))
}

// End ends a session.
type End struct{ Error *Error }

// Decode reads the fields of a frame.
func (p *End) Decode(list Value) error {
	f := fieldsOf(list)
	p.Error = f.error()
	return f.Err()
}

// AppendFrame appends the whole frame.
func (p *End) AppendFrame(b []byte, channel uint16) []byte {
	return beginFrame(b, FrameAMQP, channel, DescriptorEnd).error(p.Error).endFrame(len(b))
}
