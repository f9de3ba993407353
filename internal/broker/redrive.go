package broker

import (
	"cmp"
	"context"
	"maps"

	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Redrive says which dead letters are to go back.
type Redrive struct {
	// Limit is the most that may move.
	Limit int64
	// FirstDeath goes by a message's first death, in place of its most recent.
	FirstDeath bool
	// Origin and Reason, unless empty, are those that this death must have.
	Origin, Reason string
	// Only, unless nil, is the one message to look at.
	Only *queue.MessageID
}

// RedriveResult is what a redrive has done with a message, or why it has left it. A replay and a move use some of them too.
type RedriveResult uint8

// The results.
const (
	Moved RedriveResult = iota
	NotMatching
	NoDeath
	QueueGone
	QueueFull
	// QueueUnreachable means that the copy was not confirmed. It may be stored all the same.
	QueueUnreachable
	NotPermitted
	Damaged
	// RedriveResults is their number.
	RedriveResults
)

func (r RedriveResult) String() string {
	return [RedriveResults]string{"moved", "not_matching", "no_death", "queue_gone", "queue_full", "queue_unreachable", "not_permitted", "damaged"}[r]
}

var redriveResults = map[queue.Result]RedriveResult{
	queue.Stored: Moved, queue.Unroutable: QueueGone, queue.Refused: QueueFull, queue.Unknown: QueueUnreachable,
}

// RedriveCounts counts the messages that a redrive has looked at.
type RedriveCounts [RedriveResults]int64

// redriveProgress is all that one step passes on to the next, which may run on
// another node. The tags are the names that nodes of the first release use.
type redriveProgress struct {
	Counts   RedriveCounts `json:"Tally"`
	Bookmark lazyqueue.Bookmark
	// Failed holds the ids of queues that have failed to take a message. They are
	// offered no more, which would overtake that one.
	Failed map[uint64]RedriveResult `json:"Closed"`
	Done   bool
}

type redriveStep struct {
	Redrive
	Caller
	Progress redriveProgress
}

// Redrive moves dead letters that are ready in a queue straight to the queues
// that they died in. It stops early if mayGoOn returns an error. Whether or not
// it fails, the moves that it has counted are durable.
func (c *Client) Redrive(ctx context.Context, name string, r Redrive, mayGoOn func() error) (RedriveCounts, error) {
	step := redriveStep{Redrive: r, Caller: c.Caller()}
	if r.Only != nil {
		step.Progress.Bookmark = r.Only.Place().Bookmark()
	}
	q, err := c.readable(name)
	hasBegun := false
	for err == nil && !step.Progress.Done {
		err = cmp.Or(c.mayPutInQueues(), ctx.Err(), mayGoOn())
		if err != nil {
			break
		}
		var done response
		hasBegun = true
		done, err = c.broker.ask(ctx, q, request{Redrive: &step})
		if err == nil {
			step.Progress = done.Redriven
		}
	}
	if hasBegun {
		c.recordOnQueue(event.QueueRedriven, q, step.Progress.Counts[Moved], err)
	}
	return step.Progress.Counts, err
}

// redriver runs one step, on the node that serves the queue.
type redriver struct {
	Redrive
	redriveProgress
	*clearance
	moves []mover.Order
}

func (b *Broker) redrive(ctx context.Context, s *queue.Server, step *redriveStep) (_ redriveProgress, err error) {
	r := &redriver{Redrive: step.Redrive, redriveProgress: step.Progress}
	r.Failed = make(map[uint64]RedriveResult)
	maps.Copy(r.Failed, step.Progress.Failed)
	r.clearance, err = b.clearanceFor(step.Caller, s)
	if err == nil {
		err = r.choose(ctx, s)
	}
	if err == nil && len(r.moves) > 0 {
		err = b.movers.Move(s, r.moves, func(move *mover.Order, result queue.Result) {
			if result == queue.Stored {
				b.Counters.Redriven.Add(1)
			}
			r.count(move.Target, redriveResults[result])
		})
	}
	return r.redriveProgress, err
}

// choose reads the step's messages and makes the copies. It changes no queue.
func (r *redriver) choose(ctx context.Context, source *queue.Server) error {
	r.Done = r.Counts[Moved] >= r.Limit
	if r.Done {
		return nil
	}
	filter := queue.Filter{Live: lazyqueue.Ready, Only: r.Only}
	walk := source.Walk(filter, queue.Position{Bookmark: r.Bookmark})
	var f queue.Found
	for r.backendErr == nil && r.Counts[Moved]+int64(len(r.moves)) < r.Limit && walk.Next(&f) {
		death, target, result := r.findTarget(&f.Message)
		if result == Moved {
			result = r.takeRoom(ctx, target, amountOf(&f))
		}
		if result == Moved {
			r.moves = append(r.moves, mover.Order{Ref: f.Ref, Target: target, Message: f.Revive(death)})
		} else {
			r.count(target, result)
		}
	}
	at := walk.Close()
	r.Bookmark, r.Done = at.Bookmark, at.Done
	r.Counts[Damaged] += at.Damaged
	return cmp.Or(r.backendErr, walk.Err())
}

// findTarget tells where a message is to go, or why it stays.
func (r *redriver) findTarget(m *message.Message) (message.PastDeath, *queue.Queue, RedriveResult) {
	death, ok := m.LastDeath()
	if r.FirstDeath {
		death, ok = m.FirstDeath()
	}
	switch {
	case !ok:
		return death, nil, NoDeath
	case r.Origin != "" && death.Queue != r.Origin, r.Reason != "" && death.Reason != r.Reason:
		return death, nil, NotMatching
	case !r.mayPublish(death.Exchange, death.Key):
		return death, nil, NotPermitted
	}
	target := r.target(death.Queue)
	if target == nil {
		return death, nil, QueueGone
	}
	if result, failed := r.Failed[target.Definition().ID]; failed {
		return death, nil, result
	}
	return death, target, Moved
}

// count notes a message's result. The target is nil if it was offered to none.
func (r *redriver) count(target *queue.Queue, result RedriveResult) {
	r.Counts[result]++
	if target != nil && result != Moved {
		r.Failed[target.Definition().ID] = result
	}
}
