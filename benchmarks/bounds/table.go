//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/stowmq/stowmq/loadgen"
)

const kiB, miB = 1 << 10, 1 << 20

// table gathers measurements.
type table struct {
	scenario string // of the rows that are added next
	rows     strings.Builder
	missed   int
}

func (t *table) row(what, measured, target, verdict string) {
	fmt.Fprintf(&t.rows, "| %s | %s | %s | %s | %s |\n", t.scenario, what, measured, target, verdict)
}

// note adds a figure that has no target.
func (t *table) note(what, measured string) { t.row(what, measured, "", "") }

func (t *table) noteTime(what string, measured time.Duration) {
	t.note(what, loadgen.FormatLatency(measured))
}

func (t *table) add(what, measured, target string, met bool) {
	verdict := "met"
	if !met {
		verdict = "**missed**"
		t.missed++
	}
	t.row(what, measured, target, verdict)
}

func (t *table) bytesAtMost(what string, measured, most int64) {
	t.add(what, formatBytes(measured), "≤ "+formatBytes(most), measured <= most)
}

func (t *table) timeAtMost(what string, measured, most time.Duration) {
	t.add(what, loadgen.FormatLatency(measured), "≤ "+loadgen.FormatLatency(most), measured <= most)
}

func (t *table) write(w io.Writer) error {
	_, err := fmt.Fprintf(w, "| Scenario | Measurement | Result | Target | Verdict |\n| --- | --- | --- | --- | --- |\n%s", &t.rows)
	return err
}

func formatBytes(n int64) string { return humanize.CommafWithDigits(float64(n)/miB, 1) + " MiB" }

func formatCount(n int) string { return humanize.Comma(int64(n)) }

func formatRate(perSecond float64) string { return loadgen.FormatRate(perSecond) + " msg/s" }
