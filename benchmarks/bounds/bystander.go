//go:build linux

package main

import (
	"time"

	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/loadgen"
)

// mostHeldUp is less than it takes to copy 128 MiB into new memory.
const mostHeldUp = 50 * time.Millisecond

// largeBystanders has light clients work while one 128 MiB body after another is published.
// A confirm cannot pass such a body in the one log, so it has no target.
func (t *trial) largeBystanders() error {
	c, err := t.dial(durable(backlogQueue))
	if err != nil {
		return err
	}
	var published int
	var longest time.Duration
	publish := func() error {
		began := time.Now()
		err := confirmed(c, rawclient.Load{Keys: []string{backlogQueue}, First: published, Count: 1, Size: 128 * miB, Window: 1})
		published, longest = published+1, max(longest, time.Since(began))
		return err
	}
	beside := func(w loadgen.Workload) (result *loadgen.Result, err error) {
		// There are connections on every event loop.
		w.Publishers, w.Queues, w.Rate, w.Warmup, w.Duration = 4, 4, 1000, 0, max(t.lasting(4*time.Second), 2*time.Second)
		err = during(publish, func() (err error) {
			result, err = t.load(w)
			return err
		})
		return result, err
	}

	transient, err := beside(loadgen.DefaultWorkload().FireAndForget())
	if err != nil {
		return err
	}
	t.timeAtMost("Another client's worst transient delivery", transient.EndToEnd.Max, mostHeldUp)
	persistent, err := beside(loadgen.DefaultWorkload())
	if err != nil {
		return err
	}
	t.noteTime("Another client's worst confirm", persistent.Confirm.Max)
	t.noteTime("The longest of "+formatCount(published)+" publishes of 128 MiB, up to its confirm", longest)
	t.note("Peak memory", formatBytes(t.takePeak()))
	return nil
}
