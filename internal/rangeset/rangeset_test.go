package rangeset

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// model is a set as one flag for each integer.
type model []bool

func (m model) set(first, end uint64, member bool) (changed uint64) {
	for x := first; x < end; x++ {
		if m[x] != member {
			m[x] = member
			changed++
		}
	}
	return changed
}

func (m model) within(first, end uint64) (ranges []Range, members uint64) {
	for x := first; x < end; x++ {
		if !m[x] {
			continue
		}
		members++
		if last := len(ranges) - 1; last >= 0 && ranges[last].End == x {
			ranges[last].End++
		} else {
			ranges = append(ranges, Range{x, x + 1})
		}
	}
	return ranges, members
}

func requireEqualsModel(t *testing.T, m model, s *Set) {
	t.Helper()
	ranges, members := m.within(0, uint64(len(m)))
	require.True(t, slices.Equal(ranges, slices.Collect(s.All())))
	require.Equal(t, members, s.Len())
	require.Equal(t, len(ranges), s.Ranges())
	first, ok := s.First()
	require.Equal(t, members > 0, ok)
	if ok {
		require.Equal(t, ranges[0].First, first)
	}
	for _, chunk := range s.chunks {
		require.LessOrEqual(t, len(chunk), maxChunk)
		require.True(t, len(chunk) > 0 || len(s.chunks) == 1)
	}
}

func TestMatchesModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Logf("seed %d", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		size := []uint64{12, 700, 6000}[seed%3]
		m := make(model, size)
		var s Set
		for step := range 12000 {
			span := uint64(3)
			if random.IntN(1500) == 0 {
				span = size
			}
			first := random.Uint64N(size)
			end := min(first+random.Uint64N(span), size)
			if addsInTen := []int{8, 5, 1}[step/2000%3]; random.IntN(10) < addsInTen {
				require.Equal(t, m.set(first, end, true), s.Add(first, end))
			} else {
				require.Equal(t, m.set(first, end, false), s.Remove(first, end))
			}
			x := random.Uint64N(size)
			require.Equal(t, m[x], s.Contains(x))
			if step%50 == 0 || span == size {
				requireEqualsModel(t, m, &s)
				end := random.Uint64N(size)
				ranges, members := m.within(x, end)
				require.True(t, slices.Equal(ranges, slices.Collect(s.Within(x, end))))
				require.Equal(t, members, s.Count(x, end))
			}
		}
	}
}

// comb returns the even numbers below 2n.
func comb(n uint64) (s Set) {
	for i := range n {
		s.Add(2*i, 2*i+1)
	}
	return s
}

func TestEditsAcrossChunkBoundaries(t *testing.T) {
	const size = 8 * maxChunk
	var points []uint64
	for boundary := uint64(0); boundary <= size; boundary += 2 * maxChunk {
		for x := max(boundary, 2) - 2; x <= min(boundary+2, size); x++ {
			points = append(points, x)
		}
	}
	for _, first := range points {
		for _, end := range points {
			for _, add := range []bool{true, false} {
				s, m := comb(size/2), make(model, size)
				for x := range m {
					m[x] = x%2 == 0
				}
				edit := s.Remove
				if add {
					edit = s.Add
				}
				require.Equal(t, m.set(first, end, add), edit(first, end))
				requireEqualsModel(t, m, &s)
			}
		}
	}
}

func TestWholeDomain(t *testing.T) {
	var s Set
	require.Equal(t, uint64(math.MaxUint64), s.Add(0, math.MaxUint64))
	require.False(t, s.Contains(math.MaxUint64))
	require.Equal(t, uint64(math.MaxUint64-2), s.Remove(1, math.MaxUint64-1))
	require.Equal(t, []Range{{0, 1}, {math.MaxUint64 - 1, math.MaxUint64}}, slices.Collect(s.All()))
}

func TestCloneIsIndependent(t *testing.T) {
	s := comb(300)
	want := slices.Collect(s.All())
	clone := s.Clone()
	s.Add(0, 100)
	s.Clear()
	require.Zero(t, s.Len())
	require.Equal(t, want, slices.Collect(clone.All()))
	require.Equal(t, uint64(300), clone.Len())
}

func TestQueueLikeUseDoesNotAllocate(t *testing.T) {
	var s Set
	var next uint64
	require.Zero(t, testing.AllocsPerRun(100, func() {
		s.Add(next, next+2)
		s.Add(next+2, next+5)
		s.Remove(next, next+1)
		s.Remove(next+2, next+3)
		next += 1 + s.Count(next, next+5)
		s.Clear()
	}))
}

func TestGivesMemoryBack(t *testing.T) {
	capacity := func(s *Set) int {
		total := cap(s.chunks)
		for _, chunk := range s.chunks {
			total += cap(chunk)
		}
		return total
	}
	const n = 100_000
	s := comb(n)
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(n)[100:] {
		s.Remove(uint64(2*i), uint64(2*i+1))
	}
	require.Less(t, capacity(&s), 500)
	s = comb(n)
	s.Clear()
	require.LessOrEqual(t, capacity(&s), 2*spareCapacity)
}

func BenchmarkAddAtBackRemoveAtFront(b *testing.B) {
	for name, depth := range map[string]uint64{"backlog": 100, "emptying": 0} {
		b.Run(name, func(b *testing.B) {
			var s Set
			s.Add(0, depth)
			for i := uint64(0); b.Loop(); i++ {
				s.Add(i+depth, i+depth+1)
				s.Remove(i, i+1)
			}
		})
	}
}

func BenchmarkRandomEditsInAMillionRanges(b *testing.B) {
	const n = 1_000_000
	s := comb(n)
	random := rand.New(rand.NewPCG(1, 0))
	for b.Loop() {
		x := 2 * random.Uint64N(n)
		s.Remove(x, x+1)
		s.Add(x, x+1)
	}
}
