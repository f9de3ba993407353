package loadgen

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
)

func TestUsageOfARealBroker(t *testing.T) {
	t.Parallel()
	broker := servertest.Start(t)
	options := Options{URL: broker.URL, MetricsURLs: []string{broker.HTTPURL}, Driver: DriverLean, Timeout: time.Minute}
	result, err := Run(t.Context(), options, brief(func(w *Workload) { w.Rate = 1000 }))
	require.NoError(t, err)
	require.Len(t, result.Usage.Nodes, 1)
	require.NotContains(t, result.Usage.Nodes[0].cells(), "-")
	require.Positive(t, *result.Usage.Nodes[0].Disk)
}

func metered(t *testing.T, pages ...string) []string {
	t.Helper()
	m := meter{page: &url.URL{Host: "node"}}
	for _, page := range pages {
		values, err := parseReading(strings.NewReader(page))
		require.NoError(t, err)
		m.add(values)
	}
	return m.result().cells()
}

func TestUsageOfRabbitMQ(t *testing.T) {
	page := func(cpu, clock, memory, free int) string {
		return fmt.Sprintf("# TYPE %s counter\n%[1]s %d\nother{queue=\"a b\"} 1\n%s %d\n%s %d\r\n%s{node=\"a\"} %d",
			erlangCPU, cpu, erlangClock, clock, residentMemory, memory<<20, diskFree, free<<30)
	}
	require.Equal(t, []string{"node", "0.75 cores in user mode", "300 MiB", "-", "-", "40 GiB"},
		metered(t, page(5000, 20_000, 100, 50), page(6000, 22_000, 300, 40), page(8000, 24_000, 200, 45)))
}

func TestUsageLeavesOutARestart(t *testing.T) {
	page := func(cpu, clock, written int) string {
		return fmt.Sprintf("%s %d\n%s %d\n%s %d\n%s NaN\n", stowmqCPU, cpu, stowmqClock, clock, stowmqWritten, written<<20, residentMemory)
	}
	require.Equal(t, []string{"node", "0.50 cores", "-", "-", "20 MiB/s", "-"},
		metered(t, page(100, 500, 900), page(101, 502, 940), page(1, 1, 0), page(2, 3, 40)))
}

func TestWrongMetricsPagesAreExplained(t *testing.T) {
	pages := http.NewServeMux()
	pages.HandleFunc("/html", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "<html>") })
	pages.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, stowmqCPU, "much") })
	pages.Handle("/moved", http.RedirectHandler("/html", http.StatusFound))
	server := httptest.NewServer(pages)
	defer server.Close()
	for path, want := range map[string]string{
		"":        "/metrics: the answer was 404 Not Found",
		"/html":   "the page has none of",
		"/broken": "expected float",
		"/moved":  "302 Found",
		"x":       "must look like http://",
	} {
		ms, err := newMeters(Options{MetricsURLs: []string{strings.Replace(server.URL, "//", "//user:s3cret@", 1) + path}, Timeout: time.Minute})
		if err == nil {
			err = ms.check(t.Context())
		}
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "s3cret")
	}
}

func FuzzParseReading(f *testing.F) {
	f.Add(stowmqCPU + " 1.5\n" + diskFree + `{a="b"} 1e9 12`)
	f.Fuzz(func(t *testing.T, page string) {
		values, _ := parseReading(strings.NewReader(page))
		for _, value := range values {
			require.GreaterOrEqual(t, value, 0.0)
		}
	})
}
