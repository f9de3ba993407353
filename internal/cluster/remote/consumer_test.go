package remote

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

func TestPrefetchLeavesTheRestInTheQueue(t *testing.T) {
	q := newRig(t).declare(2, false)
	q.publish(0, 10, 8)
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 3})
	s.await(3)
	require.EqualValues(t, 7, q.stats().Ready.Count)
	s.Answer(lazyqueue.Ack, []lazyqueue.Ref{s.unacked[2], s.unacked[0]}, nil)
	require.EqualValues(t, 5, q.stats().Ready.Count)
	s.await(5)
	s.Answer(lazyqueue.Requeue, s.unacked[1:2], nil)
	s.await(6)
	require.Equal(t, []int{0, 1, 2, 3, 4, 1}, s.numbers)
	require.Equal(t, 1, s.redelivered)
}

func TestSharedPrefetchSpansNodes(t *testing.T) {
	r := newRig(t)
	conn := newConnection(t)
	var credit lazyqueue.Credit
	conn.outlet.SetLimit(&credit, 3)
	queues := []*testQueue{r.declare(2, false), r.declare(3, false)}
	var subscribers []*subscriber
	for _, q := range queues {
		q.publish(0, 20, 8)
		subscribers = append(subscribers, conn.subscribe(q, lazyqueue.ConsumerOptions{Shared: &credit}))
	}
	a, b := subscribers[0], subscribers[1]
	settlesAt := func(limit int) {
		conn.until(func() bool {
			return queues[0].stats().Held.Count == int64(limit) && queues[1].stats().Held.Count == int64(limit) &&
				len(a.unacked)+len(b.unacked) >= limit
		})
		require.Len(t, append(a.numbers, b.numbers...), limit)
	}
	settlesAt(3)
	conn.outlet.SetLimit(&credit, 5)
	settlesAt(5)
	conn.until(func() bool {
		require.LessOrEqual(t, len(a.unacked)+len(b.unacked), 5)
		a.ackAll()
		b.ackAll()
		return len(a.numbers)+len(b.numbers) == 40
	})
	require.Equal(t, upTo(20), a.numbers)
	require.Equal(t, upTo(20), b.numbers)
}

func TestPriorityExclusiveAndSingleActive(t *testing.T) {
	r := newRig(t)
	conn := newConnection(t)
	q := r.declare(2, false)
	low := conn.subscribe(q, lazyqueue.ConsumerOptions{})
	high := conn.subscribe(q, lazyqueue.ConsumerOptions{Priority: 5, Prefetch: 2})
	_, err := q.Consume(t.Context(), lazyqueue.ConsumerOptions{Receiver: low, Outlet: conn.outlet, Exclusive: true})
	require.ErrorIs(t, err, lazyqueue.ErrExclusive)
	q.publish(0, 3, 8)
	low.await(1)
	high.await(2)
	require.Equal(t, []int{2}, low.numbers)

	q = r.declare(2, false, func(s *lazyqueue.Settings) { s.SingleActive = true })
	first, second := conn.subscribe(q, lazyqueue.ConsumerOptions{}), conn.subscribe(q, lazyqueue.ConsumerOptions{})
	require.True(t, first.Active())
	require.False(t, second.Active())
	q.publish(0, 4, 8)
	first.consume(4)
	first.Cancel()
	require.Equal(t, 1, q.stats().Consumers)
	q.publish(4, 1, 8)
	second.consume(1)
	require.Equal(t, []int{4}, second.numbers)
	require.True(t, second.Active())
}

func TestSlowConsumerHoldsUpNoOtherAndGivesBackOnCancel(t *testing.T) {
	const count, size = 6000, 1024
	r := newRig(t)
	q, other := r.declare(2, false), r.declare(2, false)
	slow := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	q.publish(0, count, size)
	other.publish(0, count, size)
	newConnection(t).subscribe(other, lazyqueue.ConsumerOptions{}).consume(count)
	require.Less(t, q.stats().Held.Bytes, int64(5*consumerWindow))

	slow.Cancel()
	slow.conn.outlet.Drain()
	require.NotEmpty(t, slow.numbers)
	require.EqualValues(t, len(slow.numbers), q.stats().Held.Count)
	require.NoError(t, slow.ackDurably())
	heir := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	heir.consume(count - len(slow.numbers))
	require.Equal(t, upTo(count), append(slow.numbers, heir.numbers...))
}

func TestCancelAndDetachUnpinWhatWasWaiting(t *testing.T) {
	r := newRig(t)
	for _, end := range []func(*subscriber){(*subscriber).Cancel, func(*subscriber) { r.relays[2].Cut() }} {
		q := r.declare(2, false)
		q.publish(0, 1, 2<<20)
		conn := newConnection(t)
		conn.outlet.Shut()
		s := conn.subscribe(q, lazyqueue.ConsumerOptions{})
		eventually(t, func() bool { return s.inboxSize() == 1 })
		require.Positive(t, r.client.blocks.LargeBytes())
		r.mu.Lock()
		q.node = 0
		r.mu.Unlock()
		end(s)
		eventually(t, func() bool { return r.client.blocks.LargeBytes() == 0 && q.term.core.Stats().Ready.Count == 1 })
	}
}

func (c *Consumer) inboxSize() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.inbox.waiting())
}

func (c *Consumer) isReattached() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.attached && c.heldEarlier > 0
}

