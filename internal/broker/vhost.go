package broker

import (
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/policy"
	"github.com/stowmq/stowmq/internal/topology"
	"github.com/stowmq/stowmq/router"
)

type (
	routingTable = router.Router[*Queue, *Exchange]
	route        = router.Result[*Queue, *Exchange]
)

// vhost is a live vhost.
type vhost struct {
	broker    *Broker
	name      string
	router    *routingTable
	queues    map[string]*Queue
	exchanges map[string]*Exchange

	// Guarded by Broker.changing.
	policies, operatorPolicies []*policy.Policy
}

func newVHost(b *Broker, name string) *vhost {
	nameless := &Exchange{}
	return &vhost{
		broker:    b,
		name:      name,
		router:    router.New[*Queue](nameless),
		queues:    make(map[string]*Queue),
		exchanges: map[string]*Exchange{"": nameless},
	}
}

// loadPolicies takes the vhost's policies from state and applies them to all that is in it.
func (v *vhost) loadPolicies(state *topology.State) {
	load := func(operator bool) (policies []*policy.Policy) {
		for record := range state.Policies(operator, v.name) {
			compiled, err := record.Compile()
			if err != nil {
				v.broker.log.Error("Stored policy is invalid and is not applied", "vhost", v.name, "policy", record.Name, "error", err)
				continue
			}
			policies = append(policies, compiled)
		}
		return policies
	}
	v.policies, v.operatorPolicies = load(false), load(true)
	for _, q := range v.queues {
		q.configure()
	}
	for def := range state.Exchanges(v.name) {
		if x := v.exchanges[def.Name]; x != nil {
			v.configureExchange(x, def)
		}
	}
}

// applied returns the policies that hold for a name.
func (v *vhost) applied(kind, name string) policy.Applied {
	slow := func(p *policy.Policy) {
		v.broker.log.Warn("Policy pattern takes too long to match and is not applied", "vhost", v.name, "policy", p.Name, "name", name)
	}
	return policy.Apply(policy.Select(v.policies, kind, name, slow), policy.Select(v.operatorPolicies, kind, name, slow))
}

func (v *vhost) configureExchange(x *Exchange, def *topology.Exchange) {
	if def.Name == "" {
		return
	}
	applied := v.applied(policy.Exchange, def.Name)
	x.applied.Store(&applied)
	// Neither can fail for an exchange that the router has.
	if alternate, ok := policy.Alternate(def.Arguments.Table(), applied); ok {
		_ = v.router.SetAlternate(def.Name, alternate)
	} else {
		_ = v.router.ClearAlternate(def.Name)
	}
}

// Exchange is a live exchange.
type Exchange struct {
	// In counts the messages published to it, and Out those of them that reached a queue.
	In, Out atomic.Uint64

	isInternal, isTopic bool
	history             *history
	applied             atomic.Pointer[policy.Applied]
}

// Applied returns the policies that hold for the exchange.
func (x *Exchange) Applied() policy.Applied {
	if applied := x.applied.Load(); applied != nil {
		return *applied
	}
	return policy.Applied{}
}
