package amqp10

import (
	"fmt"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/model/streamread"
)

// takeFilters has the link read a stream as a source's filters say, and leaves in the source those that it knows.
func (l *outgoingLink) takeFilters(source *wire.Source) error {
	options, applied, err := streamread.ParseFilterSet(source.Filter, time.Now())
	if err != nil {
		return wire.Errorf(wire.InvalidField, "Attach refused: %v", err)
	}
	l.Stream, source.Filter = &options, applied
	return nil
}

// describeFilters is for operators. Its values have room for the longest SQL filter.
func describeFilters(set wire.Value) (filters []amqpport.FilterInfo) {
	for entries := set.Elements(); entries.More(); {
		name, _ := entries.Next().Text()
		filter := entries.Next()
		descriptor, _ := filter.DescriptorName()
		if code, _, isDescribed := filter.Described(); isDescribed && descriptor == nil {
			descriptor = fmt.Appendf(nil, "%#x", uint64(code))
		}
		info := amqpport.FilterInfo{Name: fmt.Sprintf("%.255s", name), Descriptor: string(descriptor)}
		if value, ok := amqp.DecodeValue10(filter); ok {
			info.Value = fmt.Sprintf("%.4096s", value)
		}
		filters = append(filters, info)
	}
	return filters
}
