package lazyqueue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Consumers of several priorities come and go on a queue with a quorum queue's
// settings, beside gets, backoff, limits and keys.
func TestTakeoverStallsNothingAndLetsOneConsumerWork(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			withRig(t, func(r *rig) {
				quorum := func(s *Settings) { s.SingleActive, s.Takeover, s.TwoPriorities = true, true, true }
				j := &jumble{
					rig: r, rng: rand.New(rand.NewPCG(seed, 2)), queue: r.newQueue(1, settingsWith(quorum)),
					regroups: true, adjust: quorum, latest: map[int]int{},
				}
				var takers []*taker
				join := func() {
					takers = append(takers, r.consume(j.queue, ConsumerOptions{Prefetch: 1 + j.rng.IntN(3), Priority: j.rng.Int64N(3)}))
				}
				for range 400 {
					switch n := j.rng.IntN(20); {
					case n == 0:
						join()
					case n == 1 && len(takers) > 0:
						i := j.rng.IntN(len(takers))
						takers[i].consumer.Cancel()
						takers = slices.Delete(takers, i, i+1)
					}
					j.receive(r.deliveries()...)
					j.step()
					for _, got := range j.held {
						require.True(t, !slices.Contains(takers, got.by) || got.by.consumer.Active(), "a standby holds %d", got.id)
					}
				}
				join()
				j.receive(r.deliveries()...)
				j.drain()
				stats := j.queue.Stats()
				require.Zero(t, stats.Total())
				highest := slices.MaxFunc(takers, func(a, b *taker) int { return int(a.consumer.priority - b.consumer.priority) })
				active := slices.DeleteFunc(takers, func(k *taker) bool { return !k.consumer.Active() })
				require.Len(t, active, 1)
				require.Equal(t, highest.consumer.priority, active[0].consumer.priority)
			})
		})
	}
}
