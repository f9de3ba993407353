package amqp10

import "math"

// Optional is a number that may be absent.
type Optional struct {
	Value uint32
	Set   bool
}

// Some returns an Optional that is present.
func Some(value uint32) Optional { return Optional{value, true} }

// Or returns the number, or fallback if it is absent.
func (o Optional) Or(fallback uint32) uint32 {
	if o.Set {
		return o.Value
	}
	return fallback
}

// Composite appends a described list field by field, and leaves out the nulls that it ends with.
// Each method returns the composite with one more field.
type Composite struct {
	Bytes []byte
	start int32
	count int32 // of all fields
	kept  int32 // the count up to the last field that is not null
}

// BeginComposite starts a described list at the end of b.
func BeginComposite(b []byte, d Descriptor) Composite {
	b, start := BeginList(AppendDescriptor(b, d))
	return Composite{Bytes: b, start: int32(start)}
}

// End returns the buffer with the whole list.
func (c Composite) End() []byte {
	return EndElements(c.Bytes[:len(c.Bytes)-int(c.count-c.kept)], int(c.start), int(c.kept))
}

// Field takes b, which is c.Bytes with one value appended.
func (c Composite) Field(b []byte) Composite { return Composite{b, c.start, c.count + 1, c.count + 1} }

// Null adds an absent field.
func (c Composite) Null() Composite {
	return Composite{AppendNull(c.Bytes), c.start, c.count + 1, c.kept}
}

// Value adds a value as it was read.
func (c Composite) Value(v Value) Composite {
	if v.IsNull() {
		return c.Null()
	}
	return c.Field(AppendValue(c.Bytes, v))
}

// Flag adds a boolean whose default is false.
func (c Composite) Flag(v bool) Composite {
	if !v {
		return c.Null()
	}
	return c.Bool(true)
}

// Bool adds a boolean.
func (c Composite) Bool(v bool) Composite { return c.Field(AppendBool(c.Bytes, v)) }

// Uint adds a uint.
func (c Composite) Uint(v uint32) Composite { return c.Field(AppendUint(c.Bytes, v)) }

// Optional adds a uint that may be absent.
func (c Composite) Optional(v Optional) Composite {
	if !v.Set {
		return c.Null()
	}
	return c.Uint(v.Value)
}

// String adds a string, which is absent if it is empty.
func (c Composite) String(v string) Composite {
	if v == "" {
		return c.Null()
	}
	return c.Field(AppendString(c.Bytes, v))
}

// Symbol adds a symbol, which is absent if it is empty.
func (c Composite) Symbol(v string) Composite {
	if v == "" {
		return c.Null()
	}
	return c.Field(AppendSymbol(c.Bytes, v))
}

// Binary adds a binary, which is absent if it is nil.
func (c Composite) Binary(v []byte) Composite {
	if v == nil {
		return c.Null()
	}
	return c.Field(AppendBinary(c.Bytes, v))
}

func (c Composite) symbols(v []string) Composite {
	if len(v) == 0 {
		return c.Null()
	}
	return c.Field(appendSymbols(c.Bytes, v))
}

// maxSymbols is how many capabilities, outcomes or mechanisms one field may list.
const maxSymbols = 64

// fields reads the fields of a described list by their types. The names are for its errors.
type fields struct{ Reader }

func fieldsOf(list Value) fields {
	if list.Type() != List {
		return fields{Reader{err: errNoElements}}
	}
	return fields{list.Elements()}
}

func (f *fields) wrong(name string, got Value, want string) {
	f.fail(Errorf(DecodeError, "field '%s' must be %s, and is of type %s", name, want, got.Type()))
}

func (f *fields) missing(name string) {
	f.fail(Errorf(InvalidField, "mandatory field '%s' is missing", name))
}

// adopt takes over the error of a list inside this one.
func (f *fields) adopt(inner *fields) {
	if inner.err != nil {
		f.fail(inner.err)
	}
}

func (f *fields) number(name string, limit uint64) (uint64, bool) {
	v := f.Next()
	n, ok := v.Uint()
	switch {
	case ok && n > limit:
		f.fail(Errorf(InvalidField, "field '%s' is %d, and may be at most %d", name, n, limit))
		return 0, false
	case !ok && !v.IsNull():
		f.wrong(name, v, "an unsigned number")
	}
	return n, ok
}

func (f *fields) upTo(name string, limit uint32) Optional {
	n, ok := f.number(name, uint64(limit))
	return Optional{uint32(n), ok}
}

func (f *fields) optional(name string) Optional { return f.upTo(name, math.MaxUint32) }

func (f *fields) mandatory(name string) uint32 {
	n := f.optional(name)
	if !n.Set {
		f.missing(name)
	}
	return n.Value
}

func (f *fields) flag(name string) bool {
	v := f.Next()
	flag, ok := v.Bool()
	if !ok && !v.IsNull() {
		f.wrong(name, v, "a boolean")
	}
	return flag
}

func (f *fields) role() Role {
	v := f.Next()
	role, ok := v.Bool()
	if !ok {
		f.wrong("role", v, "a boolean")
	}
	return Role(role)
}

func (f *fields) text(name string) string {
	v := f.Next()
	text, ok := v.Text()
	if !ok && !v.IsNull() {
		f.wrong(name, v, "text")
	}
	return string(text)
}

func (f *fields) binary(name string) []byte {
	v := f.Next()
	if v.Type() != Binary && !v.IsNull() {
		f.wrong(name, v, "a binary")
	}
	b, _ := v.Bytes()
	return b
}

// table reads a map, and validates it.
func (f *fields) table(name string) Value {
	v := f.Next()
	if v.IsNull() {
		return v
	}
	if v.Type() != Map {
		f.wrong(name, v, "a map")
		return Value{}
	}
	err := v.validate()
	if err != nil {
		return f.fail(err)
	}
	return v
}

// symbols reads a field that is one symbol or an array of them.
func (f *fields) symbols(name string) []string {
	v := f.Next()
	one, ok := v.Text()
	if ok {
		return []string{string(one)}
	}
	elements := fields{v.Elements()}
	if elements.Len() > maxSymbols {
		f.fail(Errorf(InvalidField, "field '%s' lists more than %d symbols", name, maxSymbols))
		return nil
	}
	var all []string
	for elements.More() {
		all = append(all, elements.text(name))
	}
	f.adopt(&elements)
	return all
}

// composite opens a field that is null or a list with the given descriptor.
func (f *fields) composite(name string, want Descriptor) (inner fields, present bool) {
	v := f.Next()
	if v.IsNull() {
		return fields{}, false
	}
	d, list, _ := v.Described()
	if d != want {
		f.wrong(name, v, "a list described as "+name)
		return fields{}, false
	}
	return fieldsOf(list), true
}
