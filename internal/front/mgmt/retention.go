package mgmt

import (
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/lazyqueue"
)

// retentionFigures are shown only for a queue that retains, or still has messages from when it did.
type retentionFigures struct {
	Retained      int64 `json:"messages_retained"`
	RetainedBytes int64 `json:"message_bytes_retained"`
	// OldestRetained is how long ago the first of them ended.
	OldestRetained *int64 `json:"oldest_retained_age_ms,omitempty"`
	// These are the limits that the arguments and the policies add up to.
	AgeLimit   int64 `json:"retention_age_ms,omitzero"`
	BytesLimit int64 `json:"retention_bytes,omitzero"`
}

func viewRetention(q *queue.Queue, stats *lazyqueue.Stats) *retentionFigures {
	limits, has := q.Options().Retention, stats.Retained
	if !limits.IsSet() && has.Count == 0 {
		return nil
	}
	view := &retentionFigures{Retained: has.Count, RetainedBytes: has.Bytes, AgeLimit: limits.Age.Milliseconds(), BytesLimit: limits.Bytes}
	if has.Count > 0 {
		view.OldestRetained = new(max(time.Now().UnixMilli()-has.Oldest, 0))
	}
	return view
}
