package broker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// A redrive goes in steps, each of which looks at no more than this and waits
// until its moves are durable.
const redriveStepCount, redriveStepBytes = 4096, 4 << 20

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

// RedriveResult is what a redrive has done with a message, or why it has left it.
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

func (f RedriveResult) String() string {
	return [RedriveResults]string{"moved", "not_matching", "no_death", "queue_gone", "queue_full", "queue_unreachable", "not_permitted", "damaged"}[f]
}

var redriveResults = map[queue.Result]RedriveResult{
	queue.Stored: Moved, queue.Unroutable: QueueGone, queue.Refused: QueueFull, queue.Unknown: QueueUnreachable,
}

// RedriveCounts counts the messages that a redrive has looked at.
type RedriveCounts [RedriveResults]int64

// redriveProgress is all that one step passes on to the next, which may run on
// another node.
type redriveProgress struct {
	Counts   RedriveCounts `json:"Tally"`
	Bookmark lazyqueue.Bookmark
	// Closed holds the ids of queues that have failed to take a message. They are
	// offered no more, which would overtake that one.
	Closed map[uint64]RedriveResult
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
		// The header may name any queue, and only the default exchange leads to them all.
		err = cmp.Or(c.mayUseExchange(auth.Write, ""), ctx.Err(), mayGoOn())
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
	source *queue.Server
	client *Client
	moves  []mover.Revival
	rooms  map[*queue.Queue]*queue.Room
	// verdicts keep a back end from being asked about each message that it refuses.
	verdicts map[auth.Request]error
	// silence is set if it has failed to answer, which ends the redrive.
	silence error
}

func (b *Broker) redrive(ctx context.Context, s *queue.Server, step *redriveStep) (_ redriveProgress, err error) {
	vhost := s.Queue().Definition().VHost
	r := &redriver{Redrive: step.Redrive, redriveProgress: step.Progress, source: s, rooms: make(map[*queue.Queue]*queue.Room)}
	r.Closed, r.verdicts = make(map[uint64]RedriveResult), make(map[auth.Request]error)
	maps.Copy(r.Closed, step.Progress.Closed)
	r.client, err = b.AsCaller(step.Caller, vhost)
	if err == nil {
		err = r.choose(ctx)
	}
	if err == nil && len(r.moves) > 0 {
		err = b.movers.Redrive(s, r.moves, func(move *mover.Revival, result queue.Result) {
			if result == queue.Stored {
				b.Counters.Redriven.Add(1)
			}
			r.count(move.Target, redriveResults[result])
		})
	}
	return r.redriveProgress, err
}

// choose reads the step's messages and makes the copies. It changes no queue.
func (r *redriver) choose(ctx context.Context) error {
	r.Done = r.Counts[Moved] >= r.Limit
	if r.Done {
		return nil
	}
	scan := r.source.Core().Scan(r.Bookmark)
	defer scan.Close()
	var d lazyqueue.Delivery
	var m message.Message
	for count, size := 0, 0; count < redriveStepCount && size < redriveStepBytes && r.Counts[Moved]+int64(len(r.moves)) < r.Limit; count++ {
		arrived, err := scan.Next(&d)
		r.Done = errors.Is(err, io.EOF)
		if r.Done {
			break
		} else if err != nil {
			return err
		}
		size += len(d.Props) + len(d.Body)
		if r.Only != nil && queue.Identify(&d, arrived) != *r.Only {
			continue
		}
		m.Load(&codec.Message{Route: d.Route, Props: d.Props, Body: d.Body, TTL: codec.NoTTL})
		death, target, result := r.findTarget(&m)
		if r.silence != nil {
			return r.silence
		}
		if result == Moved {
			result = r.takeRoom(ctx, target, len(m.Body))
		}
		if result == Moved {
			r.moves = append(r.moves, mover.Revival{Ref: d.Ref, Target: target, Message: m.Revive(death)})
		} else {
			r.count(target, result)
		}
	}
	r.Bookmark = scan.Bookmark()
	r.Counts[Damaged] += scan.Damaged
	return nil
}

// findTarget tells whither a message is to be moved, or why not.
func (r *redriver) findTarget(m *message.Message) (message.PastDeath, *queue.Queue, RedriveResult) {
	death, ok := m.LastDeath()
	if r.FirstDeath {
		death, ok = m.FirstDeath()
	}
	c := r.client
	switch {
	case !ok:
		return death, nil, NoDeath
	case r.Origin != "" && death.Queue != r.Origin, r.Reason != "" && death.Reason != r.Reason:
		return death, nil, NotMatching
	// Consumers will take it for a message that was published there.
	case !r.mayPublish(death.Exchange, death.Key):
		return death, nil, NotPermitted
	}
	target := c.broker.Queue(c.vhost.name, death.Queue)
	if target == nil {
		return death, nil, QueueGone
	}
	if result, closed := r.Closed[target.Definition().ID]; closed {
		return death, nil, result
	}
	return death, target, Moved
}

// mayPublish asks a back end about the key only if the exchange is a topic exchange.
func (r *redriver) mayPublish(exchange, key string) bool {
	c := r.client
	if !r.may(c.onExchange(auth.Write, exchange)) {
		return false
	}
	if c.rights.Load().backend != nil {
		if x := c.broker.Exchange(c.vhost.name, exchange); x == nil || !x.IsTopic() {
			return true
		}
	}
	return r.may(c.onTopic(auth.Write, exchange, key))
}

func (r *redriver) may(request auth.Request) bool {
	why, ok := r.verdicts[request]
	if !ok {
		why = r.client.rights.Load().check(r.client.broker, request)
		r.verdicts[request] = why
	}
	if errors.Is(why, errNoAnswer) {
		r.silence = r.client.refused(request, why)
	}
	return why == nil
}

// takeRoom counts a body against the room that its target had when the step first
// came to it. A redrive must not make a queue drop or refuse anything.
func (r *redriver) takeRoom(ctx context.Context, target *queue.Queue, size int) RedriveResult {
	if r.rooms[target] == nil {
		room, err := target.Room(ctx)
		if errors.Is(err, lazyqueue.ErrDeleted) {
			return QueueGone
		} else if err != nil {
			return QueueUnreachable
		}
		r.rooms[target] = room
	}
	if !r.rooms[target].Take(size) {
		return QueueFull
	}
	return Moved
}

// count notes a message's result. The target is nil if it was offered to none.
func (r *redriver) count(target *queue.Queue, result RedriveResult) {
	r.Counts[result]++
	if target != nil && result != Moved {
		r.Closed[target.Definition().ID] = result
	}
}
