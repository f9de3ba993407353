package lazyqueue

import (
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
)

// scan returns up to count messages from an offset on.
func (r *rig) scan(q *Queue, offset uint64, count int) []receipt {
	s := q.Scan(nil)
	defer s.Close()
	require.NoError(r.t, s.Skip(offset))
	return r.readOn(s, count)
}

func (r *rig) readOn(s *Scan, count int) []receipt {
	found := []receipt{}
	for range count {
		var d Delivery
		_, err := s.Next(&d)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(r.t, err)
		found = append(found, r.receiptFor(&d, nil))
	}
	return found
}

// mix publishes messages of random priority and persistence.
func (r *rig) mix(q *Queue, rng *rand.Rand, count, size int) {
	var b store.Batch
	for id := range count {
		b.Append([]*store.Stream{q.Stream(uint8(rng.IntN(3)), rng.IntN(3) > 0)}, messageOf(id, size, codec.NoTTL))
	}
	r.store.Commit(&b)
	require.NoError(r.t, r.store.Wait(r.store.Flush()))
	q.Arrived(Amount{})
}

func TestScanShowsWhatGetsThenTake(t *testing.T) {
	for seed := range uint64(5) {
		withRig(t, func(r *rig) {
			rng := rand.New(rand.NewPCG(seed, 0))
			q := r.newQueue(2, settingsWith(func(s *Settings) { s.DeliveryLimit = 9 }))
			r.mix(q, rng, 150, 900)
			var taken []receipt
			for range 70 {
				got, err := r.get(q)
				require.NoError(t, err)
				taken = append(taken, got)
			}
			for _, got := range taken[:60] {
				r.answer(q, []Answer{Ack, Requeue}[rng.IntN(2)], got)
			}

			before, all := q.Stats(), r.scan(q, 0, 1000)
			for offset := range len(all) + 1 {
				require.Equal(t, all[offset:min(offset+2, len(all))], r.scan(q, uint64(offset), 2), "offset %d", offset)
			}
			require.Empty(t, r.scan(q, 1<<63, 1))
			require.Equal(t, before, q.Stats())
			require.Len(t, all, int(before.Ready.Count))
			for _, want := range all {
				got, err := r.get(q)
				require.NoError(t, err)
				require.Equal(t, want, got)
			}
		})
	}
}

func TestSkipHardlyReads(t *testing.T) {
	withRig(t, func(r *rig) {
		const count = 1000 // a block each
		plain, mixed := r.newQueue(0, DefaultSettings()), r.newQueue(0, DefaultSettings())
		r.fill(plain, count, 20<<10)
		r.mix(mixed, rand.New(rand.NewPCG(1, 0)), count, 20<<10)
		for q, most := range map[*Queue]int64{plain: 0, mixed: 100} {
			synctest.Wait()
			before, s := r.diskReads.Load(), q.Scan(nil)
			require.NoError(t, s.Skip(900))
			require.LessOrEqual(t, r.diskReads.Load()-before, most)
			require.Equal(t, []int{900}, idsOf(r.readOn(s, 1)))
			s.Close()
		}
	})
}

func TestScanOfLargeMessagesInBothLanes(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.newQueue(0, DefaultSettings())
		r.mix(q, rand.New(rand.NewPCG(1, 0)), 6, 1500<<10)
		require.Equal(t, []int{0, 1, 2, 3, 4, 5}, idsOf(r.scan(q, 0, 9)))
	})
}

func TestScanLeavesOutWhatGoesOrComesMeanwhile(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.newQueue(0, DefaultSettings())
		r.fill(q, 5, 10)
		s := q.Scan(nil)
		first := r.readOn(s, 1)[0]
		s.Close()
		for range 3 {
			got, err := r.get(q)
			require.NoError(t, err)
			r.answer(q, Ack, got)
		}
		r.fill(q, 2, 10)

		s = q.Scan(s.Bookmark())
		defer s.Close()
		require.Equal(t, []int{3, 4}, idsOf(r.readOn(s, 9)))
		withdrawn, err := q.Withdraw(first.ref)
		require.NoError(t, err)
		require.False(t, withdrawn)
	})
}

func TestScanFindsWaitingMessagesInTheirPlaces(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.newQueue(0, settingsWith(func(s *Settings) { s.Backoff = Backoff{Min: 1000, Max: 1000, Returned: true} }))
		r.fill(q, 6, 10)
		for _, answer := range []Answer{Requeue, Requeue, Ack, Requeue} {
			got, err := r.get(q)
			require.NoError(t, err)
			r.answer(q, answer, got)
		}
		scan := func(states States, offset uint64) []receipt {
			s := q.ScanStates(nil, states)
			defer s.Close()
			require.NoError(t, s.Skip(offset))
			return r.readOn(s, 9)
		}
		require.Equal(t, []int{0, 1, 3, 4, 5}, idsOf(scan(Ready|Waiting, 0)))
		require.Equal(t, []int{5}, idsOf(scan(Ready|Waiting, 4)))
		waiting := scan(Waiting, 0)
		require.Equal(t, []int{0, 1, 3}, idsOf(waiting))

		for i, answer := range []Answer{Remove, Restore} {
			withdrawn, err := q.Withdraw(waiting[i].ref)
			require.NoError(t, err)
			require.True(t, withdrawn)
			r.answer(q, answer, waiting[i])
		}
		require.Equal(t, []int{1, 3}, idsOf(scan(Waiting, 0)), "what is put back goes on waiting")
		time.Sleep(2 * time.Second)
		require.Equal(t, []int{1, 3, 4, 5}, idsOf(scan(Ready, 0)))
		require.Empty(t, scan(Waiting, 0))
	})
}
