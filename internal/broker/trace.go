package broker

import (
	"bytes"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// SetTracing has what this node's clients publish and are delivered in a vhost copied to its
// trace exchange, until the broker closes. It tells whether that is a change.
func (b *Broker) SetTracing(vhost string, on bool) (changed bool) {
	v := b.liveVHost(vhost)
	return v != nil && v.isTraced.Swap(on) != on
}

// IsTraced tells what SetTracing has set.
func (b *Broker) IsTraced(vhost string) bool {
	v := b.liveVHost(vhost)
	return v != nil && v.isTraced.Load()
}

// TraceDeliveries copies deliveries to the trace exchange, if the vhost is traced. It does not wait.
func (c *Client) TraceDeliveries(channel uint16, from *queue.Queue, run []lazyqueue.Delivery) {
	if c.vhost.isTraced.Load() && from != nil {
		c.traceDeliveries(channel, from.Definition().Name, run)
	}
}

func (c *Client) traceDeliveries(channel uint16, from string, run []lazyqueue.Delivery) {
	var m message.Message
	for i := range run {
		d := &run[i]
		m.Load(&codec.Message{Route: d.Route, Props: d.Props, Body: d.Body, TTL: codec.NoTTL})
		if string(m.Exchange) == topology.TraceExchange || !c.broker.traceFeed.hasRoom() {
			continue
		}
		var redelivered int32
		if d.Redelivered {
			redelivered = 1
		}
		c.trace("deliver."+from, channel, &m, amqp.Field{Name: "redelivered", Value: amqp.Int32(redelivered)})
	}
}

// trace copies the message that the publisher has just routed.
func (p *Publisher) trace(m *message.Message) {
	// Only the broker publishes to an internal exchange. A link that moves traces would feed itself.
	if p.route.Exchange.IsInternal || p.client.by.Way == event.Link || !p.client.broker.traceFeed.hasRoom() {
		return
	}
	names := make([]string, len(p.route.Queues))
	for i, q := range p.route.Queues {
		names[i] = q.Definition().Name
	}
	p.client.trace("publish."+string(m.Exchange), p.Channel, m, event.List("routed_queues", names))
}

func (c *Client) trace(key string, channel uint16, m *message.Message, own amqp.Field) {
	keys := []string{string(m.Key)}
	for _, extra := range m.ExtraKeys {
		keys = append(keys, string(extra))
	}
	headers := amqp.Table{
		event.Text("exchange_name", string(m.Exchange)), event.List("routing_keys", keys), event.Table("properties", propertyTable(&m.Properties)),
		event.Text("node", c.broker.options.NodeName), event.Text("vhost", c.vhost.name), event.Text("connection", c.ConnectionName()),
		{Name: "channel", Value: amqp.Int32(int32(channel))}, event.Text("user", c.user), own,
	}
	var properties amqp.Properties
	properties.SetHeaders(headers.AppendRaw(nil))
	c.broker.traceFeed.add(ownMessage{
		vhost: c.vhost.name, route: amqp.AppendRoute(nil, topology.TraceExchange, key[:min(len(key), amqp.MaxShortString)]),
		props: properties.Append(nil), body: bytes.Clone(m.Body),
	})
}

// propertyTable has the names and types that RabbitMQ's traces have.
func propertyTable(p *amqp.Properties) (t amqp.Table) {
	for property := range amqp.PropertyCount {
		var value amqp.Value
		switch {
		case !p.Has(property):
			continue
		case property == amqp.PropHeaders:
			value = amqp.TableValue(p.Headers().Decode())
		case property == amqp.PropDeliveryMode:
			value = amqp.Int32(int32(p.DeliveryMode()))
		case property == amqp.PropPriority:
			value = amqp.Int32(int32(p.Priority()))
		case property == amqp.PropTimestamp:
			value = amqp.Int64(int64(p.Timestamp())) // RabbitMQ's 32 bits would cut one in milliseconds
		default:
			value = amqp.String(string(p.Text(property)))
		}
		t = append(t, amqp.Field{Name: property.String(), Value: value})
	}
	return t
}
