// Package amqp is the AMQP 0-9-1 wire format with RabbitMQ's extensions:
// frames, methods, field tables, content properties and protocol errors. Its
// content properties are also the form in which the broker stores every message, so the
// files named sections fit the messages of AMQP 1.0 into them, and convert between the two.
//
// It does no I/O and keeps no state, so any goroutine may call it. Names say
// who owns the bytes:
//
//   - Parse functions do not allocate. Their results point into the input and
//     are valid for as long as the input is.
//   - Decode functions copy, so their results outlive the input.
//   - Append functions add to dst and keep nothing.
//
// Malformed input yields an *[Error], never a panic. A short string holds 255
// bytes and encoders cut a longer one, so callers check lengths that did not
// come off the wire against [MaxShortString].
package amqp

import (
	"encoding/binary"
	"slices"
)

// ProtocolHeader opens every connection.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// Sizes fixed by the protocol.
const (
	FrameHeaderSize = 7                   // type, channel and payload size
	FrameOverhead   = FrameHeaderSize + 1 // the header and the end octet
	MinFrameMax     = 4096                // the smallest frame_max that peers may agree on
	MaxShortString  = 255
)

const frameEnd = 0xCE

// FrameType is the first octet of a frame.
type FrameType uint8

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

const knownFrameTypes = 1<<FrameMethod | 1<<FrameHeader | 1<<FrameBody | 1<<FrameHeartbeat

// Frame is one frame. Payload points into the parsed buffer.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

// ParseFrame parses the frame at the start of buf and returns it with its size
// on the wire. Size 0 with a nil error means that more bytes are needed.
//
// frameMax bounds the whole frame. A frame that is too large or of an unknown
// type is refused on its first seven bytes, so it never has to be buffered.
func ParseFrame(buf []byte, frameMax int) (f Frame, size int, err error) {
	if len(buf) < FrameHeaderSize {
		return Frame{}, 0, nil
	}
	kind := FrameType(buf[0])
	total := int64(binary.BigEndian.Uint32(buf[3:7])) + FrameOverhead
	if uint32(knownFrameTypes)>>kind&1 == 0 || total > int64(frameMax) {
		return Frame{}, 0, frameHeaderError(kind, total, frameMax)
	}
	size = int(total)
	if len(buf) < size {
		return Frame{}, 0, nil
	}
	if end := buf[size-1]; end != frameEnd {
		return Frame{}, 0, Errorf(FrameError, "type %d: invalid_frame_end_marker %d", kind, end)
	}
	return Frame{kind, binary.BigEndian.Uint16(buf[1:3]), buf[FrameHeaderSize : size-1 : size-1]}, size, nil
}

func frameHeaderError(kind FrameType, total int64, frameMax int) error {
	if uint32(knownFrameTypes)>>kind&1 == 0 {
		return Errorf(FrameError, "type %d: unknown_frame", kind)
	}
	return Errorf(FrameError, "type %d: frame_too_large, payload of %d bytes exceeds %d",
		kind, total-FrameOverhead, frameMax-FrameOverhead)
}

// AppendFrame appends one frame around payload.
func AppendFrame(dst []byte, kind FrameType, channel uint16, payload []byte) []byte {
	dst, room := reserveFrame(dst, kind, channel, len(payload))
	copy(room, payload)
	return dst
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(dst []byte) []byte {
	return AppendFrame(dst, FrameHeartbeat, 0, nil)
}

// AppendBody appends body as frames of at most frameMax bytes each, and nothing
// for an empty body. frameMax must exceed [FrameOverhead].
func AppendBody(dst []byte, channel uint16, body []byte, frameMax int) []byte {
	for len(body) > 0 {
		var room []byte
		dst, room = reserveFrame(dst, FrameBody, channel, min(len(body), frameMax-FrameOverhead))
		body = body[copy(room, body):]
	}
	return dst
}

// reserveFrame appends a frame whose payload the caller must fill completely.
// Growing once and storing by index is faster than appending field by field.
func reserveFrame(dst []byte, kind FrameType, channel uint16, size int) (grown, payload []byte) {
	dst, frame := extend(dst, size+FrameOverhead)
	return dst, putFrame(frame, kind, channel, size)
}

// extend and putFrame are the halves of reserveFrame, and small enough to be inlined.
func extend(dst []byte, size int) (grown, added []byte) {
	grown = slices.Grow(dst, size)[:len(dst)+size]
	return grown, grown[len(dst):]
}

func putFrame(frame []byte, kind FrameType, channel uint16, size int) (payload []byte) {
	binary.BigEndian.PutUint64(frame, uint64(kind)<<56|uint64(channel)<<40|uint64(size)<<8)
	frame[FrameHeaderSize+size] = frameEnd
	return frame[FrameHeaderSize : FrameHeaderSize+size]
}

func appendShortString[S string | []byte](dst []byte, s S) []byte {
	n := min(len(s), MaxShortString)
	return append(append(dst, byte(n)), s[:n]...)
}

func appendLongString[S string | []byte](dst []byte, s S) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(s))), s...)
}

// beginSized appends a 32-bit length for endSized to fill in, and returns where
// the measured bytes start.
func beginSized(dst []byte) (grown []byte, start int) {
	return append(dst, 0, 0, 0, 0), len(dst) + 4
}

func endSized(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
