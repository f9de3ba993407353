//go:build linux

package main

import (
	"slices"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/loadgen"
)

// compaction trickles into a queue that nobody reads, so that every segment of a heavy load keeps something live.
func (t *trial) compaction() error {
	const perStep = 10
	trickle, err := t.dial(durable(backlogQueue))
	if err != nil {
		return err
	}
	w := loadgen.DefaultWorkload()
	w.Publishers, w.Queues, w.Warmup, w.Duration = 4, 4, 0, t.lasting(30*time.Second)
	var sizes []int64
	var result *loadgen.Result
	err = during(func() error {
		size, err := t.disk()
		if err != nil {
			return err
		}
		sizes = append(sizes, size)
		l := backlogOf(perStep, kiB)
		l.First, l.Window = int(trickle.Sent.Load()), perStep
		if err := confirmed(trickle, l); err != nil {
			return err
		}
		return t.sleep(10 * time.Millisecond)
	}, func() (err error) {
		result, err = t.load(w)
		return err
	})
	if err != nil {
		return err
	}
	unread := int(trickle.Sent.Load())
	live := int64(unread) * kiB
	t.note("Passed through four busy queues, beside "+formatBytes(live)+" left unread", formatBytes(int64(result.Counts.Confirmed)*kiB))
	early := slices.Max(sizes[:len(sizes)/2+1])
	t.note("Largest directory in the first half of the load", formatBytes(early))
	t.bytesAtMost("Largest directory in the second half", slices.Max(sizes[len(sizes)/2:]), early+2*live+mostIdleDisk)
	t.note("Peak memory", formatBytes(t.takePeak()))
	if err := t.awaitDisk(2*live + mostIdleDisk); err != nil {
		return err
	}
	c, err := t.subscribe(backlogQueue, prefetch, true)
	if err != nil {
		return err
	}
	return c.ConsumeInOrder(0, unread)
}

// awaitDisk gives the directory a minute to shrink.
func (t *trial) awaitDisk(most int64) error {
	for began := time.Now(); ; {
		size, err := t.disk()
		if err != nil {
			return err
		}
		if waited := time.Since(began); size <= most || waited > time.Minute {
			t.bytesAtMost("Directory "+waited.Round(100*time.Millisecond).String()+" after the load", size, most)
			return nil
		}
		if err := t.rest(); err != nil {
			return err
		}
	}
}

func (t *trial) churn() error {
	cycles, requeues := t.scaled(20_000), t.scaled(1_000_000)
	err := t.share(workers, cycles, func(c *rawclient.Conn, i int) error {
		queue := "churn-" + strconv.Itoa(i)
		return c.Do(durable(queue), &amqp.QueueBind{Queue: queue, Exchange: "amq.topic", RoutingKey: queue + ".#"},
			&amqp.BasicConsume{Queue: queue, ConsumerTag: queue}, &amqp.BasicCancel{ConsumerTag: queue}, &amqp.QueueDelete{Queue: queue})
	})
	if err != nil {
		return err
	}
	if err := t.requeue(requeues); err != nil {
		return err
	}
	what := "Memory after " + formatCount(cycles) + " queues, bindings and consumers and " + formatCount(requeues) + " requeues"
	if err := t.idleMemory(what, mostMemory); err != nil {
		return err
	}
	return t.awaitDisk(mostIdleDisk)
}

// requeue uses a queue with a delivery limit, which has to log each return.
func (t *trial) requeue(count int) error {
	const messages = 1000
	declare := durable(backlogQueue)
	declare.Arguments = amqp.Table{{Name: "x-delivery-limit", Value: amqp.Int64(int64(count))}}
	c, err := t.dial(declare)
	if err != nil {
		return err
	}
	l := backlogOf(messages, smallBody)
	l.Window = messages
	if err := confirmed(c, l); err != nil {
		return err
	}
	err = c.Subscribe(backlogQueue, messages, false)
	for ; count > 0 && err == nil; count -= messages {
		err = c.Consume(messages, nil)
		if err == nil {
			err = c.Write(amqp.AppendNack(nil, rawclient.Channel, 0, true, true))
		}
	}
	return err
}
