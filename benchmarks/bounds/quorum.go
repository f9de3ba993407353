//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

const (
	// mostChange is how long a change of definitions may take while the queues are busy.
	mostChange = 2 * time.Second
	// changePause separates those changes.
	changePause = 500 * time.Millisecond
)

// quorumRun is a cluster with many quorum queues, all bound to amq.fanout.
type quorumRun struct {
	*trial
	queues []string
	// policies counts those that have been set, so that each differs from the last.
	policies int
}

func (t *trial) manyQuorumQueues() error {
	c := &quorumRun{trial: t}
	var definitions document
	for i := range t.scaled(10_000) {
		c.queues = append(c.queues, queueName(i))
		definitions.Queues = append(definitions.Queues, importedQueue{Name: queueName(i), Durable: true, Arguments: map[string]string{"x-queue-type": "quorum"}})
		definitions.Bindings = append(definitions.Bindings, importedBinding{Source: "amq.fanout", Destination: queueName(i), Kind: "queue"})
	}
	toAll := rawclient.Load{Exchange: "amq.fanout", Keys: []string{""}, Count: 1}
	toEach := rawclient.Load{Keys: c.queues, Count: len(c.queues)}
	nothing := func() error { return nil }
	disturbances := []disturbance{
		{what: "An import of " + formatCount(len(c.queues)) + " quorum queues", cause: func() error { return t.upload(definitions) }, load: toAll},
		{what: "Waking all through a fanout", cause: nothing, load: toAll},
		{what: "Waking all with a publish to each", cause: nothing, load: toEach},
		{what: "A restart of all nodes from SIGKILL", prepare: c.restartAll, cause: nothing, load: toEach},
		{what: "The death of a node", cause: c.killLast, load: toEach, deaths: 1},
		{what: "Its return", cause: t.nodes[len(t.nodes)-1].start, load: toEach},
	}
	for _, d := range disturbances {
		if err := c.measure(d); err != nil {
			return fmt.Errorf("%s: %w", d.what, err)
		}
	}
	return c.checkDepths(len(disturbances))
}

// disturbance is something that makes all queues busy at once.
type disturbance struct {
	what string
	// prepare, if not nil, is the part during which the cluster takes no requests.
	prepare, cause func() error
	// load follows at once, and brings each queue one message.
	load rawclient.Load
	// deaths is how many nodes it kills.
	deaths int
}

// measure times a disturbance until its load is confirmed, and counts its effects until the cluster rests again.
func (c *quorumRun) measure(d disturbance) error {
	began, downBefore := time.Now(), c.countDown()
	if d.prepare != nil {
		if err := d.prepare(); err != nil {
			return err
		}
		c.noteTime(d.what+", until all serve", time.Since(began))
		downBefore = nil
	}
	var slowest time.Duration
	var nacks int64
	err := during(func() error {
		took, err := c.setPolicy()
		slowest = max(slowest, took)
		if err != nil {
			return err
		}
		return c.sleep(changePause)
	}, func() (err error) {
		if err := d.cause(); err != nil {
			return err
		}
		nacks, err = c.publish(d.load)
		c.noteTime(d.what+", until each queue has confirmed a message", time.Since(began))
		return err
	})
	if err == nil {
		err = c.awaitRest()
	}
	if err != nil {
		return err
	}
	mistaken := 0
	for b, count := range c.countDown() {
		if b.pause() {
			mistaken += max(count-downBefore[b]-d.deaths, 0)
		}
	}
	c.add("Nacks", fmt.Sprint(nacks), "0", nacks == 0)
	c.add("Live nodes counted as down", fmt.Sprint(mistaken), "0", mistaken == 0)
	c.timeAtMost("The slowest `set_policy` meanwhile", slowest, mostChange)
	return nil
}

func (c *quorumRun) publish(l rawclient.Load) (nacks int64, err error) {
	defer c.hangUp()
	conn, err := c.dial()
	if err != nil {
		return 0, err
	}
	l.Size, l.Window = smallBody, l.Count
	err = conn.Publish(l)
	return conn.Nacked.Load(), err
}

// setPolicy changes a setting of every queue, through another node than the publisher's.
func (c *quorumRun) setPolicy() (time.Duration, error) {
	c.policies++
	definition := fmt.Sprintf(`{"max-length":%d}`, 1_000_000+c.policies)
	began := time.Now()
	said, err := c.nodes[1].ctl("set_policy", "--apply-to", "queues", "limit", "^queue-", definition).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("set_policy: %w: %s", err, bytes.TrimSpace(said))
	}
	return time.Since(began), nil
}

// countDown returns how often each node's present process has called a peer down.
func (c *quorumRun) countDown() map[*broker]int {
	counts := make(map[*broker]int)
	for _, b := range c.nodes {
		log, _ := os.ReadFile(b.logPath) // it was read when the node started
		counts[b] = bytes.Count(log, []byte("cluster node is down"))
	}
	return counts
}

// awaitRest waits until the first node has been all but idle for a second.
func (c *quorumRun) awaitRest() error {
	const mostCores, patience = 0.1, 60
	for range patience {
		before, err := c.cpuTime()
		if err == nil {
			err = c.sleep(time.Second)
		}
		if err != nil {
			return err
		}
		after, err := c.cpuTime()
		if err != nil || (after-before).Seconds() < mostCores {
			return err
		}
	}
	return fmt.Errorf("the cluster is still busy after %d s", patience)
}

func (c *quorumRun) restartAll() error {
	for _, b := range c.nodes {
		_ = b.cmd.Process.Kill() // all at once, so that none takes over from another
	}
	for _, b := range c.nodes {
		b.kill()
	}
	for _, b := range c.nodes {
		if err := b.launch(); err != nil {
			return err
		}
	}
	for _, b := range c.nodes {
		if err := b.awaitReady(); err != nil {
			return err
		}
	}
	return nil
}

func (c *quorumRun) killLast() error {
	c.nodes[len(c.nodes)-1].kill()
	return nil
}

// checkDepths proves that each queue has every message once.
func (c *quorumRun) checkDepths(want int) error {
	listed, err := c.ctl("list_queues", "--silent", "name", "messages").Output()
	if err != nil {
		return fmt.Errorf("list_queues: %w", err)
	}
	wrong := len(c.queues) - bytes.Count(listed, fmt.Appendf(nil, "\t%d\n", want))
	c.add("Queues that do not have each message once", formatCount(wrong), "0", wrong == 0)
	return nil
}
