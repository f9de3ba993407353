package mover

import (
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Order is a message that an operator has chosen, and the queue that its copy is to go to.
type Order struct {
	Ref    lazyqueue.Ref
	Target *queue.Queue
	// Message is the copy, in bytes of its own.
	Message *message.Message
}

// ordered is the job of one step of a redrive or a replay, or of one moved message. It tries each once.
type ordered struct {
	// core has the originals. It is nil if they are retained, and so need no end.
	core    *lazyqueue.Queue
	orders  map[lazyqueue.Ref]*Order
	results map[lazyqueue.Ref]queue.Result
}

// Move moves ready or waiting messages out of a queue, and returns when that is durable. It
// tells report of each, in order, apart from those that a consumer has got to first. Those
// that are not Stored are back in their places.
func (p *Pool) Move(source *queue.Server, orders []Order, report func(*Order, queue.Result)) error {
	var withdrawn []Order
	for _, o := range orders {
		isWithdrawn, err := source.Core().Withdraw(o.Ref)
		if err != nil {
			return err
		}
		if isWithdrawn {
			withdrawn = append(withdrawn, o)
		}
	}
	return p.carryOut(source, &ordered{core: source.Core()}, withdrawn, report)
}

// Replay is Move for retained messages, which stay as they are.
func (p *Pool) Replay(source *queue.Server, orders []Order, report func(*Order, queue.Result)) error {
	return p.carryOut(source, &ordered{}, orders, report)
}

func (p *Pool) carryOut(source *queue.Server, j *ordered, orders []Order, report func(*Order, queue.Result)) error {
	j.orders, j.results = make(map[lazyqueue.Ref]*Order), make(map[lazyqueue.Ref]queue.Result)
	var copies []messageCopy
	for i, o := range orders {
		j.orders[o.Ref], copies = &orders[i], append(copies, messageCopy{original: original{Ref: o.Ref}, Message: o.Message})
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
	for i, o := range orders {
		report(&orders[i], j.results[o.Ref])
	}
	return nil
}

func (*ordered) Next() []original { return nil }

// Copy reuses the step's own, which it keeps in any case.
func (j *ordered) Copy(item original, _ *codec.Message) messageCopy {
	return messageCopy{original: item, Message: j.orders[item.Ref].Message}
}

func (j *ordered) Route(_ *queue.Batch, c *messageCopy, _ *routing.Route) ([]*queue.Queue, *routing.Table) {
	return []*queue.Queue{j.orders[c.Ref].Target}, nil
}

// Limit ignores that a publisher may have taken the room since it was measured,
// because a refusal could dead-letter the copy.
func (*ordered) Limit() queue.Limit { return queue.IgnoreLimit }

func (*ordered) Decide(result queue.Result) decision {
	if result == queue.Stored {
		return settleOriginal
	}
	return leaveInSource
}

func (*ordered) Hold(*store.Batch, []original, *queue.Queue) {}

func (j *ordered) End(b *store.Batch, c *messageCopy, result queue.Result) {
	j.results[c.Ref] = result
	if j.core == nil {
		return
	}
	answer := lazyqueue.Restore
	if result == queue.Stored {
		answer = lazyqueue.Remove
	}
	j.core.Answer(b, nil, answer, []lazyqueue.Ref{c.Ref})
}

func (j *ordered) Skip(b *store.Batch, item original, _ error) {
	j.End(b, &messageCopy{original: item}, queue.Unknown)
}
