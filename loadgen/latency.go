package loadgen

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// maxLatency is where the histograms end; longer waits count as this.
const maxLatency = time.Hour

// Latency summarises waits, to within 1%.
type Latency struct {
	Samples int64         `json:"samples"`
	P50     time.Duration `json:"p50_ns"`
	P99     time.Duration `json:"p99_ns"`
	P999    time.Duration `json:"p999_ns"`
	Max     time.Duration `json:"max_ns"`
}

// recorder collects the waits of messages that were sent after the warmup.
// Messages that left together and arrive together make one weighted entry, so
// every message counts but few touch the histogram.
type recorder struct {
	histogram *hdrhistogram.Histogram
	warmup    time.Duration
	now       time.Duration // when the present batch arrived
	sentAt    time.Duration // of the pending messages
	pending   int64
}

func newRecorder(warmup time.Duration) recorder {
	return recorder{histogram: hdrhistogram.New(1, maxLatency.Microseconds(), 2), warmup: warmup}
}

// arrive starts a batch that arrived at now.
func (r *recorder) arrive(now time.Duration) {
	r.flush()
	r.now = now
}

func (r *recorder) observe(sentAt time.Duration) {
	if sentAt != r.sentAt {
		r.flush()
		r.sentAt = sentAt
	}
	r.pending++
}

func (r *recorder) flush() {
	if r.pending > 0 && r.sentAt >= r.warmup {
		wait := min(max(r.now-r.sentAt, 0), maxLatency)
		_ = r.histogram.RecordValues(wait.Microseconds(), r.pending) // fails only out of range
	}
	r.pending = 0
}

func summarize(recorders []*recorder) Latency {
	all := newRecorder(0).histogram
	for _, r := range recorders {
		r.flush()
		all.Merge(r.histogram)
	}
	at := func(percentile float64) time.Duration {
		return time.Duration(all.ValueAtQuantile(percentile)) * time.Microsecond
	}
	return Latency{all.TotalCount(), at(50), at(99), at(99.9), at(100)}
}
