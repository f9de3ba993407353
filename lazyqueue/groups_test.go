package lazyqueue

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
)

func grouped() Settings { return settingsWith(func(s *Settings) { s.GroupHeader = keyHeader }) }

// fillKeyed publishes empty persistent messages with the ids from 0 up to count.
func (r *rig) fillKeyed(q *Queue, count int, keyOf func(id int) amqp.Value) {
	var b store.Batch
	for id := range count {
		m := messageOf(id, 0, codec.NoTTL)
		m.Props = keyed(keyOf(id))
		b.Append([]*store.Stream{q.Stream(0, true)}, m)
	}
	require.NoError(r.t, r.store.Wait(r.store.Commit(&b)))
	q.Arrived(Amount{})
}

func TestBacklogOfOneKeyTakesNoMemoryAndStopsNoOther(t *testing.T) {
	withCache(t, 1<<20, func(r *rig) {
		const backlog = maxSpans + 1000
		q := r.newQueue(0, grouped())
		r.fillKeyed(q, backlog+1, func(id int) amqp.Value { return amqp.Bool(id < backlog) })
		r.consume(q, ConsumerOptions{})
		first := r.deliveries()
		require.Equal(t, []int{0, backlog}, idsOf(first))
		stats := q.Stats()
		require.Equal(t, 2, stats.BusyKeys)
		require.Less(t, stats.Memory, int64(4096))
		r.answer(q, Ack, first...)
		require.Equal(t, []int{1}, idsOf(r.deliveries()))
	})
}

func TestSearchForAFreeKeyIsBounded(t *testing.T) {
	withCache(t, 64<<20, func(r *rig) {
		const backlog = 2 + maxSpans
		q := r.newQueue(0, grouped())
		r.fillKeyed(q, backlog+1, func(id int) amqp.Value { return amqp.Int64(int64(id%2 + id/backlog*2)) })
		r.consume(q, ConsumerOptions{})
		first := r.deliveries()
		require.Equal(t, []int{0, 1}, idsOf(first))
		r.answer(q, Ack, first[1])
		require.Equal(t, []int{3, backlog}, idsOf(r.deliveries()))
	})
}

func TestKeyIsFreeOnlyOnceItsAckIsInTheLog(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.newQueue(0, grouped())
		r.fillKeyed(q, 2, func(int) amqp.Value { return amqp.String("k") })
		first, err := r.get(q)
		require.NoError(t, err)
		var b store.Batch
		q.Answer(&b, nil, Ack, []Ref{first.ref})
		_, err = r.get(q)
		require.ErrorIs(t, err, ErrEmpty)
		r.store.Commit(&b)
		second, err := r.get(q)
		require.NoError(t, err)
		require.Equal(t, 1, second.id)
	})
}

// An ack that was not committed yet looks like a held message to the new groups.
func TestSettingTheHeaderUnderAnAckBlocksNoKeyForGood(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.newQueue(0, DefaultSettings())
		r.fillKeyed(q, 4, func(id int) amqp.Value { return amqp.Int64(int64(id % 2)) })
		k := r.consume(q, ConsumerOptions{Prefetch: 2})
		held := r.deliveries()
		k.consumer.Cancel()
		var b store.Batch
		q.Answer(&b, k.consumer, Ack, []Ref{held[0].ref})
		q.Configure(grouped())
		r.consume(q, ConsumerOptions{})
		require.Empty(t, r.deliveries())
		r.store.Commit(&b)
		r.answer(q, Ack, held[1])
		require.Equal(t, []int{2, 3}, idsOf(r.deliveries()))
	})
}

func TestTooManyWaitingStopFirstDeliveries(t *testing.T) {
	withCache(t, 64<<20, func(r *rig) {
		q := r.newQueue(0, settingsWith(func(s *Settings) { s.Backoff = Backoff{Min: 1000, Max: 1000, Returned: true} }))
		r.fill(q, maxWaiting+2, 0)
		early, err := r.get(q)
		require.NoError(t, err)
		r.answer(q, Requeue, early)
		time.Sleep(500 * time.Millisecond)
		r.consume(q, ConsumerOptions{Prefetch: maxWaiting})
		r.answer(q, Requeue, r.deliveries()...)
		require.Empty(t, r.deliveries())
		_, err = r.get(q)
		require.ErrorIs(t, err, ErrEmpty)

		time.Sleep(500 * time.Millisecond)
		require.Equal(t, []int{0}, idsOf(r.deliveries()), "a retry goes on")
		time.Sleep(500 * time.Millisecond)
		require.Len(t, r.deliveries(), maxWaiting-1)
	})
}

func TestBackoffDoesNotOverflow(t *testing.T) {
	b := Backoff{Min: 100, Max: 1 << 40, Multiplier: 1.5, Failed: true}
	require.EqualValues(t, 225, b.wait(Fail, 3))
	require.Equal(t, b.Max, b.wait(Fail, math.MaxUint32))
	b.Multiplier = math.MaxFloat64
	require.Equal(t, []int64{100, b.Max}, []int64{b.wait(Fail, 1), b.wait(Fail, 3)})
}
