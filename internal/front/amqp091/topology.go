package amqp091

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/methods"
)

// handleTopology takes the methods of the exchange and queue classes.
func (ch *channel) handleTopology(method amqp.Method) error {
	var noWait bool
	switch m := method.(type) {
	case *amqp.ExchangeDeclare:
		noWait = m.NoWait
	case *amqp.ExchangeDelete:
		noWait = m.NoWait
	case *amqp.ExchangeBind:
		noWait = m.NoWait
	case *amqp.ExchangeUnbind:
		noWait = m.NoWait
	case *amqp.QueueDeclare:
		noWait = m.NoWait
	case *amqp.QueueBind:
		noWait = m.NoWait
	case *amqp.QueueUnbind:
	case *amqp.QueuePurge:
		noWait = m.NoWait
	case *amqp.QueueDelete:
		noWait = m.NoWait
	default:
		return amqp.Errorf(amqp.CommandInvalid, "unimplemented method")
	}
	client := ch.conn.endpoint.Client()
	var reply amqp.Method
	ch.Run(func() (err error) {
		reply, err = methods.Do(client, method)
		return err
	}, func(err error) {
		if declared, ok := reply.(*amqp.QueueDeclareOk); ok {
			ch.lastQueue = declared.Queue
		}
		ch.answer(method.ID(), err, noWait, reply)
	})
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
