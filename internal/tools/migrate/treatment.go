package migrate

import (
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// treatment is what a queue does with messages: its arguments, its policies and the
// defaults of its type, added up by the rules of its own broker.
type treatment struct {
	queue *queue
	*policy.QueueOptions
	// priorities says in words which ones it tells apart.
	priorities string

	// The rest is what only RabbitMQ's queues do.

	// sparesBacklog: a TTL holds only for the messages that come after it was set.
	sparesBacklog bool
	// ignoresExpiration: a message's own expiration has no effect.
	ignoresExpiration bool
	// requeuesAtBack: a message that is requeued goes behind all others.
	requeuesAtBack bool
	// sparesNacks: basic.nack does not count towards the delivery limit.
	sparesNacks bool
	// neverTimesOut: a consumer may hold a message for any time.
	neverTimesOut bool
	// keepsSegments: a stream's limits drop only whole segments.
	keepsSegments bool
	// forgetsAtAck: if it deduplicates, an id counts only while its message is there.
	forgetsAtAck bool
}

const twoPriorities = "two (above 4, and the rest)"

// ownTreatment is that of a queue of StowMQ.
func ownTreatment(q *queue, applied policy.Applied) *treatment {
	t := &treatment{queue: q, QueueOptions: policy.ForQueue(q.Type, q.Arguments, applied), priorities: classicPriorities(q)}
	if policy.HasTwoPriorities(q.Type, q.Arguments) {
		t.priorities = twoPriorities
	}
	return t
}

func classicPriorities(q *queue) string {
	if highest := policy.MaxPriority(q.Arguments); highest > 0 {
		return fmt.Sprintf("0 to %d", highest)
	}
	return none
}

// policyValue reads a key in either spelling, since a plugin's keys keep their x-.
func policyValue(definition amqp.Table, key string) (amqp.Value, bool) {
	if v, ok := definition.Get("x-" + key); ok {
		return v, true
	}
	return definition.Get(key)
}

// origin says what gives the queue a setting, in brackets, or nothing if it has none.
func (t *treatment) origin(key string) string {
	argument, hasArgument := t.queue.Arguments.Get("x-" + key)
	fromPolicy, hasPolicy := policyValue(t.Definition, key)
	policies := fmt.Sprintf("policy %q", t.Policy)
	switch {
	case t.Policy == "":
		policies = fmt.Sprintf("operator policy %q", t.Operator)
	case t.Operator != "":
		policies += fmt.Sprintf(" with operator policy %q", t.Operator)
	}
	switch {
	case hasArgument && hasPolicy:
		return fmt.Sprintf(" (its argument says %s, and %s says %s)", argument, policies, fromPolicy)
	case hasArgument:
		return " (its argument)"
	case hasPolicy:
		return " (" + policies + ")"
	}
	return ""
}

// isContested tells whether an argument and a policy both give a setting.
func (t *treatment) isContested(key string) bool {
	_, hasArgument := t.queue.Arguments.Get("x-" + key)
	_, hasPolicy := policyValue(t.Definition, key)
	return hasArgument && hasPolicy
}

// hasTTLByPolicy tells whether the queue's TTL may be younger than its messages.
func (t *treatment) hasTTLByPolicy() bool {
	argument, _ := t.queue.Arguments.Get("x-message-ttl")
	declared, isDeclared := argument.Int()
	return t.MessageTTL != policy.Unset && (!isDeclared || t.MessageTTL < declared)
}
