package loadgen

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	stowmqCPU     = "process_cpu_seconds_total"
	stowmqClock   = "stowmq_uptime_seconds"
	stowmqDisk    = "stowmq_store_disk_bytes"
	stowmqWritten = "stowmq_store_written_bytes_total"
	// RabbitMQ 4.2 gives these two in milliseconds, whatever their names say, so
	// only their ratio is used. The first leaves out the time spent in the kernel.
	erlangCPU   = "erlang_vm_statistics_runtime_seconds_total"
	erlangClock = "erlang_vm_statistics_wallclock_time_seconds_total"
	// Both brokers have these.
	residentMemory = "rabbitmq_process_resident_memory_bytes"
	diskFree       = "rabbitmq_disk_space_available_bytes"

	maxMetricsPage = 1 << 30
	maxMetricsLine = 1 << 20
)

var wantedMetrics = []string{stowmqCPU, stowmqClock, stowmqDisk, stowmqWritten, erlangCPU, erlangClock, residentMemory, diskFree}

// reading is those of wantedMetrics that one page had.
type reading map[string]float64

func parseMetricsURL(raw string) (*url.URL, error) {
	page, err := url.Parse(raw) // its error would repeat the password
	if err != nil || page.Scheme != "http" && page.Scheme != "https" || page.Hostname() == "" {
		return nil, errors.New("a metrics URL must look like http://host:15692/metrics")
	}
	if page.Path == "" || page.Path == "/" {
		page.Path = "/metrics"
	}
	return page, nil
}

func scrape(ctx context.Context, page *url.URL) (reading, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, errors.New("the URL is malformed")
	}
	request.Header.Set("Accept", "text/plain")
	request.Close = true // a run leaves nothing open
	// A redirect would take the figures, unnoticed, from somewhere else.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer was %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return parseReading(io.LimitReader(response.Body, maxMetricsPage))
}

// parseReading gives the parser only the wanted lines. It would keep all of a
// page in memory, and one with series for each queue can be very large.
func parseReading(page io.Reader) (reading, error) {
	wanted := make(map[string]string)
	lines := bufio.NewScanner(page)
	lines.Buffer(nil, maxMetricsLine)
	for lines.Scan() {
		name := lines.Bytes()[:max(0, bytes.IndexAny(lines.Bytes(), " \t{"))]
		if slices.ContainsFunc(wantedMetrics, func(metric string) bool { return metric == string(name) }) {
			wanted[string(name)] = lines.Text() + "\n"
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(strings.Join(slices.Collect(maps.Values(wanted)), "")))
	if err != nil {
		return nil, err
	}
	values := make(reading)
	for name, family := range families {
		for _, series := range family.GetMetric() {
			if value := series.GetUntyped().GetValue(); value >= 0 && value < math.MaxInt64 { // and so not NaN
				values[name] = value
			}
		}
	}
	if len(values) == 0 {
		return nil, errors.New("the page has none of StowMQ's or RabbitMQ's metrics of CPU, memory and disk")
	}
	return values, nil
}
