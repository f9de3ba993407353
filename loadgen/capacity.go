package loadgen

import (
	"context"
	"fmt"
	"io"
	"time"
)

const (
	// keptUp is the part of the offered rate that a trial must complete.
	keptUp   = 0.97
	maxSteps = 20
)

// Search says how to look for a broker's capacity.
type Search struct {
	// P99 is the limit on both confirm and end-to-end latency.
	P99 time.Duration
	// Steps is how many fixed rates to try. Each halves the uncertainty.
	Steps int
	// Starting is called before each trial, with rate 0 for the unthrottled one.
	Starting func(name string, rate int)
}

// Trial is one run at a fixed rate.
type Trial struct {
	*Result
	Sustained bool `json:"sustained"`
}

// Capacity is the outcome of one search.
type Capacity struct {
	Name  string        `json:"name"`
	Limit time.Duration `json:"p99_limit_ns"`
	// Rate is the highest rate that was sustained, or 0 if none was.
	Rate        int     `json:"messages_per_second"`
	Unthrottled *Result `json:"unthrottled"`
	Trials      []Trial `json:"trials"`
}

// Find runs w unthrottled, then bisects the fixed rates below what that reached.
// A run that fails its check ends the search with an error.
func (s Search) Find(ctx context.Context, options Options, name string, w Workload) (*Capacity, error) {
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
	s.Starting(name, 0)
	unthrottled, err := runAt(0)
	if err != nil {
		return nil, err
	}
	c := &Capacity{Name: name, Limit: s.P99, Unthrottled: unthrottled}
	for tooHigh := int(unthrottled.Rate); len(c.Trials) < s.Steps && tooHigh-c.Rate > 1; {
		rate := (c.Rate + tooHigh) / 2
		s.Starting(name, rate)
		result, err := runAt(rate)
		if err != nil {
			return nil, err
		}
		sustained := result.Rate >= keptUp*float64(rate) && result.P99() <= s.P99
		c.Trials = append(c.Trials, Trial{result, sustained})
		if sustained {
			c.Rate = rate
		} else {
			tooHigh = rate
		}
	}
	return c, nil
}

func (c *Capacity) verdict() string {
	if c.Rate == 0 {
		return fmt.Sprintf("none of the rates tried kept p99 within %v", c.Limit)
	}
	return fmt.Sprintf("%s msg/s with p99 within %v", FormatRate(float64(c.Rate)), c.Limit)
}

func (c *Capacity) trialTable() table {
	row := func(offered string, r *Result, verdict string) []string {
		return []string{offered, FormatRate(r.Rate), FormatLatency(r.Confirm.P99), FormatLatency(r.EndToEnd.P99), verdict}
	}
	rows := table{{"Offered msg/s", "Completed msg/s", "Confirm p99", "End to end p99", "Sustained"}, row("unthrottled", c.Unthrottled, "-")}
	for _, trial := range c.Trials {
		verdict := "no"
		if trial.Sustained {
			verdict = "yes"
		}
		rows = append(rows, row(FormatRate(float64(trial.Workload.Rate)), trial.Result, verdict))
	}
	return rows
}

// WriteText writes the trials and the capacity.
func (c *Capacity) WriteText(w io.Writer) error {
	_, err := fmt.Fprintf(w, "%s\n%v\n\n%v\nCapacity: %s\n", c.Unthrottled.target(), c.Unthrottled.Workload, c.trialTable(), c.verdict())
	return err
}
