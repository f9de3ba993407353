//go:build linux

package main

import (
	"net/url"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

const (
	backlogQueue = "backlog"
	// mostPurge is the same at every depth.
	mostPurge = 100 * time.Millisecond
)

func backlogOf(count, size int) rawclient.Load {
	return rawclient.Load{Keys: []string{backlogQueue}, Count: count, Size: size}
}

// fillBacklog returns the rate.
func (t *trial) fillBacklog(l rawclient.Load) (float64, error) {
	filled, err := t.fill(l)
	if err != nil {
		return 0, err
	}
	t.note("Fill with "+formatCount(l.Count)+" messages of 16 B", formatRate(filled))
	t.bytesAtMost("Memory when full", t.memory.Load(), mostMemory)
	t.bytesAtMost("Peak memory while filling", t.takePeak(), mostMemory)
	size, err := t.disk()
	t.note("Directory", formatBytes(size))
	return filled, err
}

func (t *trial) drainBacklog(c *rawclient.Conn, first, count int, filled float64) error {
	drained, err := rate(count, func() error { return c.ConsumeInOrder(first, count) })
	if err != nil {
		return err
	}
	t.add("Cold drain of "+formatCount(count), formatRate(drained), "≥ the fill", drained >= filled)
	t.bytesAtMost("Peak memory since the fill", t.takePeak(), mostMemory)
	return nil
}

// backlog drains half of the messages and purges the other half.
func (t *trial) backlog(count int) error {
	count = t.scaled(count)
	filled, err := t.fillBacklog(backlogOf(count, smallBody))
	if err != nil {
		return err
	}
	c, err := t.crash(backlogQueue)
	if err != nil {
		return err
	}
	if err := t.drainBacklog(c, 1, count/2, filled); err != nil {
		return err
	}
	if err := t.probeDuringSearch(); err != nil {
		return err
	}
	c, err = t.dial()
	if err != nil {
		return err
	}
	const polls = 10 // before the purge, and more after it
	polled := 0
	return t.probeDuring("during API polls and the purge", func() error {
		polled++
		if polled == polls {
			if err := t.purge(c); err != nil {
				return err
			}
		}
		return t.pollAPI()
	})
}

func (t *trial) purge(c *rawclient.Conn) error {
	began := time.Now()
	reply, err := c.Call(&amqp.QueuePurge{Queue: backlogQueue})
	if purged, ok := reply.(*amqp.QueuePurgeOk); ok {
		t.timeAtMost("Purge of "+formatCount(int(purged.MessageCount)), time.Since(began), mostPurge)
	}
	return err
}

// probeDuringSearch has the backlog searched for a text that no message has, over and over.
func (t *trial) probeDuringSearch() error {
	var cursor string
	return t.probeDuring("during a search of the backlog", func() error {
		header, _, err := t.get("/api/queues/%2F/" + backlogQueue + "/messages?search=no-such-order&max_ms=500&cursor=" + url.QueryEscape(cursor))
		cursor = header.Get(mgmtapi.CursorHeader)
		return err
	})
}

func (t *trial) pollAPI() error {
	if _, _, err := t.get("/api/queues"); err != nil {
		return err
	}
	return t.sleep(20 * time.Millisecond)
}

func (t *trial) transientBacklog() error {
	l := backlogOf(t.scaled(20_000_000), smallBody)
	l.Transient = true
	filled, err := t.fillBacklog(l)
	if err != nil {
		return err
	}
	if err := t.dropPageCache(); err != nil {
		return err
	}
	c, err := t.subscribe(backlogQueue, prefetch, true)
	if err != nil {
		return err
	}
	return t.drainBacklog(c, 0, l.Count, filled)
}
