package lazyqueue

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
)

// sighting is a delivery, and the state of its queue after the step that made it.
type sighting struct {
	id          int
	redelivered bool
	ready, held Amount
	delivered   uint64
	turn        uint8
}

// playRuns publishes, consumes and answers at random. Messages that are published
// together share a record, and so may be dispatched as a run.
func playRuns(t *testing.T, seed uint64, together bool) (seen []sighting) {
	withCache(t, 64<<20, func(r *rig) { // a cold read would make the order a matter of timing
		rng := rand.New(rand.NewPCG(seed, 0))
		q := r.newQueue(1, settingsWith(func(s *Settings) { s.TwoPriorities = seed%2 == 0 }))
		var credit Credit
		r.outlet.SetLimit(&credit, oneOf(rng, 0, 7, 30))
		r.consume(q, ConsumerOptions{Prefetch: oneOf(rng, 0, 1, 5, 50), Shared: &credit})
		var held []receipt
		for id := 0; id < 400; {
			var b store.Batch
			stream := []*store.Stream{q.Stream(oneOf[uint8](rng, 0, 0, 0, 1), rng.IntN(4) > 0)}
			for range rng.IntN(40) {
				b.Append(stream, messageOf(id, rng.IntN(oneOf(rng, 1, 300, 3000)), codec.NoTTL))
				id++
				if !together {
					r.store.Commit(&b)
				}
			}
			r.store.Commit(&b)
			q.Arrived(Amount{})
			for range 3 {
				for _, got := range r.deliveries() {
					held = append(held, got)
					seen = append(seen, sighting{got.id, got.redelivered, q.ready, q.held, q.totals.Delivered, q.turn})
				}
				if len(held) == 0 {
					break
				}
				from := rng.IntN(len(held)/4 + 1)
				r.answer(q, oneOf(rng, Ack, Ack, Ack, Requeue), held[from:]...)
				held = held[:from]
			}
		}
	})
	return seen
}

func TestRunsAreDeliveredAsSingleMessagesAre(t *testing.T) {
	for seed := range uint64(30) {
		single := playRuns(t, seed, false)
		require.NotEmpty(t, single)
		require.Equal(t, single, playRuns(t, seed, true), "seed %d", seed)
	}
}
