package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// mayPutInQueues is what a redrive, a replay and a move need before they begin. They may
// name any queue, and only the default exchange leads to them all.
func (c *Client) mayPutInQueues() error { return c.mayUseExchange(auth.Write, "") }

// clearance decides, for one step of a redrive, a replay or a move, whether a message may be put in a queue.
type clearance struct {
	client *Client
	rooms  map[*queue.Queue]*queue.Room
	// verdicts keep a back end from being asked about each message that it refuses.
	verdicts map[auth.Request]error
	// backendErr is set if a back end has failed to answer, which must end the step.
	backendErr error
}

// clearanceFor is called on the node that serves the source.
func (b *Broker) clearanceFor(caller Caller, source *queue.Server) (*clearance, error) {
	client, err := b.AsCaller(caller, source.Queue().Definition().VHost)
	return &clearance{client: client, rooms: make(map[*queue.Queue]*queue.Room), verdicts: make(map[auth.Request]error)}, err
}

// target returns the queue of a name, or nil.
func (cl *clearance) target(name string) *queue.Queue {
	return cl.client.broker.Queue(cl.client.vhost.name, name)
}

// mayPublish is asked about a copy's exchange and key, since consumers will take it for a message
// that was published there. It asks a back end about the key only if the exchange is a topic exchange.
func (cl *clearance) mayPublish(exchange, key string) bool {
	c := cl.client
	if !cl.may(c.onExchange(auth.Write, exchange)) {
		return false
	}
	if c.rights.Load().backend != nil {
		if x := c.broker.Exchange(c.vhost.name, exchange); x == nil || !x.IsTopic() {
			return true
		}
	}
	return cl.may(c.onTopic(auth.Write, exchange, key))
}

func (cl *clearance) may(request auth.Request) bool {
	why, ok := cl.verdicts[request]
	if !ok {
		why = cl.client.rights.Load().check(cl.client.broker, request)
		cl.verdicts[request] = why
	}
	if errors.Is(why, errNoAnswer) {
		cl.backendErr = cl.client.refused(request, why)
	}
	return why == nil
}

// takeRoom counts messages against the room that their target had when the step first
// came to it. An operator's copies must not make a queue drop or refuse anything.
func (cl *clearance) takeRoom(ctx context.Context, target *queue.Queue, amount lazyqueue.Amount) RedriveResult {
	if cl.rooms[target] == nil {
		room, err := target.Room(ctx)
		if errors.Is(err, lazyqueue.ErrDeleted) {
			return QueueGone
		} else if err != nil {
			return QueueUnreachable
		}
		cl.rooms[target] = room
	}
	if !cl.rooms[target].TakeAll(amount) {
		return QueueFull
	}
	return Moved
}

func amountOf(f *queue.Found) lazyqueue.Amount {
	return lazyqueue.Amount{Count: 1, Bytes: int64(len(f.Body))}
}

// ConflictError is the error of an operator's request that the state of a queue stands in the way of.
type ConflictError string

func (c ConflictError) Error() string { return string(c) }

// explainTarget says why a queue has not taken a copy, and returns nil if it has.
func (c *Client) explainTarget(name string, result RedriveResult) error {
	target := c.queueRef(name)
	switch result {
	case QueueGone:
		return topology.Missing(target)
	case QueueFull:
		return ConflictError(fmt.Sprintf("%s is full", target))
	case QueueUnreachable:
		return amqp.Errorf(amqp.InternalError, "%s has not confirmed, and may have a copy all the same", target)
	case NotPermitted:
		return amqp.Errorf(amqp.AccessRefused, "user '%s' may not publish with the message's exchange and routing key", c.user)
	default:
		return nil
	}
}
