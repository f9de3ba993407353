//go:build linux

package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/loadgen"
)

// largeBodies sets the watermark that a container of the given size would get,
// and passes a backlog of ten times that through a crash.
func largeBodies(name string, size, publishers int, container int64) scenario {
	watermark := container * 6 / 10
	const consumers = 4
	run := func(t *trial) error {
		count := max(t.scaled(int(10*watermark)/size)/consumers, 1) * consumers
		err := t.share(publishers, count, func(c *rawclient.Conn, i int) error {
			if err := c.Do(durable(backlogQueue)); err != nil {
				return err
			}
			return confirmed(c, rawclient.Load{Keys: []string{backlogQueue}, First: i, Count: 1, Size: size, Window: 1})
		})
		if err != nil {
			return err
		}
		t.bytesAtMost(fmt.Sprintf("Peak memory filling with %d bodies of %s, watermark %s", count, formatBytes(int64(size)), formatBytes(watermark)),
			t.takePeak(), container)
		if _, err := t.restartCold(); err != nil {
			return err
		}
		if err := t.drainTogether(consumers, count); err != nil {
			return err
		}
		t.bytesAtMost("Peak memory recovering from SIGKILL and draining to 4 consumers", t.takePeak(), container)
		return nil
	}
	return scenario{name: name, flags: []string{"--memory-watermark", strconv.FormatInt(watermark, 10)}, run: run}
}

// drainTogether has each consumer take an equal share of the backlog and leave.
func (t *trial) drainTogether(consumers, count int) error {
	return t.share(consumers, consumers, func(c *rawclient.Conn, _ int) error {
		if err := c.Subscribe(backlogQueue, 2, true); err != nil {
			return err
		}
		if err := c.Consume(count/consumers, nil); err != nil {
			return err
		}
		return c.Goodbye()
	})
}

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
