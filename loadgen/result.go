package loadgen

import (
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"
)

// Faults counts what the broker got wrong, once for each queue that it affected.
type Faults struct {
	// Lost messages were confirmed and never delivered intact.
	Lost uint64 `json:"lost"`
	// Damaged deliveries had a body that no publisher sent.
	Damaged uint64 `json:"damaged"`
	// Misrouted deliveries came from a queue that they were not sent to.
	Misrouted uint64 `json:"misrouted"`
	// Reordered deliveries came after a later message of the same publisher,
	// without being marked as redelivered.
	Reordered uint64 `json:"reordered"`
	// Duplicated deliveries are allowed, since delivery is at least once.
	Duplicated uint64 `json:"duplicated"`
}

func (f *Faults) add(other Faults) {
	f.Lost += other.Lost
	f.Damaged += other.Damaged
	f.Misrouted += other.Misrouted
	f.Reordered += other.Reordered
	f.Duplicated += other.Duplicated
}

func (f Faults) String() string {
	return fmt.Sprintf("%d lost, %d damaged, %d misrouted, %d reordered, %d duplicated",
		f.Lost, f.Damaged, f.Misrouted, f.Reordered, f.Duplicated)
}

// Result is the measurement of one run.
type Result struct {
	Broker   string   `json:"broker"`
	Address  string   `json:"address"`
	Driver   Driver   `json:"driver"`
	Workload Workload `json:"workload"`
	// Rate is messages completed per second in the timed window.
	Rate     float64 `json:"messages_per_second"`
	Confirm  Latency `json:"confirm_latency"`
	EndToEnd Latency `json:"end_to_end_latency"`
	// ClientCores is the processor time that this process used per second of
	// the timed window.
	ClientCores float64 `json:"client_cores"`
	// Counts, Nacked and Faults cover the warmup and the drain too.
	Counts Counts `json:"counts"`
	Nacked uint64 `json:"nacked"`
	Faults Faults `json:"faults"`
	// Behind is how many messages the consumers had yet to get when the timed
	// window closed.
	Behind uint64 `json:"behind"`
	// Each of these is nil unless the options or the workload ask for it.
	Failover *Failover `json:"failover,omitempty"`
	Backlog  *Backlog  `json:"backlog,omitempty"`
	Usage    *Usage    `json:"usage,omitempty"`
}

// Err is non-nil if the broker lost, damaged, misrouted or reordered a message.
func (r *Result) Err() error {
	if f := r.Faults; f.Lost+f.Damaged+f.Misrouted+f.Reordered > 0 {
		return fmt.Errorf("the broker failed the check: %v", f)
	}
	return nil
}

// P99 returns the worse of the confirm and the end-to-end 99th percentile.
func (r *Result) P99() time.Duration { return max(r.Confirm.P99, r.EndToEnd.P99) }

// clientBusy reports whether the client used nearly a whole core for each
// publisher, or for each consumer, or nearly all the cores that it has.
func (r *Result) clientBusy() bool {
	w := r.Workload
	return r.ClientCores >= 0.9*float64(min(w.Publishers, w.Queues*w.Consumers, runtime.GOMAXPROCS(0)))
}

func (r *Result) target() string {
	return fmt.Sprintf("%s at %s, %s driver", r.Broker, r.Address, r.Driver)
}

func (r *Result) byteRate() string {
	return humanize.IBytes(uint64(r.Rate*float64(r.Workload.Size))) + "/s"
}

// WriteText writes the result for a terminal.
func (r *Result) WriteText(w io.Writer) error {
	check := r.Faults.String()
	if r.Workload.maxUnconfirmed() == 0 {
		check += " (loss is not checked without confirms)"
	}
	window := r.Workload.Duration
	if r.Backlog != nil {
		window = r.Backlog.DrainTime.Round(time.Millisecond)
	}
	summary := table{
		{"Broker", r.target()},
		{"Workload", r.Workload.String()},
		{"Throughput", fmt.Sprintf("%s msg/s, %s, over %v", FormatRate(r.Rate), r.byteRate(), window)},
		{"Messages", fmt.Sprintf("%s sent, %s confirmed, %s nacked, %s delivered",
			formatCount(r.Counts.Sent), formatCount(r.Counts.Confirmed), formatCount(r.Nacked), formatCount(r.Counts.Delivered))},
		{"Check", check},
		{"Client CPU", formatCores(r.ClientCores)},
	}
	if r.Backlog != nil {
		summary = append(summary, []string{"Backlog", r.Backlog.String()})
	}
	if r.Backlog == nil && r.Workload.ConsumerDelay > 0 || r.Backlog != nil && !r.Backlog.CaughtUp {
		summary = append(summary, []string{"Consumers", plural(int(r.Behind), "message") + " behind when the timed window closed"})
	}
	if r.Failover != nil {
		summary = append(summary, r.Failover.rows(r.Faults.Duplicated)...)
	}
	row := func(name string, l Latency) []string {
		return []string{name, FormatLatency(l.P50), FormatLatency(l.P99), FormatLatency(l.P999), FormatLatency(l.Max)}
	}
	latency := table{{"Latency", "p50", "p99", "p99.9", "max"}, row("confirm", r.Confirm), row("end to end", r.EndToEnd)}
	_, err := fmt.Fprintf(w, "%v\n%v%s", summary, latency, usageText("", Mode{Result: r}))
	return err
}
