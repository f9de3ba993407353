package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
)

// runSuite runs very short rows, and returns what was measured. A --baseline gets the same binary.
func runSuite(t *testing.T, args ...string) []measurement {
	t.Helper()
	return runSuiteBuiltWith(t, "", args...)
}

func runSuiteBuiltWith(t *testing.T, tags string, args ...string) []measurement {
	t.Helper()
	out := t.TempDir()
	binary := filepath.Join(out, "stowmq")
	built, err := exec.Command("go", "build", "-tags="+tags, "-o", binary, "../cmd/stowmq").CombinedOutput()
	require.NoError(t, err, string(built))

	if i := slices.Index(args, "--baseline"); i >= 0 {
		args = slices.Insert(args, i+1, binary)
	}
	cmd := newCommand()
	cmd.SetOut(io.Discard)
	cmd.SetErr(t.Output())
	cmd.SetArgs(append(args, "--stowmq", binary, "--out", out, "--warmup=0s", "--duration=50ms", "--long-duration=50ms"))
	require.NoError(t, cmd.ExecuteContext(t.Context()))

	raw, err := os.ReadFile(filepath.Join(out, "results.json"))
	require.NoError(t, err)
	var measurements []measurement
	require.NoError(t, json.Unmarshal(raw, &measurements))
	left, err := filepath.Glob(filepath.Join(out, "data-*"))
	require.NoError(t, err)
	require.Empty(t, left)
	return measurements
}

func TestBrokersTakeTurns(t *testing.T) {
	measurements := runSuite(t, "--peer", servertest.Start(t).URL, "--peer-pid", strconv.Itoa(os.Getpid()), "--rows=single,long", "--rounds=2")
	var turns []string
	for _, m := range measurements {
		turns = append(turns, m.Row+" on "+new(suite).contestantName(m.Contestant))
		require.Positive(t, m.Counts.Completed)
		require.Positive(t, peak(m.Samples).Memory)
		require.Equal(t, m.Contestant == 0, peak(m.Samples).Disk > 0)
	}
	require.Equal(t, []string{"single on StowMQ", "single on peer 1", "single on peer 1", "single on StowMQ", "long on StowMQ"}, turns)
}

func TestBaselineRunsQuorumRowsOnAClusterOfItsOwn(t *testing.T) {
	measurements := runSuite(t, "--baseline", "--rows=single,batch100-quorum", "--rounds=1")
	require.Len(t, measurements, 4)
	for i, m := range measurements {
		require.Equal(t, i%2 == baselineContestant, m.Broker == baselineName)
		require.Equal(t, i >= 2, m.Workload.Quorum)
		require.Positive(t, peak(m.Samples).Disk)
	}
	stages := (&suite{baseline: "another", nodes: 1}).stages(allRows())
	require.Equal(t, quorumNodes, stages[1].nodes)
	require.Len(t, stages[1].rows, 4)
}

func TestABinaryThatIgnoresTheDelayIsFoundOut(t *testing.T) {
	n := node{cmd: exec.Command("stowmq"), logPath: filepath.Join(t.TempDir(), "log")}
	require.NoError(t, os.WriteFile(n.logPath, []byte("Every sync is delayed by 1ms\n"), 0o600))
	require.NoError(t, n.checkSyncDelay(time.Millisecond))
	require.ErrorIs(t, n.checkSyncDelay(5*time.Millisecond), errNoSyncDelay)

	r := report{rows: allRows(), hasBaseline: true, measurements: []measurement{{Row: "orders-5ms"}}}
	require.Contains(t, r.slowDiskNote(), "The baseline cannot delay its syncs")
	r.measurements = append(r.measurements, measurement{Row: "orders-5ms", Contestant: baselineContestant})
	require.NotContains(t, r.slowDiskNote(), "The baseline cannot")
}

func TestClusterIsMeasuredAsAWhole(t *testing.T) {
	measurements := runSuite(t, "--nodes=3", "--rows=orders-quorum", "--rounds=1")
	require.Len(t, measurements, 1)
	require.True(t, measurements[0].Workload.Quorum)
	require.Positive(t, peak(measurements[0].Samples).Disk)

	self := strconv.Itoa(os.Getpid())
	peers, err := (&suite{peers: []string{"one", "three"}, peerPIDs: []string{self, self + "+" + self + "+" + self}}).peerBrokers()
	require.NoError(t, err)
	one, err := peers[0].usage()
	require.NoError(t, err)
	three, err := peers[1].usage()
	require.NoError(t, err)
	require.Greater(t, three.Memory, 2*one.Memory)
}
