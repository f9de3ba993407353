package endpoint

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUnackedAgreesWithASet(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var table unacked
		var taken []delivery
		var last uint64
		model, holder := map[uint64]bool{}, new(Consumer)
		for range 300 {
			switch n := random.IntN(10); {
			case n < 4:
				last += 1 + random.Uint64N(2)
				table.add(delivery{tag: last, consumer: holder})
				model[last] = true
			case n < 8:
				tag := 1 + random.Uint64N(last+1)
				want := model[tag]
				require.Equal(t, want, table.take(tag, n == 7, func(d *delivery) {
					taken = append(taken, *d)
					delete(model, d.tag)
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
		var left []uint64
		table.take(0, true, func(d *delivery) { left = append(left, d.tag) })
		require.Equal(t, slices.Sorted(maps.Keys(model)), left, "seed %d", seed)
	}
}
