package policy

import (
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/retention"
)

// Unset is the value of a number that neither an argument nor a policy gives.
// It equals lazyqueue.Unlimited.
const Unset = -1

const quorumDeliveryLimit = 20

// QueueOptions are what a queue's arguments and policies add up to.
type QueueOptions struct {
	Settings
	Applied

	// Expires and ConsumerTimeout are in milliseconds, or Unset.
	Expires, ConsumerTimeout int64

	// DeadLetterExchange counts if Settings.DeadLetter is set.
	DeadLetterExchange string
	DeadLetterKey      string
	HasDeadLetterKey   bool
	// HoldDeadLetters keeps a dead letter back while a queue that it is
	// routed to is full, instead of dropping it.
	HoldDeadLetters bool

	Deduplication Deduplication

	// StreamLimits are those of a stream queue, whose Settings have none.
	StreamLimits retention.Limits

	// IDHeader, unless empty, names a header by whose value a message can be found.
	IDHeader string

	// Retention is how much the queue keeps of what it has finished with.
	Retention retention.Limits
}

// ForQueue works out the options of a queue from its validated arguments.
func ForQueue(queueType string, args amqp.Table, applied Applied) *QueueOptions {
	var t amqp.Table
	for _, k := range keys {
		if v, ok := applied.Definition.Get(k.name); ok && k.use&inPolicy != 0 {
			t.Set(k.name, v)
		}
		if v, ok := applied.Definition.Get("x-" + k.name); ok && k.use&prefixed != 0 {
			override(&t, k.name, v)
		}
		if v, ok := args.Get("x-" + k.name); ok && k.use&argument != 0 {
			override(&t, k.name, v)
		}
	}
	defaultLimit := int64(Unset)
	if queueType == Quorum {
		defaultLimit = quorumDeliveryLimit
		// RabbitMQ lets any overflow mode of a policy beat a quorum queue's argument.
		// Here only the one does that keeps messages.
		if overflow, _ := text(applied.Definition, "overflow"); overflow == "reject-publish" {
			t.Set("overflow", amqp.String(overflow))
		}
	}
	o := &QueueOptions{
		Settings: Settings{
			MessageTTL:    intOr(t, "message-ttl", Unset),
			MaxLength:     intOr(t, "max-length", Unset),
			MaxBytes:      intOr(t, "max-length-bytes", Unset),
			DeliveryLimit: max(intOr(t, "delivery-limit", defaultLimit), Unset),
			Backoff:       backoff(t),
			SingleActive:  flag(t, "single-active-consumer"),
			Takeover:      queueType == Quorum,
			TwoPriorities: HasTwoPriorities(queueType, args),
		},
		Applied:         applied,
		Expires:         intOr(t, "expires", Unset),
		ConsumerTimeout: intOr(t, "consumer-timeout", Unset),
	}
	if queueType == Stream {
		o.StreamLimits, o.MaxBytes = streamLimits(args, applied), Unset
	}
	switch overflow, _ := text(t, "overflow"); overflow {
	case "reject-publish":
		o.Overflow = RejectPublish
	case "reject-publish-dlx":
		o.Overflow = RejectPublishDeadLetter
	}
	o.GroupHeader, _ = text(t, "message-group-header")
	o.IDHeader, _ = text(t, "id-header")
	o.Retention = retentionLimits(t)
	if flag(t, "message-deduplication") {
		o.Deduplication.TTL = time.Duration(intOr(t, "cache-ttl", DefaultDedupTTL.Milliseconds())) * time.Millisecond
		o.Deduplication.Size = int(intOr(t, "cache-size", DefaultDedupSize))
	}
	o.DeadLetterExchange, o.DeadLetter = text(t, "dead-letter-exchange")
	o.DeadLetterKey, o.HasDeadLetterKey = text(t, "dead-letter-routing-key")
	strategy, _ := text(t, "dead-letter-strategy")
	o.HoldDeadLetters = strategy == "at-least-once"
	return o
}

func backoff(t amqp.Table) Backoff {
	first := intOr(t, "delayed-retry-min", 0)
	kind, _ := text(t, "delayed-retry-type")
	if first == 0 || kind == "disabled" {
		return Backoff{}
	}
	v, _ := t.Get("delayed-retry-multiplier")
	factor, _ := number(v)
	return Backoff{
		Min: first, Max: intOr(t, "delayed-retry-max", MaxTTL), Multiplier: factor,
		Failed: kind != "returned", Returned: kind != "failed",
	}
}

// HasTwoPriorities tells whether a queue has the normal and the high priority of
// RabbitMQ's quorum queues, instead of those that x-max-priority asks for.
func HasTwoPriorities(queueType string, args amqp.Table) bool {
	return queueType == Quorum && intOr(args, "x-max-priority", Unset) == Unset
}

// MaxPriority returns the highest priority that x-max-priority asks for.
func MaxPriority(args amqp.Table) uint8 { return uint8(intOr(args, "x-max-priority", 0)) }

// Alternate returns the alternate exchange of an exchange, if it has one.
func Alternate(args amqp.Table, applied Applied) (string, bool) {
	if name, ok := text(args, alternateExchange); ok {
		return name, true
	}
	return text(applied.Definition, alternateExchange)
}

func intOr(t amqp.Table, name string, fallback int64) int64 {
	v, _ := t.Get(name)
	if n, ok := v.Int(); ok {
		return n
	}
	return fallback
}

func text(t amqp.Table, name string) (string, bool) {
	v, _ := t.Get(name)
	return v.Text()
}

func flag(t amqp.Table, name string) bool {
	v, _ := t.Get(name)
	on, _ := v.Bool()
	return on
}
