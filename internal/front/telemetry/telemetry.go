// Package telemetry writes the broker's metrics in Prometheus's text format,
// under RabbitMQ's names where they mean the same. It owns what each page holds.
// Who may read one is the business of package mgmt.
//
// The broker's parts keep their own counters, which are read at each scrape, so
// a queue costs no registered series. The invariants are:
//
//   - One node reports each figure, so a sum over a cluster is right. A queue's
//     gauges come from the node that serves it, and its counters from its clients' nodes.
//   - A counter never goes down while the broker is open and its object lives.
//   - What StowMQ does not measure is left out, and never reported as 0.
//
// Any goroutine but an event loop may call this package.
package telemetry

import (
	"sync/atomic"

	"github.com/VictoriaMetrics/metrics"

	"github.com/stowmq/stowmq/internal/store"
)

// Commits measures the store's commits.
type Commits struct {
	Syncs, SyncedMessages, RawBytes, StoredBytes atomic.Uint64
	SyncTime                                     atomic.Int64 // in nanoseconds

	duration, perSync histogram
}

// NewCommits returns measures of nothing yet.
func NewCommits() *Commits {
	return &Commits{
		duration: newHistogram("stowmq_sync_duration_seconds", metrics.ExponentialBuckets(50e-6, 2, 17)),
		perSync:  newHistogram("stowmq_messages_per_sync", metrics.ExponentialBuckets(1, 2, 17)),
	}
}

// histogram has a set to itself, so that its lines can follow its own TYPE line.
type histogram struct {
	*metrics.PrometheusHistogram
	name string
	set  *metrics.Set
}

func newHistogram(name string, bounds []float64) histogram {
	set := metrics.NewSet()
	return histogram{set.NewPrometheusHistogramExt(name, bounds), name, set}
}

// Observe is a store.Options.OnCommit.
func (c *Commits) Observe(s store.CommitStats) {
	c.RawBytes.Add(uint64(s.RawBytes))
	c.StoredBytes.Add(uint64(s.StoredBytes))
	if !s.Synced {
		return
	}
	c.Syncs.Add(1)
	c.SyncedMessages.Add(uint64(s.Messages))
	c.SyncTime.Add(int64(s.SyncTime))
	c.duration.Update(s.SyncTime.Seconds())
	c.perSync.Update(float64(s.Messages))
}
