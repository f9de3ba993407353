package broker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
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
	Only *MessageID
}

// Fate is what a redrive has done with a message, or why it has left it.
type Fate uint8

// The fates.
const (
	Moved Fate = iota
	NotMatching
	NoDeath
	QueueGone
	QueueFull
	// QueueUnreachable means that the copy was not confirmed. It may be stored all the same.
	QueueUnreachable
	NotPermitted
	Damaged
	// Fates is their number.
	Fates
)

func (f Fate) String() string {
	return [Fates]string{"moved", "not_matching", "no_death", "queue_gone", "queue_full", "queue_unreachable", "not_permitted", "damaged"}[f]
}

// Tally counts the messages that a redrive has looked at.
type Tally [Fates]int64

// redriveProgress is all that one step passes on to the next, which may run on
// another node.
type redriveProgress struct {
	Tally    Tally
	Bookmark lazyqueue.Bookmark
	// Closed holds the ids of queues that have failed to take a message. They are
	// offered no more, which would overtake that one.
	Closed map[uint64]Fate
	Done   bool
}

type redriveStep struct {
	Redrive
	// User is nil for an operator.
	User     *string
	Progress redriveProgress
}

// Redrive moves dead letters that are ready in a queue straight to the queues
// that they died in. It stops early if mayGoOn returns an error. Whether or not
// it fails, the moves that it has counted are durable.
func (c *Client) Redrive(ctx context.Context, name string, r Redrive, mayGoOn func() error) (Tally, error) {
	step := redriveStep{Redrive: r}
	if !c.isOperator {
		step.User = &c.user
	}
	if r.Only != nil {
		step.Progress.Bookmark = r.Only.place.Bookmark()
	}
	q, err := c.readable(name)
	for err == nil && !step.Progress.Done {
		// The header may name any queue, and only the default exchange leads to them all.
		if err = cmp.Or(c.mayUseExchange(auth.Write, ""), ctx.Err(), mayGoOn()); err != nil {
			break
		}
		var done report
		if done, err = q.send(ctx, errand{Redrive: &step}); err == nil {
			step.Progress = done.Redriven
		}
	}
	return step.Progress.Tally, err
}

// redriver runs one step, on the node that serves the queue.
type redriver struct {
	Redrive
	redriveProgress
	source *service
	client *Client
	moves  []move
}

func (s *service) redrive(ctx context.Context, step *redriveStep) (_ redriveProgress, err error) {
	v := s.queue.vhost
	r := &redriver{Redrive: step.Redrive, redriveProgress: step.Progress, source: s}
	r.Closed = make(map[uint64]Fate)
	maps.Copy(r.Closed, step.Progress.Closed)
	if step.User == nil {
		r.client, err = v.broker.AsOperator(v.name)
	} else {
		r.client, err = v.broker.As(*step.User, v.name)
	}
	if err == nil {
		err = r.choose(ctx)
	}
	if err == nil && len(r.moves) > 0 {
		err = s.transfer(r.moves, r.count)
	}
	return r.redriveProgress, err
}

// choose reads the step's messages and makes the copies. It changes no queue.
func (r *redriver) choose(ctx context.Context) error {
	if r.Done = r.Tally[Moved] >= r.Limit; r.Done {
		return nil
	}
	scan := r.source.core.Scan(r.Bookmark)
	defer scan.Close()
	rooms := make(rooms)
	var d lazyqueue.Delivery
	var m message.Message
	for count, size := 0, 0; count < redriveStepCount && size < redriveStepBytes && r.Tally[Moved]+int64(len(r.moves)) < r.Limit; count++ {
		arrived, err := scan.Next(&d)
		if r.Done = errors.Is(err, io.EOF); r.Done {
			break
		} else if err != nil {
			return err
		}
		size += len(d.Props) + len(d.Body)
		if r.Only != nil && identify(&d, arrived) != *r.Only {
			continue
		}
		m.Load(&store.Message{Route: d.Route, Props: d.Props, Body: d.Body, TTL: store.NoTTL})
		death, target, fate := r.judge(&m)
		if fate == Moved {
			fate = rooms.take(ctx, target, len(m.Body))
		}
		if fate == Moved {
			r.moves = append(r.moves, move{d.Ref, target, m.Revive(death)})
		} else {
			r.count(target, fate)
		}
	}
	r.Bookmark = scan.Bookmark()
	r.Tally[Damaged] += scan.Damaged
	return nil
}

// judge tells whither a message is to be moved, or why not.
func (r *redriver) judge(m *message.Message) (message.PastDeath, *Queue, Fate) {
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
	case c.mayUseExchange(auth.Write, death.Exchange) != nil, c.mayUseTopic(auth.Write, death.Exchange, death.Key) != nil:
		return death, nil, NotPermitted
	}
	target := c.broker.Queue(c.vhost.name, death.Queue)
	if target == nil {
		return death, nil, QueueGone
	}
	if fate, closed := r.Closed[target.Definition().ID]; closed {
		return death, nil, fate
	}
	return death, target, Moved
}

// count notes a message's fate. The target is nil if it was offered to none.
func (r *redriver) count(target *Queue, fate Fate) {
	if r.Tally[fate]++; target != nil && fate != Moved {
		r.Closed[target.Definition().ID] = fate
	}
}
