package broker

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
	"github.com/stowmq/stowmq/router"
)

// In this file, a record's VHost is always replaced by the client's.

// lineBreaks are stripped from names, as RabbitMQ does.
var lineBreaks = strings.NewReplacer("\r", "", "\n", "")

// DeclareExchange creates an exchange, or checks that an equivalent one exists,
// and tells whether it is new.
func (c *Client) DeclareExchange(x topology.Exchange) (created bool, err error) {
	x.VHost, x.Name = c.vhost.name, lineBreaks.Replace(x.Name)
	if x.Name == "" {
		return false, topology.ErrDefaultExchange
	}
	if err := c.mayUseExchange(auth.Configure, x.Name); err != nil {
		return false, err
	}
	err = c.changeIfAllowed(func(plan *topology.Plan, may permitter) error {
		c.offerEventExchange(plan, x.Name)
		declared := x
		if err := plan.Put(&declared); err != nil {
			return err
		}
		created = len(plan.Changes) > 0
		if created {
			return may(c.forAlternate(&declared)...)
		}
		return nil
	})
	return created, err
}

// forAlternate returns the permissions that giving an exchange its alternate needs, if it has one.
func (c *Client) forAlternate(x *topology.Exchange) []auth.Request {
	if alternate, ok := x.Arguments.Table().Get("alternate-exchange"); ok {
		return []auth.Request{c.onExchange(auth.Read, x.Name), c.onExchange(auth.Write, alternate.String())}
	}
	return nil
}

// forDeadLetters is forAlternate for a queue's dead-letter exchange.
func (c *Client) forDeadLetters(q *topology.Queue) []auth.Request {
	if dlx, ok := q.Arguments.Table().Get("x-dead-letter-exchange"); ok {
		return []auth.Request{c.onQueue(auth.Read, q.Name), c.onExchange(auth.Write, dlx.String())}
	}
	return nil
}

// CheckExchange is a passive declare.
func (c *Client) CheckExchange(name string) error {
	if name == "" {
		return topology.ErrDefaultExchange
	}
	if err := c.CheckLogin(); err != nil {
		return err
	}
	return c.change(func(plan *topology.Plan) error {
		if x := c.exchangeRef(lineBreaks.Replace(name)); plan.Find(x) == nil {
			return topology.Missing(x)
		}
		return nil
	})
}

// DeleteExchange deletes an exchange and its bindings, if it exists.
func (c *Client) DeleteExchange(name string, ifUnused bool) error {
	x := c.exchangeRef(lineBreaks.Replace(name))
	if x.Name == "" {
		return topology.ErrDefaultExchange
	}
	if x.BuiltIn() {
		return amqp.Errorf(amqp.AccessRefused, "deletion of system %s not allowed", x)
	}
	if err := c.mayUseExchange(auth.Configure, x.Name); err != nil {
		return err
	}
	return c.change(func(plan *topology.Plan) error {
		if ifUnused && plan.HasBindings(x) {
			return amqp.Errorf(amqp.PreconditionFailed, "%s in use", x)
		}
		plan.Delete(x)
		return nil
	})
}

// QueueStatus is the answer to a queue's declaration.
type QueueStatus struct {
	Name      string
	Created   bool
	Messages  int64
	Consumers int
}

// DeclareQueue creates a queue, or checks that an equivalent one exists. A
// queue without a name is given one.
func (c *Client) DeclareQueue(q topology.Queue, exclusive bool) (QueueStatus, error) {
	return c.declareQueue(q, exclusive, topology.GeneratedPrefix)
}

func (c *Client) declareQueue(q topology.Queue, exclusive bool, prefix string) (QueueStatus, error) {
	q.VHost, q.Name, q.Owner = c.vhost.name, lineBreaks.Replace(q.Name), 0
	if isReplyQueue(q.Name) {
		return c.checkReplyQueue(q.Name)
	}
	if exclusive {
		q.Owner = c.id
		c.declaring.RLock()
		defer c.declaring.RUnlock()
	}
	if q.Name != "" {
		if err := c.mayUseQueue(auth.Configure, q.Name); err != nil {
			return QueueStatus{}, err
		}
	}
	c.broker.Counters.QueuesDeclared.Add(1)
	for {
		name, created, err := c.putQueue(q, prefix)
		if err != nil {
			return QueueStatus{}, err
		}
		if created {
			c.broker.Counters.QueuesCreated.Add(1)
		}
		status, err := c.status(name)
		status.Created = created
		switch {
		case !errors.Is(err, lazyqueue.ErrDeleted):
			return status, err
		case created: // and deleted since
			return status, nil
		}
		// It met a queue that was on its way out, and the client is to have one that works.
	}
}

