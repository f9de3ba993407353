package loadgen

import (
	"context"
	"errors"
	"fmt"
	"io"
)

const (
	// idleClient is the number of cores below which a client is not suspected.
	idleClient = 0.3
	// clearlyFaster is more than two runs of one workload usually differ by.
	clearlyFaster = 1.25
)

// Mode is the result of one way to publish.
type Mode struct {
	Name string `json:"mode"`
	*Result
	// ClientLimit says why the client was, or may have been, what limited the
	// rate. It is empty if there is no sign of that.
	ClientLimit string `json:"client_limit,omitempty"`
	// Lean is the same mode with the lean driver, if that was tried.
	Lean *Result `json:"lean,omitempty"`
}

// Comparison shows what durability costs, and how much batching wins back.
type Comparison []Mode

// Compare runs base as transient, then as durable with confirms one by one, in
// batches of 100, and pipelined through base's confirm window. It calls
// starting before each. A mode that keeps amqp091-go busy is run again with the
// lean driver, and announced again, to see whether the client was the limit.
func Compare(ctx context.Context, options Options, base Workload, starting func(mode string)) (Comparison, error) {
	if err := base.Validate(); err != nil {
		return nil, err
	}
	if base.Backlog > 0 {
		return nil, errBacklogIsForRun
	}
	lean := options
	lean.Driver, lean.MetricsURLs = DriverLean, nil
	_, unsuited := parseNodes(lean)
	canTryLean := options.Driver == DriverAMQP091 && unsuited == nil
	return compare(base, canTryLean, func(v variant, withLean bool) (*Result, error) {
		if withLean {
			starting(v.name + ", with the lean driver")
			return Run(ctx, lean, v.workload)
		}
		starting(v.name)
		return Run(ctx, options, v.workload)
	})
}

func compare(base Workload, canTryLean bool, run func(v variant, withLean bool) (*Result, error)) (comparison Comparison, err error) {
	for _, v := range []variant{
		{"transient, no confirms", base.FireAndForget()},
		{"durable, confirm each", base.InBatches(1)},
		{"durable, batches of 100", base.InBatches(100)},
		{fmt.Sprintf("durable, pipelined (%d)", base.ConfirmWindow), base},
	} {
		mode := Mode{Name: v.name}
		mode.Result, err = run(v, false)
		if err == nil && canTryLean && mode.ClientCores >= idleClient {
			mode.Lean, err = run(v, true)
		}
		if err != nil {
			return nil, err
		}
		mode.ClientLimit = mode.clientLimit()
		comparison = append(comparison, mode)
	}
	return comparison, nil
}

// clientLimit takes a second client's rate as proof, and processor time as a hint.
func (m Mode) clientLimit() string {
	switch {
	case m.Lean != nil && m.Lean.Rate > clearlyFaster*m.Rate:
		return fmt.Sprintf("the client was the limit, for the lean driver reached %s msg/s", FormatRate(m.Lean.Rate))
	case m.Lean == nil && m.clientBusy():
		return "the client may have been the limit, for it used " + formatCores(m.ClientCores)
	}
	return ""
}

type variant struct {
	name     string
	workload Workload
}

// Err joins the modes' [Result.Err].
func (c Comparison) Err() error {
	var errs []error
	for _, mode := range c {
		if err := mode.Err(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", mode.Name, err))
		}
		if mode.Lean != nil && mode.Lean.Err() != nil {
			errs = append(errs, fmt.Errorf("%s, with the lean driver: %w", mode.Name, mode.Lean.Err()))
		}
	}
	return errors.Join(errs...)
}

// WriteText writes the comparison as one table, and below it where the client was
// the limit and what the broker used.
func (c Comparison) WriteText(w io.Writer) error {
	rows := table{{"Mode", "msg/s", "Bodies", "Confirm p50", "Confirm p99", "End to end p50", "End to end p99", "Lost", "Client CPU"}}
	var limits string
	for _, m := range c {
		lost := "-"
		if m.Workload.maxUnconfirmed() > 0 {
			lost = formatCount(m.Faults.Lost)
		}
		rows = append(rows, []string{
			m.Name, FormatRate(m.Rate), m.byteRate(), FormatLatency(m.Confirm.P50), FormatLatency(m.Confirm.P99),
			FormatLatency(m.EndToEnd.P50), FormatLatency(m.EndToEnd.P99), lost, formatCores(m.ClientCores),
		})
		if m.ClientLimit != "" {
			limits += fmt.Sprintf("In %q %s.\n", m.Name, m.ClientLimit)
		}
	}
	if limits != "" {
		limits = "\n" + limits
	}
	base := c[0].Workload
	_, err := fmt.Fprintf(w, "%s\n%s, %s, %d B %s bodies, %v for each mode\n\n%v%s%s", c[0].target(),
		plural(base.Publishers, "publisher"), plural(base.Queues, "queue"), base.Size, base.Body, base.Duration, rows, limits, usageText("Mode", c...))
	return err
}
