package retention

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestParseAge(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"1s": time.Second, "90m": 90 * time.Minute, "1h": time.Hour, "7D": 7 * day, "2M": 60 * day, "1Y": 365 * day, "999999Y": 292 * 365 * day,
	} {
		got, err := ParseAge(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "s", "10", "0s", "1d", "-1s", "+1s", "1.5h", "1h30m", " 1s", "1 s", "99999999999999999999s"} {
		_, err := ParseAge(text)
		require.ErrorContains(t, err, "is not an age", text)
	}
}

func TestLimits(t *testing.T) {
	require.EqualValues(t, math.MinInt64, Limits{Bytes: 1}.Cutoff(5000))
	require.EqualValues(t, 4000, Limits{Age: time.Second}.Cutoff(5000))
	require.Zero(t, Limits{Age: time.Second}.Surplus(10, 1000))
	require.Zero(t, Limits{Bytes: 1000}.Surplus(10, 1000))
	require.EqualValues(t, 1, Limits{Bytes: 999}.Surplus(10, 1000))
	require.EqualValues(t, 6, Limits{Bytes: 4}.Surplus(10, 0), "empty bodies")
}

func TestEndingsSurviveTheirCodes(t *testing.T) {
	for outcome := Acked; outcome <= Dropped; outcome++ {
		named, err := ParseOutcome(outcome.String())
		require.NoError(t, err)
		want := Ending{Time: 7, Deliveries: math.MaxUint32, Outcome: named, Cause: DeliveryLimit}
		got, ok := DecodeEnding(want.Code(), 7)
		require.True(t, ok)
		require.Equal(t, want, got)
	}
	for _, code := range []uint64{0, 7, 5<<3 | 1, 1<<38 | 1} {
		_, ok := DecodeEnding(code, 0)
		require.False(t, ok, code)
	}
	_, err := ParseOutcome("")
	require.Error(t, err)
}