func (c *Client) putQueue(q topology.Queue, prefix string) (name string, created bool, err error) {
	var generated string
	if q.Name == "" {
		generated = topology.GenerateName(prefix)
		if err := c.mayUseQueue(auth.Configure, generated); err != nil {
			return "", false, err
		}
	}
	err = c.changeIfAllowed(func(plan *topology.Plan, may permitter) error {
		plan.GeneratedName = generated
		if q.Owner != 0 && !c.broker.clients.has(c.id) {
			return amqp.Errorf(amqp.PreconditionFailed, "an exclusive queue needs an open connection")
		}
		declared := q
		if err := plan.Put(&declared); err != nil {
			return err
		}
		name, created = declared.Name, len(plan.Changes) > 0
		if created {
			return may(c.forDeadLetters(&declared)...)
		}
		return nil
	})
	return name, created, err
}

// CheckQueue is a passive declare.
func (c *Client) CheckQueue(name string) (QueueStatus, error) {
	if err := c.CheckLogin(); err != nil {
		return QueueStatus{}, err
	}
	name = lineBreaks.Replace(name)
	if isReplyQueue(name) {
		return c.checkReplyQueue(name)
	}
	err := c.change(func(plan *topology.Plan) error {
		if q := plan.Queue(c.vhost.name, name); q != nil {
			c.vhost.Queue(q.Name).Touch() // now, or it could expire during the wait
			return c.mayTouch(q)
		}
		return topology.Missing(c.queueRef(name))
	})
	if err != nil {
		return QueueStatus{}, err
	}
	status, err := c.status(name)
	if errors.Is(err, lazyqueue.ErrDeleted) {
		err = topology.Missing(c.queueRef(name))
	}
	return status, err
}

// status counts as a use of the queue. If that is being deleted, it returns
// lazyqueue.ErrDeleted once it is gone.
func (c *Client) status(name string) (QueueStatus, error) {
	q := c.broker.Queue(c.vhost.name, name)
	if q == nil {
		return QueueStatus{Name: name}, lazyqueue.ErrDeleted
	}
	stats, err := q.Backend().Stats(context.Background(), true)
	if !errors.Is(err, lazyqueue.ErrDeleted) {
		return QueueStatus{Name: name, Messages: stats.Ready.Count, Consumers: stats.Consumers}, q.Explain(err)
	}
	_, err = c.broker.deleteQueue(deletionFinisher, q, queue.Conditions{IfUnused: true, IfEmpty: true})
	return QueueStatus{Name: name}, cmp.Or(err, lazyqueue.ErrDeleted)
}

// Bind adds a binding, unless it exists.
func (c *Client) Bind(b topology.Binding) error {
	return c.changeBinding(b, func(plan *topology.Plan, b *topology.Binding) error {
		c.offerEventExchange(plan, b.Source)
		return plan.Put(b)
	})
}

// Unbind removes a binding, if it exists.
func (c *Client) Unbind(b topology.Binding) error {
	return c.changeBinding(b, func(plan *topology.Plan, b *topology.Binding) error {
		plan.Delete(b)
		return nil
	})
}

func (c *Client) changeBinding(b topology.Binding, edit func(*topology.Plan, *topology.Binding) error) error {
	b.VHost, b.Source, b.Destination = c.vhost.name, lineBreaks.Replace(b.Source), lineBreaks.Replace(b.Destination)
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return topology.ErrDefaultExchange
	}
	onDestination := c.onQueue
	if b.ToExchange {
		onDestination = c.onExchange
	}
	if err := c.may(onDestination(auth.Write, b.Destination), c.onExchange(auth.Read, b.Source)); err != nil {
		return err
	}
	return c.changeIfAllowed(func(plan *topology.Plan, may permitter) error {
		if x := plan.Exchange(b.VHost, b.Source); x != nil && x.Routing() == router.Topic {
			if err := may(c.onTopic(auth.Read, b.Source, string(b.RoutingKey))); err != nil {
				return err
			}
		}
		if !b.ToExchange {
			if err := c.mayTouch(plan.Queue(b.VHost, b.Destination)); err != nil {
				return err
			}
		}
		planned := b
		return edit(plan, &planned)
	})
}

// DeclareTemporaryQueue creates an exclusive queue, and returns the name that it has made from prefix.
func (c *Client) DeclareTemporaryQueue(prefix string) (string, error) {
	status, err := c.declareQueue(topology.Queue{}, true, prefix)
	return status.Name, err
}
