package loadgen

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCompareSaysWhenTheClientWasTheLimit(t *testing.T) {
	for _, c := range []struct {
		canTryLean      bool
		cores, leanRate float64
		want            string
	}{
		{true, 1, 3000, "the client was the limit, for the lean driver reached 3,000 msg/s"},
		{true, 1, 1100, ""},
		{true, 0.1, 3000, ""}, // an idle client is not worth a second run
		{false, 1, 0, "the client may have been the limit, for it used 1.00 cores"},
		{false, 0.6, 0, ""},
	} {
		comparison, err := compare(DefaultWorkload(), c.canTryLean, func(v variant, withLean bool) (*Result, error) {
			if withLean {
				return &Result{Workload: v.workload, Rate: c.leanRate, Faults: Faults{Lost: 1}}, nil
			}
			return &Result{Workload: v.workload, Rate: 1000, ClientCores: c.cores}, nil
		})
		require.NoError(t, err)
		require.Equal(t, c.want, comparison[0].ClientLimit)
		require.Equal(t, comparison[0].Lean != nil, comparison.Err() != nil, "a loss in the second run counts too")
		var text strings.Builder
		require.NoError(t, comparison.WriteText(&text))
		require.Equal(t, c.want != "", strings.Contains(text.String(), `In "transient, no confirms" `+c.want))
	}
}
