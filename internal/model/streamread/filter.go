package streamread

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/expression"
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
	// Expression has the encoded filter expressions of AMQP 1.0 that a message must pass too.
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

// WantsAll tells whether every message passes.
func (f Filter) WantsAll() bool { return len(f.Values) == 0 && len(f.Expression) == 0 }

// Compile returns the filter's predicate, which is nil if it wants all messages.
func (f Filter) Compile() (Predicate, error) {
	if f.WantsAll() {
		return nil, nil
	}
	matcher, err := expression.Compile(f.Expression)
	if err != nil {
		return nil, err
	}
	wanted := make(map[string]bool, len(f.Values))
	for _, value := range f.Values {
		wanted[string(value)] = true
	}
	var props amqp.Properties
	passesValues := func() bool {
		header, _ := props.Header(filterValueHeader)
		if value, has := header.Bytes(); has {
			return wanted[string(value)]
		}
		return f.MatchUnfiltered
	}
	return func(m *codec.Message) bool {
		_ = props.Parse(m.Props) // validated when it was published, and checksummed since
		passes := (len(wanted) == 0 || passesValues()) && (len(f.Expression) == 0 || matcher.Matches(&props))
		props = amqp.Properties{} // or an idle consumer would keep a block of the log in memory
		return passes
	}, nil
}
