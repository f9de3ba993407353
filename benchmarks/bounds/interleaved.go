//go:build linux

package main

import "github.com/stowmq/stowmq/internal/test/faults/rawclient"

const (
	// interleavedDepth is the same at every scale, since a shorter drain would time little but the subscription.
	interleavedDepth = 1000
	// leastInterleavedGain is the target, as a multiple of the baseline's rate.
	leastInterleavedGain = 5
	// A drain takes some 13 ms, so a hiccup of the disk can span several. The median needs many.
	coldDrains = 21
)

func (t *trial) interleaved() error {
	drained, err := t.drainInterleaved()
	if err != nil {
		return err
	}
	t.note("Peak memory", formatBytes(t.takePeak()))
	what := "Cold drain of one of " + formatCount(t.interleavedQueues()) + " queues, filled in turns with 1,000 messages of 1 KiB each"
	return t.timesBaseline(what, drained, leastInterleavedGain, (*trial).drainInterleaved)
}

// interleavedQueues is never so few that one has two messages in a block.
func (t *trial) interleavedQueues() int { return max(t.scaled(1000), 50) }

// drainInterleaved returns the median rate of some queues, each read after a cold start of its own.
func (t *trial) drainInterleaved() (float64, error) {
	queues := t.interleavedQueues()
	l := rawclient.Load{Count: queues * interleavedDepth, Size: kiB}
	for i := range queues {
		l.Keys = append(l.Keys, queueName(i))
	}
	if err := t.share(workers, queues, func(c *rawclient.Conn, i int) error { return c.Do(durable(l.Keys[i])) }); err != nil {
		return 0, err
	}
	if _, err := t.fill(l); err != nil {
		return 0, err
	}
	rates := make([]float64, coldDrains)
	for i := range rates {
		if _, err := t.restartCold(); err != nil {
			return 0, err
		}
		c, err := t.dial()
		if err != nil {
			return 0, err
		}
		rates[i], err = rate(interleavedDepth, func() error {
			if err := c.Subscribe(l.Keys[i*queues/coldDrains], prefetch, true); err != nil {
				return err
			}
			return c.Consume(interleavedDepth, nil)
		})
		if err != nil {
			return 0, err
		}
	}
	return median(rates), nil
}
