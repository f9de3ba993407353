package amqp091

import (
	"math"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// handleTopology takes the methods of the exchange and queue classes.
func (ch *channel) handleTopology(method amqp.Method) error {
	client := ch.conn.endpoint.Client()
	run := func(noWait bool, reply amqp.Method, work func() error) {
		ch.Run(work, ch.answerWhenDone(method.ID(), noWait, reply))
	}
	switch m := method.(type) {
	case *amqp.ExchangeDeclare:
		run(m.NoWait, &amqp.ExchangeDeclareOk{}, func() error { return declareExchange(client, m) })
	case *amqp.ExchangeDelete:
		run(m.NoWait, &amqp.ExchangeDeleteOk{}, func() error { return client.DeleteExchange(m.Exchange, m.IfUnused) })
	case *amqp.ExchangeBind:
		run(m.NoWait, &amqp.ExchangeBindOk{}, func() error { return client.Bind(exchangeBinding(m)) })
	case *amqp.ExchangeUnbind:
		run(m.NoWait, &amqp.ExchangeUnbindOk{}, func() error { return client.Unbind(exchangeBinding((*amqp.ExchangeBind)(m))) })
	case *amqp.QueueDeclare:
		ch.handleQueueDeclare(client, m)
	case *amqp.QueueBind:
		run(m.NoWait, &amqp.QueueBindOk{}, func() error { return client.Bind(queueBinding(m.Exchange, m.Queue, m.RoutingKey, m.Arguments)) })
	case *amqp.QueueUnbind:
		run(false, &amqp.QueueUnbindOk{}, func() error { return client.Unbind(queueBinding(m.Exchange, m.Queue, m.RoutingKey, m.Arguments)) })
	case *amqp.QueuePurge:
		reply := new(amqp.QueuePurgeOk)
		run(m.NoWait, reply, func() error {
			count, err := client.Purge(m.Queue)
			reply.MessageCount = wireCount(count)
			return err
		})
	case *amqp.QueueDelete:
		reply := new(amqp.QueueDeleteOk)
		run(m.NoWait, reply, func() error {
			count, err := client.DeleteQueue(m.Queue, m.IfUnused, m.IfEmpty)
			reply.MessageCount = wireCount(count)
			return err
		})
	default:
		return amqp.Errorf(amqp.CommandInvalid, "unimplemented method")
	}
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
	*name = ch.lastQueue
	if key != nil && *key == "" {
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

func (ch *channel) handleQueueDeclare(client *broker.Client, m *amqp.QueueDeclare) {
	var status broker.QueueStatus
	ch.Run(func() (err error) {
		if m.Passive {
			status, err = client.CheckQueue(m.Queue)
			return err
		}
		status, err = client.DeclareQueue(topology.Queue{
			Name: m.Queue, Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: topology.Arguments(m.Arguments),
		}, m.Exclusive)
		return err
	}, func(err error) {
		ch.lastQueue = status.Name
		ch.answer(m.ID(), err, m.NoWait, &amqp.QueueDeclareOk{
			Queue: status.Name, MessageCount: wireCount(status.Messages), ConsumerCount: uint32(status.Consumers),
		})
	})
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
