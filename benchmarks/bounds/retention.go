//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

const (
	retainingQueue     = "orders"
	mostRetainedMemory = 150 * miB
	mostSearch         = time.Second
)

// retained has one fill serve two bounds: the search at half of it, and memory and restart at the whole.
func (t *trial) retained() error {
	half := t.scaled(50_000_000)
	queue := durableWith(retainingQueue, "x-retention-age", amqp.String("7D"))
	publisher, err := t.dial(queue)
	if err != nil {
		return err
	}
	consumer, err := t.subscribe(retainingQueue, prefetch, true)
	if err != nil {
		return err
	}
	for first := 0; first < 2*half; first += half {
		passed, err := rate(half, func() error {
			var group errgroup.Group
			group.Go(func() error { return confirmed(publisher, ordersOf(first, half)) })
			group.Go(func() error { return consumer.ConsumeInOrder(first, half) })
			return group.Wait()
		})
		if err != nil {
			return err
		}
		t.note("Publish and ack "+formatCount(half)+" messages of 16 B with ids", formatRate(passed))
		if first == 0 {
			if err := t.searchCold(half, "as soon as they are acked"); err != nil {
				return err
			}
		}
	}
	t.bytesAtMost("Peak memory retaining "+formatCount(2*half), t.takePeak(), mostRetainedMemory)
	size, err := t.disk()
	if err != nil {
		return err
	}
	t.note("Directory", formatBytes(size))

	// With the consumer gone, one more message waits to be the first delivery.
	if err := consumer.Goodbye(); err != nil {
		return err
	}
	waiting := ordersOf(0, 1)
	waiting.HasIDs = false
	if err := confirmed(publisher, waiting); err != nil {
		return err
	}
	if _, err := t.crash(retainingQueue); err != nil {
		return err
	}
	if err := t.searchCold(2*half, "after SIGKILL"); err != nil {
		return err
	}
	t.bytesAtMost("Peak memory since SIGKILL", t.takePeak(), mostRetainedMemory)
	return nil
}

func ordersOf(first, count int) rawclient.Load {
	return rawclient.Load{Keys: []string{retainingQueue}, First: first, Count: count, Size: smallBody, HasIDs: true, Window: window}
}

// searchCold looks for old, middle and new messages, each time with an empty page cache.
func (t *trial) searchCold(count int, when string) error {
	var slowest time.Duration
	for _, number := range []int{0, count / 2, count - 2*prefetch} {
		if err := t.dropPageCache(); err != nil {
			return err
		}
		began := time.Now()
		if err := t.findAcked(strconv.Itoa(number)); err != nil {
			return err
		}
		slowest = max(slowest, time.Since(began))
	}
	t.timeAtMost("Slowest of 3 cold searches by id among "+formatCount(count)+", "+when, slowest, mostSearch)
	return nil
}

func (t *trial) findAcked(id string) error {
	header, body, err := t.get("/api/messages/%2F?id=" + id)
	if err != nil {
		return err
	}
	var copies []mgmtapi.FoundMessage
	if err := json.Unmarshal(body, &copies); err != nil {
		return err
	}
	if gaps := header.Get(mgmtapi.IncompleteHeader); gaps != "" || len(copies) != 1 || copies[0].State != "acked" {
		return fmt.Errorf("a search for %s found %+v. %s", id, copies, gaps)
	}
	return nil
}
