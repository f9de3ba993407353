package streamread

import (
	"errors"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
)

const (
	// filterValueHeader is where a publisher puts the value that consumers filter by.
	filterValueHeader = "x-stream-filter-value"

	filterArgument     = "x-stream-filter"
	unfilteredArgument = "x-stream-match-unfiltered"
)

// Filter says which messages a consumer wants. The zero value wants all.
type Filter struct {
	// Values, unless there are none, are the filter values of which a message must have one.
	Values [][]byte `json:",omitempty"`
	// MatchUnfiltered lets messages without a filter value pass the Values.
	MatchUnfiltered bool `json:",omitzero"`
	// Expression is an encoded filter of AMQP 1.0 that a message must pass too, or empty.
	Expression []byte `json:",omitempty"`
}

// filterOf passes over values that are no strings, as RabbitMQ does.
func filterOf(args amqp.Table) (f Filter) {
	v, _ := args.Get(filterArgument)
	values, isArray := v.Array()
	if !isArray {
		values = []amqp.Value{v}
	}
	for _, value := range values {
		if text, ok := value.Text(); ok {
			f.Values = append(f.Values, []byte(text))
		}
	}
	v, _ = args.Get(unfilteredArgument)
	f.MatchUnfiltered, _ = v.Bool()
	return f
}

// Predicate tells whether a stored message is wanted. One goroutine at a time may call it.
type Predicate func(*codec.Message) bool

// Compile returns the filter's predicate, which is nil if it wants all messages.
func (f Filter) Compile() (Predicate, error) {
	if len(f.Expression) > 0 {
		return nil, errors.New("filter expressions are not supported")
	}
	return f.byValue(), nil
}

func (f Filter) byValue() Predicate {
	if len(f.Values) == 0 {
		return nil
	}
	wanted := make(map[string]bool, len(f.Values))
	for _, value := range f.Values {
		wanted[string(value)] = true
	}
	var props amqp.Properties
	return func(m *codec.Message) bool {
		_ = props.Parse(m.Props) // validated when it was published, and checksummed since
		header, _ := props.Header(filterValueHeader)
		if value, has := header.Bytes(); has {
			return wanted[string(value)]
		}
		return f.MatchUnfiltered
	}
}
