package loadgen

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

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
	// FailedRate is the lowest rate that failed twice in a row and was not
	// cleared later, or 0 if there is none.
	FailedRate int `json:"failed_messages_per_second"`
	// Confidence is "high" if the trials of each rate agreed, and "medium" if at
	// least those of Rate and of FailedRate did. Otherwise it is "low".
	Confidence string `json:"confidence"`
	// Notes explain each run that kept the limit at a higher rate than Rate, and
	// what else may have held the answer down.
	Notes []string `json:"notes"`
}

// tally counts the trials of one rate.
func (c *Capacity) tally(rate int) (passed, tried int) {
	for _, trial := range c.Trials {
		if trial.Workload.Rate == rate {
			tried++
			if trial.Sustained {
				passed++
			}
		}
	}
	return passed, tried
}

func (c *Capacity) describeTally(rate int) string {
	passed, tried := c.tally(rate)
	return fmt.Sprintf("%s msg/s passed %d of %s", FormatRate(float64(rate)), passed, plural(tried, "trial"))
}

// assess sets the confidence and the notes, once the search has settled or given up.
func (c *Capacity) assess(settled bool) {
	var disputed []int
	for _, trial := range c.Trials {
		rate := trial.Workload.Rate
		if passed, tried := c.tally(rate); passed > 0 && passed < tried && !slices.Contains(disputed, rate) {
			disputed = append(disputed, rate)
		}
	}
	switch {
	case !settled, len(c.Trials) == 0, slices.Contains(disputed, c.Rate), slices.Contains(disputed, c.FailedRate):
		c.Confidence = "low"
	case len(disputed) > 0:
		c.Confidence = "medium"
	default:
		c.Confidence = "high"
	}

	c.Notes = []string{}
	note := func(format string, args ...any) { c.Notes = append(c.Notes, fmt.Sprintf(format, args...)) }
	for _, rate := range disputed {
		if rate > c.Rate {
			note("%s. It does not count, since it failed twice in a row.", c.describeTally(rate))
		}
	}
	top := FormatRate(c.Unthrottled.Rate)
	switch {
	case c.FailedRate == 0 && c.Rate > 0:
		note("No rate failed. The search stays below the %s msg/s of the unthrottled run.", top)
	case c.Unthrottled.P99() <= c.Limit && c.FailedRate > 0:
		note("The unthrottled run kept the limit at %s msg/s. It does not count: its publishers stop sending during a stall, "+
			"so few messages show it. At a fixed rate, as with real traffic, all that fall due meanwhile are late.", top)
	}
	if c.FailedRate == 0 && c.Unthrottled.clientBusy() {
		note("The client may have been the limit, for it used %s in the unthrottled run.", formatCores(c.Unthrottled.ClientCores))
	}
	if !settled {
		note("The search stopped after %s, before it had settled.", plural(len(c.Trials), "trial"))
	}
	if len(disputed) > 0 {
		note("Trials of one rate disagreed. Longer trials or a quieter machine give a surer answer.")
	}
}

// grounds says how sure the verdict is, and why.
func (c *Capacity) grounds() []string {
	var tallies []string
	for _, rate := range []int{c.Rate, c.FailedRate} {
		if rate > 0 {
			tallies = append(tallies, c.describeTally(rate))
		}
	}
	if len(tallies) == 0 {
		tallies = []string{"the unthrottled run left no rate to try"}
	}
	return append([]string{fmt.Sprintf("Confidence: %s (%s)", c.Confidence, strings.Join(tallies, "; "))}, c.Notes...)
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

// usageText shows the broker unthrottled, and in the last trial that passed at the capacity.
func (c *Capacity) usageText() string {
	runs := []Mode{{Name: "unthrottled", Result: c.Unthrottled}}
	for _, trial := range slices.Backward(c.Trials) {
		if trial.Sustained && trial.Workload.Rate == c.Rate {
			runs = append(runs, Mode{Name: FormatRate(float64(c.Rate)), Result: trial.Result})
			break
		}
	}
	return usageText("Offered msg/s", runs...)
}

// WriteText writes the trials, the capacity and how sure that is.
func (c *Capacity) WriteText(w io.Writer) error {
	_, err := fmt.Fprintf(w, "%s\n%v\n\n%v%s\nCapacity: %s\n%s\n", c.Unthrottled.target(), c.Unthrottled.Workload,
		c.trialTable(), c.usageText(), c.verdict(), strings.Join(c.grounds(), "\n"))
	return err
}
