package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/stowmq/stowmq/internal/chart"
	"github.com/stowmq/stowmq/loadgen"
)

// longParts is how many stretches the long row is reported in.
const longParts = 10

// report turns measurements into files.
type report struct {
	rows         []row
	measurements []measurement
	machine      string
	nodes        int
	hasBaseline  bool
	incomplete   bool
}

// runs is the measurements of one row on one broker.
type runs []measurement

func (r report) runs(row string, contestant int) runs {
	return slices.DeleteFunc(slices.Clone(r.measurements), func(m measurement) bool {
		return m.Row != row || m.Contestant != contestant
	})
}

// sorted returns one figure of each run, in ascending order.
func (rs runs) sorted(figure func(measurement) float64) []float64 {
	var values []float64
	for _, m := range rs {
		values = append(values, figure(m))
	}
	slices.Sort(values)
	return values
}

// median returns 0 if there are no runs.
func (rs runs) median(figure func(measurement) float64) float64 {
	if len(rs) == 0 {
		return 0
	}
	values := rs.sorted(figure)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func rateOf(m measurement) float64 { return m.Rate }

func (rs runs) rate() float64 { return rs.median(rateOf) }

func (rs runs) latency(figure func(measurement) time.Duration) string {
	return loadgen.FormatLatency(time.Duration(rs.median(func(m measurement) float64 { return float64(figure(m)) })))
}

// names returns each contestant's name. Our own version field is the protocol
// level, so it is left out.
func (r report) names() []string {
	names := []string{ownName}
	for _, m := range r.measurements {
		if m.Contestant == len(names) { // the first round takes them in order
			names = append(names, m.Broker)
		}
	}
	return names
}

// write saves the table, the chart and every measurement, and prints the table.
func (r report) write(dir string, stdout io.Writer) error {
	markdown := r.markdown()
	_, printErr := io.WriteString(stdout, markdown)
	raw, rawErr := json.MarshalIndent(r.measurements, "", "  ")
	svg, chartErr := r.chart().SVG()
	return errors.Join(printErr, rawErr, chartErr,
		os.WriteFile(filepath.Join(dir, "results.md"), []byte(markdown), 0o644),
		os.WriteFile(filepath.Join(dir, "results.json"), raw, 0o644),
		os.WriteFile(filepath.Join(dir, "results.svg"), svg, 0o644))
}

func (r report) markdown() string {
	var md strings.Builder
	first := r.measurements[0]
	fmt.Fprintf(&md, "# Benchmark results\n\n%s. Runs per figure: %d, of %v each; figures are medians.\n",
		r.machine, len(r.runs(first.Row, first.Contestant)), first.Workload.Duration)
	if r.nodes > 1 {
		fmt.Fprintf(&md, "StowMQ ran as %d nodes on this machine, with all clients on the first; its costs are their sums.\n", r.nodes)
	} else if r.hasBaseline {
		fmt.Fprintf(&md, "Quorum rows run on %d nodes on this machine, with all clients on the first; their costs are sums.\n", quorumNodes)
	}
	md.WriteString(r.slowDiskNote())
	if r.incomplete {
		md.WriteString("\n**The benchmark ended early, so some figures rest on fewer runs.**\n")
	}
	if r.hasBaseline {
		writeTable(&md, "Against the baseline", r.againstBaseline())
	}
	writeTable(&md, "Throughput, lean driver", r.throughput(groupMain))
	writeTable(&md, "Throughput, amqp091-go", r.throughput(groupLibrary))
	writeTable(&md, "Throughput, quorum queues", r.throughput(groupQuorum))
	writeTable(&md, "Streams", r.streams())
	writeTable(&md, "Variants of orders", r.throughput(groupVariants))
	writeTable(&md, "Throughput on a slow disk", r.throughput(groupSlow))
	writeTable(&md, "Throughput on a slow disk, quorum queues", r.throughput(groupSlowQuorum))
	writeTable(&md, "Latency at a fixed rate", r.latency())
	writeTable(&md, "Cost and spread", r.cost())
	writeTable(&md, "The long run", r.long())
	workloads := [][]string{{"Workload", "Driver", "Settings"}}
	for _, row := range r.rows {
		workloads = append(workloads, []string{row.name, string(row.driver), row.workload.String()})
	}
	writeTable(&md, "Workloads", workloads)
	return md.String()
}

// slowDiskNote says who ran the rows with a delay, if there are any.
func (r report) slowDiskNote() string {
	ran := func(contestant int) bool {
		return slices.ContainsFunc(r.rows, func(row row) bool { return row.syncDelay > 0 && len(r.runs(row.name, contestant)) > 0 })
	}
	if !ran(0) {
		return ""
	}
	note := "In a row that ends in a time, every sync takes that much longer than this disk needs. Reads and writes are not delayed, " +
		"and peers do not run such rows.\n"
	if r.nodes == 1 && !r.hasBaseline {
		note += fmt.Sprintf("Those on quorum queues run on %d nodes on this machine.\n", quorumNodes)
	}
	if r.hasBaseline && !ran(baselineContestant) {
		note += "**The baseline cannot delay its syncs, so it is compared on this disk's own speed only.**\n"
	}
	return note
}

var markdownEscaper = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", "&lt;", "[", `\[`, "*", `\*`, "`", "\\`")

// writeTable writes nothing for a table that has only its header.
func writeTable(md *strings.Builder, title string, table [][]string) {
	if len(table) < 2 {
		return
	}
	fmt.Fprintf(md, "\n## %s\n\n", title)
	for i, cells := range table {
		for _, cell := range cells {
			md.WriteString("| " + markdownEscaper.Replace(cell) + " ")
		}
		md.WriteString("|\n")
		if i == 0 {
			md.WriteString(strings.Repeat("| --- ", len(cells)) + "|\n")
		}
	}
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

func (rs runs) formatRate() string {
	if len(rs) == 0 {
		return "-"
	}
	return loadgen.FormatRate(rs.rate())
}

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

// chart shows the main rows, or all of them if none of those ran. Rates span
// three orders of magnitude, so each row has its own scale.
func (r report) chart() chart.Bars {
	bars := chart.Bars{Title: "Messages per second, each workload to its own scale", Series: r.names()}
	hasMain := slices.ContainsFunc(r.rows, func(row row) bool { return row.group == groupMain })
	for _, row := range r.rows {
		if hasMain && row.group != groupMain {
			continue
		}
		group, fastest := chart.Group{Name: row.name}, 0.0
		for contestant := range bars.Series {
			rs := r.runs(row.name, contestant)
			group.Bars, fastest = append(group.Bars, chart.Bar{Length: rs.rate(), Label: rs.formatRate()}), max(fastest, rs.rate())
		}
		if len(group.Bars) == 2 && group.Bars[1].Length > 0 {
			group.Bars[0].Label += fmt.Sprintf(" (%.1f×)", group.Bars[0].Length/group.Bars[1].Length)
		}
		for i := range group.Bars {
			group.Bars[i].Length = ratio(group.Bars[i].Length, fastest)
		}
		bars.Groups = append(bars.Groups, group)
	}
	return bars
}

// describeMachine leaves out what the system does not tell.
func describeMachine() string {
	parts := []string{fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())}
	if cpus, err := cpu.Info(); err == nil && len(cpus) > 0 {
		parts = append(parts, cpus[0].ModelName)
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		parts = append(parts, humanize.IBytes(memory.Total)+" of memory")
	}
	return strings.Join(append(parts, runtime.Version()), ", ")
}
