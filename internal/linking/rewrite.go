package linking

import (
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/links"
)

// rewriter makes a delivery what a shovel publishes.
type rewriter struct {
	shovel
	rerouter
	editsProperties bool
	// keepsUserID is set if messages go unchanged from one queue of a vhost of this broker to another.
	keepsUserID   bool
	forwardHeader amqp.Table
}

func (s shovel) newRewriter(clusterName string, from, to links.URI) *rewriter {
	w := &rewriter{shovel: s, rerouter: rerouter{exchange: s.Destination.Exchange, key: s.Destination.Key}}
	if s.Destination.Queue != "" {
		w.exchange, w.key = new(""), &s.Destination.Queue
	}
	replacesAny := false
	for prop := range amqp.PropertyCount {
		replacesAny = replacesAny || s.Properties.Has(prop)
	}
	w.editsProperties = replacesAny || s.AddsForwardHeaders || s.AddsTimestampHeader
	w.keepsUserID = !replacesAny && from.IsLocal() && from.VHost == to.VHost && s.Destination.Queue != ""
	add := func(name, value string) { w.forwardHeader.Set(name, amqp.String(value)) }
	if w.annotates() {
		add("x-opt-shovelled-by", clusterName)
		add("x-opt-shovel-type", "dynamic")
		add("x-opt-shovel-name", s.id.Name)
		return w
	}
	add("shovelled-by", clusterName)
	add("shovel-type", "dynamic")
	add("shovel-name", s.id.Name)
	add("shovel-vhost", s.id.VHost)
	add("src-uri", from.String())
	add("dest-uri", to.String())
	switch {
	case s.Source.Address != "":
		add("src-address", s.Source.Address)
	case s.Source.Exchange == nil:
		add("src-queue", s.Source.Queue)
	default:
		add("src-exchange", *s.Source.Exchange)
		add("src-exchange-key", orEmpty(s.Source.Key))
	}
	if s.Destination.Exchange != nil {
		add("dest-exchange", *s.Destination.Exchange)
	}
	if s.Destination.Key != nil {
		add("dest-exchange-key", *s.Destination.Key)
	}
	if s.Destination.Queue != "" {
		add("dest-queue", s.Destination.Queue)
	}
	return w
}

// annotates tells whether what the shovel adds has the names of AMQP 1.0's annotations.
func (w *rewriter) annotates() bool { return w.Destination.Protocol != links.ProtocolAMQP091 }

func (w *rewriter) rewrite(d *mover.Delivery) bool {
	d.Route, d.HasOwnUserID = w.route(d.Route), w.keepsUserID
	if !w.editsProperties {
		return true
	}
	var p amqp.Properties
	d.Fault = p.Parse(d.Props)
	if d.Fault != nil {
		return true
	}
	w.setProperties(&p)
	switch {
	case w.AddsForwardHeaders && w.annotates():
		p.EditHeaders(w.forwardHeader)
	case w.AddsForwardHeaders:
		prependHeader(&p, "x-shovelled", w.forwardHeader)
	}
	switch {
	case w.AddsTimestampHeader && w.annotates():
		p.EditHeaders(amqp.Table{{Name: "x-opt-shovelled-timestamp", Value: amqp.Int64(time.Now().UnixMilli())}})
	case w.AddsTimestampHeader:
		p.EditHeaders(amqp.Table{{Name: "x-shovelled-timestamp", Value: amqp.Int64(time.Now().Unix())}})
	}
	d.Props = p.Append(nil)
	return true
}

// rerouter replaces the exchange or the key of routes.
type rerouter struct {
	// exchange and key are nil if each message keeps its own.
	exchange, key *string
	// lastFrom is the route of the last delivery, and lastTo what became of it.
	lastFrom, lastTo amqp.Route
}

func (w *rerouter) route(from amqp.Route) amqp.Route {
	switch {
	case w.exchange == nil && w.key == nil:
		return from
	case w.lastTo != nil && (w.exchange != nil && w.key != nil || slices.Equal(from, w.lastFrom)):
		return w.lastTo
	}
	exchange, key := amqp.SplitRoute(from)
	if w.exchange != nil {
		exchange = []byte(*w.exchange)
	}
	if w.key != nil {
		key = []byte(*w.key)
	}
	w.lastFrom, w.lastTo = append(w.lastFrom[:0], from...), amqp.AppendRoute(nil, exchange, key)
	return w.lastTo
}

func (w *rewriter) setProperties(p *amqp.Properties) {
	set := &w.Properties
	for prop := range amqp.PropertyCount {
		switch {
		case !set.Has(prop):
		case prop.IsText():
			p.SetText(prop, set.Text(prop))
		case prop == amqp.PropDeliveryMode:
			p.SetDeliveryMode(set.DeliveryMode())
		case prop == amqp.PropPriority:
			p.SetPriority(set.Priority())
		case prop == amqp.PropTimestamp:
			p.SetTimestamp(set.Timestamp())
		}
	}
}

// prependHeader puts a table at the front of a header that lists where a message has been.
// A header of that name which is no array is replaced.
func prependHeader(p *amqp.Properties, name string, entry amqp.Table) {
	earlier, _ := p.Headers().Get(name)
	p.EditHeaders(amqp.Table{{Name: name, Value: prepend(entry, itemsOf(earlier))}})
}

func prepend(entry amqp.Table, earlier []amqp.Value) amqp.Value {
	return amqp.Array(slices.Insert(earlier, 0, amqp.TableValue(entry))...)
}

// itemsOf returns none for what is no array.
func itemsOf(array amqp.RawValue) (items []amqp.Value) {
	for item := range array.Items() {
		items = append(items, item.Decode())
	}
	return items
}
