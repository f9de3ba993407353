package links

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// The protocols of a shovel's ends.
const (
	ProtocolAMQP091 = "amqp091"
	ProtocolAMQP10  = "amqp10"
	// ProtocolLocal is this broker, whatever host the URI names.
	ProtocolLocal = "local"
)

// maxAddress has room for an exchange and a key, each of 255 percent-encoded bytes.
const maxAddress = 2048

// The values of Shovel.DeleteAfter that are no count.
const (
	Never       = -1
	QueueLength = -2
)

// Shovel is what a parameter of ComponentShovel says.
type Shovel struct {
	Source, Destination ShovelEnd
	AckMode             AckMode
	Prefetch            int
	// ReconnectDelay is 0 for a shovel that stays down once it has failed.
	ReconnectDelay time.Duration
	// DeleteAfter is how many messages it moves before it deletes itself, Never or QueueLength.
	DeleteAfter       int64
	ConsumerArguments amqp.Table

	AddsForwardHeaders, AddsTimestampHeader bool
	// Properties has those that replace each message's own.
	Properties amqp.Properties
	// IsInternal marks a shovel that some other software manages.
	IsInternal bool
}

// ShovelEnd is a shovel's source or its destination.
type ShovelEnd struct {
	URIs     []URI
	Protocol string
	// Address is all that an end of ProtocolAMQP10 has, and no other has one.
	Address string
	// Queue is empty if the end is an exchange.
	Queue          string
	QueueArguments amqp.Table
	// IsPredeclared forbids declaring the queue.
	IsPredeclared bool
	// Exchange and Key are nil unless they are given. A destination then keeps each message's own.
	Exchange, Key *string
}

func checkShovel(name string, value json.RawMessage) ([]URI, error) {
	s, err := ParseShovel(name, value)
	if err != nil {
		return nil, err
	}
	return slices.Concat(s.Source.URIs, s.Destination.URIs), nil
}

// ParseShovel reads a shovel's parameter. The error is an *InvalidError.
func ParseShovel(name string, value json.RawMessage) (*Shovel, error) {
	f, s := newFields(name, value), new(Shovel)
	if len(f.faults) > 0 {
		return nil, f.finish()
	}
	s.Source.read(f, "src-")
	s.Destination.read(f, "dest-")
	s.AckMode, s.ReconnectDelay = f.ackMode(), f.reconnectDelay()
	s.Prefetch = f.prefetch(f.spelling("src-prefetch-count", "prefetch-count"))
	s.DeleteAfter = readDeleteAfter(f, f.spelling("src-delete-after", "delete-after"))
	if s.DeleteAfter >= 0 && s.AckMode == NoAck {
		f.faultf("Cannot specify 'no-ack' and numerical 'delete-after'")
	}
	switch {
	case s.Source.Protocol != ProtocolAMQP10:
		s.ConsumerArguments = f.table("src-consumer-args", func(subject string, args amqp.Table) error {
			_, err := policy.ParseConsumerArguments(subject, args)
			return err
		})
	case s.DeleteAfter == QueueLength:
		f.faultf(`src-delete-after should be a number or "never", since AMQP 1.0 does not tell the length of a queue`)
	}
	s.AddsForwardHeaders = f.boolean(f.spelling("dest-add-forward-headers", "add-forward-headers"))
	s.AddsTimestampHeader = f.boolean(f.spelling("dest-add-timestamp-header", "add-timestamp-header"))
	if s.Destination.Protocol == ProtocolAMQP10 {
		// They would change the bare message. RabbitMQ too has ignored them since 4.2.
		for _, key := range []string{"dest-properties", "dest-application-properties", "dest-message-annotations"} {
			f.table(key, func(string, amqp.Table) error { return nil })
		}
	} else {
		f.nested(f.spelling("dest-publish-properties", "publish-properties"), s.readProperties)
	}
	s.IsInternal = f.boolean("internal")
	f.nested("internal_owner", func(owner *fields) {
		owner.text("name")
		owner.text("virtual_host")
		enum(owner, "kind", "exchange", "queue")
	})
	if err := f.finish(); err != nil {
		return nil, err
	}
	for _, end := range []*ShovelEnd{&s.Source, &s.Destination} {
		if end.Protocol == ProtocolAMQP10 && slices.ContainsFunc(end.URIs, URI.IsLocal) {
			return nil, &InvalidError{IsUnsupported: true, Faults: []string{
				"the URI of an 'amqp10' end needs a host. For this broker, use the protocol 'local' with a queue or an exchange",
			}}
		}
	}
	return s, nil
}

