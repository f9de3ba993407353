package streamread

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/model/expression"
)

// The descriptors of RabbitMQ's filters, which AMQP 1.0 has in place of arguments.
const (
	offsetFilter     = "rabbitmq:stream-offset-spec"
	valuesFilter     = "rabbitmq:stream-filter"
	unfilteredFilter = "rabbitmq:stream-match-unfiltered"
)

// maxFilters is how many a source may have, known or not.
const maxFilters = 16

// ParseFilterSet reads the filters of a source of AMQP 1.0, which are a valid map or null. applied
// is the same without those of unknown kinds: by the specification that is how a peer learns
// of them. A filter of a known kind that is malformed is an error. No result points into set.
func ParseFilterSet(set amqp10.Value, now time.Time) (o Options, applied amqp10.Value, err error) {
	entries := set.Elements()
	if entries.Len() > 2*maxFilters {
		return o, applied, fmt.Errorf("a source may have %d filters at most", maxFilters)
	}
	known, start := amqp10.BeginMap(nil)
	count := 0
	for entries.More() {
		key, filter := entries.Next(), entries.Next()
		name, _ := key.Text()
		isKnown, err := o.addFilter(name, filter, now)
		if err != nil {
			return Options{}, applied, fmt.Errorf("filter %.60q: %w", name, err)
		}
		if isKnown {
			known, count = amqp10.AppendValue(amqp10.AppendValue(known, key), filter), count+2
		}
	}
	if count > 0 {
		applied = amqp10.ValueOf(amqp10.EndElements(known, start, count))
	}
	return o, applied, nil
}

func (o *Options) addFilter(name []byte, filter amqp10.Value, now time.Time) (isKnown bool, err error) {
	if expression.IsFilter(filter) {
		o.Filter.Expression = amqp10.AppendValue(o.Filter.Expression, filter)
		_, err = expression.Compile(o.Filter.Expression)
		return true, err
	}
	// Older clients leave out the descriptor, and say it in the filter's name.
	kind, v := name, filter
	if _, inner, isDescribed := filter.Described(); isDescribed {
		kind, _ = filter.DescriptorName()
		v = inner
	}
	switch string(kind) {
	case offsetFilter:
		o.Start, err = startOfFilter(v, now)
	case valuesFilter:
		err = o.Filter.addValues(v)
	case unfilteredFilter:
		matches, ok := v.Bool()
		if !ok {
			return true, fmt.Errorf("expected a boolean, got %s", v.Type())
		}
		o.Filter.MatchUnfiltered = matches
	default:
		return false, nil
	}
	return true, err
}

func startOfFilter(v amqp10.Value, now time.Time) (Start, error) {
	if offset, ok := v.Uint(); ok {
		return Start{From: Offset, Offset: offset}, nil
	}
	if offset, ok := v.Int(); ok && offset >= 0 {
		return Start{From: Offset, Offset: uint64(offset)}, nil
	}
	if milliseconds, ok := v.Timestamp(); ok {
		return Start{From: Time, Time: milliseconds}, nil
	}
	if text, ok := v.Text(); ok {
		return parseStart(string(text), now)
	}
	return Start{}, errors.New("expected an offset that is not negative, a timestamp or a string")
}

func (f *Filter) addValues(v amqp10.Value) error {
	if text, ok := v.Text(); ok {
		f.Values = append(f.Values, bytes.Clone(text))
		return nil
	}
	if v.Type() != amqp10.List && v.Type() != amqp10.Array {
		return fmt.Errorf("expected a string or a list of strings, got %s", v.Type())
	}
	for values := v.Elements(); values.More(); {
		text, ok := values.Next().Text()
		if !ok {
			return errors.New("expected a list of strings")
		}
		f.Values = append(f.Values, bytes.Clone(text))
	}
	return nil
}
