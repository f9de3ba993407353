package linking

import (
	"context"
	"errors"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/links"
)

// End is a link's connection to one of its sides.
type End interface {
	// URI returns the one that it was reached by.
	URI() links.URI
	// Close gives back the deliveries that are not settled, and deletes exclusive queues. It
	// returns nil only if the broker has had all acks. It follows the end of a relay's Run.
	Close() error

	newSource(*Route) source
	newDestination() mover.Destination
}

// VHostEnd is an End in a vhost, of this broker or of another that speaks AMQP 0-9-1.
type VHostEnd interface {
	End
	// ClusterName returns that of its broker, or "" if that tells none.
	ClusterName() string
	// Do carries out a declare, delete, bind or unbind of a queue or an exchange, and returns
	// the reply to a queue's declare. NoWait must not be set. A refusal is an *amqp.Error, and
	// the end stays usable unless that ClosesConnection. Any goroutine may call it. If
	// ctx ends during a call to another broker, so does the connection, with the acks on their way.
	Do(ctx context.Context, m amqp.Method) (amqp.QueueDeclareOk, error)
}

// Consumer is how a link subscribes.
type Consumer struct {
	// Tag is what another broker lists it under. It may be empty.
	Tag       string
	Arguments amqp.Table
}

type source interface {
	mover.Source
	// backlog returns how many messages are ready in the queue, or unknownBacklog. Any goroutine may call it.
	backlog(context.Context) int64
	// riskedDeliveries returns how many of a message's deliveries have counted towards its
	// queue's delivery limit, if the loss of the link counts too, and otherwise 0.
	riskedDeliveries(*mover.Delivery) int64
}

const unknownBacklog = -1

var errCancelled = errors.New("the source has cancelled the consumer, as it does when the queue is deleted")

// queueStatusIn makes any reply the result of VHostEnd.Do.
func queueStatusIn(reply amqp.Method, err error) (amqp.QueueDeclareOk, error) {
	if declared, ok := reply.(*amqp.QueueDeclareOk); ok {
		return *declared, err
	}
	return amqp.QueueDeclareOk{}, err
}

// isRefusal tells whether an error of VHostEnd.Do has the given code.
func isRefusal(err error, code amqp.Code) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Code == code
}

// ensureQueue declares a queue, unless there is one of that name with whatever properties.
func ensureQueue(ctx context.Context, end VHostEnd, q *amqp.QueueDeclare) (amqp.QueueDeclareOk, error) {
	status, err := end.Do(ctx, &amqp.QueueDeclare{Queue: q.Queue, Passive: true})
	if isRefusal(err, amqp.NotFound) {
		return end.Do(ctx, q)
	}
	return status, err
}

func hasExchange(ctx context.Context, end VHostEnd, name string) (bool, error) {
	_, err := end.Do(ctx, &amqp.ExchangeDeclare{Exchange: name, Passive: true})
	if isRefusal(err, amqp.NotFound) {
		return false, nil
	}
	return err == nil, err
}
