package main

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/loadgen"
)

// invoke runs a command line against url with very short runs.
func invoke(t *testing.T, url, line string, more ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	args := append([]string{"--url=" + url, "--timeout=1m"}, more...)
	words := strings.Fields(line)
	if words[0] != "drain" {
		args = append(args, "--warmup=0s", "--duration=100ms")
	}
	status = execute(t.Context(), slices.Concat(words[:1], args, words[1:]), &out, &errOut)
	return status, out.String(), errOut.String()
}

func TestBadCommandLinesAreExplained(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	address := listener.Addr().String()
	for line, want := range map[string]string{
		"run":                      "cannot reach a broker at " + address,
		"run --nope":               "see 'loadgen run --help'",
		"run --size 15":            "size of a random body must be from 16",
		"run --queues 0":           "queues must be from 1",
		"run --driver x":           "driver must be amqp091, lean or amqp10",
		"run --body xml":           "body must be random or json",
		"run --bindings 5":         "bindings need the topic exchange",
		"compare --duration 0s":    "duration must be above 0",
		"capacity --p99 0s":        "p99 must be above 0",
		"capacity --html no/x.htm": "cannot write no/x.htm",

		"run --consumer-delay -1s":                          "consumer delay must be at least 0",
		"run --consumer-delay 1m":                           "needs a longer timeout",
		"run --reconnect --ack-batch 0":                     "reconnecting needs acks",
		"run --metrics 127.0.0.1:1":                         "a metrics URL must look like",
		"run --metrics http://" + address:                   "cannot read metrics at " + address + "/metrics",
		"run --url amqp://127.0.0.1:1/,amqp://127.0.0.1:2/": "give each URL separately",
		"drain --backlog 0":                                 "backlog must be at least 1",
		"drain --confirm-window 0":                          "a backlog needs confirms",

		"run --prefetch 5 --ack-batch 6":           "never fills",
		"run --prefetch 5 --ack-batch 0":           "no effect without acks",
		"run --confirm-window 5 --confirm-batch 5": "not both",
	} {
		status, stdout, stderr := invoke(t, "amqp://"+address, line)
		require.Equal(t, 1, status, line)
		require.Empty(t, stdout)
		require.Contains(t, stderr, want)
	}
}

func TestRunReportsJSON(t *testing.T) {
	status, stdout, stderr := invoke(t, servertest.Start(t).URL, "run --json --transient --confirm-batch 10 --prefetch 5")
	require.Zero(t, status, stderr)
	var result loadgen.Result
	require.NoError(t, json.Unmarshal([]byte(stdout), &result))
	require.Equal(t, loadgen.DriverAMQP091, result.Driver)
	require.Contains(t, result.Workload.String(), "transient, confirm batch 10, prefetch 5, ack batch 5")
	require.Positive(t, result.Counts.Confirmed)
}

func TestTextReports(t *testing.T) {
	t.Parallel()
	broker := servertest.Start(t)
	url := broker.URL
	for line, want := range map[string]string{
		"run --driver lean": `(?s)lean driver.*0 lost.*p99\.9.*end to end`,
		"compare":           `(?s)amqp091 driver.*transient.*confirm each.*batches of 100.*pipelined`,
		"drain --backlog 500 --metrics " + broker.HTTPURL:  `(?s)StowMQ dev at.*500 messages, filled in .* drained in.*Peak memory`,
		"run --rate 100 --consumer-delay 1ms --url " + url: `(?s)consumer delay 1ms.*behind when.*0 connections lost.*Longest gap.*Duplicates`,
	} {
		status, stdout, stderr := invoke(t, url, line)
		require.Zero(t, status, stderr)
		require.Regexp(t, want, stdout)
	}
}

func TestCapacityWritesItsPage(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "capacity.html")
	status, stdout, stderr := invoke(t, servertest.Start(t).URL, "capacity --steps 1 --size 16 --duration 30ms", "--html", page)
	require.Zero(t, status, stderr)
	require.Contains(t, stdout, "Capacity: ")
	html, err := os.ReadFile(page)
	require.NoError(t, err)
	require.Contains(t, string(html), "batch of 1000")
}
