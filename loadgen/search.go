package loadgen

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

const (
	// keptUp is the part of the offered rate that a trial must complete.
	keptUp   = 0.97
	maxSteps = 20
	// trialsPerStep ends a search on a broker whose results never settle.
	trialsPerStep = 4
)

// Search says how to look for a broker's capacity.
type Search struct {
	// P99 is the limit on both confirm and end-to-end latency.
	P99 time.Duration
	// Steps is how often the range of rates is halved. Rates are tried more than
	// once, so there are more trials than steps.
	Steps int
	// Starting is called before each trial, with rate 0 for the unthrottled one.
	Starting func(name string, rate int)
}

// Find runs w unthrottled, then bisects the fixed rates below what that reached.
// It believes a failure only if the next trial repeats it, and ends by trying the
// rates on both sides of its answer again. A run that fails its check ends the
// search with an error.
func (s Search) Find(ctx context.Context, options Options, name string, w Workload) (*Capacity, error) {
	if w.Backlog > 0 {
		return nil, errBacklogIsForRun
	}
	return s.find(name, func(rate int) (*Result, error) {
		w.Rate = rate
		result, err := Run(ctx, options, w)
		if err != nil {
			return nil, err
		}
		return result, result.Err()
	})
}

func (s Search) find(name string, runAt func(rate int) (*Result, error)) (*Capacity, error) {
	if s.P99 <= 0 {
		return nil, fmt.Errorf("p99 must be above 0, not %v", s.P99)
	}
	if s.Steps < 1 || s.Steps > maxSteps {
		return nil, fmt.Errorf("steps must be from 1 to %d, not %d", maxSteps, s.Steps)
	}
	announced := func(rate int) (*Result, error) {
		s.Starting(name, rate)
		return runAt(rate)
	}
	unthrottled, err := announced(0)
	if err != nil {
		return nil, err
	}
	c := &Capacity{Name: name, Limit: s.P99, Unthrottled: unthrottled}
	b := newBisection(int(unthrottled.Rate), s.Steps)
	rate, more := b.next()
	for ; more && len(c.Trials) < trialsPerStep*(s.Steps+1); rate, more = b.next() {
		err := b.judge(rate, func() (bool, error) {
			result, err := announced(rate)
			if err != nil {
				return false, err
			}
			sustained := result.Rate >= keptUp*float64(rate) && result.P99() <= s.P99
			c.Trials = append(c.Trials, Trial{result, sustained})
			return sustained, nil
		})
		if err != nil {
			return nil, err
		}
	}
	c.Rate, c.FailedRate = b.bounds()
	c.assess(!more)
	return c, nil
}

// bisection chooses the rates to try. Every rate that it believes sustained is
// below every rate that it believes to fail.
type bisection struct {
	top, resolution int
	beliefs         map[int]belief // by rate
}

type belief struct {
	fails  bool
	judged int // how often
}

func newBisection(top, steps int) *bisection {
	return &bisection{top: top, resolution: max(1, (top+1<<steps-1)>>steps), beliefs: make(map[int]belief)}
}

// bounds returns the highest rate believed sustained and the lowest believed to
// fail, with 0 for none.
func (b *bisection) bounds() (low, high int) {
	for rate, belief := range b.beliefs {
		if belief.fails {
			high = min(cmp.Or(high, rate), rate)
		} else {
			low = max(low, rate)
		}
	}
	return low, high
}

// next halves the range until it is narrow, and then has both its ends judged a
// second time. A disturbance can outlast two trials, and one false failure would
// cap all that follows. If an end gives way, the range is wide again.
func (b *bisection) next() (rate int, more bool) {
	low, high := b.bounds()
	switch ceiling := cmp.Or(high, b.top); {
	case ceiling-low > b.resolution:
		return (low + ceiling) / 2, true
	case b.beliefs[low].judged == 1:
		return low, true
	case b.beliefs[high].judged == 1:
		return high, true
	}
	return 0, false
}

// judge changes its belief about a rate only if two trials in a row contradict it.
// A new rate is presumed sustained, since disturbances make trials fail.
func (b *bisection) judge(rate int, trial func() (sustained bool, err error)) error {
	before := b.beliefs[rate]
	sustained, err := trial()
	if err == nil && sustained == before.fails {
		sustained, err = trial()
	}
	b.beliefs[rate] = belief{!sustained, before.judged + 1}
	return err
}
