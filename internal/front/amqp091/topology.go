package amqp091

import (
	"math"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// handleTopology takes the methods of the exchange and queue classes.
func (ch *channel) handleTopology(method amqp.Method) error {
	if err := ch.fillInQueue(method); err != nil {
		return err
	}
	client := ch.client
	var operation func() result
	switch m := method.(type) {
	case *amqp.ExchangeDeclare:
		operation = func() result { return ch.replied(declareExchange(client, m), m.NoWait, &amqp.ExchangeDeclareOk{}) }
	case *amqp.ExchangeDelete:
		operation = func() result {
			return ch.replied(client.DeleteExchange(m.Exchange, m.IfUnused), m.NoWait, &amqp.ExchangeDeleteOk{})
		}
	case *amqp.ExchangeBind:
		operation = func() result { return ch.replied(client.Bind(exchangeBinding(m)), m.NoWait, &amqp.ExchangeBindOk{}) }
	case *amqp.ExchangeUnbind:
		operation = func() result {
			return ch.replied(client.Unbind(exchangeBinding((*amqp.ExchangeBind)(m))), m.NoWait, &amqp.ExchangeUnbindOk{})
		}
	case *amqp.QueueDeclare:
		operation = func() result { return ch.declareQueue(m) }
	case *amqp.QueueBind:
		operation = func() result {
			return ch.replied(client.Bind(queueBinding(m.Exchange, m.Queue, m.RoutingKey, m.Arguments)), m.NoWait, &amqp.QueueBindOk{})
		}
	case *amqp.QueueUnbind:
		operation = func() result {
			return ch.replied(client.Unbind(queueBinding(m.Exchange, m.Queue, m.RoutingKey, m.Arguments)), false, &amqp.QueueUnbindOk{})
		}
	case *amqp.QueuePurge:
		operation = func() result {
			count, err := client.Purge(m.Queue)
			return ch.replied(err, m.NoWait, &amqp.QueuePurgeOk{MessageCount: wireCount(count)})
		}
	case *amqp.QueueDelete:
		operation = func() result {
			count, err := client.DeleteQueue(m.Queue, m.IfUnused, m.IfEmpty)
			return ch.replied(err, m.NoWait, &amqp.QueueDeleteOk{MessageCount: wireCount(count)})
		}
	default:
		return amqp.Errorf(amqp.CommandInvalid, "unimplemented method")
	}
	ch.await(method.ID(), operation)
	return nil
}

// fillInQueue lets an empty queue name stand for the channel's last declared
// queue. In a binding, an empty key beside it does too.
func (ch *channel) fillInQueue(method amqp.Method) error {
	var name, key *string
	switch m := method.(type) {
	case *amqp.QueueDeclare:
		if m.Passive {
			name = &m.Queue
		}
	case *amqp.QueueBind:
		name, key = &m.Queue, &m.RoutingKey
	case *amqp.QueueUnbind:
		name, key = &m.Queue, &m.RoutingKey
	case *amqp.QueuePurge:
		name = &m.Queue
	case *amqp.QueueDelete:
		name = &m.Queue
	case *amqp.BasicConsume:
		name = &m.Queue
	case *amqp.BasicGet:
		name = &m.Queue
	}
	if name == nil || *name != "" {
		return nil
	}
	if ch.lastQueue == "" {
		return amqp.Errorf(amqp.NotFound, "no previously declared queue")
	}
	if *name = ch.lastQueue; key != nil && *key == "" {
		*key = ch.lastQueue
	}
	return nil
}

func declareExchange(client *broker.Client, m *amqp.ExchangeDeclare) error {
	if m.Passive {
		return client.CheckExchange(m.Exchange)
	}
	_, err := client.DeclareExchange(topology.Exchange{
		Name: m.Exchange, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal,
		Arguments: topology.Arguments(m.Arguments),
	})
	return err
}

func (ch *channel) declareQueue(m *amqp.QueueDeclare) result {
	var status broker.QueueStatus
	var err error
	if m.Passive {
		status, err = ch.client.CheckQueue(m.Queue)
	} else {
		status, err = ch.client.DeclareQueue(topology.Queue{
			Name: m.Queue, Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: topology.Arguments(m.Arguments),
		}, m.Exclusive)
	}
	return result{err: err, done: func() {
		ch.lastQueue = status.Name
		ch.reply(m.NoWait, &amqp.QueueDeclareOk{
			Queue: status.Name, MessageCount: wireCount(status.Messages), ConsumerCount: uint32(status.Consumers),
		})
	}}
}

func queueBinding(exchange, queue, key string, args amqp.Table) topology.Binding {
	return topology.Binding{Source: exchange, Destination: queue, RoutingKey: topology.Binary(key), Arguments: topology.Arguments(args)}
}

func exchangeBinding(m *amqp.ExchangeBind) topology.Binding {
	b := queueBinding(m.Source, m.Destination, m.RoutingKey, m.Arguments)
	b.ToExchange = true
	return b
}

func wireCount(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }
