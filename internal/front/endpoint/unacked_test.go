package endpoint

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/lazyqueue"
)

func TestUnackedAgreesWithASet(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var table unacked
		var taken []delivery
		var last uint64
		model, holders := map[uint64]bool{}, []*Consumer{{}, {}}
		for range 300 {
			switch n := random.IntN(10); {
			case n < 4:
				last += random.Uint64N(2)
				run := make([]lazyqueue.Delivery, 1+random.IntN(3))
				table.add(holders[random.IntN(2)], last+1, run, 0)
				for range run {
					last++
					model[last] = true
				}
			case n < 8:
				tag := 1 + random.Uint64N(last+1)
				want := model[tag]
				require.Equal(t, want, table.take(tag, n == 7, func(run []delivery) {
					taken = append(taken, run...)
					for _, d := range run {
						require.Same(t, run[0].consumer, d.consumer, "seed %d", seed)
						delete(model, d.tag)
					}
				}), "seed %d", seed)
			case n == 8:
				for _, d := range taken {
					model[d.tag] = true
				}
				table.putBack(taken)
				taken = nil
			default:
				taken = nil
			}
		}
		require.Len(t, model, table.count, "seed %d", seed)
		require.Equal(t, table.count, holders[0].unacked+holders[1].unacked, "seed %d", seed)
		var left []uint64
		table.take(0, true, func(run []delivery) {
			for _, d := range run {
				left = append(left, d.tag)
			}
		})
		require.Equal(t, slices.Sorted(maps.Keys(model)), left, "seed %d", seed)
	}
}
