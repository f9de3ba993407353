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
func AppendMessage(b []byte, m *Message) []byte {
	b = binary.AppendUvarint(b, uint64(len(m.Route)))
	b = binary.AppendUvarint(b, uint64(len(m.Props)))
	b = binary.AppendUvarint(b, uint64(len(m.Body)))
	return append(append(append(b, m.Route...), m.Props...), m.Body...)
}

// MessageSize returns how many bytes AppendMessage adds.
func MessageSize(m *Message) int {
	route, props, body := len(m.Route), len(m.Props), len(m.Body)
	return uvarintSize(route) + uvarintSize(props) + uvarintSize(body) + route + props + body
}

// Message points m's strings at what AppendMessage wrote, and leaves its TTL alone.
func (d *Decoder) Message(m *Message) {
	// Small messages are the ones that come by the million, and each of their
	// lengths is one byte.
	if b := d.rest; len(b) >= 3 && b[0]|b[1]|b[2] < 0x80 {
		props := 3 + int(b[0])
		body := props + int(b[1])
		if end := body + int(b[2]); end <= len(b) {
			m.Route, m.Props, m.Body, d.rest = b[3:props:props], b[props:body:body], b[body:end:end], b[end:]
			return
		}
	}
	route, props, body := d.Uvarint(), d.Uvarint(), d.Uvarint()
	m.Route, m.Props, m.Body = d.Take(route), d.Take(props), d.Take(body)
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
