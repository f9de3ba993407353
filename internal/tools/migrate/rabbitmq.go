package migrate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// dedupPlugin is the exchange type by which the deduplication plugin shows itself.
const dedupPlugin = "x-message-deduplication"

// rabbitMQ is how one release of RabbitMQ treats messages.
type rabbitMQ struct {
	major, minor int
	rules        policy.Rules
	deduplicates bool
}

func newRabbitMQ(release string, exchangeTypes []named) (*rabbitMQ, error) {
	r := &rabbitMQ{rules: policy.RabbitMQ(release), deduplicates: slices.Contains(exchangeTypes, named{dedupPlugin})}
	if _, err := fmt.Sscanf(release, "%d.%d", &r.major, &r.minor); err != nil {
		return nil, fmt.Errorf("%q is no release of RabbitMQ", release)
	}
	return r, nil
}

func (r *rabbitMQ) since(major, minor int) bool {
	return cmp.Or(cmp.Compare(r.major, major), cmp.Compare(r.minor, minor)) >= 0
}

// isKnown tells whether the release is among those whose rules are written down here.
func (r *rabbitMQ) isKnown() bool { return r.since(3, 8) && !r.since(4, 4) }

// precedence chooses between an argument and a policy that both give a setting.
type precedence func(argument, fromPolicy amqp.Value) amqp.Value

func argumentWins(argument, _ amqp.Value) amqp.Value { return argument }

func policyWins(_, fromPolicy amqp.Value) amqp.Value { return fromPolicy }

// lowestWins takes a negative limit for none at all.
func lowestWins(argument, fromPolicy amqp.Value) amqp.Value {
	a, _ := argument.Int()
	if p, _ := fromPolicy.Int(); p < 0 || a >= 0 && a < p {
		return argument
	}
	return fromPolicy
}

// settings returns those that a type of queue acts on. It stores others, and ignores them.
func (r *rabbitMQ) settings(queueType string) map[string]precedence {
	if queueType == policy.Stream {
		return map[string]precedence{"max-age": policyWins, "max-length-bytes": policyWins}
	}
	known := map[string]precedence{
		"max-length": lowestWins, "max-length-bytes": lowestWins, "message-ttl": lowestWins, "expires": lowestWins,
		"overflow": argumentWins, "dead-letter-exchange": argumentWins, "dead-letter-routing-key": argumentWins,
		"single-active-consumer": argumentWins,
	}
	if r.since(3, 12) && (queueType == policy.Quorum || !r.since(4, 3)) {
		known["consumer-timeout"] = lowestWins
	}
	if queueType != policy.Quorum {
		if r.deduplicates {
			known["message-deduplication"] = argumentWins
		}
		return known
	}
	known["overflow"], known["delivery-limit"] = policyWins, lowestWins
	if r.since(3, 10) {
		known["dead-letter-strategy"] = argumentWins
	} else {
		delete(known, "message-ttl")
	}
	if !r.since(4, 0) {
		known["expires"] = policyWins
	}
	if r.since(4, 3) {
		known["delayed-retry-type"], known["delayed-retry-min"], known["delayed-retry-max"] = policyWins, lowestWins, lowestWins
	}
	return known
}

// inForce returns the arguments with which a queue of StowMQ, under no policy, would
// come closest to this one.
func (r *rabbitMQ) inForce(q *queue, definition amqp.Table) (args amqp.Table) {
	for key, choose := range r.settings(q.Type) {
		argument, hasArgument := q.Arguments.Get("x-" + key)
		switch fromPolicy, hasPolicy := policyValue(definition, key); {
		case hasArgument && hasPolicy:
			args.Set("x-"+key, choose(argument, fromPolicy))
		case hasArgument:
			args.Set("x-"+key, argument)
		case hasPolicy:
			args.Set("x-"+key, fromPolicy)
		}
	}
	if q.Type != policy.Quorum {
		return args
	}
	has := func(name string) bool { _, ok := args.Get(name); return ok }
	if overflow, _ := args.Get("x-overflow"); overflow.String() != "reject-publish" {
		args.Delete("x-overflow") // reject-publish-dlx falls back on drop-head
		args.Delete("x-dead-letter-strategy")
	}
	if !has("x-delivery-limit") && !r.since(4, 0) {
		args.Set("x-delivery-limit", amqp.Int64(policy.Unset))
	}
	first, _ := args.Get("x-delayed-retry-min")
	if !has("x-delayed-retry-type") {
		args.Delete("x-delayed-retry-min")
	} else if !has("x-delayed-retry-max") {
		args.Set("x-delayed-retry-max", first)
	}
	return args
}

func (r *rabbitMQ) treat(q *queue, applied policy.Applied) *treatment {
	t := &treatment{
		queue: q, QueueOptions: policy.ForQueue(q.Type, r.inForce(q, applied.Definition), policy.Applied{}),
		priorities: classicPriorities(q), sparesBacklog: true, forgetsAtAck: true, keepsSegments: q.isStream(),
	}
	t.Applied = applied
	if q.Type != policy.Quorum {
		t.neverTimesOut = r.since(4, 3) && !q.isStream()
		return t
	}
	t.requeuesAtBack = r.since(3, 10) && t.DeliveryLimit == policy.Unset
	t.ignoresExpiration, t.sparesNacks = !r.since(3, 10), r.since(4, 3)
	switch {
	case r.since(4, 3):
		t.priorities = "0 to 31"
	case r.since(4, 0):
		t.priorities = twoPriorities
	}
	return t
}
