package preview

import (
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Horizon is how soon a new TTL or expiry must remove a message for that to count as lost, and not
// only as at risk. Nobody could step in within that time.
const Horizon = 10 * time.Second

// Cost is what the broker has found out about an action that it has yet to carry out.
type Cost struct {
	// Before is what is declared now, and Plan starts from it.
	Before *topology.State
	Plan   *topology.Plan
	Queues []QueueCost

	Consumers         []Consumers
	ConnectionsClosed int64
	// SilentNodes have not said which clients they have.
	SilentNodes []string
	// LacksMajority is set if Before may be out of date.
	LacksMajority bool
}

// Effect is what an action does to a queue.
type Effect string

// The effects.
const (
	Deleted Effect = "deleted"
	Purged  Effect = "purged"
	// Altered is a queue that gets other arguments, policies or durability.
	Altered Effect = "altered"
	// Expires is an altered queue that has no consumer and gets a shorter expiry.
	Expires Effect = "expires"
	// Disconnected is a queue that only loses consumers.
	Disconnected Effect = "disconnected"
	// Rerouted is a queue that only loses a binding, or the way of its dead letters.
	Rerouted Effect = "rerouted"
)

// QueueCost is what an action takes from one queue.
type QueueCost struct {
	Queue  *topology.Queue
	Effect Effect
	// Old and New are the options of a queue that is Altered or Expires.
	Old, New *policy.QueueOptions
	Losses
	// Unacked, Waiting and HeldDeadLetters are the parts of Lost that no count of ready messages shows.
	Unacked, Waiting, HeldDeadLetters int64
	// Retains is set if the queue stays, and retains what leaves it.
	Retains bool
}

func (q *QueueCost) shown() Queue {
	shown := Queue{Object: Identify(q.Queue), Effect: q.Effect, Losses: q.Losses}
	if q.Queue.IsHolding() {
		shown.Kind, shown.Name = KindExchange, q.Queue.HoldsFor
	}
	if q.New != nil {
		shown.Values = differences(appliedValues(q.Old.Applied), appliedValues(q.New.Applied))
	}
	return shown
}

func appliedValues(a policy.Applied) amqp.Table {
	values := a.Definition.Clone()
	if a.Policy != "" {
		values.Set("policy", amqp.String(a.Policy))
	}
	if a.Operator != "" {
		values.Set("operator_policy", amqp.String(a.Operator))
	}
	return values
}
