package conformance

import (
	"strconv"
	"strings"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
)

// The descriptors of the filters that OASIS has numbered.
const (
	sqlFilter                   = 0x120
	propertiesFilter            = 0x173
	applicationPropertiesFilter = 0x174
)

func fromOffset(offset any) amqp10.LinkFilter {
	return amqp10.NewLinkFilter("rabbitmq:stream-offset-spec", 0, offset)
}

// regionalStream makes the main queue a stream with the messages 0 to 3.
func (s *stage10) regionalStream() {
	s.t.Helper()
	s.queue(amqp.Table{"x-queue-type": "stream"})
	var messages []*amqp10.Message
	for n, region := range []string{"eu", "us", "eu", "us"} {
		m := durableWith(strconv.Itoa(n), amqp10.MessageProperties{Subject: new("order." + region)})
		m.Annotations, m.ApplicationProperties = amqp10.Annotations{"x-stream-filter-value": region}, map[string]any{"n": int64(n), "region": region}
		messages = append(messages, m)
	}
	s.send(s.address, messages...)
}

func (s *stage10) reader(filters ...amqp10.LinkFilter) *amqp10.Receiver {
	s.t.Helper()
	return s.receiver(s.address, &amqp10.ReceiverOptions{Credit: 10, Filters: filters})
}

// passes is a case in which a filter lets through the messages whose numbers are the digits of want, and no others.
func passes(want string, filter amqp10.LinkFilter) func(*stage10) {
	return func(s *stage10) {
		s.regionalStream()
		reader := s.reader(fromOffset("first"), filter)
		s.expect(reader, strings.Split(want, "")...)
		s.expectNothing(reader)
	}
}

func sql(expression string) amqp10.LinkFilter {
	return amqp10.NewLinkFilter("sql-filter", sqlFilter, expression)
}

var amqp10StreamCases = scenarios10{
	"offsets": func(s *stage10) {
		s.regionalStream()
		offset, ok := s.expect(s.reader(fromOffset("first")), "0", "1", "2").Annotations["x-stream-offset"].(int64)
		s.True(ok)
		s.expect(s.reader(fromOffset(uint64(offset))), "2", "3")
		s.expect(s.reader(fromOffset(time.Now().Add(-time.Hour))), "0")
		next, unsaid := s.reader(fromOffset("next")), s.reader()
		s.send(s.address, durable("4"))
		s.expect(next, "4")
		s.expect(unsaid, "4")
	},
	"value filter": passes("13", amqp10.NewLinkFilter("rabbitmq:stream-filter", 0, []any{"us"})),
	"properties filter": passes("02", amqp10.NewLinkFilter("amqp:properties-filter", propertiesFilter,
		map[amqp10.Symbol]any{"subject": "&s:.eu"})),
	"application properties filter": passes("3", amqp10.NewLinkFilter("amqp:application-properties-filter", applicationPropertiesFilter,
		map[string]any{"region": "&p:u", "n": int64(3)})),
	"SQL comparison":       passes("23", sql("n * 2 >= 4")),
	"SQL like and in":      passes("1", sql("p.subject LIKE 'order._s' AND n IN (0, 1)")),
	"SQL unknown is false": passes("0", sql("NOT (missing = 1) OR (n = 0 AND missing IS NULL)")),
}
