// Package methods carries out the exchange and queue classes of AMQP 0-9-1 for a
// broker.Client, whether they have come over a socket or from a link on this broker.
package methods

import (
	"math"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Do carries out a method and returns its reply, which means nothing after an error. It may
// wait for the disk or the cluster, and so never runs on an event loop.
func Do(c *broker.Client, method amqp.Method) (amqp.Method, error) {
	switch m := method.(type) {
	case *amqp.ExchangeDeclare:
		return &amqp.ExchangeDeclareOk{}, declareExchange(c, m)
	case *amqp.ExchangeDelete:
		return &amqp.ExchangeDeleteOk{}, c.DeleteExchange(m.Exchange, m.IfUnused)
	case *amqp.ExchangeBind:
		return &amqp.ExchangeBindOk{}, c.Bind(exchangeBinding(m))
	case *amqp.ExchangeUnbind:
		return &amqp.ExchangeUnbindOk{}, c.Unbind(exchangeBinding((*amqp.ExchangeBind)(m)))
	case *amqp.QueueDeclare:
		status, err := declareQueue(c, m)
		return &amqp.QueueDeclareOk{Queue: status.Name, MessageCount: WireCount(status.Messages), ConsumerCount: uint32(status.Consumers)}, err
	case *amqp.QueueBind:
		return &amqp.QueueBindOk{}, c.Bind(queueBinding(m.Exchange, m.Queue, m.RoutingKey, m.Arguments))
	case *amqp.QueueUnbind:
		return &amqp.QueueUnbindOk{}, c.Unbind(queueBinding(m.Exchange, m.Queue, m.RoutingKey, m.Arguments))
	case *amqp.QueuePurge:
		count, err := c.Purge(m.Queue)
		return &amqp.QueuePurgeOk{MessageCount: WireCount(count)}, err
	case *amqp.QueueDelete:
		count, err := c.DeleteQueueOverAMQP(m.Queue, m.IfUnused, m.IfEmpty)
		return &amqp.QueueDeleteOk{MessageCount: WireCount(count)}, err
	}
	return nil, amqp.Errorf(amqp.NotImplemented, "%s is no request of those classes", method.ID())
}

func declareExchange(c *broker.Client, m *amqp.ExchangeDeclare) error {
	if m.Passive {
		return c.CheckExchange(m.Exchange)
	}
	_, err := c.DeclareExchange(topology.Exchange{
		Name: m.Exchange, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal,
		Arguments: topology.Arguments(m.Arguments),
	})
	return err
}

func declareQueue(c *broker.Client, m *amqp.QueueDeclare) (broker.QueueStatus, error) {
	if m.Passive {
		return c.CheckQueue(m.Queue)
	}
	return c.DeclareQueue(topology.Queue{Name: m.Queue, Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: topology.Arguments(m.Arguments)}, m.Exclusive)
}

func queueBinding(exchange, queue, key string, args amqp.Table) topology.Binding {
	return topology.Binding{Source: exchange, Destination: queue, RoutingKey: topology.Binary(key), Arguments: topology.Arguments(args)}
}

func exchangeBinding(m *amqp.ExchangeBind) topology.Binding {
	b := queueBinding(m.Source, m.Destination, m.RoutingKey, m.Arguments)
	b.ToExchange = true
	return b
}

// WireCount returns a number of messages as a reply can hold it.
func WireCount(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }
