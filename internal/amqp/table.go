package amqp

import (
	"bytes"
	"math"
	"slices"
)

// Field is one entry of a table.
type Field struct {
	Name  string
	Value Value
}

// Table is a field table in wire order. The nil Table is empty. If a name
// occurs twice, the first occurrence counts.
type Table []Field

// DecodeTable validates and copies encoded entries. It allocates their bytes
// once and 32 bytes for each top-level field, whatever is nested below.
func DecodeTable(raw RawTable) (Table, error) {
	if err := raw.Validate(); err != nil {
		return nil, err
	}
	return raw.Decode(), nil
}

// Decode is DecodeTable for entries that are known to be well formed.
func (t RawTable) Decode() Table { return splitTable(t, string(t)) }

// splitTable returns raw's fields as substrings of owned, which equals raw.
func splitTable(raw RawTable, owned string) Table {
	count := 0
	for range raw.All() {
		count++
	}
	if count == 0 {
		return nil
	}
	t := make(Table, 0, count)
	for name, value := range raw.All() {
		start := 1 + len(name)
		end := start + len(value)
		t = append(t, Field{owned[1:start], Value{owned[start:end]}})
		owned = owned[end:]
	}
	return t
}

func (t Table) index(name string) int {
	return slices.IndexFunc(t, func(f Field) bool { return f.Name == name })
}

// Get returns the named value, or a void one and false.
func (t Table) Get(name string) (Value, bool) {
	if i := t.index(name); i >= 0 {
		return t[i].Value, true
	}
	return Value{}, false
}

// Text returns the named value, or "" if that is missing or no text.
func (t Table) Text(name string) string {
	value, _ := t.Get(name)
	text, _ := value.Text()
	return text
}

// Set replaces the named value in place, or adds it at the end.
func (t *Table) Set(name string, value Value) {
	if i := t.index(name); i >= 0 {
		(*t)[i].Value = value
		return
	}
	*t = append(*t, Field{name, value})
}

// Delete removes, in place, every field with the given name.
func (t *Table) Delete(name string) {
	*t = slices.DeleteFunc(*t, func(f Field) bool { return f.Name == name })
}

// Clone returns a table that can be changed without affecting t.
func (t Table) Clone() Table { return slices.Clone(t) }

// Equal reports whether both tables hold the same names, in any order, with
// values that are equal by [Value.Equal].
func (t Table) Equal(other Table) bool { return t.Key() == other.Key() }

// Key returns an opaque string that two tables share exactly if they are Equal.
// An empty table's key is empty.
func (t Table) Key() string {
	return string(appendSorted(nil, t.AppendRaw(nil), true))
}

// String returns t for display, as JSON.
func (t Table) String() string { return TableValue(t).String() }

// AppendRaw appends the entries in t's order, as [DecodeTable] reads them.
func (t Table) AppendRaw(dst []byte) RawTable {
	for _, f := range t {
		dst = append(appendShortString(dst, f.Name), f.Value.raw()...)
	}
	return dst
}

// AppendCanonical is like AppendRaw, but sorts by name at every level and drops
// repeated names. Values keep their tags.
func (t Table) AppendCanonical(dst []byte) RawTable {
	return appendSorted(dst, t.AppendRaw(nil), false)
}

// sortedEntries returns the entries that count, ordered by name.
func sortedEntries(t RawTable) []rawField {
	var entries []rawField
	for name, value := range t.All() {
		entries = append(entries, rawField{name, value})
	}
	slices.SortStableFunc(entries, func(a, b rawField) int { return bytes.Compare(a.name, b.name) })
	return slices.CompactFunc(entries, func(a, b rawField) bool { return bytes.Equal(a.name, b.name) })
}

type rawField struct {
	name  []byte
	value RawValue
}

func appendSorted(dst []byte, t RawTable, normalize bool) []byte {
	for _, f := range sortedEntries(t) {
		dst = appendCanonical(appendShortString(dst, f.name), f.value, normalize)
	}
	return dst
}

// appendCanonical appends v with its tables sorted. With normalize, equal
// values also get equal bytes.
func appendCanonical(dst []byte, v RawValue, normalize bool) []byte {
	if table, ok := v.Table(); ok {
		dst, start := beginSized(append(dst, byte(KindTable)))
		return endSized(appendSorted(dst, table, normalize), start)
	}
	if v.Kind() == KindArray {
		dst, start := beginSized(append(dst, byte(KindArray)))
		for item := range v.Items() {
			dst = appendCanonical(dst, item, normalize)
		}
		return endSized(dst, start)
	}
	if normalize {
		return appendNormalScalar(dst, v)
	}
	return append(dst, v...)
}

// appendNormalScalar appends the one encoding that stands for all values equal
// to v, which is neither an array nor a table.
func appendNormalScalar(dst []byte, v RawValue) []byte {
	if n, ok := v.Int(); ok {
		return appendFixed(dst, KindInt64, uint64(n))
	}
	if f, ok := v.Float(); ok {
		return appendFixed(dst, KindFloat64, math.Float64bits(f))
	}
	if b, ok := v.Bool(); ok {
		return appendFixed(dst, KindBool, uint64(bit(b)))
	}
	if text, ok := v.Bytes(); ok {
		return appendLongString(append(dst, byte(KindString)), text)
	}
	if v.Kind() == KindVoid {
		return append(dst, byte(KindVoid))
	}
	return append(dst, v...)
}
