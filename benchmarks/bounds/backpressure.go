//go:build linux

package main

import (
	"errors"
	"fmt"

	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/loadgen"
)

func (t *trial) probeAlone() error {
	p99, err := t.probe()
	if err == nil {
		t.note("A light client's p99 on the idle broker", loadgen.FormatLatency(p99))
	}
	return err
}

// fastPublisher waits for no confirm, so only the broker can slow it down.
func (t *trial) fastPublisher() error {
	if err := t.probeAlone(); err != nil {
		return err
	}
	c, err := t.dial(durable(backlogQueue))
	if err != nil {
		return err
	}
	l := backlogOf(256, 16*kiB)
	if err := t.probeDuring("beside a publisher that never waits", func() error { return c.Publish(l) }); err != nil {
		return err
	}
	t.bytesAtMost("Peak memory, with "+formatBytes(c.Sent.Load()*int64(l.Size))+" published", t.takePeak(), mostMemory)
	return nil
}

func (t *trial) neverReads() error {
	return t.stuckConsumer("reads", kiB, t.scaled(1_000_000), func(*rawclient.Conn) {})
}

func (t *trial) neverAcks() error {
	count := t.scaled(5_000_000)
	return t.stuckConsumer("acks", smallBody, count, func(c *rawclient.Conn) {
		_ = c.Consume(count, nil) // it waits for more until it is hung up on
	})
}

// stuckConsumer offers a backlog to a consumer with no prefetch limit.
func (t *trial) stuckConsumer(never string, size, count int, behave func(*rawclient.Conn)) error {
	if _, err := t.fill(backlogOf(count, size)); err != nil {
		return err
	}
	stuck, err := t.subscribe(backlogQueue, 0, false)
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		behave(stuck)
	}()
	defer func() {
		stuck.Close()
		<-ended
	}()
	probeErr := t.probeDuring("beside a consumer that never "+never, t.rest)
	observer, err := t.dial()
	if err := errors.Join(probeErr, err); err != nil {
		return err
	}
	left, err := observer.Depth(backlogQueue)
	if err != nil {
		return err
	}
	t.add("Messages sent to it, with no prefetch limit", formatCount(count-left), fmt.Sprint("< all ", formatCount(count)), left > 0)
	t.bytesAtMost("Peak memory", t.takePeak(), mostMemory)
	return nil
}
