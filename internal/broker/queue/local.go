package queue

import (
	"context"
	"errors"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// localBackend is described at Backend.
type localBackend struct{ log *localLog }

func (localBackend) Forwards(*Batch) bool { return false }

func (l localBackend) enqueue(b *Batch, m *message.Message, limit Limit) Admission {
	if t := b.enter(l.log); t.isOpen {
		return b.store(t, m, limit)
	}
	return Gone
}

func (l localBackend) Consume(_ context.Context, options lazyqueue.ConsumerOptions) (Subscription, error) {
	s := l.log.server
	if err := s.OpenForDelivery(); err != nil {
		return nil, err
	}
	consumer, err := s.core.Consume(options)
	if err == nil && s.core.IsStream() {
		_, err = consumer.Seek(options.Stream)
		if err != nil {
			consumer.Cancel()
		}
	}
	return localSubscription{consumer, s}, err
}

func (l localBackend) Get(context.Context) (f Fetched, err error) {
	s := l.log.server
	if err := s.OpenForDelivery(); err != nil {
		return f, err
	}
	f.Subscription = localSubscription{server: s}
	for atHand := store.NewSignal(); ; <-atHand {
		f.Remaining, err = s.core.Get(&f.Delivery, atHand)
		if !errors.Is(err, lazyqueue.ErrBusy) {
			return f, err
		}
	}
}

func (l localBackend) Purge(context.Context) (count int64, err error) {
	err = await(func(done func(error)) { count = l.log.server.Purge(done) })
	return count, err
}

func (l localBackend) Stats(_ context.Context, touch bool) (lazyqueue.Stats, error) {
	s := l.log.server
	if touch {
		s.Touch()
	}
	if s.IsClosing() {
		return lazyqueue.Stats{}, lazyqueue.ErrDeleted
	}
	return s.core.Stats(), nil
}

func (l localBackend) Flush(context.Context) error { return await(l.log.Flush) }

func (l localBackend) Request(ctx context.Context, r Request) error {
	return r.Serve(ctx, l.log.server)
}

func (l localBackend) Close(_ context.Context, c Conditions) (int64, error) {
	return l.log.server.Close(c)
}

func (localBackend) drop() {}

// localSubscription has no consumer if it is that of a get.
type localSubscription struct {
	*lazyqueue.Consumer
	server *Server
}

func (s localSubscription) Answer(b *Batch, answer lazyqueue.Answer, refs []lazyqueue.Ref) {
	s.server.core.Answer(b.Changes(), s.Consumer, answer, refs)
}

func (localSubscription) Forwarded() bool { return false }

func (s localSubscription) Cancel() bool {
	left := s.Consumer.Cancel()
	s.server.Touch()
	return left == 0
}
