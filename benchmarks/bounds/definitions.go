//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/benchmarks/internal/nodes"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

const (
	// mostRestingCores is what a lone broker may use while nothing happens to its definitions.
	mostRestingCores = 0.02
	// importSize is how many bindings go into one document, which has a limit of 64 MiB.
	importSize = 100_000
)

// layout is durable queues, and bindings to them in turn from one exchange.
type layout struct {
	queues, bindings int
	exchange         string
	// key returns that of a binding, and one that only that binding matches.
	key func(i int) (bound, published string)
}

func queueName(i int) string { return "queue-" + strconv.Itoa(i) }

func (l layout) binding(i int) *amqp.QueueBind {
	key, _ := l.key(i)
	return &amqp.QueueBind{Queue: queueName(i % l.queues), Exchange: l.exchange, RoutingKey: key}
}

func directKey(i int) (bound, published string) {
	key := "orders.customer-" + strconv.Itoa(i)
	return key, key
}

// topicKey's patterns part early, so that they have few words in common.
func topicKey(i int) (bound, published string) {
	customer, _ := directKey(i)
	return customer + ".*.paid.#", customer + ".eu.paid.card"
}

// declarer is a way to give the broker a layout.
type declarer func(*trial, layout) error

func (t *trial) declareByAMQP(l layout) error {
	defer t.hangUp()
	err := t.share(workers, l.queues, func(c *rawclient.Conn, i int) error { return c.Do(durable(queueName(i))) })
	if err != nil {
		return err
	}
	return t.share(workers, l.bindings, func(c *rawclient.Conn, i int) error { return c.Do(l.binding(i)) })
}

type (
	document struct {
		Queues   []importedQueue   `json:"queues,omitempty"`
		Bindings []importedBinding `json:"bindings,omitempty"`
	}
	importedQueue struct {
		Name      string            `json:"name"`
		Durable   bool              `json:"durable"`
		Arguments map[string]string `json:"arguments,omitempty"`
	}
	importedBinding struct {
		Source      string `json:"source"`
		Destination string `json:"destination"`
		Kind        string `json:"destination_type"`
		Key         string `json:"routing_key"`
	}
)

func (t *trial) declareByImport(l layout) error {
	var queues document
	for i := range l.queues {
		queues.Queues = append(queues.Queues, importedQueue{Name: queueName(i), Durable: true})
	}
	err := t.upload(queues)
	for first := 0; first < l.bindings && err == nil; first += importSize {
		var bindings document
		for i := first; i < min(first+importSize, l.bindings); i++ {
			b := l.binding(i)
			bindings.Bindings = append(bindings.Bindings, importedBinding{b.Exchange, b.Queue, "queue", b.RoutingKey})
		}
		err = t.upload(bindings)
	}
	return err
}

func (t *trial) upload(d document) error {
	body, err := json.Marshal(d)
	if err != nil {
		return err
	}
	return nodes.CallAPI(t.ctx, http.MethodPost, "http://"+t.httpAddr+"/api/definitions/%2F", body)
}

func manyBindings(name, exchange string, key func(int) (string, string), declare declarer) scenario {
	return scenario{name: name, run: func(t *trial) error {
		l := layout{queues: t.scaled(1000), bindings: t.scaled(1_000_000), exchange: exchange, key: key}
		return t.hold(l, declare, formatCount(l.bindings)+" bindings", 400*miB)
	}}
}

func veryManyQueues(name string, declare declarer) scenario {
	return scenario{name: name, run: func(t *trial) error {
		l := layout{queues: t.scaled(100_000)}
		return t.hold(l, declare, formatCount(l.queues)+" durable queues", 300*miB)
	}}
}

// hold measures a broker at rest with a layout, once it is declared and again after a crash.
func (t *trial) hold(l layout, declare declarer, what string, most int64) error {
	if err := declare(t, l); err != nil {
		return err
	}
	if err := t.atRest(l, "with "+what, most); err != nil {
		return err
	}
	if _, err := t.restartCold(); err != nil {
		return err
	}
	used, err := t.cpuTime()
	if err != nil {
		return err
	}
	t.note("CPU time of a start from SIGKILL", fmt.Sprintf("%.1f s", used.Seconds()))
	return t.atRest(l, "after a start from SIGKILL", most)
}

func (t *trial) atRest(l layout, when string, most int64) error {
	if err := t.reachLast(l); err != nil {
		return err
	}
	if err := t.awaitSweep(); err != nil {
		return err
	}
	// The window holds a sample of the rates of 100,000 queues, which is taken every 20 s.
	// Under 10 s it would be too coarse, as the kernel counts CPU time in steps of 10 ms.
	cores, err := t.coresDuring(max(t.lasting(20*time.Second), 10*time.Second))
	if err != nil {
		return err
	}
	t.bytesAtMost("Memory "+when, t.memory.Load(), most)
	t.note("Peak memory until then", formatBytes(t.takePeak()))
	t.add("Idle CPU "+when, formatCores(cores[0]), "< "+formatCores(mostRestingCores), cores[0] < mostRestingCores)
	return nil
}

// awaitSweep lets the broker finish collecting the garbage of a burst, which for a large heap
// takes seconds. It waits for a quiet second, but for no more than half a minute.
func (t *trial) awaitSweep() error {
	if err := t.sleep(settle); err != nil {
		return err
	}
	for range 30 {
		cores, err := t.coresDuring(time.Second)
		if err != nil || cores[0] < mostRestingCores {
			return err
		}
	}
	return nil
}

// reachLast proves that a layout is there, with a message through its last binding or to its last queue.
func (t *trial) reachLast(l layout) error {
	defer t.hangUp()
	queue := queueName(l.queues - 1)
	key := queue
	if l.bindings > 0 {
		queue = l.binding(l.bindings - 1).Queue
		_, key = l.key(l.bindings - 1)
	}
	c, err := t.dial(&amqp.QueuePurge{Queue: queue})
	if err != nil {
		return err
	}
	if err := confirmed(c, rawclient.Load{Exchange: l.exchange, Keys: []string{key}, Count: 1, Size: smallBody, Window: 1}); err != nil {
		return err
	}
	depth, err := c.Depth(queue)
	if err == nil && depth != 1 {
		return fmt.Errorf("%s has %d messages after one was published with the key %s", queue, depth, key)
	}
	return err
}

// listQueues times the whole command, from the start of its process to its end.
func (t *trial) listQueues() error {
	l := layout{queues: t.scaled(10_000)}
	if err := t.declareByImport(l); err != nil {
		return err
	}
	if err := t.sleep(settle); err != nil {
		return err
	}
	const runs = 11
	var times []time.Duration
	var clientCPU time.Duration
	brokerCPU, err := t.cpuDuring(func() error {
		for range runs {
			cmd := exec.CommandContext(t.ctx, t.binary, "ctl", "--data-dir", t.dataDir, "list_queues", "--silent")
			began := time.Now()
			listed, err := cmd.Output()
			if err != nil {
				return fmt.Errorf("list_queues: %w", err)
			}
			times = append(times, time.Since(began))
			clientCPU += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			if lines := bytes.Count(listed, []byte("\n")); lines != l.queues {
				return fmt.Errorf("list_queues printed %d lines for %d queues", lines, l.queues)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.Sort(times)
	t.timeAtMost("`list_queues` over "+formatCount(l.queues)+" queues, the median of "+strconv.Itoa(runs), times[runs/2], 100*time.Millisecond)
	t.noteTime("The broker's CPU time for one", brokerCPU[0]/runs)
	t.noteTime("The command's CPU time for one", clientCPU/runs)
	return nil
}
