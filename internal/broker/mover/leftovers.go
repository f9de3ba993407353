package mover

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// The catalog has, under leftoversPrefix and the target's id in decimal, the id of
// the stream of its leftovers, as a big-endian uint64.
const leftoversPrefix = "leftovers/"

// leftovers are the dead letters that deleted queues still owe to one target, which was
// full or out of reach. They lie on this node, in a queue that has no definition, whose
// length limit of 0 makes each of them die at once. So its mover passes them on.
//
// It is that queue's job and VHost, and goes when it is empty.
type leftovers struct {
	pool   *Pool
	target uint64
	queue  *queue.Queue
	// users counts the deletions that are adding to it. The pool's mu guards it.
	users int
}

// RecoverLeftovers takes up those that the store holds, and removes their streams from unclaimed.
func (p *Pool) RecoverLeftovers(unclaimed map[uint64]*store.Stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.Host.Store.Catalog(leftoversPrefix) {
		target, _ := strconv.ParseUint(strings.TrimPrefix(key, leftoversPrefix), 10, 64)
		if stream := LeftoversOf(p.Host.Store, target); stream != nil {
			delete(unclaimed, stream.ID())
			p.newLeftovers(target, stream).Wake()
		}
	}
}

// LeftoversOf returns the stream of a target's leftovers, or nil while it has none.
func LeftoversOf(st store.Lookup, target uint64) *store.Stream {
	value, _ := st.Get(leftoversKey(target))
	if len(value) != 8 {
		return nil
	}
	return st.Stream(binary.BigEndian.Uint64(value))
}

// SetLeftovers makes a stream the leftovers of a target that has none.
func SetLeftovers(b *store.Batch, target uint64, stream *store.Stream) {
	b.Put(leftoversKey(target), binary.BigEndian.AppendUint64(nil, stream.ID()))
}

// CountLeftovers returns how many dead letters of deleted queues this node keeps.
func (p *Pool) CountLeftovers() (total uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range p.leftovers {
		count, _ := k.queue.Streams()[0].Backlog()
		total += count
	}
	return total
}

// openLeftovers returns those of a target, for a source to add to. It must be
// released, and is nil if the pool is shut down.
func (p *Pool) openLeftovers(target, source *queue.Queue) *leftovers {
	p.Logger.Warn("Dead letters of a deleted queue are kept on this node until their target takes them",
		"vhost", source.Definition().VHost, "queue", source.Definition().Name, "target", target.Definition().Name)
	p.mu.Lock()
	defer p.mu.Unlock()
	id := target.Definition().ID
	k := p.leftovers[id]
	if p.leftovers == nil {
		return nil
	}
	if k == nil {
		stream := p.Host.Store.NewStream(true)
		var b store.Batch
		b.Create(stream)
		SetLeftovers(&b, id, stream)
		p.Host.Store.Commit(&b)
		k = p.newLeftovers(id, stream)
	}
	k.users++
	return k
}

func leftoversKey(target uint64) string { return leftoversPrefix + strconv.FormatUint(target, 10) }

// newLeftovers needs the pool's mu.
func (p *Pool) newLeftovers(target uint64, stream *store.Stream) *leftovers {
	k := &leftovers{pool: p, target: target}
	// A quorum queue stores transient messages too, and one with an owner stays on its node.
	k.queue = p.Host.New(k, &topology.Queue{ID: topology.NewID(), Type: policy.Quorum, Owner: 1, Arguments: topology.Arguments{
		{Name: "x-max-length", Value: amqp.Int32(0)}, {Name: "x-dead-letter-exchange", Value: amqp.String("")},
	}}, []*store.Stream{stream, p.Host.Store.NewStream(false)})
	k.queue.Configure(policy.Applied{})
	p.leftovers[target] = k
	return k
}

// ShutDownLeftovers is queue.Queue.ShutDown for all of them.
func (p *Pool) ShutDownLeftovers() {
	p.mu.Lock()
	all := p.leftovers
	p.leftovers = nil
	p.mu.Unlock()
	for _, k := range all {
		k.queue.ShutDown(new(store.Batch))()
	}
}

func (k *leftovers) release() {
	k.pool.mu.Lock()
	k.users--
	k.pool.mu.Unlock()
	k.Wake()
}

// Wake follows a settle, and removes the queue if that was the last. It implements store.Waiter.
func (k *leftovers) Wake() {
	p := k.pool
	if left, _ := k.queue.Streams()[0].Backlog(); left > 0 {
		return
	}
	// Not here, where the batch that has settled it may still hold locks.
	p.running.Go(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if left, _ := k.queue.Streams()[0].Backlog(); left > 0 || k.users > 0 || p.leftovers[k.target] != k {
			return
		}
		delete(p.leftovers, k.target)
		var b store.Batch
		k.queue.BeginDrop()
		release := k.queue.Drop(&b)
		b.Delete(leftoversKey(k.target))
		p.Host.Store.Commit(&b)
		release()
	})
}

func (k *leftovers) core() *lazyqueue.Queue { return k.queue.Server().Core() }

func (k *leftovers) Next() []original { return k.core().TakeDeadLetters() }

func (*leftovers) Copy(item original, stored *codec.Message) messageCopy {
	c := messageCopy{original: item, Message: new(message.Message)}
	c.Message.Load(new(stored.Clone()))
	return c
}

func (k *leftovers) Route(*queue.Batch, *messageCopy, *routing.Route) ([]*queue.Queue, *routing.Table) {
	if target := k.pool.QueueByID(k.target); target != nil {
		return []*queue.Queue{target}, nil
	}
	return nil, nil
}

func (*leftovers) Limit() queue.Limit { return queue.Postpone }

func (*leftovers) Decide(result queue.Result) decision {
	if result.Confirms() {
		return settleOriginal
	}
	return retryLater
}

func (*leftovers) Hold(*store.Batch, []original, *queue.Queue) {}

func (k *leftovers) End(b *store.Batch, c *messageCopy, result queue.Result) {
	if result == queue.Unroutable {
		k.pool.Host.Counters.Drop(queue.DeadLetterUnroutable, 1)
	}
	k.core().EndDeadLetter(b, c.original)
	b.Then(k)
}

func (k *leftovers) Skip(b *store.Batch, item original, _ error) {
	k.core().EndDeadLetter(b, original{Ref: item.Ref, Reason: lazyqueue.Unreadable})
}

// NewMover is the one part of queue.VHost that such a queue has any use for.
func (k *leftovers) NewMover(s *queue.Server) queue.Mover { return newMover(k.pool, s, k) }

func (*leftovers) Queue(string) *queue.Queue { return nil }

func (*leftovers) HasExchange(string) bool                                        { return false }
func (*leftovers) DeadLetterRefused(*queue.Batch, *queue.Queue, *message.Message) {}
func (*leftovers) Delete(*queue.Queue)                                            {}
func (*leftovers) Serve(context.Context, *queue.Server, json.RawMessage) (json.RawMessage, error) {
	return nil, errors.ErrUnsupported
}
