package broker

import (
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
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
	queues    map[string]*Queue // without the holding queues
	exchanges map[string]*Exchange

	policies *topology.PolicySet // guarded by Broker.changing
}

func newVHost(b *Broker, name string) *vhost {
	nameless := &Exchange{}
	return &vhost{
		broker:    b,
		name:      name,
		router:    router.New[*Queue](nameless),
		queues:    make(map[string]*Queue),
		exchanges: map[string]*Exchange{"": nameless},
		policies:  new(topology.PolicySet),
	}
}

// loadPolicies takes the vhost's policies from state and applies them to all that is in it.
func (v *vhost) loadPolicies(state *topology.State) {
	v.policies = state.PolicySet(v.name, func(name string, why error) {
		v.broker.log.Warn("Policy is not applied", "vhost", v.name, "policy", name, "reason", why)
	})
	for _, q := range v.queues {
		q.configure()
	}
	for def := range state.Exchanges(v.name) {
		if x := v.exchanges[def.Name]; x != nil {
			v.configureExchange(x, def)
		}
	}
}

func (v *vhost) configureExchange(x *Exchange, def *topology.Exchange) {
	if def.Name == "" {
		return
	}
	applied := v.policies.Applied(policy.Exchange, def.Name)
	x.applied.Store(&applied)
	x.isTopic.Store(def.Routing() == router.Topic)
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

	isInternal bool
	isTopic    atomic.Bool
	history    *history
	applied    atomic.Pointer[policy.Applied]
}

// Applied returns the policies that hold for the exchange.
func (x *Exchange) Applied() policy.Applied {
	if applied := x.applied.Load(); applied != nil {
		return *applied
	}
	return policy.Applied{}
}
