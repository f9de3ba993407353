package topology

// The exchanges to which the broker itself publishes.
const (
	// EventExchange is in one vhost at most, and has the events of all.
	EventExchange = "amq.rabbitmq.event"
	// TraceExchange is in every vhost.
	TraceExchange = "amq.rabbitmq.trace"
)

// EnsureEventExchange gives a vhost the event exchange, if the vhost exists and lacks it.
func (p *Plan) EnsureEventExchange(vhost string) {
	if p.VHost(vhost) != nil && p.Exchange(vhost, EventExchange) == nil {
		p.Restore(&Exchange{VHost: vhost, Name: EventExchange, Type: "topic", Durable: true, Internal: true})
	}
}
