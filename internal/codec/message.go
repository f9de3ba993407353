package codec

import (
	"encoding/binary"
	"slices"
)

// NoTTL is the TTL of a message that has none.
const NoTTL = -1

// Message is three opaque strings, together under 4 GiB, and a time to live.
type Message struct {
	Route, Props, Body []byte
	TTL                int64 // in milliseconds, or NoTTL
}

// Clone returns m in bytes of its own.
func (m *Message) Clone() Message {
	data := slices.Concat(m.Route, m.Props, m.Body)
	propsAt, bodyAt := len(m.Route), len(m.Route)+len(m.Props)
	return Message{Route: data[:propsAt:propsAt], Props: data[propsAt:bodyAt:bodyAt], Body: data[bodyAt:], TTL: m.TTL}
}

// EncodeTTL returns the number that stands for a time to live. NoTTL is 0.
func EncodeTTL(ttl int64) uint64 { return uint64(ttl - NoTTL) }

// TTL reads what EncodeTTL returned.
func (d *Decoder) TTL() int64 { return int64(d.Uvarint()) + NoTTL }

// AppendMessage appends m as the log and Raft entries hold it:
//
//	three lengths | route | props | body
//
// The TTL is left to the caller, since the log has one for many messages.
func AppendMessage(b []byte, m *Message) []byte { return append(AppendUpToBody(b, m), m.Body...) }

// AppendUpToBody is AppendMessage without the bytes of the body.
func AppendUpToBody(b []byte, m *Message) []byte {
	if route, props, body := len(m.Route), len(m.Props), len(m.Body); route|props|body < 0x80 {
		b = append(b, byte(route), byte(props), byte(body))
	} else {
		b = AppendUvarints(b, uint64(route), uint64(props), uint64(body))
	}
	return append(append(b, m.Route...), m.Props...)
}

// MessageSize returns how many bytes AppendMessage adds.
func MessageSize(m *Message) int {
	route, props, body := len(m.Route), len(m.Props), len(m.Body)
	if route|props|body < 0x80 {
		return 3 + route + props + body
	}
	return uvarintSize(route) + uvarintSize(props) + uvarintSize(body) + route + props + body
}

// Message points m's strings at what AppendMessage wrote, and leaves its TTL alone.
func (d *Decoder) Message(m *Message) {
	b := d.rest
	route, props, body, end := MeasureMessage(b)
	if end == 0 {
		m.Route, m.Props, m.Body = nil, nil, nil
		d.Fail()
		return
	}
	m.Route, m.Props, m.Body, d.rest = b[route:props:props], b[props:body:body], b[body:end:end], b[end:]
}

// MeasureMessage returns where the three strings begin of the message at the start of b,
// and where it ends. That is 0 if it is malformed.
func MeasureMessage(b []byte) (route, props, body, end int) {
	// Small messages are the ones that come by the million, and each of their
	// lengths is one byte.
	if len(b) >= 3 && b[0]|b[1]|b[2] < 0x80 {
		route = 3
		props = route + int(b[0])
		body = props + int(b[1])
		end = body + int(b[2])
		if end <= len(b) {
			return route, props, body, end
		}
	}
	d, limit := NewDecoder(b), uint64(len(b))
	routeSize, propsSize, bodySize := d.UpTo(limit), d.UpTo(limit), d.UpTo(limit)
	if d.failed || routeSize+propsSize+bodySize > uint64(len(d.rest)) {
		return 0, 0, 0, 0
	}
	route = len(b) - len(d.rest)
	props = route + int(routeSize)
	body = props + int(propsSize)
	return route, props, body, body + int(bodySize)
}

// MaxForwardedOverhead is the most that AppendForwarded adds to a message's strings.
const MaxForwardedOverhead = binary.MaxVarintLen64 + 3*binary.MaxVarintLen32

// AppendForwarded appends m as one node forwards it to another:
//
//	TTL | route, props and body as byte strings
func AppendForwarded(b []byte, m *Message) []byte {
	b = binary.AppendUvarint(b, EncodeTTL(m.TTL))
	return AppendBytes(AppendBytes(AppendBytes(b, m.Route), m.Props), m.Body)
}

// Forwarded reads what AppendForwarded wrote.
func (d *Decoder) Forwarded() Message {
	return Message{TTL: d.TTL(), Route: d.Bytes(), Props: d.Bytes(), Body: d.Bytes()}
}
