package linking

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	// maxLocalWindow is how many bytes a relay takes from this broker ahead of their outcomes.
	maxLocalWindow = 16 << 20
	// maxChunk is the most that is allocated at a time for small deliveries.
	maxChunk = 256 << 10
)

var errAcksLost = errors.New("the source's queue has lost its node before it had stored the acks")

// localSource is a mover.LocalSource.
type localSource struct {
	end   *localEnd
	route *relayRoute
	wake  store.Waiter

	outlet       *lazyqueue.Outlet
	subscription *broker.Subscription // nil before the first Start
	isConsuming  bool
	// mayBeUnused is set if the queue is to be deleted with its last consumer.
	mayBeUnused bool
	isCancelled atomic.Bool

	// arrived are the deliveries that the relay has yet to take. Their bytes are copied into
	// chunks, since one that is held for long would pin a block of the store's cache.
	arrived []mover.Delivery
	chunk   []byte
	size    int // of those since the last Take
	// held has all that were delivered and are not settled, in order.
	held []lazyqueue.Ref
	refs []lazyqueue.Ref
	// unsaved are the batches of acks that are not durable yet, in order.
	unsaved []unsavedAcks
}

type unsavedAcks struct {
	receipt queue.Receipt
	count   int
}

func (s *localSource) Open(_ context.Context, w store.Waiter) error {
	s.wake, s.outlet = w, lazyqueue.NewOutlet(w)
	return nil
}

func (s *localSource) Start(context.Context) error {
	options := lazyqueue.ConsumerOptions{Receiver: s, Outlet: s.outlet, Prefetch: s.route.Prefetch}
	subscription, err := s.end.client.ConsumeInPlace(s.route.Queue, s.route.Consumer.Arguments, options)
	if err != nil {
		return err
	}
	s.subscription, s.isConsuming = subscription, true
	subscription.Start()
	return nil
}

func (s *localSource) Stop() {
	s.subscription.Pause()
	s.outlet.Drain()
	s.mayBeUnused, s.isConsuming = s.subscription.Cancel(), false
}

// Receive implements part of lazyqueue.Receiver.
func (s *localSource) Receive(d *lazyqueue.Delivery) {
	route := message.PublicRoute(d.Route)
	size := len(route) + len(d.Props) + len(d.Body)
	s.size += size
	if size > cap(s.chunk)-len(s.chunk) {
		s.chunk = make([]byte, 0, max(size, min(s.size, maxChunk)))
	}
	var stored message.Message
	stored.Route = d.Route
	s.held = append(s.held, d.Ref)
	s.arrived = append(s.arrived, mover.Delivery{
		Route: s.keep(route), Props: s.keep(d.Props), Body: s.keep(d.Body),
		Redelivered: d.Redelivered, IsMoved: !stored.IsPublish(), Ref: d.Ref,
	})
}

func (s *localSource) keep(b []byte) []byte {
	start := len(s.chunk)
	s.chunk = append(s.chunk, b...)
	return s.chunk[start:len(s.chunk):len(s.chunk)]
}

// Cancelled implements part of lazyqueue.Receiver.
func (s *localSource) Cancelled() {
	s.isCancelled.Store(true)
	s.wake.Wake()
}

func (s *localSource) Take(into []mover.Delivery, held int) ([]mover.Delivery, error) {
	switch {
	case s.subscription == nil:
		return into, nil
	case s.subscription.Revoked():
		return into, errors.New("the link's user may no longer read the source's queue")
	case s.isCancelled.Load():
		return into, errCancelled
	case held < maxLocalWindow:
		s.outlet.Drain()
		s.outlet.Refill()
	}
	if len(s.arrived) > 0 {
		s.subscription.Queue().Count(queue.Delivered, len(s.arrived))
	}
	into = append(into, s.arrived...)
	clear(s.arrived)
	s.arrived, s.size = s.arrived[:0], 0
	return into, nil
}

func (s *localSource) Join(b *queue.Batch) bool { return queue.Join(s.subscription.Subscription, b) }

func (s *localSource) SettleIn(b *queue.Batch, originals []mover.Delivery) {
	s.refs = s.refs[:0]
	for i := range originals {
		ref := originals[i].Ref
		s.refs = append(s.refs, ref)
		if at := slices.Index(s.held, ref); at == 0 {
			s.held = s.held[1:]
		} else {
			s.held = slices.Delete(s.held, at, at+1)
		}
	}
	s.subscription.Answer(b, lazyqueue.Ack, s.refs)
	s.subscription.Queue().Count(queue.Acked, len(s.refs))
}

// answer commits a batch that add has given answers, unless the queue can take none any more.
func (s *localSource) answer(add func(*queue.Batch)) queue.Receipt {
	b := s.end.manager.Broker.NewBatch()
	b.Atomic = true // so that the receipt waits for forwarded answers
	if s.subscription.Forwarded() || s.Join(b) {
		add(b)
	}
	return b.Commit()
}

// Settle has the acks synced at once. They would otherwise wait to ride along with
// something else, and a crash would repeat all that had been moved meanwhile.
func (s *localSource) Settle(originals []mover.Delivery, _ bool) {
	receipt := s.answer(func(b *queue.Batch) { s.SettleIn(b, originals) })
	if s.route.AckMode == links.OnConfirm {
		s.unsaved = append(s.unsaved, unsavedAcks{receipt, len(originals)})
		s.end.manager.Broker.Store().Notify(receipt.Ticket(), s.wake)
	}
}

func (s *localSource) Unsaved() (count int) {
	s.unsaved = slices.DeleteFunc(s.unsaved, func(u unsavedAcks) bool { return u.receipt.IsDurable(s.wake) })
	for _, u := range s.unsaved {
		count += u.count
	}
	return count
}

func (s *localSource) backlog(ctx context.Context) int64 {
	if q := s.end.manager.Broker.Queue(s.end.uri.VHost, s.route.Queue); q != nil {
		if stats, err := q.Backend().Stats(ctx, false); err == nil {
			return stats.Ready.Count
		}
	}
	return unknownBacklog
}

// close gives back what is held, as messages that no client has processed, and only then
// cancels. Otherwise a standby consumer would be served the later ones first.
func (s *localSource) close() error {
	if s.subscription == nil {
		return nil
	}
	if s.isConsuming {
		s.subscription.Pause()
		s.outlet.Drain()
	}
	if len(s.held) > 0 {
		s.answer(func(b *queue.Batch) { s.subscription.Answer(b, lazyqueue.Restore, s.held) })
	}
	if s.isConsuming {
		s.mayBeUnused = s.subscription.Cancel()
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	if s.subscription.Queue().Backend().Flush(ctx) != nil {
		return errAcksLost
	}
	if s.mayBeUnused {
		s.subscription.DeleteIfUnused()
	}
	return nil
}

func (*localSource) riskedDeliveries(*mover.Delivery) int64 { return 0 }
