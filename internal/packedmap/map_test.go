package packedmap

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func requireHolds(t *testing.T, m *Map, model map[string]string, prefix string) {
	t.Helper()
	var want, got [][2]string
	for _, key := range slices.Sorted(maps.Keys(model)) {
		if strings.HasPrefix(key, prefix) {
			want = append(want, [2]string{key, model[key]})
		}
	}
	for key, value := range m.Prefixed(prefix) {
		got = append(got, [2]string{string(key), string(value)})
	}
	require.Equal(t, want, got, "prefix %q", prefix)
	require.Equal(t, len(model), m.Len())
}

func TestMapAgreesWithAPlainOne(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		// Few letters make for neighbours that share starts and ends, even overlapping ones.
		text := func(most int) string {
			b := make([]byte, random.IntN(most+1))
			for i := range b {
				b[i] = "\x00a\xff"[random.IntN(3)]
			}
			return string(b)
		}
		m, model := new(Map), map[string]string{}
		earlier, earlierModel := m.Copy(), maps.Clone(model)
		for step := range 3000 {
			key := text(2 + int(seed)/2)
			old, had := model[key]
			value, ok := m.Get(key)
			require.Equal(t, had, ok)
			require.Equal(t, old, string(value))
			// The map fills and empties in turns.
			if random.IntN(10) < 2+7*(step/500%2) {
				require.Equal(t, had, m.Delete(key))
				delete(model, key)
			} else {
				model[key] = text([]int{0, 5, 5, 40, 40, 3 * maxPage}[random.IntN(6)])
				m.Set(key, []byte(model[key]))
			}
			if step%100 == 0 {
				requireHolds(t, m, model, text(3))
				requireHolds(t, earlier, earlierModel, "")
				earlier, earlierModel = m.Copy(), maps.Clone(model)
				if step%200 == 0 { // either of the two may be the one that changes
					m, earlier = earlier, m
				}
			}
		}
		for key := range model {
			require.True(t, m.Delete(key))
		}
		require.Zero(t, m.pages.Len())
	}
}

func similarEntries(numbers []int) *Map {
	m := new(Map)
	for _, i := range numbers {
		m.Set(fmt.Sprintf("bindings/of/orders/%d/end", i), fmt.Appendf(nil, `{"source":"orders","key":"%d","durable":true}`, i))
	}
	return m
}

func TestSimilarEntriesTakeLittleRoom(t *testing.T) {
	rising := make([]int, 5000)
	for i := range rising {
		rising[i] = 10_000 + i
	}
	// The falling keys lie behind a page that is full.
	falling := slices.Clone(rising)
	slices.Reverse(falling[200:])
	for name, numbers := range map[string][]int{"rising": rising, "falling": falling, "random": rand.Perm(5000)} {
		m, size := similarEntries(numbers), 0
		m.pages.Scan(func(bound string, p page) bool {
			require.LessOrEqual(t, cap(p.data), maxPage)
			size += len(bound) + cap(p.data)
			return true
		})
		require.Less(t, size, 24*m.Len(), name)
	}
}

func TestReplacingAValueAgainTouchesNoNeighbour(t *testing.T) {
	const key = "bindings/of/orders/500/end"
	m := similarEntries(rand.Perm(1000))
	m.Set(key, []byte{1})
	p, _ := m.pages.Get(key)
	require.Equal(t, entry{[]byte(key), []byte{1}}.appendAfter(nil, entry{key: []byte(key)}), p.data)
}

func BenchmarkReplace(b *testing.B) {
	m, value := similarEntries(rand.Perm(1000)), make([]byte, 8)
	b.ReportAllocs()
	for b.Loop() {
		value[7]++
		m.Set("bindings/of/orders/500/end", value)
	}
}
