package loadgen

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// model is a broker that peaks at 64,000 msg/s, completes at most steady at a
// fixed rate, and whose p99 grows by a millisecond for each 1,000 msg/s.
func model(steady int) func(rate int) (*Result, error) {
	return func(rate int) (*Result, error) {
		r := &Result{Broker: "<script>", Rate: float64(min(rate, steady)), Workload: DefaultWorkload()}
		if rate == 0 {
			r.Rate = 64_000
		}
		r.Workload.Rate, r.EndToEnd.P99 = rate, time.Duration(rate)*time.Microsecond
		return r, nil
	}
}

func TestSearchFindsTheLimit(t *testing.T) {
	var survey Survey
	for _, c := range []struct {
		p99          time.Duration
		steady, want int
	}{
		{21500 * time.Microsecond, 64_000, 21_000}, // latency is the limit
		{time.Second, 10_000, 10_000},              // keeping up is
		{time.Microsecond, 64_000, 0},
	} {
		search := Search{P99: c.p99, Steps: 6, Starting: func(string, int) {}}
		capacity, err := search.find("model", model(c.steady))
		require.NoError(t, err)
		require.Equal(t, c.want, capacity.Rate)
		survey.Durability, survey.Batches = append(survey.Durability, capacity), []*Capacity{capacity}
	}

	var page strings.Builder
	require.NoError(t, survey.WriteHTML(&page))
	require.Contains(t, page.String(), "Capacity: 21,000 msg/s with p99 within 21.5ms")
	require.Equal(t, 4, strings.Count(page.String(), "<svg"))
	require.NotContains(t, page.String(), "<script>")
}
