package policy

import (
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
)

// cautious returns what holds for a name that matches best, which may be nil, and
// may or may not match the undecided policies that outrank it.
//
// Suppose that a policy gives the orders queues a dead-letter exchange, and one of
// lower priority gives everything else a TTL of a minute. If the first were simply
// left out once it is disabled, orders would expire after a minute, and into nothing.
// So best loses the keys that drop messages, and gains from the others those that
// keep messages.
func cautious(best *Policy, undecided []*Policy, kind string) *Policy {
	standIn := new(Policy)
	if best != nil {
		standIn.Name = best.Name
		standIn.Definition = slices.DeleteFunc(best.Definition.Clone(), func(f amqp.Field) bool {
			k, _ := findKey(f.Name)
			return k.use&drops != 0
		})
		keepHistory(&standIn.Definition, best.Definition, kind)
	}
	if kind == Quorum { // which has a delivery limit unless told otherwise
		standIn.Definition.Set("delivery-limit", amqp.Int64(Unset))
	}
	for _, p := range undecided {
		borrow(&standIn.Definition, p.Definition, "dead-letter-exchange", "dead-letter-routing-key")
		borrow(&standIn.Definition, p.Definition, alternateExchange)
		keepHistory(&standIn.Definition, p.Definition, kind)
		if strategy, _ := text(p.Definition, "dead-letter-strategy"); strategy == "at-least-once" {
			standIn.Definition.Set("dead-letter-strategy", amqp.String(strategy))
		}
		if overflow, ok := text(p.Definition, "overflow"); ok && overflow != "drop-head" {
			standIn.Definition.Set("overflow", amqp.String(overflow))
		}
	}
	return standIn
}

// keepHistory sets to their highest the limits on history that a policy has. It would not do to leave
// them out: a queue without any retains nothing, and a stream falls back on arguments that may be lower.
func keepHistory(to *amqp.Table, from amqp.Table, kind string) {
	longest, largest := amqp.String("292Y"), amqp.Int64(maxInt)
	highest := amqp.Table{
		{Name: retentionAgeKey, Value: longest}, {Name: "x-" + retentionAgeKey, Value: longest},
		{Name: retentionBytesKey, Value: largest}, {Name: "x-" + retentionBytesKey, Value: largest},
	}
	if kind == Stream {
		highest = amqp.Table{{Name: maxAgeKey, Value: longest}, {Name: "max-length-bytes", Value: largest}}
	}
	for _, f := range highest {
		if _, has := from.Get(f.Name); has {
			to.Set(f.Name, f.Value)
		}
	}
}

// borrow copies keys that belong together, if only from has the first of them.
func borrow(to *amqp.Table, from amqp.Table, names ...string) {
	_, isSet := to.Get(names[0])
	if _, isOffered := from.Get(names[0]); isSet || !isOffered {
		return
	}
	for _, name := range names {
		if v, ok := from.Get(name); ok {
			to.Set(name, v)
		}
	}
}
