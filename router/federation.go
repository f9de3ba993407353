package router

import "github.com/stowmq/stowmq/internal/amqp"

const (
	// ReceivedFromHeader lists the upstreams that a federated message has come through, the last first.
	ReceivedFromHeader = "x-received-from"

	maxHopsArgument         = "x-max-hops"
	downstreamNameArgument  = "x-downstream-name"
	downstreamVHostArgument = "x-downstream-vhost"
)

// Downstream is where an exchange's federation link takes messages.
type Downstream struct {
	Cluster, VHost string
	// MaxHops is how many links a message may have crossed once it is there.
	MaxHops int64
}

// Arguments returns those of a FederationUpstream exchange that routes what d takes.
func (d Downstream) Arguments() amqp.Table {
	return amqp.Table{
		{Name: maxHopsArgument, Value: amqp.Int64(d.MaxHops)},
		{Name: downstreamNameArgument, Value: amqp.String(d.Cluster)},
		{Name: downstreamVHostArgument, Value: amqp.String(d.VHost)},
	}
}

func parseDownstream(args amqp.Table) (Downstream, error) {
	text := func(name string) string {
		value, _ := args.Get(name)
		s, _ := value.Text()
		return s
	}
	value, isGiven := args.Get(maxHopsArgument)
	maxHops, isInteger := value.Int()
	switch {
	case !isGiven:
		return Downstream{}, invalid("Argument %s missing", maxHopsArgument)
	case !isInteger:
		return Downstream{}, invalid("Argument %s must be of type long", maxHopsArgument)
	}
	return Downstream{Cluster: text(downstreamNameArgument), VHost: text(downstreamVHostArgument), MaxHops: maxHops}, nil
}

// Takes tells whether a message has a hop left, and has not been at d before.
func (d Downstream) Takes(headers amqp.RawTable) bool {
	visits, _ := headers.Get(ReceivedFromHeader)
	var hops int64
	for item := range visits.Items() {
		visit, _ := item.Table()
		hops++
		if hops >= d.MaxHops || hasText(visit, "cluster-name", d.Cluster) && hasText(visit, "vhost", d.VHost) {
			return false
		}
	}
	return true
}

func hasText(t amqp.RawTable, name, want string) bool {
	value, _ := t.Get(name)
	text, isText := value.Bytes()
	return isText && string(text) == want
}

// federationMatcher is a fanout of what its downstream takes.
type federationMatcher[Q, X comparable] struct {
	fanoutMatcher[Q, X]
	downstream Downstream
}

func (f *federationMatcher[Q, X]) match(m Message, w *walk[Q, X]) {
	w.repeatable = false
	var properties amqp.Properties
	m.parseProperties(&properties)
	if f.downstream.Takes(properties.Headers()) {
		w.follow(f.bindings)
	}
}
