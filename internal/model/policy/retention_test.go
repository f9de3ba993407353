package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/retention"
)

func ageOf(key, age string) amqp.Table { return amqp.Table{{Name: key, Value: amqp.String(age)}} }

func TestTheLowestRetentionHolds(t *testing.T) {
	for _, ages := range [][3]string{{"90m", "2h", "1D"}, {"1D", "90m", "2h"}, {"2h", "1D", "90m"}} {
		applied := Apply(&Policy{Definition: ageOf("x-retention-age", ages[1])}, &Policy{Definition: ageOf("retention-age", ages[2])})
		args := append(ageOf("x-retention-age", ages[0]), amqp.Field{Name: "x-retention-bytes", Value: amqp.Int32(5)})
		require.Equal(t, retention.Limits{Age: 90 * time.Minute, Bytes: 5}, ForQueue(Classic, args, applied).Retention)
	}
}

func TestRetentionArgumentsAreCheckedAndMayBeLeftOutOfARedeclare(t *testing.T) {
	for _, bad := range []amqp.Table{
		ageOf("x-retention-age", "7d"), ageOf("x-retention-age", "0s"), ageOf("x-retention-bytes", "1GB"),
		{{Name: "x-retention-age", Value: amqp.Int32(7)}}, {{Name: "x-retention-bytes", Value: amqp.Int32(0)}},
	} {
		require.ErrorContains(t, CheckQueueArguments("queue 'q'", bad), bad[0].Name)
	}
	current := ageOf("x-retention-age", "7D")
	require.NoError(t, CompareQueueArguments("queue 'q'", nil, current))
	require.ErrorContains(t, CompareQueueArguments("queue 'q'", ageOf("x-retention-age", "1D"), current), "inequivalent")
}
