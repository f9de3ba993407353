package mgmt

import (
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/definitions"
	"github.com/stowmq/stowmq/internal/topology"
)

type exchangeView struct {
	definitions.Exchange
	appliedPolicies
	MessageStats counters `json:"message_stats,omitzero"`
}

var exchangeCountNames = []string{"publish_in", "publish_out"}

func exchangeCounts(x *broker.Exchange) counts { return signed(x.In.Load(), x.Out.Load()) }

func (c *call) viewExchange(def *topology.Exchange) exchangeView {
	view := exchangeView{Exchange: definitions.FromExchange(def)}
	if x := c.Broker.Exchange(def.VHost, def.Name); x != nil {
		view.appliedPolicies = viewApplied(x.Applied())
		if current := exchangeCounts(x); current != (counts{}) {
			view.MessageStats = c.rates.exchanges.read(x, exchangeCountNames, current)
		}
	}
	return view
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

func listExchanges(c *call) error { return list(c, inScope(c, c.state.Exchanges), c.viewExchange) }

func getExchange(c *call) error { return showFound(c, c.exchange(), c.viewExchange) }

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
