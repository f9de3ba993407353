package preview

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// This file finds the ways that messages lose to other settings, such as those of a policy that
// outranks the present one. What loses its way to a deletion is found by removals.

// divertedQueues returns those whose new settings name no dead-letter exchange that exists, where the old ones did.
func divertedQueues(cost *Cost) (found []dependent) {
	for i := range cost.Queues {
		q := &cost.Queues[i]
		hasWay := func(state *topology.State, o *policy.QueueOptions) bool {
			return o.DeadLetter && state.Exchange(q.Queue.VHost, o.DeadLetterExchange) != nil
		}
		if q.New != nil && hasWay(cost.Before, q.Old) && !hasWay(cost.Plan.State, q.New) {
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
	byVHost, isRuled := make(map[string][]*topology.Exchange), make(map[string]bool)
	for _, c := range slices.Concat(e.asked, e.entailed) {
		if p, ok := c.Subject().(*topology.Policy); ok && !isRuled[p.VHost] {
			byVHost[p.VHost], isRuled[p.VHost] = slices.Collect(cost.Before.Exchanges(p.VHost)), true
		}
		if x, ok := c.Old.(*topology.Exchange); ok && !isRuled[x.VHost] {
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
	hasWay := func(state *topology.State, x *topology.Exchange, applied policy.Applied) bool {
		name, ok := policy.Alternate(x.Arguments.Table(), applied)
		return ok && state.Exchange(x.VHost, name) != nil
	}
	for _, c := range changes {
		if c.next != nil && hasWay(cost.Before, c.old, c.was) && !hasWay(cost.Plan.State, c.next, c.is) {
			found = append(found, dependent{Dependent: Dependent{Identify(c.old), losesAlternate}, isFleeting: c.old.AutoDelete})
		}
	}
	return found
}

// ofLinks tells of the queues that links keep for themselves, which may be on other brokers and cannot be counted.
func ofLinks(cost *Cost, e edits, changes []exchangeChange) (said []string) {
	var keepers, federated []Object
	for _, c := range slices.Concat(e.asked, e.entailed) {
		next, _ := c.New.(*topology.Parameter)
		if old, ok := c.Old.(*topology.Parameter); ok && mayDropQueue(old, next) {
			keepers = append(keepers, Identify(old))
		}
	}
	for _, c := range changes {
		was, _ := policy.FederationOf(c.was.Definition) // an invalid one has no link
		is, _ := policy.FederationOf(c.is.Definition)
		if was.Key != "" && (c.next == nil || is != was) && topology.Count(cost.Before.Parameters(c.old.VHost, links.ComponentUpstream)) > 0 {
			federated = append(federated, Identify(c.old))
		}
	}
	if keepers != nil {
		said = append(said, fmt.Sprintf("Messages from an exchange that wait at the source of %s may be lost. They are not counted here.", named(keepers)))
	}
	if federated != nil {
		said = append(said, fmt.Sprintf("Messages that wait upstream for %s may be lost with the federation link. They are not counted here.", named(federated)))
	}
	return said
}

// mayDropQueue tells whether a link may give up its queue when its parameter changes. If that is deleted, next is nil.
func mayDropQueue(old, next *topology.Parameter) bool {
	switch old.Component {
	case links.ComponentShovel: // any change restarts it, and its queue is exclusive
		s, err := links.ParseShovel(old.Name, old.Value)
		return err == nil && s.Source.Exchange != nil
	case links.ComponentUpstream:
		return next == nil || upstreamExchange(old) != upstreamExchange(next)
	}
	return old.Component == links.ComponentUpstreamSet
}

func upstreamExchange(p *topology.Parameter) string {
	u, err := links.ParseUpstream(p.VHost, links.Member{Upstream: p.Name}, p.Value)
	if err != nil {
		return ""
	}
	return u.Exchange
}
