// Package federation has the rule that keeps a federated message from going round for ever.
// The router applies it at an upstream, and a link again to what it receives.
// Its functions are pure, and any goroutine may call them.
package federation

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

// Arguments returns those of an x-federation-upstream exchange that routes what d takes.
func (d Downstream) Arguments() amqp.Table {
	return amqp.Table{
		{Name: maxHopsArgument, Value: amqp.Int64(d.MaxHops)},
		{Name: downstreamNameArgument, Value: amqp.String(d.Cluster)},
		{Name: downstreamVHostArgument, Value: amqp.String(d.VHost)},
	}
}

// ParseDownstream is the reverse of Arguments.
func ParseDownstream(args amqp.Table) (Downstream, error) {
	value, isGiven := args.Get(maxHopsArgument)
	maxHops, isInteger := value.Int()
	switch {
	case !isGiven:
		return Downstream{}, amqp.Errorf(amqp.PreconditionFailed, "Argument %s missing", maxHopsArgument)
	case !isInteger:
		return Downstream{}, amqp.Errorf(amqp.PreconditionFailed, "Argument %s must be of type long", maxHopsArgument)
	}
	return Downstream{Cluster: args.Text(downstreamNameArgument), VHost: args.Text(downstreamVHostArgument), MaxHops: maxHops}, nil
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
