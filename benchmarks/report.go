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

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/stowmq/stowmq/internal/chart"
)

// report turns measurements into files.
type report struct {
	rows         []row
	measurements []measurement
	machine      string
	nodes        int
	hasBaseline  bool
	incomplete   bool
}

func (r report) runs(row string, contestant int) runs {
	return slices.DeleteFunc(slices.Clone(r.measurements), func(m measurement) bool {
		return m.Row != row || m.Contestant != contestant
	})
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