func TestConsumerCarriesOn(t *testing.T) {
	for name, fault := range map[string]func(*rig, *testQueue){
		"broken connection": func(r *rig, _ *testQueue) { r.relays[2].Cut() },
		"moved queue":       func(_ *rig, q *testQueue) { q.moveTo(1) },
		"new term in place": func(_ *rig, q *testQueue) { q.moveTo(2) },
		"dead node": func(r *rig, q *testQueue) {
			r.nodes[2].Close()
			q.moveTo(3)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			q := r.declare(2, true)
			q.publish(0, 5, 8)
			s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 2, Exclusive: true})
			s.await(2)
			fault(r, q)

			s.conn.until(s.isReattached)
			require.EqualValues(t, 5, q.stats().Ready.Count)
			require.Len(t, s.numbers, 2, "the prefetch counts what is held from before")
			require.ErrorIs(t, s.ackDurably(), ErrLost)
			s.consume(7)
			require.Equal(t, []int{0, 1, 0, 1, 2, 3, 4}, s.numbers)
			require.GreaterOrEqual(t, s.redelivered, 2)
			require.Zero(t, s.cancels.Load())
		})
	}
}

func TestLostConnectionRequeuesGetsAndCountsTheAttempt(t *testing.T) {
	r := newRig(t)
	q := r.declare(2, true, func(s *lazyqueue.Settings) { s.DeliveryLimit = 5 })
	q.publish(0, 1, 8)
	f, err := q.Get(t.Context())
	require.NoError(t, err)
	f.Block.Release()
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	s.inspect = func(d *lazyqueue.Delivery) { require.EqualValues(t, 1, d.Attempts) }
	r.relays[2].Cut()
	s.await(1)
	require.EqualValues(t, 1, q.lost.Load())
	f.Hold.Answer(lazyqueue.Ack, []lazyqueue.Ref{f.Ref}, nil)
	require.EqualValues(t, 1, q.stats().Held.Count)
}

func TestDeposedLeaderDoesNotCallAQueueEmpty(t *testing.T) {
	deposed := func(t *testing.T) *testQueue {
		q := newRig(t).declare(2, true)
		var b store.Batch // what the next leader has confirmed, of which this core has not heard
		b.Append(q.streams[:1], &numbered(0, 1, 8)[0])
		q.term.core = lazyqueue.NewReplicated(q.rig.store, []*store.Stream{q.rig.store.NewStream(false), q.streams[1]}, q.term)
		q.rig.store.Commit(&b)
		q.term.deposed.Store(true)
		return q
	}
	t.Run("delete", func(t *testing.T) {
		_, err := deposed(t).Retire(t.Context(), false, true)
		require.ErrorIs(t, err, lazyqueue.ErrNotEmpty)
	})
	t.Run("declare", func(t *testing.T) { require.EqualValues(t, 1, deposed(t).stats().Ready.Count) })
	t.Run("get", func(t *testing.T) {
		f, err := deposed(t).Get(t.Context())
		require.NoError(t, err)
		f.Block.Release()
	})
}

func TestGetPurgeAndRetire(t *testing.T) {
	r := newRig(t)
	q, ctx := r.declare(2, true), t.Context()
	_, err := q.Get(ctx)
	require.ErrorIs(t, err, lazyqueue.ErrEmpty)
	q.publish(0, 4, 8)
	f, err := q.Get(ctx)
	require.NoError(t, err)
	require.Equal(t, 0, numberOf(f.Body))
	require.EqualValues(t, 3, f.Remaining)
	f.Block.Release()
	acked := make(chan error, 1)
	f.Hold.Answer(lazyqueue.Ack, []lazyqueue.Ref{f.Ref}, func(err error) { acked <- err })
	require.NoError(t, <-acked)

	_, err = q.Retire(ctx, false, true)
	require.ErrorIs(t, err, lazyqueue.ErrNotEmpty)
	purged, err := q.Purge(ctx)
	require.NoError(t, err)
	require.EqualValues(t, 3, purged)
	require.Zero(t, q.streams[0].State().LiveBytes)

	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	_, err = q.Retire(ctx, true, false)
	require.ErrorIs(t, err, lazyqueue.ErrInUse)
	_, err = q.Retire(ctx, false, false)
	require.NoError(t, err)
	r.mu.Lock()
	clear(r.queues)
	r.mu.Unlock()
	eventually(t, func() bool { return s.cancels.Load() == 1 })
	require.ErrorIs(t, (<-q.forward(numbered(0, 1, 8))).err, lazyqueue.ErrDeleted)
	q.Close()
	require.EqualValues(t, 1, s.cancels.Load())
}

func TestClosingTheProxyCancelsConsumers(t *testing.T) {
	q := newRig(t).declare(2, false)
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	q.Close()
	require.EqualValues(t, 1, s.cancels.Load())
	eventually(t, func() bool { return q.term.core.Stats().Consumers == 0 })
}

func TestStatsOfManyQueues(t *testing.T) {
	r := newRig(t)
	var proxies []*Proxy
	for node := range uint32(4) {
		q := r.declare(2, true)
		q.publish(0, int(node), 8)
		q.moveTo(node)
		proxies = append(proxies, q.Proxy)
	}
	stats := r.client.Stats(t.Context(), proxies)
	require.Nil(t, stats[0])
	for node := 1; node < 4; node++ {
		require.EqualValues(t, node, stats[node].Ready.Count)
	}
}
