package amqp10

import (
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// This file finds or makes the queue or exchange that a terminus names.

const (
	// The capabilities by which a dynamic terminus says what it wants.
	temporaryQueue = "temporary-queue"
	volatileQueue  = "rabbitmq:volatile-queue"

	dynamicPrefix = "amq.dyn-"
)

// node is a terminus on its way to being attached. Its methods wait, so they run off the loop.
type node struct {
	address
	client    *broker.Client
	isDynamic bool
	isDurable bool
	// ownsQueue is set once a queue has been made that ends with the link.
	ownsQueue bool
}

// newNode returns false if the address is malformed.
func newNode(client *broker.Client, t *wire.Terminus) (*node, bool) {
	n, ok := &node{client: client, isDynamic: t.Dynamic, isDurable: t.Durable > 0}, true
	if !t.Dynamic {
		n.address, ok = parseAddress(t.Address)
	}
	return n, ok
}

// checkDynamic refuses a dynamic terminus that does not ask for a temporary queue.
func checkDynamic(t *wire.Terminus) error {
	if t.Dynamic && !slices.Contains(t.Capabilities, temporaryQueue) {
		return wire.Errorf(wire.NotImplemented, "a dynamic terminus needs the capability '%s', or as a source '%s'", temporaryQueue, volatileQueue)
	}
	return nil
}

func (n *node) prepareTarget() error {
	if err := n.makeQueue(); err != nil {
		return err
	}
	return n.client.CheckTarget(n.exchange, n.queue)
}

func (n *node) prepareSource() error {
	if n.exchange == "" {
		return n.makeQueue()
	}
	if err := n.makeOwnQueue(topology.GeneratedPrefix); err != nil {
		return err
	}
	return n.client.Bind(topology.Binding{Source: n.exchange, Destination: n.queue, RoutingKey: topology.Binary(n.key)})
}

// makeQueue declares the queue if the terminus asks for that. One that exists is taken as it is.
func (n *node) makeQueue() error {
	switch {
	case n.isDynamic:
		return n.makeOwnQueue(dynamicPrefix)
	case !n.createsQueue:
		return nil
	}
	err := n.client.FindQueue(n.queue)
	if err != nil && amqp.AsError(err).Code == amqp.NotFound {
		_, err = n.client.DeclareQueue(topology.Queue{Name: n.queue, Durable: n.isDurable}, false)
	}
	return err
}

func (n *node) makeOwnQueue(prefix string) (err error) {
	n.queue, err = n.client.DeclareTemporaryQueue(prefix)
	n.ownsQueue = err == nil
	return err
}

// prepare runs one of a node's methods, and has the queue that it makes deleted with the link.
func (l *linkEnd) prepare(n *node, terminus *wire.Terminus, work func() error, done func(error)) {
	l.Run(work, func(err error) {
		if n.ownsQueue {
			// Should this fail, the queue goes with the connection, to which it is exclusive.
			l.OnClosed(func() { _, _ = n.client.DeleteQueue(n.queue, false, false) })
		}
		if n.isDynamic {
			terminus.Address, terminus.ExpiryPolicy, terminus.Timeout = amqp.QueueAddress(n.queue), "link-detach", 0
		}
		l.address = terminus.Address
		done(err)
	})
}
