package definitions

import (
	"cmp"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Queue is a queue's JSON shape.
type Queue struct {
	Name       string     `json:"name"`
	VHost      string     `json:"vhost,omitempty"`
	Durable    Bool       `json:"durable"`
	AutoDelete Bool       `json:"auto_delete"`
	Arguments  amqp.Table `json:"arguments"`
	// Type is read and never written. It stands in for x-queue-type.
	Type string `json:"type,omitempty"`
}

const queueTypeArgument = "x-queue-type"

// FromQueue returns a queue's shape. Its arguments name its type, so that it
// keeps the type under another default.
func FromQueue(q *topology.Queue) Queue {
	args := q.Arguments.Table().Clone()
	args.Set(queueTypeArgument, amqp.String(q.Type))
	return Queue{Name: q.Name, VHost: q.VHost, Durable: Bool(q.Durable), AutoDelete: Bool(q.AutoDelete), Arguments: args}
}

// Record returns the queue.
func (q Queue) Record() *topology.Queue {
	args := q.Arguments.Clone()
	if named, ok := args.Get(queueTypeArgument); ok && (named.Kind() == amqp.KindVoid || defined(named.String()) == "") {
		args.Delete(queueTypeArgument)
	}
	if _, ok := args.Get(queueTypeArgument); !ok && defined(q.Type) != "" {
		args.Set(queueTypeArgument, amqp.String(q.Type))
	}
	return &topology.Queue{
		VHost: q.VHost, Name: q.Name, Durable: bool(q.Durable), AutoDelete: bool(q.AutoDelete),
		Arguments: topology.Arguments(args),
	}
}

// Exchange is an exchange's JSON shape.
type Exchange struct {
	Name       string     `json:"name"`
	VHost      string     `json:"vhost,omitempty"`
	Type       string     `json:"type"`
	Durable    Bool       `json:"durable"`
	AutoDelete Bool       `json:"auto_delete"`
	Internal   Bool       `json:"internal"`
	Arguments  amqp.Table `json:"arguments"`
}

// FromExchange returns an exchange's shape.
func FromExchange(x *topology.Exchange) Exchange {
	return Exchange{
		Name: x.Name, VHost: x.VHost, Type: x.Type, Durable: Bool(x.Durable),
		AutoDelete: Bool(x.AutoDelete), Internal: Bool(x.Internal), Arguments: x.Arguments.Table(),
	}
}

// Record returns the exchange, which is direct if it names no type.
func (x Exchange) Record() *topology.Exchange {
	return &topology.Exchange{
		VHost: x.VHost, Name: x.Name, Type: cmp.Or(x.Type, "direct"), Durable: bool(x.Durable),
		AutoDelete: bool(x.AutoDelete), Internal: bool(x.Internal), Arguments: topology.Arguments(x.Arguments),
	}
}

// Binding is a binding's JSON shape.
type Binding struct {
	Source          string     `json:"source"`
	VHost           string     `json:"vhost,omitempty"`
	Destination     string     `json:"destination"`
	DestinationType string     `json:"destination_type"`
	RoutingKey      string     `json:"routing_key"`
	Arguments       amqp.Table `json:"arguments"`
}

// FromBinding returns a binding's shape.
func FromBinding(b *topology.Binding) Binding {
	destinationType := preview.KindQueue
	if b.ToExchange {
		destinationType = preview.KindExchange
	}
	return Binding{
		Source: b.Source, VHost: b.VHost, Destination: b.Destination, DestinationType: destinationType,
		RoutingKey: string(b.RoutingKey), Arguments: b.Arguments.Table(),
	}
}

// Record returns the binding, which leads to a queue if it does not say.
func (b Binding) Record() (*topology.Binding, error) {
	if kind := cmp.Or(b.DestinationType, preview.KindQueue); kind != preview.KindQueue && kind != preview.KindExchange {
		return nil, fmt.Errorf("destination_type must be queue or exchange, not %.40q", kind)
	}
	return &topology.Binding{
		VHost: b.VHost, Source: b.Source, Destination: b.Destination, ToExchange: b.DestinationType == preview.KindExchange,
		RoutingKey: topology.Binary(b.RoutingKey), Arguments: topology.Arguments(b.Arguments),
	}, nil
}

func (b Binding) label() string {
	return preview.BindingName(b.Source, cmp.Or(b.DestinationType, preview.KindQueue), b.Destination, b.RoutingKey)
}
