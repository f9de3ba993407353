//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

const (
	// fanoutQueues is the same at every scale, since it is the width that is on trial.
	fanoutQueues   = 10_000
	fanoutMessages = 30_000
	fanoutBody     = 200
	// deepestBacklog is the most that a queue of a busy shape starts with.
	deepestBacklog = 6
	// baselineFanouts is few, since each costs the first release 240 kB of memory.
	baselineFanouts = 300

	mostFanoutMemory = 60 * miB
	mostFanoutDisk   = 400 * miB
	leastFanoutGain  = 5
)

// fanoutShape says who gets the messages of a wide fanout.
type fanoutShape struct {
	// exchanges take turns. Each tells whether a queue is bound to it.
	exchanges []func(queue int) bool
	// isBusy has the queues start with backlogs of different lengths. One of them gets a
	// message of its own after each fanout, and another has a consumer throughout.
	isBusy bool
}

func everyQueue(int) bool { return true }

var (
	plainFanout = fanoutShape{exchanges: []func(int) bool{everyQueue}}
	mixedFanout = fanoutShape{isBusy: true, exchanges: []func(int) bool{
		everyQueue,
		func(queue int) bool { return queue%4 != 1 },
		func(queue int) bool { return queue%5 != 2 },
	}}
)

// The queues whose messages are checked: after a crash, and by the consumer of a busy shape.
var drainedQueues = []int{0, 1, 2, fanoutQueues - 3}

const consumedQueue = 20

func fanoutName(i int) string { return fmt.Sprint("fanout-", i) }

// fanoutRun publishes one confirmed message at a time, and remembers what the checked queues are owed.
type fanoutRun struct {
	*trial
	shape     fanoutShape
	publisher *rawclient.Conn
	next      int
	owed      map[int][]int // message numbers, by queue
}

func fanout(name string, shape fanoutShape) scenario {
	return scenario{name: name, run: func(t *trial) error {
		f, err := t.prepareFanout(shape)
		if err != nil {
			return err
		}
		count := t.scaled(fanoutMessages)
		measured, err := f.measure(count)
		if err != nil {
			return err
		}
		if err := f.drainAfterCrash(); err != nil {
			return err
		}
		return t.timesBaseline("Rate, one confirmed message at a time", measured, leastFanoutGain, func(t *trial) (float64, error) {
			f, err := t.prepareFanout(shape)
			if err != nil {
				return 0, err
			}
			return f.publish(min(count, baselineFanouts))
		})
	}}
}

func (t *trial) prepareFanout(shape fanoutShape) (*fanoutRun, error) {
	f := &fanoutRun{trial: t, shape: shape, owed: map[int][]int{consumedQueue: nil}}
	for _, queue := range drainedQueues {
		f.owed[queue] = nil
	}
	var declares []amqp.Method
	for i := range shape.exchanges {
		declares = append(declares, &amqp.ExchangeDeclare{Exchange: fanoutName(i), Type: "fanout", Durable: true})
	}
	var err error
	f.publisher, err = t.dial(declares...)
	if err != nil {
		return nil, err
	}
	err = t.share(workers, fanoutQueues, func(c *rawclient.Conn, queue int) error {
		requests := []amqp.Method{durable(queueName(queue))}
		for i, isBound := range shape.exchanges {
			if isBound(queue) {
				requests = append(requests, &amqp.QueueBind{Queue: queueName(queue), Exchange: fanoutName(i)})
			}
		}
		return c.Do(requests...)
	})
	for depth := 0; depth < deepestBacklog && shape.isBusy && err == nil; depth++ {
		var deeper []int
		for queue := range fanoutQueues {
			if queue%(deepestBacklog+1) > depth {
				deeper = append(deeper, queue)
			}
		}
		err = f.sendToEach(deeper...)
	}
	return f, err
}

