package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stowmq/stowmq/loadgen"
)

// measurement is one run of one row on one broker.
type measurement struct {
	Row string `json:"row"`
	// Contestant is 0 for StowMQ, then the baseline if there is one, and then each peer in order.
	Contestant int `json:"contestant"`
	*loadgen.Result
	Samples []sample `json:"samples"`
}

// sample is a moment of the timed window.
type sample struct {
	loadgen.Sample
	usage
}

func measure(ctx context.Context, r row, b *broker) (m measurement, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	m.Row = r.name
	if r.stragglers {
		stop, startErr := startStragglers(b.url)
		if startErr != nil {
			return m, fmt.Errorf("stragglers: %w", startErr)
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	m.Result, err = loadgen.Run(ctx, loadgen.Options{
		URL: b.url, Driver: r.driver, Timeout: brokerTimeout,
		Progress: func(now loadgen.Sample) {
			used, err := b.usage()
			if err != nil {
				fail(err)
			}
			m.Samples = append(m.Samples, sample{now, used})
		},
	}, r.workload)
	if err != nil {
		return m, err
	}
	return m, m.Err()
}

// cpuPerMessage returns the broker's microseconds of CPU for each completed
// message, or 0 if that is unknown.
func (m measurement) cpuPerMessage() float64 {
	first, last := m.Samples[0], m.Samples[len(m.Samples)-1]
	if last.Completed == first.Completed {
		return 0
	}
	return float64((last.CPU - first.CPU).Microseconds()) / float64(last.Completed-first.Completed)
}

// peak returns the highest memory and disk use among samples.
func peak(samples []sample) (u usage) {
	for _, s := range samples {
		u.Memory, u.Disk = max(u.Memory, s.Memory), max(u.Disk, s.Disk)
	}
	return u
}

// runs is the measurements of one row on one broker.
type runs []measurement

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

func (rs runs) formatRate() string {
	if len(rs) == 0 {
		return "-"
	}
	return loadgen.FormatRate(rs.rate())
}