func (e *ShovelEnd) read(f *fields, prefix string) {
	e.Protocol = enum(f, prefix+"protocol", ProtocolAMQP091, ProtocolAMQP10, ProtocolLocal)
	if e.Protocol == ProtocolAMQP10 {
		e.readAddress(f, prefix)
	} else {
		e.readQueueOrExchange(f, prefix)
	}
	e.IsPredeclared = f.boolean(prefix + "predeclared")
}

func (e *ShovelEnd) readAddress(f *fields, prefix string) {
	e.URIs = f.uris(prefix + "uri")
	for i := range e.URIs {
		if err := e.URIs[i].readQuery10(); err != nil {
			f.faultf("%suri is not a valid URI: %v", prefix, err)
		}
	}
	key := prefix + "address"
	f.require(key)
	address, ok := read[string](f, key, "binary")
	if ok && (address == "" || len(address) > maxAddress) {
		f.faultf("%s should have 1 to %d bytes, actually had %d", key, maxAddress, len(address))
	}
	e.Address = address
}

func (e *ShovelEnd) readQueueOrExchange(f *fields, prefix string) {
	if prefix == "src-" && !f.has("src-exchange") && !f.has("src-queue") {
		f.faultf("Must specify 'src-exchange' or 'src-queue'")
	}
	if f.has(prefix+"exchange") && f.has(prefix+"queue") {
		f.faultf("Cannot specify '%sexchange' and '%squeue'", prefix, prefix)
	}
	e.URIs = f.uris(prefix + "uri")
	if e.Protocol == ProtocolLocal {
		for i := range e.URIs {
			e.URIs[i].Addr = ""
		}
	}
	queue, hasQueue := f.text(prefix + "queue")
	if hasQueue && queue == "" {
		f.faultf("%squeue should not be empty", prefix)
	}
	e.Queue, e.QueueArguments = queue, f.table(prefix+"queue-args", policy.CheckQueueArguments)
	if exchange, ok := f.text(prefix + "exchange"); ok {
		e.Exchange = &exchange
	}
	if key, ok := f.text(prefix + "exchange-key"); ok {
		e.Key = &key
	}
}

func readDeleteAfter(f *fields, key string) int64 {
	raw, ok := f.take(key)
	var word string
	var count *int64
	switch isWord := json.Unmarshal(raw, &word) == nil; {
	case !ok, word == "never":
		return Never
	case word == "queue-length":
		return QueueLength
	case !isWord && json.Unmarshal(raw, &count) == nil && *count >= 0:
		return *count
	}
	f.faultf(`%s should be a number greater than or equal to 0, "never" or "queue-length", actually was %s`, key, show(raw))
	return Never
}

func (s *Shovel) readProperties(f *fields) {
	for prop := range amqp.PropertyCount {
		if prop.IsText() {
			if text, ok := f.text(prop.String()); ok {
				s.Properties.SetText(prop, []byte(text))
			}
		}
	}
	if mode, ok := f.number(amqp.PropDeliveryMode.String(), math.MaxUint8); ok {
		s.Properties.SetDeliveryMode(uint8(mode))
	}
	if priority, ok := f.number(amqp.PropPriority.String(), math.MaxUint8); ok {
		s.Properties.SetPriority(uint8(priority))
	}
	if timestamp, ok := f.number(amqp.PropTimestamp.String(), math.MaxInt64); ok {
		s.Properties.SetTimestamp(uint64(timestamp))
	}
}