// sendToEach gives each of some queues a message of its own.
func (f *fanoutRun) sendToEach(queues ...int) error {
	l := rawclient.Load{Keys: make([]string, len(queues)), First: f.next, Count: len(queues), Size: fanoutBody, Window: window}
	for _, queue := range queues {
		l.Keys[f.next%len(queues)] = queueName(queue)
		f.owe(func(to int) bool { return to == queue })
	}
	return confirmed(f.publisher, l)
}

func (f *fanoutRun) sendToExchange(i int) error {
	l := rawclient.Load{Exchange: fanoutName(i), Keys: []string{""}, First: f.next, Count: 1, Size: fanoutBody, Window: 1}
	f.owe(f.shape.exchanges[i])
	return confirmed(f.publisher, l)
}

// owe notes which of the checked queues the next message reaches.
func (f *fanoutRun) owe(reaches func(queue int) bool) {
	for queue := range f.owed {
		if reaches(queue) {
			f.owed[queue] = append(f.owed[queue], f.next)
		}
	}
	f.next++
}

// publish returns the rate of the fanouts, without the time for what comes between them.
func (f *fanoutRun) publish(count int) (float64, error) {
	var consumer *rawclient.Conn
	if f.shape.isBusy {
		var err error
		consumer, err = f.subscribe(queueName(consumedQueue), prefetch, true)
		if err != nil {
			return 0, err
		}
	}
	var took time.Duration
	for i := range count {
		began := time.Now()
		err := f.sendToExchange(i % len(f.shape.exchanges))
		took += time.Since(began)
		if err == nil && f.shape.isBusy {
			err = f.sendToEach(i % fanoutQueues)
		}
		if err == nil && f.shape.isBusy {
			err = f.drain(consumer, consumedQueue)
		}
		if err != nil {
			return 0, err
		}
	}
	return float64(count) / took.Seconds(), nil
}

// drain takes what a queue is owed, which must come in order.
func (f *fanoutRun) drain(c *rawclient.Conn, queue int) error {
	var got []int
	if err := c.Consume(len(f.owed[queue]), func(number int) { got = append(got, number) }); err != nil {
		return err
	}
	if !slices.Equal(got, f.owed[queue]) {
		return fmt.Errorf("%s delivered other messages than it was sent, or in another order", queueName(queue))
	}
	f.owed[queue] = nil
	return nil
}

// measure adds what count fanouts cost in memory and disk, and returns their rate.
func (f *fanoutRun) measure(count int) (float64, error) {
	if err := f.awaitSweep(); err != nil {
		return 0, err
	}
	f.takePeak()
	memory := f.memory.Load()
	before, err := f.disk()
	if err != nil {
		return 0, err
	}
	var measured float64
	most := before
	err = during(func() error {
		now, err := f.disk()
		most = max(most, now)
		return errors.Join(err, f.rest())
	}, func() (err error) {
		measured, err = f.publish(count)
		return err
	})
	if err == nil {
		err = f.awaitSweep()
	}
	what := fmt.Sprintf(" by %s messages of %d B to %s queues", formatCount(count), fanoutBody, formatCount(fanoutQueues))
	f.bytesAtMost("Memory added at the peak"+what, f.takePeak()-memory, mostFanoutMemory)
	f.note("Memory added, once the broker is at rest", formatBytes(f.memory.Load()-memory))
	f.bytesAtMost("Disk added at the peak"+what, most-before, mostFanoutDisk)
	return measured, err
}

func (f *fanoutRun) drainAfterCrash() error {
	began, err := f.restartCold()
	if err != nil {
		return err
	}
	f.timeAtMost("Start after SIGKILL", time.Since(began), mostRestart)
	for _, queue := range drainedQueues {
		c, err := f.subscribe(queueName(queue), prefetch, true)
		if err != nil {
			return err
		}
		if err := f.drain(c, queue); err != nil {
			return err
		}
	}
	f.note("Peak memory of that start, and of draining four queues in order", formatBytes(f.takePeak()))
	return nil
}
