package loadgen

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var errBacklogIsForRun = errors.New("a workload with a backlog can be run, but not compared or searched")

// Backlog is how the queues were filled and drained, for a workload with a backlog.
type Backlog struct {
	// Messages were confirmed, in FillTime, before any consumer connected.
	Messages uint64        `json:"messages"`
	FillTime time.Duration `json:"fill_ns"`
	// DrainTime is the timed window. It ended when the consumers had CaughtUp
	// with the publishers, or else at the workload's duration.
	DrainTime time.Duration `json:"drain_ns"`
	CaughtUp  bool          `json:"caught_up"`
}

// FillRate returns the messages confirmed per second while the queues were filled.
func (b *Backlog) FillRate() float64 { return float64(b.Messages) / max(b.FillTime, 1).Seconds() }

func (b *Backlog) String() string {
	outcome := "drained in"
	if !b.CaughtUp {
		outcome = "not drained after"
	}
	return fmt.Sprintf("%s, filled in %v at %s msg/s, %s %v", plural(int(b.Messages), "message"), b.FillTime.Round(time.Millisecond),
		FormatRate(b.FillRate()), outcome, b.DrainTime.Round(time.Millisecond))
}

// fill publishes the backlog as fast as it is confirmed, with no consumer connected.
func (r *run) fill(ctx context.Context) error {
	begin := func() {
		r.start = time.Now()
		r.closes.Store(int64(never))
		for _, p := range r.publishers {
			p.begin(0, 0, uint64(r.Backlog+r.Publishers-1-p.id)/uint64(r.Publishers))
		}
	}
	return r.load(ctx, nil, begin, func(ctx context.Context) error {
		for reported := r.now(); r.publishing.Load() > 0; {
			counts := r.counts()
			if r.stalled(counts) {
				return r.errStalled()
			}
			if r.now()-reported >= sampleEvery {
				reported = r.now()
				r.report(Sample{Counts: counts})
			}
			if err := sleep(ctx, drainPoll); err != nil {
				return err
			}
		}
		r.backlog = &Backlog{Messages: r.counts().Confirmed, FillTime: r.now()}
		return nil
	})
}

// catchUp keeps the timed window open until the consumers have all that was
// confirmed one poll ago. While publishers go on, they may never have the latest.
func (r *run) catchUp(ctx context.Context) error {
	for reported := r.window.first; ; {
		owed := r.window.last.Confirmed
		if err := sleep(ctx, drainPoll); err != nil {
			return err
		}
		now := r.sample()
		r.backlog.DrainTime, r.backlog.CaughtUp = now.Elapsed, now.Completed >= owed
		// After a stall it is for the drain and the audit to say whether the rest is late or lost.
		if r.backlog.CaughtUp || now.Elapsed >= r.Duration || r.stalled(now.Counts) {
			r.closes.Store(int64(r.now()))
			r.report(now)
			return nil
		}
		if now.Elapsed-reported.Elapsed >= sampleEvery {
			reported = now
			r.report(now)
		}
	}
}
