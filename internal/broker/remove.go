package broker

import (
	"context"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Removal names one message that is to leave its queue.
type Removal struct {
	ID queue.MessageID
	// To, unless empty, is the queue that it goes to.
	To string
	// DryRun makes every check, and changes nothing.
	DryRun bool
}

type removalRequest struct {
	Removal
	Caller
}

// removalResult is zero if the message is not in the queue.
type removalResult struct {
	// IsFree is set if the message was ready or waiting. Target then tells whether it has left.
	IsFree, IsUnacked bool
	Target            RedriveResult
	// MessageID is its property of that name.
	MessageID string
}

// RemoveMessage durably takes a ready or waiting message out of a queue. If it fails,
// the message is where it was, unless the error is that a node did not answer.
func (c *Client) RemoveMessage(ctx context.Context, name string, r Removal) error {
	q, err := c.searchable(name)
	if err != nil {
		return err
	}
	if q.Definition().IsStream() {
		return topology.NotOfStreams("removing a message", q.Definition())
	}
	kind, details := event.MessageRemoved, []amqp.Field{event.Text("id", r.ID.String())}
	if r.To != "" {
		if err := c.mayPutInQueues(); err != nil {
			return err
		}
		kind, details = event.MessageMoved, append(details, event.Text("to", r.To))
	}
	answer, err := c.broker.ask(ctx, q, request{Remove: &removalRequest{r, c.Caller()}})
	switch result := answer.Removed; {
	case err != nil && !r.DryRun:
		c.recordOnQueue(kind, q, 0, err, details...)
	case err != nil:
	case result.IsUnacked:
		err = ConflictError(fmt.Sprintf("message '%s' of %s is unacked, and can be removed once its consumer has returned it", r.ID, q.Definition()))
	case !result.IsFree:
		err = missingMessage(q, r.ID)
	case result.Target != Moved:
		err = c.explainTarget(r.To, result.Target)
	case !r.DryRun:
		if result.MessageID != "" {
			details = append(details, event.Text("message_id", result.MessageID))
		}
		c.recordOnQueue(kind, q, 1, nil, details...)
	}
	return err
}

// remove runs on the node that serves the queue.
func (b *Broker) remove(ctx context.Context, s *queue.Server, r *removalRequest) (result removalResult, _ error) {
	cl, err := b.clearanceFor(r.Caller, s)
	if err != nil {
		return result, err
	}
	var order mover.Order
	err = s.Visit(r.ID, func(f *queue.Found, isUnacked bool) error {
		result.IsUnacked, result.IsFree = isUnacked, !isUnacked && !f.IsRetained()
		result.MessageID, order.Ref = string(f.Properties.Text(amqp.PropMessageID)), f.Ref
		if !result.IsFree || r.To == "" {
			return nil
		}
		order.Target, order.Message = cl.target(r.To), f.Moved()
		switch {
		case !cl.mayPublish(string(f.Exchange), string(f.Key)):
			result.Target = NotPermitted
		case order.Target == nil:
			result.Target = QueueGone
		default:
			result.Target = cl.takeRoom(ctx, order.Target, amountOf(f))
		}
		return cl.backendErr
	})
	if err != nil || !result.IsFree || result.Target != Moved || r.DryRun {
		return result, err
	}
	isWithdrawn := false
	if r.To == "" {
		isWithdrawn, err = s.Remove(order.Ref)
	} else {
		err = b.movers.Move(s, []mover.Order{order}, func(_ *mover.Order, sent queue.Result) {
			isWithdrawn, result.Target = true, redriveResults[sent]
		})
	}
	result.IsUnacked = !isWithdrawn
	return result, err
}
