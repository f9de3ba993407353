package mover

import (
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Revival is a ready dead letter, and the queue that it is to go back to.
type Revival struct {
	Ref    lazyqueue.Ref
	Target *queue.Queue
	// Message is what Message.Revive makes of it.
	Message *message.Message
}

// redrive is the Job of one step of a redrive. It tries each message once.
type redrive struct {
	core     *lazyqueue.Queue
	revivals map[lazyqueue.Ref]*Revival
	results  map[lazyqueue.Ref]queue.Result
}

// Redrive moves messages out of a queue, and returns when that is durable. It tells
// report of each, in order, apart from those that a consumer has got to first. Those
// that are not Stored are back in their places.
func (p *Pool) Redrive(source *queue.Server, revivals []Revival, report func(*Revival, queue.Result)) error {
	j := &redrive{core: source.Core(), revivals: make(map[lazyqueue.Ref]*Revival), results: make(map[lazyqueue.Ref]queue.Result)}
	var copies []Copy
	for i := range revivals {
		r := &revivals[i]
		isReady, err := j.core.Withdraw(r.Ref)
		if err != nil {
			return err
		}
		if isReady {
			j.revivals[r.Ref], copies = r, append(copies, Copy{Item: Item{Ref: r.Ref}, Message: r.Message})
		}
	}
	m := newMover(p, source, j)
	defer m.stop()
	m.send(copies, func() {})
	m.await(func() bool { return len(m.lines) == 0 })
	if err := source.AwaitFlush(); err != nil {
		return err
	}
	if m.ctx.Err() != nil {
		return lazyqueue.ErrDeleted
	}
	for _, c := range copies {
		report(j.revivals[c.Ref], j.results[c.Ref])
	}
	return nil
}

func (*redrive) Next() []Item { return nil }

// Copy reuses the step's own, which it keeps in any case.
func (j *redrive) Copy(item Item, _ *codec.Message) Copy {
	return Copy{Item: item, Message: j.revivals[item.Ref].Message}
}

func (j *redrive) Route(_ *queue.Batch, c *Copy, _ *routing.Route) ([]*queue.Queue, *routing.Table) {
	return []*queue.Queue{j.revivals[c.Ref].Target}, nil
}

// Limit ignores that a publisher may have taken the room since it was measured,
// because a refusal could dead-letter the copy.
func (*redrive) Limit() queue.Limit { return queue.IgnoreLimit }

func (*redrive) Decide(result queue.Result) Action {
	if result == queue.Stored {
		return Settle
	}
	return Leave
}

func (*redrive) Hold(*store.Batch, []Item, *queue.Queue) {}

func (j *redrive) End(b *store.Batch, c *Copy, result queue.Result) {
	answer := lazyqueue.Restore
	if result == queue.Stored {
		answer = lazyqueue.Remove
	}
	j.results[c.Ref] = result
	j.core.Answer(b, nil, answer, []lazyqueue.Ref{c.Ref})
}

func (j *redrive) Skip(b *store.Batch, item Item, _ error) {
	j.End(b, &Copy{Item: item}, queue.Unknown)
}
