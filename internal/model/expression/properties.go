package expression

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
)

// maxProperties is how many properties one filter may name.
const maxProperties = 16

func compileProperties(filter amqp10.Value) (term, error) {
	return compileEntries(filter, func(name string, wanted amqp10.Value) (term, error) {
		index, err := fieldIndex(name)
		if err == nil && !wanted.IsNull() && !amqp.FieldTakes(index, wanted.Type()) {
			err = fmt.Errorf("property %q cannot be of type %s", name, wanted.Type())
		}
		return field(index), err
	})
}

func compileApplicationProperties(filter amqp10.Value) (term, error) {
	return compileEntries(filter, func(name string, _ amqp10.Value) (term, error) { return applicationProperty(name), nil })
}

// compileEntries takes a map of names to the values that they must all have. lookUp gives the term that reads a name.
func compileEntries(filter amqp10.Value, lookUp func(name string, wanted amqp10.Value) (term, error)) (term, error) {
	entries := filter.Elements()
	if filter.Type() != amqp10.Map || entries.Len() == 0 || entries.Len() > 2*maxProperties {
		return nil, fmt.Errorf("a property filter must be a map of 1 to %d entries", maxProperties)
	}
	var terms []term
	for entries.More() {
		name, isText := entries.Next().Text()
		if !isText {
			return nil, errors.New("the keys of a property filter must be strings or symbols")
		}
		wanted := entries.Next()
		read, err := lookUp(string(name), wanted)
		if err != nil {
			return nil, err
		}
		passes, err := testFor(wanted)
		if err != nil {
			return nil, fmt.Errorf("property %.40q: %w", name, err)
		}
		terms = append(terms, func(m *message) value { return booleanOf(passes(read(m))) })
	}
	return func(m *message) value { return booleanOf(all(terms, m)) }, nil
}

func testFor(encoded amqp10.Value) (func(value) bool, error) {
	wanted := valueOf(encoded)
	modifier := wanted.text[:min(len(wanted.text), len("&p:"))]
	affix := wanted.text[len(modifier):]
	switch {
	case encoded.IsNull():
		return func(v value) bool { return v.kind != unknown }, nil
	case wanted.kind == opaque:
		return nil, fmt.Errorf("a %s cannot be compared", encoded.Type())
	case encoded.Type() != amqp10.String || !bytes.HasPrefix(modifier, []byte("&")):
	case string(modifier) == "&p:":
		return func(v value) bool { return v.kind == text && bytes.HasPrefix(v.text, affix) }, nil
	case string(modifier) == "&s:":
		return func(v value) bool { return v.kind == text && bytes.HasSuffix(v.text, affix) }, nil
	case bytes.HasPrefix(modifier, []byte("&&")):
		wanted.text = wanted.text[1:]
	default:
		return nil, errors.New("a string that begins with & must begin with &p: for a prefix, &s: for a suffix, or && for & itself")
	}
	return func(v value) bool { return equal(v, wanted) }, nil
}
