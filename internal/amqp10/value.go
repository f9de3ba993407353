package amqp10

import (
	"encoding/binary"
	"math"
)

// Value is one encoded value. The zero Value is null. Each accessor also reports whether the value
// is of its type.
type Value struct {
	data []byte // all that follows the format code
	code byte   // the format code, xor codeNull so that zero is null
}

// ValueOf returns the value that b begins with, or null if there is none. It is for bytes that this
// package has appended. Others' bytes need a Reader, which tells what is wrong with them.
func ValueOf(b []byte) Value {
	r := NewReader(b)
	return r.Next()
}

func (v Value) format() byte { return v.code ^ codeNull }

// Type returns the value's type.
func (v Value) Type() Type { return typeOfCode[v.format()] }

// IsNull reports whether the value is null or absent.
func (v Value) IsNull() bool { return v.code == 0 }

// Size returns how many bytes AppendValue appends for v.
func (v Value) Size() int { return 1 + len(v.data) }

// Clone returns a value that does not point into the input.
func (v Value) Clone() Value { return Value{append([]byte(nil), v.data...), v.code} }

// Bool returns a boolean.
func (v Value) Bool() (value, ok bool) {
	switch v.format() {
	case codeTrue:
		return true, true
	case codeFalse:
		return false, true
	case codeBool:
		return v.data[0] != 0, true
	}
	return false, false
}

// Uint returns a ubyte, ushort, uint or ulong.
func (v Value) Uint() (uint64, bool) {
	switch v.format() {
	case codeUint0, codeUlong0:
		return 0, true
	case codeUbyte, codeSmallUint, codeSmallUlong:
		return uint64(v.data[0]), true
	case codeUshort:
		return uint64(binary.BigEndian.Uint16(v.data)), true
	case codeUint:
		return uint64(binary.BigEndian.Uint32(v.data)), true
	case codeUlong:
		return binary.BigEndian.Uint64(v.data), true
	}
	return 0, false
}

// Int returns any integer, signed or not, that fits an int64.
func (v Value) Int() (int64, bool) {
	switch v.format() {
	case codeByte, codeSmallInt, codeSmallLong:
		return int64(int8(v.data[0])), true
	case codeShort:
		return int64(int16(binary.BigEndian.Uint16(v.data))), true
	case codeInt:
		return int64(int32(binary.BigEndian.Uint32(v.data))), true
	case codeLong:
		return int64(binary.BigEndian.Uint64(v.data)), true
	}
	n, ok := v.Uint()
	if !ok || n > math.MaxInt64 {
		return 0, false
	}
	return int64(n), true
}

// Float returns a float or a double.
func (v Value) Float() (float64, bool) {
	switch v.format() {
	case codeFloat:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.data))), true
	case codeDouble:
		return math.Float64frombits(binary.BigEndian.Uint64(v.data)), true
	}
	return 0, false
}

// Char returns a char.
func (v Value) Char() (rune, bool) {
	if v.format() != codeChar {
		return 0, false
	}
	return rune(binary.BigEndian.Uint32(v.data)), true
}

// Timestamp returns a timestamp, in milliseconds since 1970.
func (v Value) Timestamp() (int64, bool) {
	if v.format() != codeTimestamp {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(v.data)), true
}

// Bytes returns the content of a binary, string, symbol, UUID or decimal.
func (v Value) Bytes() ([]byte, bool) {
	switch v.format() {
	case codeBinary8, codeString8, codeSymbol8:
		return v.data[1:], true
	case codeBinary32, codeString32, codeSymbol32:
		return v.data[4:], true
	case codeUUID, codeDecimal32, codeDecimal64, codeDecimal128:
		return v.data, true
	}
	return nil, false
}

// Text returns the content of a string or a symbol. It need not be valid UTF-8.
func (v Value) Text() ([]byte, bool) {
	if t := v.Type(); t != String && t != Symbol {
		return nil, false
	}
	return v.Bytes()
}

// Is reports whether v is the string or symbol text.
func (v Value) Is(text string) bool {
	b, ok := v.Text()
	return ok && string(b) == text
}

// Described takes a described value apart. A descriptor that is a symbol comes back as its number.
func (v Value) Described() (Descriptor, Value, bool) {
	if v.format() != codeDescribed {
		return DescriptorUnknown, Value{}, false
	}
	b := v.data
	if b[0] == codeSmallUlong {
		return Descriptor(b[1]), Value{data: b[3:], code: b[2] ^ codeNull}, true
	}
	r := NewReader(b)
	descriptor, inner := r.Next(), r.Next()
	number, ok := descriptor.Uint()
	if ok {
		return Descriptor(number), inner, true
	}
	name, _ := descriptor.Text()
	known, ok := descriptorByName[string(name)]
	if !ok {
		known = DescriptorUnknown
	}
	return known, inner, true
}

// DescriptorName returns the descriptor of a described value, if that is a symbol.
func (v Value) DescriptorName() ([]byte, bool) {
	if v.format() != codeDescribed {
		return nil, false
	}
	return ValueOf(v.data).Text()
}

// Get returns what a map has under a string or symbol. It is null if v is no map or lacks the key.
func (v Value) Get(key string) Value {
	if v.Type() != Map {
		return Value{}
	}
	for entries := v.Elements(); entries.More(); {
		k, value := entries.Next(), entries.Next()
		if k.Is(key) {
			return value
		}
	}
	return Value{}
}
