package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/stowmq/stowmq/loadgen"
)

// longParts is how many stretches the long row is reported in.
const longParts = 10

func (r report) throughput(group string) [][]string {
	names := r.names()
	table := [][]string{{"Workload", names[0] + " msg/s"}}
	if group == groupVariants {
		table[0] = append(table[0], "Share of "+ordersRow)
	}
	for _, peer := range names[1:] {
		table[0] = append(table[0], peer+" msg/s", "Ratio")
	}
	for _, row := range r.rows {
		ours := r.runs(row.name, 0)
		if row.group != group || len(ours) == 0 {
			continue
		}
		cells := []string{row.name, ours.formatRate()}
		if group == groupVariants {
			cells = append(cells, known("%.0f%%", 100*ratio(ours.rate(), r.runs(ordersRow, 0).rate())))
		}
		for peer := 1; peer < len(names); peer++ {
			theirs := r.runs(row.name, peer)
			cells = append(cells, theirs.formatRate(), known("%.1f×", ratio(ours.rate(), theirs.rate())))
		}
		table = append(table, cells)
	}
	return table
}

// streams has two lines for each row, since a run times the writing and then the reading.
func (r report) streams() [][]string {
	names := r.names()
	table := [][]string{{"Workload", names[0] + " msg/s"}}
	for _, peer := range names[1:] {
		table[0] = append(table[0], peer+" msg/s", "Ratio")
	}
	line := func(row, what string, figure func(measurement) float64) []string {
		ours := r.runs(row, 0).median(figure)
		cells := []string{row + ", " + what, loadgen.FormatRate(ours)}
		for peer := 1; peer < len(names); peer++ {
			theirs := r.runs(row, peer).median(figure)
			cells = append(cells, loadgen.FormatRate(theirs), known("%.1f×", ratio(ours, theirs)))
		}
		return cells
	}
	for _, row := range r.rows {
		if row.group == groupStream && len(r.runs(row.name, 0)) > 0 {
			table = append(table,
				line(row.name, "written", func(m measurement) float64 { return m.Backlog.FillRate() }),
				line(row.name, "read from its start", rateOf))
		}
	}
	return table
}

// againstBaseline gives each ratio as ours over the baseline's. The ratios of single
// rounds show how much of a difference is noise.
func (r report) againstBaseline() [][]string {
	table := [][]string{{
		"Workload", "msg/s", "Baseline msg/s", "Ratio", "Ratio by round", "CPU per message", "Baseline CPU", "CPU ratio", "p99 ratio",
	}}
	p99 := func(m measurement) float64 { return float64(m.P99()) }
	for _, row := range r.rows {
		ours, theirs := r.runs(row.name, 0), r.runs(row.name, baselineContestant)
		var byRound []string
		for round := range min(len(ours), len(theirs)) {
			byRound = append(byRound, known("%.2f", ratio(ours[round].Rate, theirs[round].Rate)))
		}
		if len(byRound) == 0 {
			continue
		}
		ourCPU, theirCPU := ours.median(measurement.cpuPerMessage), theirs.median(measurement.cpuPerMessage)
		table = append(table, []string{
			row.name, ours.formatRate(), theirs.formatRate(), known("%.2f×", ratio(ours.rate(), theirs.rate())), strings.Join(byRound, ", "),
			known("%.2f µs", ourCPU), known("%.2f µs", theirCPU), known("%.2f×", ratio(ourCPU, theirCPU)),
			known("%.2f×", ratio(ours.median(p99), theirs.median(p99))),
		})
	}
	return table
}

// perBroker makes a table with a line for each included row on each broker.
func (r report) perBroker(include func(row) bool, header []string, cells func(runs) []string) [][]string {
	table := [][]string{append([]string{"Workload", "Broker"}, header...)}
	for _, row := range r.rows {
		for contestant, name := range r.names() {
			if rs := r.runs(row.name, contestant); include(row) && len(rs) > 0 {
				table = append(table, append([]string{row.name, name}, cells(rs)...))
			}
		}
	}
	return table
}

func (r report) latency() [][]string {
	return r.perBroker(func(row row) bool { return row.group == groupLatency },
		[]string{"msg/s", "Confirm p50", "Confirm p99", "End to end p50", "End to end p99", "End to end p99.9"},
		func(rs runs) []string {
			return []string{
				rs.formatRate(),
				rs.latency(func(m measurement) time.Duration { return m.Confirm.P50 }),
				rs.latency(func(m measurement) time.Duration { return m.Confirm.P99 }),
				rs.latency(func(m measurement) time.Duration { return m.EndToEnd.P50 }),
				rs.latency(func(m measurement) time.Duration { return m.EndToEnd.P99 }),
				rs.latency(func(m measurement) time.Duration { return m.EndToEnd.P999 }),
			}
		})
}

func (r report) cost() [][]string {
	return r.perBroker(func(row) bool { return true },
		[]string{"Broker CPU per message", "Broker memory", "Client cores", "Slowest run, msg/s", "Fastest run, msg/s"},
		func(rs runs) []string {
			rates := rs.sorted(rateOf)
			return []string{
				known("%.2f µs", rs.median(measurement.cpuPerMessage)),
				formatBytes(uint64(rs.median(func(m measurement) float64 { return float64(peak(m.Samples).Memory) }))),
				known("%.2f", rs.median(func(m measurement) float64 { return m.ClientCores })),
				loadgen.FormatRate(rates[0]), loadgen.FormatRate(rates[len(rates)-1]),
			}
		})
}

func (r report) long() [][]string {
	table := [][]string{{"Until", "msg/s", "Share of the mean", "Peak memory", "Peak disk"}}
	for _, m := range r.runs(groupLong, 0) {
		intervals := len(m.Samples) - 1
		parts := min(longParts, intervals)
		for part := range parts {
			stretch := m.Samples[part*intervals/parts : (part+1)*intervals/parts+1]
			last, used := stretch[len(stretch)-1], peak(stretch)
			rate := last.RateSince(stretch[0].Sample)
			table = append(table, []string{
				last.Elapsed.Round(time.Second).String(), loadgen.FormatRate(rate),
				known("%.0f%%", 100*ratio(rate, m.Rate)), formatBytes(used.Memory), formatBytes(used.Disk),
			})
		}
	}
	return table
}

// known formats a figure, or gives "-" for the 0 that stands for unknown.
func known(format string, figure float64) string {
	if figure == 0 {
		return "-"
	}
	return fmt.Sprintf(format, figure)
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func formatBytes(n uint64) string {
	if n == 0 {
		return "-"
	}
	return humanize.IBytes(n)
}
