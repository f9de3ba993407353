package topology

import "cmp"

// The exchanges to which the broker itself publishes.
const (
	// EventExchange is in one vhost at most, and has the events of all.
	EventExchange = "amq.rabbitmq.event"
	// TraceExchange is in every vhost.
	TraceExchange = "amq.rabbitmq.trace"
)

// EventsIn returns the vhost that may have the event exchange.
func (h *HouseRules) EventsIn() string { return cmp.Or(h.EventVHost, "/") }

// OfferEventExchange gives a vhost the event exchange, if it is the one for that and lacks it.
func (p *Plan) OfferEventExchange(vhost string) {
	if vhost == p.House.EventsIn() && p.VHost(vhost) != nil && p.Exchange(vhost, EventExchange) == nil {
		p.Restore(&Exchange{VHost: vhost, Name: EventExchange, Type: "topic", Durable: true, Internal: true})
	}
}
