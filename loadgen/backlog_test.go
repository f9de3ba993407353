package loadgen

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBacklogIsFilledAndThenDrained(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, options Options) {
		for _, rate := range []int{0, 500} {
			var opened Sample
			options.Progress = func(s Sample) {
				if s.Elapsed == 0 {
					opened = s
				}
			}
			r := prepare(t, options, brief(func(w *Workload) {
				w.Publishers, w.Queues, w.Backlog, w.Rate, w.Duration = 3, 2, 1001, rate, time.Hour
			}))
			result, err := r.execute(t.Context())
			require.NoError(t, err)
			require.Equal(t, Counts{Sent: 1001, Confirmed: 1001}, opened.Counts)
			require.EqualValues(t, 1001, result.Backlog.Messages)
			require.True(t, result.Backlog.CaughtUp)
			sent := result.Counts.Sent
			require.Equal(t, Counts{sent, sent, sent, sent}, result.Counts)
			require.Equal(t, rate > 0, sent > 1001)
			require.Zero(t, result.Faults)
			requireRemoved(t, r)
		}
	})
}

func TestSlowConsumersFallBehindAndAreStillChecked(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, options Options) {
		const delay = 50 * time.Millisecond
		result, err := Run(t.Context(), options, brief(func(w *Workload) {
			w.Backlog, w.ConsumerDelay, w.Prefetch, w.AckBatch = 1000, delay, 10, 1
		}))
		require.NoError(t, err)
		require.False(t, result.Backlog.CaughtUp)
		require.LessOrEqual(t, 1000-int(result.Behind), int(result.Backlog.DrainTime/delay)+2)
		require.EqualValues(t, 1000, result.Counts.Completed)
		require.Zero(t, result.Faults)
	})
}

func TestAStreamIsWrittenAndThenReadFromItsStart(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, options Options) {
		result, err := Run(t.Context(), options, brief(func(w *Workload) { w.Stream, w.Backlog, w.Duration = true, 3000, time.Hour }))
		require.NoError(t, err)
		require.Equal(t, Counts{3000, 3000, 3000, 3000}, result.Counts)
		require.Zero(t, result.Faults)
	})
}
