package loadgen

import (
	"context"
	"syscall"
	"time"
)

const sampleEvery = time.Second

// window is the timed part of a run.
type window struct {
	opened      time.Duration
	first, last Sample
}

// beginLoad starts the warmup or, if there is a backlog, its drain.
func (r *run) beginLoad() {
	var now time.Duration
	limit := noLimit
	if r.Backlog == 0 {
		r.start = time.Now()
		r.closes.Store(int64(r.Warmup + r.Duration))
	} else {
		now = r.now()
		if r.Rate == 0 {
			limit = 0
		}
		// Taken before the consumers run, or their first deliveries would be missed.
		r.openWindow()
	}
	r.lastProgress = now
	for _, p := range r.publishers {
		p.begin(now, r.Rate, limit)
	}
	for _, l := range r.ledgers {
		l.gap.last = now
	}
}

func (r *run) openWindow() {
	first := Sample{Counts: r.counts(), cpu: processCPU()}
	r.window = window{r.now(), first, first}
}

// sample moves the end of the window to now.
func (r *run) sample() Sample {
	r.window.last = Sample{r.now() - r.window.opened, r.counts(), processCPU()}
	return r.window.last
}

func (r *run) report(s Sample) {
	if r.options.Progress != nil {
		r.options.Progress(s)
	}
}

// measure returns when the timed window has closed. The meters run under a
// context of their own, since their last readings may outlast the clients.
func (r *run) measure(ctx, metering context.Context) error {
	keepOpen := r.catchUp
	if r.Backlog == 0 {
		if err := sleep(ctx, r.Warmup-r.now()); err != nil {
			return err
		}
		r.openWindow()
		keepOpen = r.awaitDuration
	}
	defer r.meters.start(metering)()
	r.report(r.window.first)
	return keepOpen(ctx)
}

func (r *run) awaitDuration(ctx context.Context) error {
	for offset := time.Duration(0); ; {
		if r.stalled(r.window.last.Counts) {
			return r.errStalled()
		}
		if offset == r.Duration {
			return nil
		}
		offset = min(offset+sampleEvery, r.Duration)
		if err := sleep(ctx, r.Warmup+offset-r.now()); err != nil {
			return err
		}
		r.report(r.sample())
	}
}

// processCPU returns the user and system time that this process has used.
func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
