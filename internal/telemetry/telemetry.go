// Package telemetry writes the broker's metrics in Prometheus's text format,
// under RabbitMQ's names where they mean the same.
//
// The broker's parts keep their own counters, which are read at each scrape, so
// a queue costs no registered series. Any goroutine may call this package.
package telemetry

import (
	"io"
	"strings"
	"sync/atomic"

	"github.com/VictoriaMetrics/metrics"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/store"
)

// Commits measures the store's commits.
type Commits struct {
	Syncs, SyncedMessages, RawBytes, StoredBytes atomic.Uint64
	SyncTime                                     atomic.Int64 // in nanoseconds

	set               *metrics.Set
	duration, perSync *metrics.PrometheusHistogram
}

// NewCommits returns measures of nothing yet.
func NewCommits() *Commits {
	c := &Commits{set: metrics.NewSet()}
	c.duration = c.set.NewPrometheusHistogramExt("stowmq_sync_duration_seconds", metrics.ExponentialBuckets(50e-6, 2, 17))
	c.perSync = c.set.NewPrometheusHistogramExt("stowmq_messages_per_sync", metrics.ExponentialBuckets(1, 2, 17))
	c.set.NewGauge("stowmq_compression_ratio", func() float64 {
		if stored := c.StoredBytes.Load(); stored > 0 {
			return float64(c.RawBytes.Load()) / float64(stored)
		}
		return 1
	})
	return c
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

// Write writes all metrics. The series of single queues reveal their names, and
// are left out unless perQueue is set.
func Write(w io.Writer, b *broker.Broker, commits *Commits, perQueue bool) {
	c := &b.Counters
	metrics.WriteCounterUint64(w, "rabbitmq_global_messages_received_total", c.Published.Load())
	metrics.WriteCounterUint64(w, "rabbitmq_global_messages_confirmed_total", c.Confirmed.Load())
	metrics.WriteCounterUint64(w, "rabbitmq_global_messages_delivered_total",
		c.Delivered.Load()+c.DeliveredNoAck.Load()+c.Got.Load()+c.GotNoAck.Load())
	metrics.WriteCounterUint64(w, "rabbitmq_global_messages_acknowledged_total", c.Acked.Load())
	for reason, count := range c.Dropped() {
		metrics.WriteCounterUint64(w, `stowmq_messages_dropped_total{reason="`+reason+`"}`, count)
	}
	commits.set.WritePrometheus(w)
	if !perQueue {
		return
	}
	for def := range b.State().Queues() {
		if q := b.Queue(def.VHost, def.Name); q != nil {
			stats := q.Stats()
			labels := `{vhost="` + labelEscaper.Replace(def.VHost) + `",queue="` + labelEscaper.Replace(def.Name) + `"}`
			metrics.WriteGaugeUint64(w, "rabbitmq_queue_messages"+labels, uint64(stats.Ready.Count+stats.Held.Count))
		}
	}
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
