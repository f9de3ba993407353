//go:build slowdisk

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
)

// This has a target of its own, since the tag compiles most of the broker again.
func TestSlowDiskRowsWaitForTheDelay(t *testing.T) {
	measurements := runSuiteBuiltWith(t, "slowdisk", "--peer", servertest.Start(t).URL, "--rows=batch100-5ms", "--rounds=1")
	require.Len(t, measurements, 1, "a peer sits it out")
	require.Positive(t, measurements[0].Counts.Completed)
	require.GreaterOrEqual(t, measurements[0].Confirm.P50, 5*time.Millisecond)
}
