package lazyqueue

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func (r *rig) newStreamQueue() (q *Queue, trimmed *atomic.Int64) {
	q, trimmed = r.newQueue(0, DefaultSettings()), new(atomic.Int64)
	q.MakeStream(r.store, func(count int64) { trimmed.Add(count) })
	return q, trimmed
}

// extend publishes messages of 1,000 bytes whose ids are their offsets.
func (r *rig) extend(q *Queue, count int) store.Ticket {
	var b store.Batch
	stream := q.Stream(0, true)
	for i := range count {
		b.Append([]*store.Stream{stream}, messageOf(int(stream.Tail().End)+i, 1000, codec.NoTTL))
	}
	defer q.Arrived(Amount{})
	return r.store.Commit(&b)
}

// extendSlowly publishes 50 messages a minute, and a segment holds about 120.
func (r *rig) extendSlowly(q *Queue, minutes int) {
	for range minutes {
		require.NoError(r.t, r.store.Wait(r.extend(q, 50)))
		time.Sleep(time.Minute)
	}
}

func (r *rig) readFrom(q *Queue, start streamread.Start, prefetch int) *taker {
	k := &taker{rig: r}
	var err error
	k.consumer, err = q.Consume(ConsumerOptions{Receiver: k, Outlet: r.outlet, Prefetch: prefetch})
	require.NoError(r.t, err)
	_, err = k.consumer.Seek(&streamread.Options{Start: start})
	require.NoError(r.t, err)
	k.consumer.Start()
	return k
}

func counting(first, end int) (ids []int) {
	for id := first; id < end; id++ {
		ids = append(ids, id)
	}
	return ids
}

func TestReadersOfAColdStreamEachGetAllFromTheirTime(t *testing.T) {
	withRig(t, func(r *rig) {
		q, _ := r.newStreamQueue()
		began := time.Now()
		r.extendSlowly(q, 20)
		firsts := make(map[*taker]int)
		for _, minute := range []int{0, 1, 7, 13, 19} {
			since := began.Add(time.Duration(minute)*time.Minute - time.Second)
			firsts[r.readFrom(q, streamread.Start{From: streamread.Time, Time: since.UnixMilli()}, 0)] = 50 * minute
		}
		got := make(map[*taker][]int)
		for _, d := range r.deliveries() {
			got[d.by] = append(got[d.by], d.id)
		}
		for k, first := range firsts {
			require.Equal(t, counting(first, 1000), got[k])
		}
		require.Positive(t, r.diskReads.Load())
	})
}

func TestAStreamShowsNothingBeforeItsSync(t *testing.T) {
	withRig(t, func(r *rig) {
		q, _ := r.newStreamQueue()
		r.readFrom(q, streamread.Start{}, 0)
		released := make(chan struct{})
		r.disk.SetHook(func(op memfs.Op) error {
			if op.Kind == memfs.OpSync {
				<-released
			}
			return nil
		})
		r.extend(q, 1)
		early := r.deliveries()
		close(released)
		require.Empty(t, early)
		require.Equal(t, []int{0}, idsOf(r.deliveries()))
	})
}

func TestAStreamsLimitsAreExactAcrossSegments(t *testing.T) {
	withRig(t, func(r *rig) {
		q, trimmed := r.newStreamQueue()
		r.extendSlowly(q, 20)
		slow := r.readFrom(q, streamread.Start{From: streamread.First}, 1)
		held := r.deliveries()
		expect := func(limits retention.Limits, first int) {
			t.Helper()
			excess, err := q.StreamExcess(t.Context(), limits)
			require.NoError(t, err)
			require.EqualValues(t, first, trimmed.Load()+excess)
			q.LimitStream(limits)
			time.Sleep(2 * trimDelay)
			synctest.Wait()
			require.EqualValues(t, first, trimmed.Load())
			require.EqualValues(t, first, q.Stats().Stream.First)
			require.Equal(t, Amount{int64(1000 - first), int64(1000-first) * 1000}, q.Stats().Ready)
		}
		expect(retention.Limits{Bytes: 667_500}, 333)
		expect(retention.Limits{Age: 5*time.Minute + 30*time.Second}, 750)

		// The reader that was left behind goes on at the oldest.
		r.answer(q, Requeue, held...)
		require.Equal(t, []int{750}, idsOf(r.deliveries()))
		slow.consumer.Cancel()

		// Age needs no publish to take effect.
		time.Sleep(5 * time.Minute)
		synctest.Wait()
		require.EqualValues(t, 1000, trimmed.Load())
		require.EqualValues(t, 1000, q.Stats().Stream.Next)
	})
}

func TestALimitThatIsLiftedInTimeDropsNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		q, trimmed := r.newStreamQueue()
		r.extendSlowly(q, 1)
		q.LimitStream(retention.Limits{Bytes: 1})
		q.LimitStream(retention.Limits{})
		time.Sleep(2 * trimDelay)
		require.Zero(t, trimmed.Load())
	})
}

func TestADeepReaderYieldsToOtherWorkButGainsOnPublishers(t *testing.T) {
	withCache(t, 32<<20, func(r *rig) {
		const depth = 20_000
		q, _ := r.newStreamQueue()
		other := r.newQueue(0, DefaultSettings())
		require.NoError(t, r.store.Wait(r.extend(q, depth)))
		r.readFrom(q, streamread.Start{From: streamread.First}, 0)
		r.fill(other, 1, 10)
		got := idsOf(r.deliveries())
		require.Less(t, len(got), 1000)
		tick := func() (count int) {
			time.Sleep(paceTick)
			more := idsOf(r.deliveries())
			got = append(got, more...)
			return len(more)
		}
		require.Positive(t, tick())

		require.NoError(t, r.store.Wait(r.extend(q, 1000)))
		require.GreaterOrEqual(t, tick()+tick(), catchUpFactor*1000)

		for range busyFor/paceTick + 5 {
			tick()
		}
		require.Equal(t, counting(0, depth+1000), got)
	})
}
