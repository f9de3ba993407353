package amqp10

import "encoding/binary"

// The eight bytes that each side sends before the frames of SASL, and again before those of AMQP.
const (
	HeaderSASL = "AMQP\x03\x01\x00\x00"
	HeaderAMQP = "AMQP\x00\x01\x00\x00"
)

const (
	// FrameHeaderSize is what a frame takes before its body.
	FrameHeaderSize = 8
	// MinMaxFrameSize is the size of frame that every peer must accept.
	MinMaxFrameSize = 512
	// EmptyFrame keeps an idle connection alive.
	EmptyFrame = "\x00\x00\x00\x08\x02\x00\x00\x00"
)

// FrameType tells the frames of AMQP from those of SASL.
type FrameType uint8

// The types of frame.
const (
	FrameAMQP FrameType = 0
	FrameSASL FrameType = 1
)

// Frame is one frame, with its performative still encoded.
type Frame struct {
	Type    FrameType
	Channel uint16
	// Kind says which performative the frame has. It is zero for an empty frame.
	Kind Descriptor
	// Fields is what the Decode method of that performative takes.
	Fields Value
	// Payload is what follows the performative: in a transfer, a part of the message.
	Payload []byte
}

// Parse reads the frame that b begins with and returns its size, or zero if b does not yet hold all
// of it. A frame larger than maxSize is refused as soon as its size can be read.
func (f *Frame) Parse(b []byte, maxSize uint32) (int, error) {
	if len(b) < FrameHeaderSize {
		return 0, nil
	}
	size, offset := binary.BigEndian.Uint32(b), 4*uint32(b[4])
	switch {
	case size > maxSize:
		return 0, Errorf(FramingError, "frame size (%d bytes) > maximum frame size (%d bytes)", size, maxSize)
	case offset < FrameHeaderSize || offset > size:
		return 0, Errorf(FramingError, "a frame of %d bytes has its body at byte %d", size, offset)
	case b[5] > byte(FrameSASL):
		return 0, Errorf(FramingError, "unknown frame type %d", b[5])
	case uint64(size) > uint64(len(b)):
		return 0, nil
	}
	f.Type, f.Channel = FrameType(b[5]), binary.BigEndian.Uint16(b[6:])
	if offset == size {
		f.Kind, f.Fields, f.Payload = 0, Value{}, nil
		return int(size), nil
	}
	body := NewReader(b[offset:size:size])
	f.Kind, f.Fields, _ = body.Next().Described()
	f.Payload = body.rest
	if body.err != nil {
		return 0, body.err
	}
	if f.Kind == 0 || f.Fields.Type() != List {
		return 0, Errorf(DecodeError, "a frame does not begin with a performative")
	}
	return int(size), nil
}

// beginFrame starts a frame with its performative.
func beginFrame(b []byte, t FrameType, channel uint16, d Descriptor) Composite {
	return BeginComposite(append(b, 0, 0, 0, 0, FrameHeaderSize/4, byte(t), byte(channel>>8), byte(channel)), d)
}

// endFrame ends the performative of the frame that was begun at start.
func (c Composite) endFrame(start int) []byte { return EndFrame(c.End(), start) }

// EndFrame makes the frame at b[start:] reach to the end of b. It is for a transfer whose payload
// has been appended.
func EndFrame(b []byte, start int) []byte {
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start))
	return b
}
