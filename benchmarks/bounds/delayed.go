//go:build linux

package main

import (
	"math/rand/v2"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

const (
	delayedExchange   = "delayed"
	punctualQueue     = "punctual"
	mostDelayedMemory = 150 * miB
)

func delayOf(d time.Duration) amqp.Table {
	return amqp.Table{{Name: "x-delay", Value: amqp.Int64(d.Milliseconds())}}
}

// fillDelayed gives a new exchange messages that fall due at random moments of a
// few seconds, wherever they lie in the log. It returns the rate.
func (t *trial) fillDelayed(count int, firstDue time.Time) (float64, error) {
	c, err := t.dial(durable(backlogQueue), &amqp.ExchangeDelete{Exchange: delayedExchange},
		&amqp.ExchangeDeclare{
			Exchange: delayedExchange, Type: "x-delayed-message", Durable: true,
			Arguments: amqp.Table{{Name: "x-delayed-type", Value: amqp.String("direct")}},
		},
		&amqp.QueueBind{Queue: backlogQueue, Exchange: delayedExchange, RoutingKey: backlogQueue})
	if err != nil {
		return 0, err
	}
	l, spread := backlogOf(count, smallBody), t.lasting(5*time.Second)
	l.Exchange, l.Window = delayedExchange, window
	l.Headers = func() amqp.Table { return delayOf(time.Until(firstDue) + rand.N(spread)) }
	return rate(count, func() error { return confirmed(c, l) })
}

// delayed has ten million messages wait at once, through a crash.
func (t *trial) delayed() error {
	count := t.scaled(10_000_000)
	// A rehearsal tells how long they must wait for the fill and the restart to be over.
	expected, err := t.fillDelayed(count/20, time.Now().Add(time.Hour))
	if err != nil {
		return err
	}
	firstDue := time.Now().Add(15*time.Second + time.Duration(1.75*float64(count)/expected)*time.Second)
	filled, err := t.fillDelayed(count, firstDue)
	if err != nil {
		return err
	}
	t.note("Fill with "+formatCount(count)+" messages of 16 B and random delays", formatRate(filled))
	if err := t.awaitRelease("A 1 ms delay, published straight after the fill", time.Now()); err != nil {
		return err
	}
	t.bytesAtMost("Peak memory while filling", t.takePeak(), mostDelayedMemory)

	began, err := t.restartCold()
	if err != nil {
		return err
	}
	if err := t.awaitRelease("Start after SIGKILL, to the first release", began); err != nil {
		return err
	}
	t.bytesAtMost("Peak memory since SIGKILL", t.takePeak(), mostDelayedMemory)
	spare := time.Until(firstDue)
	t.add("Time left until the first is due", spare.Round(time.Second).String(), "> 0", spare > 0)
	if err := t.sleep(spare); err != nil {
		return err
	}
	return t.drainDelayed(count)
}

// awaitRelease times a message that passes all those that are waiting.
func (t *trial) awaitRelease(what string, since time.Time) error {
	c, err := t.dial(durable(punctualQueue), &amqp.QueueBind{Queue: punctualQueue, Exchange: delayedExchange, RoutingKey: punctualQueue})
	if err != nil {
		return err
	}
	err = confirmed(c, rawclient.Load{
		Exchange: delayedExchange, Keys: []string{punctualQueue}, Count: 1, Size: smallBody, Window: 1,
		Headers: func() amqp.Table { return delayOf(time.Millisecond) },
	})
	if err != nil {
		return err
	}
	if err := c.Subscribe(punctualQueue, 1, true); err != nil {
		return err
	}
	if err := c.Consume(1, nil); err != nil {
		return err
	}
	t.note(what, time.Since(since).Round(time.Millisecond).String())
	// The delete is synced, so the next call cannot take this message for its own.
	return c.Do(&amqp.QueueDelete{Queue: punctualQueue})
}

func (t *trial) drainDelayed(count int) error {
	c, err := t.subscribe(backlogQueue, prefetch, true)
	if err != nil {
		return err
	}
	seen, distinct := make([]bool, count), 0
	released, err := rate(count, func() error {
		return c.Consume(count, func(number int) {
			if !seen[number] {
				seen[number] = true
				distinct++
			}
		})
	})
	if err != nil {
		return err
	}
	t.note("Release to a consumer", formatRate(released))
	t.add("Distinct messages released", formatCount(distinct), formatCount(count), distinct == count)
	t.bytesAtMost("Peak memory while releasing", t.takePeak(), mostDelayedMemory)
	return nil
}
