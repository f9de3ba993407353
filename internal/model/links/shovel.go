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
	// ProtocolLocal is this broker, whatever host the URI names.
	ProtocolLocal  = "local"
	protocolAMQP10 = "amqp10"
)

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
	s.Source.Protocol = enum(f, "src-protocol", ProtocolAMQP091, protocolAMQP10, ProtocolLocal)
	s.Destination.Protocol = enum(f, "dest-protocol", ProtocolAMQP091, protocolAMQP10, ProtocolLocal)
	if s.Source.Protocol == protocolAMQP10 || s.Destination.Protocol == protocolAMQP10 {
		return nil, &InvalidError{IsUnsupported: true, Faults: []string{
			"AMQP 1.0 is not supported: src-protocol and dest-protocol must be 'amqp091' or 'local', not 'amqp10'",
		}}
	}
	if !f.has("src-exchange") && !f.has("src-queue") {
		f.faultf("Must specify 'src-exchange' or 'src-queue'")
	}
	s.Source.read(f, "src-")
	s.Destination.read(f, "dest-")
	s.AckMode, s.ReconnectDelay = f.ackMode(), f.reconnectDelay()
	s.Prefetch = f.prefetch(f.spelling("src-prefetch-count", "prefetch-count"))
	s.DeleteAfter = readDeleteAfter(f, f.spelling("src-delete-after", "delete-after"))
	if s.DeleteAfter >= 0 && s.AckMode == NoAck {
		f.faultf("Cannot specify 'no-ack' and numerical 'delete-after'")
	}
	s.ConsumerArguments = f.table("src-consumer-args", func(subject string, args amqp.Table) error {
		_, err := policy.ParseConsumerArguments(subject, args)
		return err
	})
	s.AddsForwardHeaders = f.boolean(f.spelling("dest-add-forward-headers", "add-forward-headers"))
	s.AddsTimestampHeader = f.boolean(f.spelling("dest-add-timestamp-header", "add-timestamp-header"))
	f.nested(f.spelling("dest-publish-properties", "publish-properties"), s.readProperties)
	s.IsInternal = f.boolean("internal")
	f.nested("internal_owner", func(owner *fields) {
		owner.text("name")
		owner.text("virtual_host")
		enum(owner, "kind", "exchange", "queue")
	})
	if err := f.finish(); err != nil {
		return nil, err
	}
	return s, nil
}

func (e *ShovelEnd) read(f *fields, prefix string) {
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
	e.IsPredeclared = f.boolean(prefix + "predeclared")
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
