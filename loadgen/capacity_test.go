package loadgen

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// idealBroker is a broker that peaks at 64,000 msg/s, completes at most steady at a
// fixed rate, and whose p99 grows by a millisecond for each 1,000 msg/s.
func idealBroker(steady int) func(rate int) (*Result, error) {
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
		capacity, err := search.find("model", idealBroker(c.steady))
		require.NoError(t, err)
		require.Equal(t, c.want, capacity.Rate)
		require.Equal(t, c.want+1000, capacity.FailedRate)
		require.Equal(t, "high", capacity.Confidence)
		survey.Durability, survey.Batches = append(survey.Durability, capacity), []*Capacity{capacity}
	}

	var page strings.Builder
	require.NoError(t, survey.WriteHTML(&page))
	require.Contains(t, page.String(), "Capacity: 21,000 msg/s with p99 within 21.5ms")
	require.Contains(t, page.String(), "Confidence: high (21,000 msg/s passed 2 of 2 trials; 22,000 msg/s passed 0 of 3 trials)")
	require.Equal(t, 4, strings.Count(page.String(), "<svg"))
	require.NotContains(t, page.String(), "<script>")
}

// searchDisturbed searches the ideal broker, whose capacity is 21,000 msg/s, and
// spoils the latency of the trials that disturbed picks. They count from 1.
func searchDisturbed(t *testing.T, disturbed func(trial, rate int) bool) (c *Capacity, text string) {
	t.Helper()
	search, trial := Search{P99: 21500 * time.Microsecond, Steps: 6, Starting: func(string, int) {}}, 0
	c, err := search.find("disturbed", func(rate int) (*Result, error) {
		r, err := idealBroker(64_000)(rate)
		if rate > 0 {
			trial++
			if disturbed(trial, rate) {
				r.Confirm.P99 = time.Second
			}
		}
		return r, err
	})
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, c.WriteText(&out))
	return c, out.String()
}

func TestOneDisturbedTrialNeverChangesTheAnswer(t *testing.T) {
	for spoiled := 1; spoiled <= 12; spoiled++ {
		c, _ := searchDisturbed(t, func(trial, _ int) bool { return trial == spoiled })
		require.Equal(t, 21_000, c.Rate, "trial %d", spoiled)
	}
}

func TestSearchRecoversFromAnEarlyDisturbance(t *testing.T) {
	// Both trials at 16,000 msg/s fail.
	c, text := searchDisturbed(t, func(trial, _ int) bool { return trial == 3 || trial == 4 })
	require.Equal(t, 21_000, c.Rate)
	require.Equal(t, "medium", c.Confidence)
	require.Contains(t, text, "Trials of one rate disagreed")
}

func TestLuckyPassIsWithdrawnAndExplained(t *testing.T) {
	var seen bool
	c, text := searchDisturbed(t, func(_, rate int) bool {
		defer func() { seen = seen || rate == 21_000 }()
		return rate == 21_000 && seen
	})
	require.Equal(t, 20_000, c.Rate)
	require.Equal(t, "low", c.Confidence)
	require.Contains(t, text, "21,000 msg/s passed 1 of 3 trials. It does not count")
}

func TestAnswerBelowAPassIsAlwaysExplained(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		c, text := searchDisturbed(t, func(int, int) bool { return rng.IntN(3) == 0 })
		require.LessOrEqual(t, len(c.Trials), trialsPerStep*7+1)
		require.LessOrEqual(t, c.Rate, 21_000)
		for _, trial := range c.Trials {
			if rate := trial.Workload.Rate; trial.Sustained && rate > c.Rate {
				require.Contains(t, text, c.describeTally(rate)+". It does not count")
			}
		}
		if c.Rate > 0 && c.Confidence != "low" {
			passed, tried := c.tally(c.Rate)
			require.Equal(t, []int{2, 2}, []int{passed, tried}, text)
		}
	}
}

func TestUnthrottledRunWithinTheLimitIsExplained(t *testing.T) {
	for highest, want := range map[int]string{
		312:   "The unthrottled run kept the limit at 2,497 msg/s. It does not count",
		2_497: "No rate failed. The search stays below the 2,497 msg/s of the unthrottled run.",
	} {
		search := Search{P99: 10 * time.Millisecond, Steps: 6, Starting: func(string, int) {}}
		c, err := search.find("stalling", func(rate int) (*Result, error) {
			r := &Result{Rate: float64(cmp.Or(rate, 2_497)), Workload: DefaultWorkload()}
			r.Workload.Rate = rate
			if rate > highest {
				r.EndToEnd.P99 = time.Second
			}
			return r, nil
		})
		require.NoError(t, err)
		require.Len(t, c.Notes, 1)
		require.Contains(t, c.Notes[0], want)
	}
}
