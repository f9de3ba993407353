package queue

import (
	"context"
	"errors"

	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// remoteBackend is described at Backend.
type remoteBackend struct {
	queue *Queue
	proxy *remote.Proxy
}

func newRemoteBackend(q *Queue) *remoteBackend {
	c := q.host.Cluster
	locate := func() remote.Location { return c.Locate(q.Definition()) }
	return &remoteBackend{q, c.Remote().Proxy(q.Definition().ID, locate)}
}

func (*remoteBackend) Forwards(*Batch) bool { return true }

func (r *remoteBackend) enqueue(b *Batch, m *message.Message, _ Limit) Admission {
	b.forward(destination{backend: r}, r.queue.storedForm(m), b.current)
	return Forwarded
}

// forward sends messages to the queue, and through a change of leader if the queue can recognise them.
func (r *remoteBackend) forward(messages []codec.Message, done remote.Completion) {
	if q := r.queue; q.Definition().Replicated() && q.host.Cluster.FeatureLevel() >= topology.LevelResend {
		r.proxy.ForwardStamped(messages, done)
	} else {
		r.proxy.Forward(messages, done)
	}
}

func (r *remoteBackend) Consume(ctx context.Context, options lazyqueue.ConsumerOptions) (Subscription, error) {
	consumer, err := r.proxy.Consume(ctx, options)
	return remoteSubscription{consumer, consumer}, err
}

func (r *remoteBackend) Get(ctx context.Context) (Fetched, error) {
	got, err := r.proxy.Get(ctx)
	return Fetched{got.Delivery, remoteSubscription{answerer: got.Hold}, got.Remaining}, err
}

func (r *remoteBackend) Purge(ctx context.Context) (int64, error) { return r.proxy.Purge(ctx) }

func (r *remoteBackend) Stats(ctx context.Context, touch bool) (lazyqueue.Stats, error) {
	return r.proxy.Stats(ctx, touch)
}

func (r *remoteBackend) Flush(ctx context.Context) error {
	if err := r.proxy.Flush(ctx); !errors.Is(err, lazyqueue.ErrDeleted) {
		return err
	}
	return nil
}

func (r *remoteBackend) Request(ctx context.Context, request Request) error {
	response, err := r.proxy.Run(ctx, request.Encode())
	if err != nil {
		return err
	}
	return request.Decode(response)
}

func (r *remoteBackend) Close(ctx context.Context, c Conditions) (int64, error) {
	return r.proxy.Retire(ctx, c.IfUnused, c.IfEmpty)
}

func (r *remoteBackend) drop() { r.proxy.Close() }

// homeBackend is described at Backend.
type homeBackend struct {
	*remoteBackend
	log *localLog
}

// Forwards is true once the gate is shut, for a conversion or for a deletion. The
// proxy then keeps the messages until there is a leader, or the deletion is agreed.
func (h homeBackend) Forwards(b *Batch) bool { return !b.enter(h.log).isOpen }

func (h homeBackend) enqueue(b *Batch, m *message.Message, limit Limit) Admission {
	if t := b.enter(h.log); t.isOpen {
		return b.store(t, m, limit)
	}
	return h.remoteBackend.enqueue(b, m, limit)
}

// remoteSubscription has no consumer if it is that of a get.
type remoteSubscription struct {
	*remote.Consumer
	answerer interface {
		Answer(answer lazyqueue.Answer, refs []lazyqueue.Ref, done func(error))
	}
}

func (s remoteSubscription) Answer(b *Batch, answer lazyqueue.Answer, refs []lazyqueue.Ref) {
	var done func(error)
	if b.Atomic {
		done = b.needDetails().expectAnswer()
	}
	s.answerer.Answer(answer, refs, done)
}

func (remoteSubscription) Forwarded() bool { return true }

func (s remoteSubscription) Cancel() bool {
	s.Consumer.Cancel()
	return true
}
