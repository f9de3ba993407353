//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

const (
	deepReaders = 10
	// mostSlowdown is the factor by which the readers may raise another queue's p99.
	mostSlowdown = 2
	probeRounds  = 3
	// streamPrefetch is loadgen's usual one.
	streamPrefetch = 1000
)

// deepStream has readers go through a cold stream, each in a part of its own and as fast as it can.
func (t *trial) deepStream() error {
	depth := t.scaled(4_000_000)
	declare := durableWith(backlogQueue, "x-queue-type", amqp.String("stream"))
	c, err := t.dial(declare)
	if err != nil {
		return err
	}
	if err := confirmed(c, rawclient.Load{Keys: []string{backlogQueue}, Count: depth, Size: kiB, Window: window}); err != nil {
		return err
	}
	if _, err := t.restartCold(); err != nil {
		return err
	}
	// The two take turns, so that a machine whose speed drifts treats them alike.
	usual, beside, rates := make([]time.Duration, probeRounds), make([]time.Duration, probeRounds), make([]float64, probeRounds)
	for i := range probeRounds {
		usual[i], err = t.probe()
		if err != nil {
			return err
		}
		beside[i], rates[i], err = t.probeBesideReaders(depth)
		if err != nil {
			return err
		}
	}
	t.noteTime("Another queue's usual p99", median(usual))
	t.timeAtMost(fmt.Sprintf("Its p99 while %d readers are deep in a stream of %s messages of 1 KiB", deepReaders, formatCount(depth)),
		median(beside), mostSlowdown*median(usual))
	t.note("Read by them together", formatRate(median(rates)))
	t.note("Peak memory", formatBytes(t.takePeak()))
	return nil
}

// probeBesideReaders also returns the rate of all the readers.
func (t *trial) probeBesideReaders(depth int) (p99 time.Duration, rate float64, err error) {
	defer t.hangUp()
	probing, end := context.WithCancel(t.ctx)
	defer end()
	var readers errgroup.Group
	read, began := make([]int, deepReaders), time.Now()
	for i := range deepReaders {
		readers.Go(func() error {
			for first := i * depth / deepReaders; probing.Err() == nil; first = 0 {
				if err := t.readStream(probing, first, depth, &read[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	p99, err = t.probe()
	end()
	if err := readers.Wait(); err != nil {
		return 0, 0, err
	}
	for _, count := range read {
		rate += float64(count) / time.Since(began).Seconds()
	}
	return p99, rate, err
}

// readStream checks the messages from first up to end, or until ctx ends, and adds them to a count.
func (t *trial) readStream(ctx context.Context, first, end int, count *int) error {
	c, err := t.dial()
	if err != nil {
		return err
	}
	defer c.Close()
	err = c.SubscribeToStream(backlogQueue, streamPrefetch, first)
	for next := first; next < end && err == nil && ctx.Err() == nil; next += streamPrefetch {
		step := min(streamPrefetch, end-next)
		err = c.ConsumeInOrder(next, step)
		*count += step
	}
	return err
}
