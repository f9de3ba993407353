package mgmt

import (
	"slices"

	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

type exchangeView struct {
	definitions.Exchange
	appliedPolicies
	// MissingExchanges names its alternate exchange if that does not exist.
	MissingExchanges []string `json:"missing_exchanges,omitempty"`
	MessageStats     counters `json:"message_stats,omitzero"`
	// Delayed is absent unless it is a delayed exchange whose messages are within reach.
	Delayed *uint64 `json:"messages_delayed,omitempty"`
}

var exchangeCountNames = []string{"publish_in", "publish_out"}

func exchangeCounts(x *routing.Exchange) counts { return signed(x.In.Load(), x.Copies.Load()) }

// exchangeTraffic is what has passed through an exchange on one node.
type exchangeTraffic struct {
	Exchange exchangeKey
	Counters counters
	// Delayed is set by the node that serves its holding queue.
	Delayed *uint64
}

type exchangeKey struct{ VHost, Name string }

// exchangeTraffic leaves out the exchanges that have had none, and hold none here.
func (a *API) exchangeTraffic(struct{}) (all []exchangeTraffic) {
	for def := range a.Broker.State().Exchanges() {
		t := exchangeTraffic{Exchange: exchangeKey{def.VHost, def.Name}}
		x := a.Broker.Exchange(def.VHost, def.Name)
		hasPassed := x != nil && exchangeCounts(x) != (counts{})
		if hasPassed {
			t.Counters = a.rates.exchanges.read(x, exchangeCountNames, exchangeCounts(x))
		}
		if count, isServedHere := a.Broker.Delayed(def.VHost, def.Name); isServedHere {
			t.Delayed = &count
		}
		if hasPassed || t.Delayed != nil {
			all = append(all, t)
		}
	}
	return all
}

// exchangeViewer adds up the traffic of all nodes, for the function that it returns.
func (c *call) exchangeViewer() func(*topology.Exchange) exchangeView {
	traffic, delayed := make(map[exchangeKey]counters), make(map[exchangeKey]*uint64)
	for _, t := range slices.Concat(exchangesService.askAll(c, struct{}{})...) {
		if t.Counters.counts != (counts{}) {
			t.Counters.add(traffic[t.Exchange])
			traffic[t.Exchange] = t.Counters
		}
		if t.Delayed != nil {
			delayed[t.Exchange] = t.Delayed
		}
	}
	return func(def *topology.Exchange) exchangeView {
		key := exchangeKey{def.VHost, def.Name}
		view := exchangeView{Exchange: definitions.FromExchange(def), MessageStats: traffic[key], Delayed: delayed[key]}
		applied := c.appliedTo(def)
		view.appliedPolicies = viewApplied(applied)
		if alternate, ok := policy.Alternate(def.Arguments.Table(), applied); ok {
			view.MissingExchanges = c.missingExchanges(def.VHost, alternate)
		}
		return view
	}
}

func (c *call) appliedTo(def *topology.Exchange) policy.Applied {
	if x := c.Broker.Exchange(def.VHost, def.Name); x != nil {
		return x.Applied()
	}
	return policy.Applied{}
}

// missingExchanges returns those of some names that no exchange has. Nothing refuses a
// setting that names one, since it may be declared later.
func (c *call) missingExchanges(vhost string, names ...string) (missing []string) {
	for _, name := range names {
		if c.state.Exchange(vhost, name) == nil {
			missing = append(missing, name)
		}
	}
	return missing
}

// exchangeName returns the exchange that a segment of the path names.
func (c *call) exchangeName(param string) string {
	if name := c.params[param]; name != "amq.default" {
		return name
	}
	return ""
}

// exchange returns the exchange in the path, or nil.
func (c *call) exchange() *topology.Exchange {
	return c.state.Exchange(c.params["vhost"], c.exchangeName("exchange"))
}

func listExchanges(c *call) error {
	wanted := slices.DeleteFunc(inScope(c, c.state.Exchanges), func(x *topology.Exchange) bool { return !c.wantsPolicies(c.appliedTo(x)) })
	return list(c, wanted, c.exchangeViewer())
}

type exchangeDetail struct {
	exchangeView
	Incoming noBreakdown `json:"incoming"`
	Outgoing noBreakdown `json:"outgoing"`
}

func getExchange(c *call) error {
	return showFound(c, c.exchange(), func(x *topology.Exchange) exchangeDetail { return exchangeDetail{exchangeView: c.exchangeViewer()(x)} })
}

func putExchange(c *call) error {
	var body definitions.Exchange
	client, err := c.clientWith(&body)
	if err != nil {
		return err
	}
	body.Name = c.exchangeName("exchange")
	return c.done(client.DeclareExchange(*body.Record()))
}

func deleteExchange(c *call) error {
	x := c.exchange()
	if x == nil {
		return errNotFound
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	return c.done(false, client.DeleteExchange(x.Name, c.flag("if-unused")))
}
