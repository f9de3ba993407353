package amqp

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"unsafe"
)

// Kind is the wire tag of a field value.
type Kind byte

// The kinds that RabbitMQ reads, and two tags from the specification that some
// clients write in their place.
const (
	KindBool      Kind = 't'
	KindInt8      Kind = 'b'
	KindUint8     Kind = 'B'
	KindInt16     Kind = 's'
	KindInt16Alt  Kind = 'U'
	KindUint16    Kind = 'u'
	KindInt32     Kind = 'I'
	KindUint32    Kind = 'i'
	KindInt64     Kind = 'l'
	KindInt64Alt  Kind = 'L'
	KindFloat32   Kind = 'f'
	KindFloat64   Kind = 'd'
	KindDecimal   Kind = 'D'
	KindTimestamp Kind = 'T'
	KindString    Kind = 'S'
	KindBytes     Kind = 'x'
	KindArray     Kind = 'A'
	KindTable     Kind = 'F'
	KindVoid      Kind = 'V'
)

// sizedPrefix is the tag and the 32-bit length of a value of variable size.
const sizedPrefix = 5

var kinds = [256]struct {
	name  string
	size  uint8 // of the tag and the fixed part
	sized bool  // the fixed part is the length of what follows
}{
	KindBool:      {"bool", 2, false},
	KindInt8:      {"byte", 2, false},
	KindUint8:     {"unsignedbyte", 2, false},
	KindInt16:     {"short", 3, false},
	KindInt16Alt:  {"short", 3, false},
	KindUint16:    {"unsignedshort", 3, false},
	KindInt32:     {"signedint", 5, false},
	KindUint32:    {"unsignedint", 5, false},
	KindInt64:     {"long", 9, false},
	KindInt64Alt:  {"long", 9, false},
	KindFloat32:   {"float", 5, false},
	KindFloat64:   {"double", 9, false},
	KindDecimal:   {"decimal", 6, false},
	KindTimestamp: {"timestamp", 9, false},
	KindString:    {"longstr", sizedPrefix, true},
	KindBytes:     {"binary", sizedPrefix, true},
	KindArray:     {"array", sizedPrefix, true},
	KindTable:     {"table", sizedPrefix, true},
	KindVoid:      {"void", 1, false},
}

// String returns RabbitMQ's name for the kind, such as signedint or longstr.
func (k Kind) String() string {
	if name := kinds[k].name; name != "" {
		return name
	}
	return "unknown"
}

// Value is an immutable field value. The zero Value is void.
//
// It holds its own encoding, tag first. So it goes back on the wire as it came,
// and nested arrays and tables cost no memory beyond their bytes until read.
type Value struct{ wire string }

// raw views v's bytes without copying. They must not be modified or escape the
// package.
func (v Value) raw() RawValue {
	if v.wire == "" {
		v.wire = "V"
	}
	return unsafe.Slice(unsafe.StringData(v.wire), len(v.wire))
}

// appendFixed appends a value of a fixed-size kind from the low bytes of bits.
func appendFixed(dst []byte, kind Kind, bits uint64) []byte {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], bits)
	return append(append(dst, byte(kind)), b[9-kinds[kind].size:]...)
}

func fixed(kind Kind, bits uint64) Value {
	var b [9]byte
	return Value{string(appendFixed(b[:0], kind, bits))}
}

func sized[S string | []byte](kind Kind, contents S) Value {
	wire := append(make([]byte, 0, sizedPrefix+len(contents)), byte(kind))
	return Value{string(appendLongString(wire, contents))}
}

// Void returns the value that stands for nothing.
func Void() Value { return Value{} }

// Bool returns a boolean.
func Bool(b bool) Value { return fixed(KindBool, uint64(bit(b))) }

// Int8 returns a signed 8-bit integer.
func Int8(n int8) Value { return fixed(KindInt8, uint64(n)) }

// Uint8 returns an unsigned 8-bit integer.
func Uint8(n uint8) Value { return fixed(KindUint8, uint64(n)) }

// Int16 returns a signed 16-bit integer.
func Int16(n int16) Value { return fixed(KindInt16, uint64(n)) }

// Uint16 returns an unsigned 16-bit integer.
func Uint16(n uint16) Value { return fixed(KindUint16, uint64(n)) }

