//go:build linux

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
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

// get asks the API, and returns the header and the body of its answer.
func (t *trial) get(path string) (http.Header, []byte, error) {
	response, err := http.Get("http://guest:guest@" + t.httpAddr + path)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("the API answered %s", response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return response.Header, body, err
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
