package loadgen

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// Mode is the result of one way to publish.
type Mode struct {
	Name string `json:"mode"`
	*Result
}

// Comparison shows what durability costs, and how much batching wins back.
type Comparison []Mode

// Compare runs base as transient, then as durable with confirms one by one, in
// batches of 100, and pipelined through base's confirm window. It calls
// starting before each.
func Compare(ctx context.Context, options Options, base Workload, starting func(mode string)) (Comparison, error) {
	if err := base.Validate(); err != nil {
		return nil, err
	}
	var comparison Comparison
	for _, mode := range []variant{
		{"transient, no confirms", base.FireAndForget()},
		{"durable, confirm each", base.InBatches(1)},
		{"durable, batches of 100", base.InBatches(100)},
		{fmt.Sprintf("durable, pipelined (%d)", base.ConfirmWindow), base},
	} {
		starting(mode.name)
		result, err := Run(ctx, options, mode.workload)
		if err != nil {
			return nil, err
		}
		comparison = append(comparison, Mode{mode.name, result})
	}
	return comparison, nil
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
	}
	return errors.Join(errs...)
}

// WriteText writes the comparison as one table.
func (c Comparison) WriteText(w io.Writer) error {
	rows := table{{"Mode", "msg/s", "Bodies", "Confirm p50", "Confirm p99", "End to end p50", "End to end p99", "Lost"}}
	for _, m := range c {
		lost := "-"
		if m.Workload.maxUnconfirmed() > 0 {
			lost = formatCount(m.Faults.Lost)
		}
		rows = append(rows, []string{
			m.Name, FormatRate(m.Rate), m.byteRate(), FormatLatency(m.Confirm.P50), FormatLatency(m.Confirm.P99),
			FormatLatency(m.EndToEnd.P50), FormatLatency(m.EndToEnd.P99), lost,
		})
	}
	base := c[0].Workload
	_, err := fmt.Fprintf(w, "%s\n%s, %s, %d B %s bodies, %v for each mode\n\n%v", c[0].target(),
		plural(base.Publishers, "publisher"), plural(base.Queues, "queue"), base.Size, base.Body, base.Duration, rows)
	return err
}
