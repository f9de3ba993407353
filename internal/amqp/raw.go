package amqp

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"
)

// MaxNesting is how many levels of tables and arrays may enclose a value,
// counting the outermost table.
const MaxNesting = 64

// RawTable is the encoded entries of a field table, without the length that
// precedes them on the wire. Reading it does not allocate, and what is read
// points into it. Reading an invalid table stops at the first bad entry.
type RawTable []byte

// RawValue is one encoded field value, tag first, as a [RawTable] yields it.
// The empty RawValue is void.
type RawValue []byte

// Validate checks every entry, nested ones too.
func (t RawTable) Validate() error { return validateTable(t, 1) }

func validateTable(t []byte, depth int) error {
	for len(t) > 0 {
		skip := 1 + int(t[0])
		if skip >= len(t) {
			return errTruncatedTable()
		}
		size, err := validateValue(t[skip:], depth)
		if err != nil {
			return err
		}
		t = t[skip+size:]
	}
	return nil
}

// validateValue checks the value at the start of b, which is not empty and is
// enclosed by depth levels, and returns its size.
func validateValue(b []byte, depth int) (int, error) {
	kind, size := Kind(b[0]), valueSize(b)
	switch {
	case size == 0 && kinds[kind].name == "":
		return 0, Errorf(SyntaxError, "unknown field type %q in table", b[0])
	case size == 0:
		return 0, errTruncatedTable()
	case kind != KindTable && kind != KindArray:
		return size, nil
	case depth == MaxNesting:
		return 0, errTooDeep()
	case kind == KindTable:
		return size, validateTable(b[sizedPrefix:size], depth+1)
	}
	for items := b[sizedPrefix:size]; len(items) > 0; {
		n, err := validateValue(items, depth+1)
		if err != nil {
			return 0, err
		}
		items = items[n:]
	}
	return size, nil
}

func errTruncatedTable() error { return Errorf(SyntaxError, "truncated field table") }

func errTooDeep() error {
	return Errorf(SyntaxError, "field table is nested more than %d deep", MaxNesting)
}

// valueSize returns the size of the value at the start of b, or 0 if it is
// truncated or of an unknown kind.
func valueSize(b []byte) int {
	if len(b) == 0 {
		return 0
	}
	info := &kinds[b[0]]
	size := int64(info.size)
	if info.sized && len(b) >= sizedPrefix {
		size += int64(binary.BigEndian.Uint32(b[1:]))
	}
	if size > int64(len(b)) {
		return 0
	}
	return int(size)
}

// cut splits off the first entry. value is nil at the end or at a bad entry.
func (t RawTable) cut() (name []byte, value RawValue, rest RawTable) {
	if len(t) == 0 {
		return nil, nil, nil
	}
	start := min(1+int(t[0]), len(t))
	end := start + valueSize(t[start:])
	if end == start {
		return nil, nil, nil
	}
	return t[1:start:start], RawValue(t[start:end:end]), t[end:]
}

// All iterates over names and values in wire order.
func (t RawTable) All() iter.Seq2[[]byte, RawValue] {
	return func(yield func([]byte, RawValue) bool) {
		name, value, rest := t.cut()
		for value != nil && yield(name, value) {
			name, value, rest = rest.cut()
		}
	}
}

// Get returns the first value with the given name.
func (t RawTable) Get(name string) (RawValue, bool) {
	for key, value := range t.All() {
		if string(key) == name {
			return value, true
		}
	}
	return nil, false
}

// AppendEdited appends t's entries to dst, without those named in remove or in
// set, and then the fields of set. Every other entry keeps its bytes and its
// order. dst must not overlap t.
func (t RawTable) AppendEdited(dst []byte, set Table, remove ...string) RawTable {
	for name, value := range t.All() {
		replaced := slices.ContainsFunc(set, func(f Field) bool { return f.Name == string(name) })
		if !replaced && !slices.ContainsFunc(remove, func(r string) bool { return r == string(name) }) {
			dst = append(appendShortString(dst, name), value...)
		}
	}
	return set.AppendRaw(dst)
}

