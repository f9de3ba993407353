package amqp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"
)

// MethodID is a class id and a method id, as they start a method frame.
type MethodID uint32

// Class returns the class id.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Method returns the method's id within its class.
func (id MethodID) Method() uint16 { return uint16(id) }

// String returns a name such as basic.publish.
func (id MethodID) String() string {
	if m, ok := methods[id]; ok {
		return m.name
	}
	return fmt.Sprintf("method %d/%d", id.Class(), id.Method())
}

// PeekMethod returns the id at the start of a method frame's payload, or 0 if
// the payload is too short to hold one.
func PeekMethod(payload []byte) MethodID {
	if len(payload) < 4 {
		return 0
	}
	return MethodID(binary.BigEndian.Uint32(payload))
}

// Method is a pointer to one of this package's method structs.
type Method interface {
	ID() MethodID
	// fields shows each field to c in wire order, to be read or written.
	fields(c *codec)
}

type methodInfo struct {
	name string
	new  func() Method
}

func describe[M any, P interface {
	*M
	Method
}](name string) methodInfo {
	return methodInfo{name, func() Method { return P(new(M)) }}
}

// DecodeMethod decodes the payload of a method frame. The result shares no
// memory with it.
func DecodeMethod(payload []byte) (Method, error) {
	if len(payload) < 4 {
		return nil, Errorf(FrameError, "cannot decode a method frame of %d bytes", len(payload))
	}
	id := PeekMethod(payload)
	info, ok := methods[id]
	if !ok {
		return nil, Errorf(CommandInvalid, "unknown %v", id).In(id)
	}
	m := info.new()
	c := codec{decoding: true, buf: payload[4:]}
	m.fields(&c)
	switch {
	case c.err != nil:
		return nil, c.err.In(id)
	case c.truncated || len(c.buf) > 0:
		return nil, errMalformed(id)
	}
	return m, nil
}

func errMalformed(id MethodID) error {
	return Errorf(FrameError, "cannot decode %v", id).In(id)
}

// AppendMethod appends m as a whole frame.
func AppendMethod(dst []byte, channel uint16, m Method) []byte {
	dst, start := beginSized(binary.BigEndian.AppendUint16(append(dst, byte(FrameMethod)), channel))
	c := codec{buf: binary.BigEndian.AppendUint32(dst, uint32(m.ID()))}
	m.fields(&c)
	return append(endSized(c.buf, start), frameEnd)
}

// codec moves fields in either direction, so that each method lists its fields
// once. Encoding only reads them. Decoding carries on harmlessly after a
// failure, which is checked at the end.
type codec struct {
	decoding  bool
	buf       []byte // the input that is left, or the output so far
	truncated bool
	err       *Error
}

func (c *codec) take(n uint64) []byte {
	if n > uint64(len(c.buf)) {
		c.truncated, c.buf = true, nil
		return nil
	}
	taken := c.buf[:n]
	c.buf = c.buf[n:]
	return taken
}

func (c *codec) takeNumber(size uint64) (n uint64) {
	for _, b := range c.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func number[N ~uint8 | ~uint16 | ~uint32 | ~uint64](c *codec, n *N, size uint64) {
	if c.decoding {
		*n = N(c.takeNumber(size))
		return
	}
	for ; size > 0; size-- {
		c.buf = append(c.buf, byte(uint64(*n)>>(8*(size-1))))
	}
}

func (c *codec) octet(n *uint8)     { number(c, n, 1) }
func (c *codec) short(n *uint16)    { number(c, n, 2) }
func (c *codec) code(n *Code)       { number(c, n, 2) }
func (c *codec) long(n *uint32)     { number(c, n, 4) }
func (c *codec) longLong(n *uint64) { number(c, n, 8) }

// ticket is the reserved short that starts many methods.
func (c *codec) ticket() { c.short(new(uint16)) }

// bits packs consecutive flags into one octet, lowest bit first.
func (c *codec) bits(flags ...*bool) {
	var packed uint8
	for i, flag := range flags {
		packed |= bit(*flag) << i
	}
	c.octet(&packed)
	if c.decoding {
		for i, flag := range flags {
			*flag = packed>>i&1 != 0
		}
	}
}

func (c *codec) shortString(s *string) {
	if c.decoding {
		*s = string(c.take(c.takeNumber(1)))
		return
	}
	c.buf = appendShortString(c.buf, *s)
}

// names are short strings that must be UTF-8. The exchange and routing key of a
// message are not checked, here or in RabbitMQ.
func (c *codec) names(names ...*string) {
	for _, name := range names {
		c.shortString(name)
		if c.decoding && !utf8.ValidString(*name) {
			c.err = Errorf(FrameError, "Malformed UTF-8 in shortstr")
		}
	}
}

func (c *codec) longString(s *string) {
	if c.decoding {
		*s = string(c.take(c.takeNumber(4)))
		return
	}
	c.buf = appendLongString(c.buf, *s)
}

func (c *codec) table(t *Table) {
	if !c.decoding {
		buf, start := beginSized(c.buf)
		c.buf = endSized(t.AppendRaw(buf), start)
		return
	}
	var err error
	*t, err = DecodeTable(c.take(c.takeNumber(4)))
	if err != nil {
		c.err, _ = errors.AsType[*Error](err)
	}
}
