package loadgen

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// readEvery is seldom enough that scrapes add little to what they measure.
const readEvery = 2 * time.Second

// Usage is what the broker used in the timed window, by its own metrics.
type Usage struct {
	// Nodes are in the order of [Options.MetricsURLs].
	Nodes []NodeUsage `json:"nodes"`
}

// NodeUsage is what one node used. A figure that its metrics do not give is nil.
type NodeUsage struct {
	Address string `json:"address"`
	// Cores is processor time per second. RabbitMQ tells only the UserTimeOnly.
	Cores        *float64 `json:"cores"`
	UserTimeOnly bool     `json:"user_time_only"`
	// Memory and Disk, the size of the data, are the highest readings in bytes.
	// DiskFree is the lowest.
	Memory   *uint64 `json:"memory_bytes"`
	Disk     *uint64 `json:"disk_bytes"`
	DiskFree *uint64 `json:"disk_free_bytes"`
	// Written is bytes written to disk per second.
	Written *uint64 `json:"written_bytes_per_second"`
	// Missed is how many scrapes failed, as they do while a node is down.
	Missed int `json:"missed_scrapes"`
}

// meter follows one node's metrics.
type meter struct {
	page    *url.URL
	timeout time.Duration

	usage                   NodeUsage
	previous                reading
	cpu, erlangCPU, written growth
}

// growth is how much a counter grew, and in how much of the node's own time.
type growth struct{ amount, time float64 }

// add leaves out an interval in which the node was restarted.
func (g *growth) add(before, now reading, counter, clock string) {
	_, had := before[counter]
	_, has := now[counter]
	amount, elapsed := now[counter]-before[counter], now[clock]-before[clock]
	if had && has && amount >= 0 && elapsed > 0 {
		g.amount, g.time = g.amount+amount, g.time+elapsed
	}
}

func (m *meter) scrape(ctx context.Context) (reading, error) {
	ctx, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	return scrape(ctx, m.page)
}

func (m *meter) read(ctx context.Context) {
	now, err := m.scrape(ctx)
	if err != nil {
		m.usage.Missed++
		return
	}
	m.add(now)
}

func (m *meter) add(now reading) {
	higher := func(a, b uint64) bool { return a > b }
	keep := func(kept **uint64, metric string, replaces func(a, b uint64) bool) {
		value, ok := now[metric]
		if ok && (*kept == nil || replaces(uint64(value), **kept)) {
			*kept = new(uint64(value))
		}
	}
	keep(&m.usage.Memory, residentMemory, higher)
	keep(&m.usage.Disk, stowmqDisk, higher)
	keep(&m.usage.DiskFree, diskFree, cmp.Less)
	m.cpu.add(m.previous, now, stowmqCPU, stowmqClock)
	m.written.add(m.previous, now, stowmqWritten, stowmqClock)
	m.erlangCPU.add(m.previous, now, erlangCPU, erlangClock)
	m.previous = now
}

func (m *meter) result() NodeUsage {
	usage := m.usage
	usage.Address = m.page.Host
	if m.cpu.time > 0 {
		usage.Cores = new(m.cpu.amount / m.cpu.time)
	} else if m.erlangCPU.time > 0 {
		usage.Cores, usage.UserTimeOnly = new(m.erlangCPU.amount/m.erlangCPU.time), true
	}
	if m.written.time > 0 {
		usage.Written = new(uint64(m.written.amount / m.written.time))
	}
	return usage
}

// meters are those of a run. Each has a goroutine, so that a node which hangs
// holds up neither the run nor the others.
type meters struct {
	all     []*meter
	readers sync.WaitGroup
}

func newMeters(options Options) (*meters, error) {
	var ms meters
	for _, raw := range options.MetricsURLs {
		page, err := parseMetricsURL(raw)
		if err != nil {
			return nil, err
		}
		ms.all = append(ms.all, &meter{page: page, timeout: patience(options.Timeout)})
	}
	return &ms, nil
}

// check finds a wrong URL before the run and not after it.
func (ms *meters) check(ctx context.Context) error {
	for _, m := range ms.all {
		if _, err := m.scrape(ctx); err != nil {
			return fmt.Errorf("cannot read metrics at %s%s: %w", m.page.Host, m.page.Path, err)
		}
	}
	return nil
}

// start takes readings now, from time to time, and once more when stop is called.
func (ms *meters) start(ctx context.Context) (stop func()) {
	open, stop := context.WithCancel(ctx)
	for _, m := range ms.all {
		ms.readers.Go(func() {
			m.read(ctx)
			for last := false; !last; m.read(ctx) {
				last = sleep(open, readEvery) != nil
			}
		})
	}
	return stop
}

// result waits for the last readings.
func (ms *meters) result() *Usage {
	if len(ms.all) == 0 {
		return nil
	}
	ms.readers.Wait()
	var usage Usage
	for _, m := range ms.all {
		usage.Nodes = append(usage.Nodes, m.result())
	}
	return &usage
}

var usageHeader = []string{"Node", "CPU", "Peak memory", "Peak data", "Disk writes", "Least disk free"}

func (u NodeUsage) cells() []string {
	size := func(bytes *uint64, suffix string) string {
		if bytes == nil {
			return "-"
		}
		return humanize.IBytes(*bytes) + suffix
	}
	name, cpu := u.Address, "-"
	if u.Missed > 0 {
		name += " (missed " + plural(u.Missed, "scrape") + ")"
	}
	if u.Cores != nil {
		cpu = formatCores(*u.Cores)
	}
	if u.UserTimeOnly {
		cpu += " in user mode"
	}
	return []string{name, cpu, size(u.Memory, ""), size(u.Disk, ""), size(u.Written, "/s"), size(u.DiskFree, "")}
}

// usageText is a table of what each node used, after an empty line, or nothing
// if that is unknown. With a heading, its first column names each run.
func usageText(heading string, runs ...Mode) string {
	rows := table{append([]string{heading}, usageHeader...)}
	for _, run := range runs {
		if run.Usage == nil {
			return ""
		}
		for _, node := range run.Usage.Nodes {
			rows = append(rows, append([]string{run.Name}, node.cells()...))
		}
	}
	if heading == "" {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	return "\n" + rows.String()
}
