package preview

import (
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// This file finds the queues and exchanges that lose their dead-letter or alternate exchange to new
// settings, such as a policy that outranks the present one. dependents.go finds those that lose it to a deletion.

// divertedQueues returns those whose new settings name no dead-letter exchange that exists, where the old ones did.
func divertedQueues(cost *Cost) (found []dependent) {
	for i := range cost.Queues {
		q := &cost.Queues[i]
		hasTarget := func(state *topology.State, o *policy.QueueOptions) bool {
			return o.DeadLetter && state.Exchange(q.Queue.VHost, o.DeadLetterExchange) != nil
		}
		if q.New != nil && hasTarget(cost.Before, q.Old) && !hasTarget(cost.Plan.State, q.New) {
			found = append(found, dependent{Dependent{Identify(q.Queue), losesDeadLetters}, q.Queue, isFleeting(q.Queue)})
		}
	}
	return found
}

// exchangeChange is an exchange with its policies, before an action and after it.
type exchangeChange struct {
	// next is nil if it is deleted.
	old, next *topology.Exchange
	was, is   policy.Applied
}

// exchangeChanges returns the exchanges that are altered or deleted, and all those of a vhost whose policies change.
func exchangeChanges(cost *Cost, e edits) (found []exchangeChange) {
	byVHost, hasPolicyChange := make(map[string][]*topology.Exchange), make(map[string]bool)
	for _, c := range slices.Concat(e.asked, e.entailed) {
		if p, ok := c.Subject().(*topology.Policy); ok && !hasPolicyChange[p.VHost] {
			byVHost[p.VHost], hasPolicyChange[p.VHost] = slices.Collect(cost.Before.Exchanges(p.VHost)), true
		}
		if x, ok := c.Old.(*topology.Exchange); ok && !hasPolicyChange[x.VHost] {
			byVHost[x.VHost] = append(byVHost[x.VHost], x)
		}
	}
	for _, vhost := range slices.Sorted(maps.Keys(byVHost)) {
		before, after := policiesIn(cost.Before, vhost), policiesIn(cost.Plan.State, vhost)
		for _, x := range byVHost[vhost] {
			if x.Name != "" { // no policy applies to the default exchange
				was, is := before.Applied(policy.Exchange, x.Name), after.Applied(policy.Exchange, x.Name)
				found = append(found, exchangeChange{x, cost.Plan.Exchange(vhost, x.Name), was, is})
			}
		}
	}
	return found
}

func policiesIn(state *topology.State, vhost string) *topology.PolicySet {
	return state.PolicySet(vhost, func(string, error) {}) // applying a plan tells of those
}

// divertedExchanges is divertedQueues for alternate exchanges.
func divertedExchanges(cost *Cost, changes []exchangeChange) (found []dependent) {
	hasTarget := func(state *topology.State, x *topology.Exchange, applied policy.Applied) bool {
		name, ok := policy.Alternate(x.Arguments.Table(), applied)
		return ok && state.Exchange(x.VHost, name) != nil
	}
	for _, c := range changes {
		if c.next != nil && hasTarget(cost.Before, c.old, c.was) && !hasTarget(cost.Plan.State, c.next, c.is) {
			found = append(found, dependent{Dependent: Dependent{Identify(c.old), losesAlternate}, isFleeting: c.old.AutoDelete})
		}
	}
	return found
}
