package linking

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/links"
)

// linkEnd is a link's connection to one of its sides.
type linkEnd interface {
	// URI returns the one that it was reached by.
	URI() links.URI
	// Close gives back the deliveries that are not settled, and deletes exclusive queues. It
	// returns nil only if the broker has had all acks. It follows the end of a relay's Run.
	Close() error

	newSource(*relayRoute) source
	newDestination() mover.Destination
}

// vhostEnd is a linkEnd in a vhost, of this broker or of another that speaks AMQP 0-9-1.
type vhostEnd interface {
	linkEnd
	// ClusterName returns that of its broker, or "" if that tells none.
	ClusterName() string
	// Do carries out a declare, delete, bind or unbind of a queue or an exchange, and returns
	// the reply to a queue's declare. NoWait must not be set. A refusal is an *amqp.Error, and
	// the end stays usable unless that ClosesConnection. Any goroutine may call it. If
	// ctx ends during a call to another broker, so does the connection, with the acks on their way.
	Do(ctx context.Context, m amqp.Method) (amqp.QueueDeclareOk, error)
}

// consumerOptions say how a link subscribes.
type consumerOptions struct {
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

// queueStatusIn makes any reply the result of vhostEnd.Do.
func queueStatusIn(reply amqp.Method, err error) (amqp.QueueDeclareOk, error) {
	if declared, ok := reply.(*amqp.QueueDeclareOk); ok {
		return *declared, err
	}
	return amqp.QueueDeclareOk{}, err
}

// isRefusal tells whether an error of vhostEnd.Do has the given code.
func isRefusal(err error, code amqp.Code) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Code == code
}

// ensureQueue declares a queue, unless there is one of that name with whatever properties.
func ensureQueue(ctx context.Context, end vhostEnd, q *amqp.QueueDeclare) (amqp.QueueDeclareOk, error) {
	status, err := end.Do(ctx, &amqp.QueueDeclare{Queue: q.Queue, Passive: true})
	if isRefusal(err, amqp.NotFound) {
		return end.Do(ctx, q)
	}
	return status, err
}

func hasExchange(ctx context.Context, end vhostEnd, name string) (bool, error) {
	_, err := end.Do(ctx, &amqp.ExchangeDeclare{Exchange: name, Passive: true})
	if isRefusal(err, amqp.NotFound) {
		return false, nil
	}
	return err == nil, err
}

// linkSide is one of a link's two ends.
type linkSide string

// The sides.
const (
	sourceSide      linkSide = "source"
	destinationSide linkSide = "destination"
)

// Connect returns an end at the first of the URIs that works. The end is closed when Run
// returns, if not before. Another broker lists the connection under the given name. Only
// Run's own goroutine may call it.
//
// Connect the destination first: each time that a source is let go, what it had delivered
// counts towards its queue's delivery limit.
func (l *runningLink) Connect(ctx context.Context, side linkSide, uris []links.URI, name string) (vhostEnd, error) {
	return connectFirst(l, side, uris, func(uri links.URI) (vhostEnd, error) {
		if uri.IsLocal() {
			return l.connectLocal(ctx, uri)
		}
		return l.connectRemote(ctx, uri, name)
	})
}

func connectFirst[E linkEnd](l *runningLink, side linkSide, uris []links.URI, connect func(links.URI) (E, error)) (none E, _ error) {
	var faults []string
	for _, uri := range uris {
		end, err := connect(uri)
		if err != nil {
			faults = append(faults, fmt.Sprintf("%s: %s", uri, links.Reason(err)))
			continue
		}
		l.ends = append(l.ends, end)
		l.update(func(s *links.Status) {
			if side == sourceSide {
				s.Source.URI = uri.String()
			} else {
				s.Destination.URI = uri.String()
			}
		})
		return end, nil
	}
	return none, fmt.Errorf("cannot connect to the %s: %s", side, strings.Join(faults, "; "))
}

// atSide says where an error has come from, unless it is nil.
func atSide(side linkSide, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", side, err)
}
