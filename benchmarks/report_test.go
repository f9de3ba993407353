package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/loadgen"
)

// steady is two seconds at the given rate, on one busy core.
func steady(row string, contestant int, rate uint64) measurement {
	m := measurement{Row: row, Contestant: contestant, Result: &loadgen.Result{Broker: "Peer|<b> 1.0", Rate: float64(rate)}}
	for second := range uint64(3) {
		elapsed := time.Duration(second) * time.Second
		m.Samples = append(m.Samples, sample{
			loadgen.Sample{Elapsed: elapsed, Counts: loadgen.Counts{Completed: 77 + second*rate}},
			usage{CPU: time.Hour + elapsed, Memory: (second + 1) << 20, Disk: 1 << 30},
		})
	}
	return m
}

func TestReportShowsMediansAndRatios(t *testing.T) {
	r := report{rows: allRows(), measurements: []measurement{
		steady("orders", 0, 9000), steady("orders", 1, 500),
		steady("orders", 1, 100), steady("orders", 0, 1000),
		steady("orders", 0, 2000), steady("orders", 1, 400),
		steady("orders-topic", 0, 1500), steady("long", 0, 1800),
	}}
	dir := t.TempDir()
	var printed strings.Builder
	require.NoError(t, r.write(dir, &printed))
	for _, line := range []string{
		`| Workload | StowMQ msg/s | Peer\|&lt;b> 1.0 msg/s | Ratio |`,
		"| orders | 2,000 | 400 | 5.0× |",
		"| orders-topic | 1,500 | 75% | - | - |",
		"| orders | StowMQ | 500.00 µs | 3.0 MiB | - | 1,000 | 9,000 |",
		"| 1s | 1,800 | 100% | 2.0 MiB | 1.0 GiB |",
	} {
		require.Contains(t, printed.String(), line)
	}
	svg, err := os.ReadFile(filepath.Join(dir, "results.svg"))
	require.NoError(t, err)
	require.Contains(t, string(svg), "2,000 (5.0×)")
	require.NotContains(t, string(svg), "<b>")
}

func TestReportComparesWithTheBaseline(t *testing.T) {
	r := report{rows: allRows(), hasBaseline: true, measurements: []measurement{
		steady("orders", 0, 1000), steady("orders", 1, 1000),
		steady("orders", 1, 1000), steady("orders", 0, 800),
		steady("orders", 0, 400), steady("orders", 1, 2000),
	}}
	require.Contains(t, r.markdown(), "| orders | 800 | 1,000 | 0.80× | 1.00, 0.80, 0.20 | 1250.00 µs | 1000.00 µs | 1.25× | - |")
}

func TestEveryRowIsValid(t *testing.T) {
	s := suite{nodes: 1, rowNames: []string{"all"}, rounds: 1, duration: time.Second, longDuration: time.Minute}
	rows, err := s.rows()
	require.NoError(t, err)
	require.Len(t, rows, len(allRows()))
	require.Equal(t, time.Minute, rows[len(rows)-1].workload.Duration)
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"--rows nope":        `no row or group "nope"`,
		"--rounds 0":         "rounds must be at least 1",
		"--duration 0s":      "duration must be above 0",
		"--peer-pid 1":       "1 process ids were given for 0 peers",
		"--stowmq ./no-such": "start StowMQ",
		"--stowmq false":     "exited before it was ready",
	} {
		out, cmd := t.TempDir(), newCommand()
		cmd.SetOut(io.Discard)
		cmd.SetArgs(append(strings.Fields(args), "--out", out))
		require.ErrorContains(t, cmd.ExecuteContext(t.Context()), want)
		left, err := filepath.Glob(filepath.Join(out, "data-*"))
		require.NoError(t, err)
		require.Empty(t, left)
	}
}