// Int32 returns a signed 32-bit integer.
func Int32(n int32) Value { return fixed(KindInt32, uint64(n)) }

// Uint32 returns an unsigned 32-bit integer.
func Uint32(n uint32) Value { return fixed(KindUint32, uint64(n)) }

// Int64 returns a signed 64-bit integer.
func Int64(n int64) Value { return fixed(KindInt64, uint64(n)) }

// Float32 returns a float.
func Float32(f float32) Value { return fixed(KindFloat32, uint64(math.Float32bits(f))) }

// Float64 returns a double.
func Float64(f float64) Value { return fixed(KindFloat64, math.Float64bits(f)) }

// Decimal returns digits / 10^scale.
func Decimal(scale uint8, digits int32) Value {
	return fixed(KindDecimal, uint64(scale)<<32|uint64(uint32(digits)))
}

// Timestamp returns a time in seconds since the Unix epoch.
func Timestamp(seconds uint64) Value { return fixed(KindTimestamp, seconds) }

// String returns a long string.
func String(s string) Value { return sized(KindString, s) }

// Bytes returns a byte array that holds a copy of b.
func Bytes(b []byte) Value { return sized(KindBytes, b) }

// Array returns an array of the items.
func Array(items ...Value) Value {
	var contents []byte
	for _, item := range items {
		contents = append(contents, item.raw()...)
	}
	return sized(KindArray, contents)
}

// TableValue returns a nested table that holds t's present fields.
func TableValue(t Table) Value { return sized(KindTable, []byte(t.AppendRaw(nil))) }

// Kind returns the wire tag.
func (v Value) Kind() Kind { return v.raw().Kind() }

// TypeName returns RabbitMQ's name for v's kind, for error texts.
func (v Value) TypeName() string { return v.Kind().String() }

// Bool returns a boolean.
func (v Value) Bool() (value, ok bool) { return v.raw().Bool() }

// Int returns an integer of any width. A timestamp is not an integer.
func (v Value) Int() (int64, bool) { return v.raw().Int() }

// Float returns a float or a double.
func (v Value) Float() (float64, bool) { return v.raw().Float() }

// Decimal returns a decimal, which stands for digits / 10^scale.
func (v Value) Decimal() (scale uint8, digits int32, ok bool) { return v.raw().Decimal() }

// Timestamp returns a timestamp, by convention in seconds since the Unix epoch.
func (v Value) Timestamp() (uint64, bool) { return v.raw().Timestamp() }

// Text returns the contents of a long string or a byte array.
func (v Value) Text() (string, bool) {
	if _, ok := v.raw().Bytes(); !ok {
		return "", false
	}
	return v.wire[sizedPrefix:], true
}

// Array returns the items of an array in a new slice.
func (v Value) Array() ([]Value, bool) {
	var items []Value
	start := sizedPrefix
	for item := range v.raw().Items() {
		items = append(items, Value{v.wire[start : start+len(item)]})
		start += len(item)
	}
	return items, v.Kind() == KindArray
}

// Table returns the fields of a nested table in a new Table.
func (v Value) Table() (Table, bool) {
	raw, ok := v.raw().Table()
	if !ok {
		return nil, false
	}
	return splitTable(raw, v.wire[sizedPrefix:]), true
}

// Equal compares by value. The width of a number, the order of a table, and
// whether text is a long string or a byte array make no difference; but 1, 1.0
// and "1" all differ.
func (v Value) Equal(other Value) bool { return v.raw().Equal(other) }

// String returns v for display: text as it is, and the rest as JSON writes it.
func (v Value) String() string {
	if text, ok := v.Text(); ok {
		return text
	}
	if f, ok := v.Float(); ok && !finite(f) {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	return string(appendJSON(nil, v.raw()))
}

// formatDecimal writes digits / 10^scale exactly.
func formatDecimal(scale uint8, digits int32) string {
	text, negative := strings.CutPrefix(strconv.Itoa(int(digits)), "-")
	if scale > 0 {
		text = strings.Repeat("0", max(0, int(scale)+1-len(text))) + text
		point := len(text) - int(scale)
		text = text[:point] + "." + text[point:]
	}
	if negative {
		return "-" + text
	}
	return text
}
