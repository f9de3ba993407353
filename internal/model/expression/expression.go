// Package expression evaluates the filter expressions of AMQP 1.0: property filters and SQL.
// They see a message of either protocol as a consumer over 1.0 would, and never its body.
//
// The limits on an expression bound the work for each message. Matching allocates nothing for
// a message that was published over 1.0.
package expression

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
)

// Matcher holds the filters that a message must all pass. One goroutine at a time may call it.
type Matcher struct {
	terms   []term
	message message
	scratch []byte
}

// term is a compiled expression, or a part of one.
type term func(*message) value

// message is what an expression can see.
type message struct {
	properties, applicationProperties amqp10.Value
	priority                          uint8
}

// defaultPriority is that of a message which names none.
const defaultPriority = 4

var compilers = map[amqp10.Descriptor]func(amqp10.Value) (term, error){
	amqp10.DescriptorSQLFilter:                   compileSQL,
	amqp10.DescriptorPropertiesFilter:            compileProperties,
	amqp10.DescriptorApplicationPropertiesFilter: compileApplicationProperties,
}

// IsFilter tells whether a value is described as one of the filters that Compile takes.
func IsFilter(v amqp10.Value) bool {
	d, _, _ := v.Described()
	return compilers[d] != nil
}

// Compile takes described values, one after another, and at most one of each kind. The result points into them.
func Compile(filters []byte) (*Matcher, error) {
	var m Matcher
	var seen []amqp10.Descriptor
	for r := amqp10.NewReader(filters); r.More(); {
		d, body, _ := r.Next().Described()
		compile := compilers[d]
		switch {
		case compile == nil:
			return nil, errors.New("it is no filter expression")
		case slices.Contains(seen, d):
			return nil, errors.New("a link can have only one filter of each kind")
		}
		if err := body.Validate(); err != nil {
			return nil, err
		}
		t, err := compile(body)
		if err != nil {
			return nil, err
		}
		seen, m.terms = append(seen, d), append(m.terms, t)
	}
	return &m, nil
}

// Matches tells whether a message passes.
func (m *Matcher) Matches(p *amqp.Properties) bool {
	m.message.properties, m.message.applicationProperties = p.Bare(&m.scratch)
	m.message.priority = defaultPriority
	if p.Has(amqp.PropPriority) {
		m.message.priority = p.Priority()
	}
	passes := all(m.terms, &m.message)
	m.message = message{} // or an idle consumer would keep a block of the log in memory
	return passes
}

func all(terms []term, m *message) bool {
	for _, t := range terms {
		if !t(m).is(true) {
			return false
		}
	}
	return true
}

// fieldIndex finds a field of the properties section by its name in the specification.
func fieldIndex(name string) (int, error) {
	index := slices.Index(amqp.FieldNames[:], name)
	if index < 0 {
		return 0, fmt.Errorf("messages have no property %.40q", name)
	}
	return index, nil
}

func field(index int) term {
	return func(m *message) value {
		fields := m.properties.Elements()
		for range index {
			fields.Next()
		}
		return valueOf(fields.Next())
	}
}

func applicationProperty(name string) term {
	return func(m *message) value { return valueOf(m.applicationProperties.Get(name)) }
}