// Kind returns the wire tag.
func (v RawValue) Kind() Kind {
	if len(v) == 0 {
		return KindVoid
	}
	return Kind(v[0])
}

// Decode returns a copy of v that outlives the table.
func (v RawValue) Decode() Value { return Value{string(v)} }

// Bool returns a boolean.
func (v RawValue) Bool() (value, ok bool) {
	if v.Kind() != KindBool {
		return false, false
	}
	return v[1] != 0, true
}

// Int returns an integer of any width. A timestamp is not an integer.
func (v RawValue) Int() (int64, bool) {
	switch v.Kind() {
	case KindInt8:
		return int64(int8(v[1])), true
	case KindUint8:
		return int64(v[1]), true
	case KindInt16, KindInt16Alt:
		return int64(int16(binary.BigEndian.Uint16(v[1:]))), true
	case KindUint16:
		return int64(binary.BigEndian.Uint16(v[1:])), true
	case KindInt32:
		return int64(int32(binary.BigEndian.Uint32(v[1:]))), true
	case KindUint32:
		return int64(binary.BigEndian.Uint32(v[1:])), true
	case KindInt64, KindInt64Alt:
		return int64(binary.BigEndian.Uint64(v[1:])), true
	default:
		return 0, false
	}
}

// Float returns a float or a double.
func (v RawValue) Float() (float64, bool) {
	switch v.Kind() {
	case KindFloat32:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v[1:]))), true
	case KindFloat64:
		return math.Float64frombits(binary.BigEndian.Uint64(v[1:])), true
	default:
		return 0, false
	}
}

// Decimal returns a decimal, which stands for digits / 10^scale.
func (v RawValue) Decimal() (scale uint8, digits int32, ok bool) {
	if v.Kind() != KindDecimal {
		return 0, 0, false
	}
	return v[1], int32(binary.BigEndian.Uint32(v[2:])), true
}

// Timestamp returns a timestamp, by convention in seconds since the Unix epoch.
func (v RawValue) Timestamp() (uint64, bool) {
	if v.Kind() != KindTimestamp {
		return 0, false
	}
	return binary.BigEndian.Uint64(v[1:]), true
}

// Bytes returns the contents of a long string or a byte array.
func (v RawValue) Bytes() ([]byte, bool) {
	if kind := v.Kind(); kind != KindString && kind != KindBytes {
		return nil, false
	}
	return v[sizedPrefix:], true
}

// Table returns a nested table.
func (v RawValue) Table() (RawTable, bool) {
	if v.Kind() != KindTable {
		return nil, false
	}
	return RawTable(v[sizedPrefix:]), true
}

// Items iterates over an array, and over nothing if v is of another kind.
func (v RawValue) Items() iter.Seq[RawValue] {
	return func(yield func(RawValue) bool) {
		if v.Kind() != KindArray {
			return
		}
		rest := v[sizedPrefix:]
		for n := valueSize(rest); n > 0 && yield(rest[:n:n]); n = valueSize(rest) {
			rest = rest[n:]
		}
	}
}

// Equal compares as [Value.Equal] does. It allocates only to compare two
// arrays or two tables.
func (v RawValue) Equal(other Value) bool {
	w := other.raw()
	if a, ok := v.Bytes(); ok {
		b, ok := w.Bytes()
		return ok && bytes.Equal(a, b)
	}
	if a, ok := v.Int(); ok {
		b, ok := w.Int()
		return ok && a == b
	}
	if a, b := v.Kind(), w.Kind(); a == KindArray || a == KindTable || b == KindArray || b == KindTable {
		return a == b && bytes.Equal(appendCanonical(nil, v, true), appendCanonical(nil, w, true))
	}
	var a, b [9]byte
	return bytes.Equal(appendNormalScalar(a[:0], v), appendNormalScalar(b[:0], w))
}
