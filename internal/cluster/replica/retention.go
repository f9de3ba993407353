package replica

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
)

// The limits of retention and each ending go through the group's log, so all replicas
// retain the same messages with the same times. Each forgets them by itself, by its own
// clock and its own disk, which no live message depends on.

// leaderRetention is guarded by its Leader's mu.
type leaderRetention struct {
	limits retention.Limits
	// isDue is set until the limits are in an entry.
	isDue bool
}

// Retain sets the limits within which all replicas keep the messages that end from here on.
func (l *Leader) Retain(limits retention.Limits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Each leader writes them once, even if its own streams have them. Those of a queue that
	// was converted while a member ran the first release have never been in the log.
	hasStale := slices.ContainsFunc(l.streams, func(st *store.Stream) bool { return st.Retention() != limits })
	if l.retired || limits == l.retention.limits && !hasStale {
		return
	}
	l.retention = leaderRetention{limits: limits, isDue: true}
	if l.replica.mayRetain() {
		e := l.open()
		e.data = l.appendDueLimits(e.data)
		l.proposeNow()
	}
}

// appendDueLimits needs the lock.
func (l *Leader) appendDueLimits(ops []byte) []byte {
	if l.retention.isDue {
		l.retention.isDue = false
		return appendRetain(ops, l.retention.limits)
	}
	return ops
}

// appendEnding appends the operation for a mark that settles messages. It needs the lock.
func (l *Leader) appendEnding(ops []byte, priority int, m store.Mark) []byte {
	if l.retention != (leaderRetention{}) && l.replica.mayRetain() {
		ops = l.appendDueLimits(ops)
		if m.Ending.Outcome != 0 && l.retention.limits.IsSet() {
			m.Ending.Time = time.Now().UnixMilli()
			return appendEnd(ops, priority, store.Ended{First: m.Seq, Count: m.Count, Bytes: m.Bytes, Ending: m.Ending})
		}
	}
	return appendSettle(ops, priority, m.Seq, m.Count, m.Bytes)
}

func (r *Replica) mayRetain() bool { return r.allKnowRetention == nil || r.allKnowRetention() }

// writeEndings follows a stream's messages in a snapshot, and ends those that were retained.
func (w *snapshotWriter) writeEndings(s *snapshotSource) error {
	// A receiver looks at what is live before it commits a frame.
	err := w.flush(0)
	if err != nil {
		return err
	}
	readErr := s.endings.Each(func(e store.Ended) bool {
		w.frame = appendEnd(w.frame, s.priority, e)
		err = w.flush(copyBytes)
		return err == nil
	})
	if readErr != nil {
		return readErr
	}
	// An ending may have been forgotten since its message was sent, which must not be delivered again.
	for seqs := range s.endings.Seqs.All() {
		if err == nil {
			w.frame = appendSettle(w.frame, s.priority, seqs.First, seqs.End-seqs.First, 0)
			err = w.flush(copyBytes)
		}
	}
	w.frame = appendOp(w.frame, opRecount, s.priority, uint64(s.liveBytes))
	return err
}

// moveRetained appends the retained messages of a transient stream to another, and ends them there.
func moveRetained(st *store.Store, from, to *store.Stream) error {
	scan := store.ScanRetained([]*store.Stream{from}, retention.Filter{}, nil)
	defer scan.Close()
	var b store.Batch
	for target := []*store.Stream{to}; ; {
		m, err := scan.Next()
		if m != nil {
			b.AppendAt(target, &m.Message, m.Time)
			b.End(to, to.Tail().End, 1, int64(len(m.Body)), m.Ending)
			err = st.CommitPaced(&b)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
