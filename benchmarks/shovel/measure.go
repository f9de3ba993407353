package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"
)

const (
	bodySize   = 1024
	pollEvery  = 10 * time.Millisecond
	settleTime = time.Second
	roundLimit = 10 * time.Minute
)

// measure times a shovel on the broker pair[at], from the first message that is seen to have arrived to the last.
func (c *contender) measure(ctx context.Context, at int) (rate float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	name := rand.Text()
	var ends [2]*amqp.Channel
	for i, b := range c.pair {
		conn, err := amqp.Dial(b.url)
		if err != nil {
			return 0, err
		}
		defer func() { _ = conn.Close() }() // the brokers are thrown away
		ends[i], err = conn.Channel()
		if err == nil {
			_, err = ends[i].QueueDeclare(name, true, false, false, false, nil)
		}
		if err != nil {
			return 0, err
		}
	}
	if err := fill(ctx, ends[0], name); err != nil {
		return 0, err
	}
	// RabbitMQ confirms before it syncs, and must not pay for writing its backlog while it is timed.
	unix.Sync()
	time.Sleep(settleTime)

	if err := c.pair[at].callShovel(ctx, http.MethodPut, name, c.parameter(at, name)); err != nil {
		return 0, err
	}
	first, err := awaitDepth(ctx, ends[1], name, 1)
	if err != nil {
		return 0, err
	}
	if first > *messages/2 {
		return 0, errors.New("most of the backlog had arrived before the clock started: raise -messages")
	}
	began := time.Now()
	last, err := awaitDepth(ctx, ends[1], name, *messages)
	if err != nil {
		return 0, err
	}
	rate = float64(last-first) / time.Since(began).Seconds()
	err = errors.Join(verify(ctx, ends[1], name), c.pair[at].callShovel(ctx, http.MethodDelete, name, ""))
	for _, ch := range ends {
		_, deleteErr := ch.QueueDelete(name, false, false, false)
		err = errors.Join(err, deleteErr)
	}
	return rate, err
}

// parameter leaves all but the ends at its default, which for both brokers is on-confirm with a prefetch of 1000.
func (c *contender) parameter(at int, queue string) string {
	value := make(map[string]string)
	for i, prefix := range []string{"src-", "dest-"} {
		value[prefix+"queue"] = queue
		if i == at {
			value[prefix+"uri"], value[prefix+"protocol"] = "amqp://", c.ownProtocol
		} else {
			value[prefix+"uri"] = strings.TrimSuffix(c.pair[i].url, "/") // to RabbitMQ that would be the vhost ""
		}
	}
	body, _ := json.Marshal(map[string]map[string]string{"value": value}) // strings always encode
	return string(body)
}

// fill publishes numbered bodies that do not compress, and waits for the last confirm.
func fill(ctx context.Context, ch *amqp.Channel, queue string) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, bodySize)}
	for i := range *messages {
		_, _ = rand.Read(message.Body) // never fails
		binary.BigEndian.PutUint64(message.Body, uint64(i))
		confirm, err := ch.PublishWithDeferredConfirmWithContext(ctx, "", queue, false, false, message)
		if err != nil {
			return err
		}
		if i == *messages-1 && !confirm.Wait() {
			return errors.New("the backlog was not confirmed")
		}
	}
	return nil
}

func awaitDepth(ctx context.Context, ch *amqp.Channel, queue string, least int) (int, error) {
	for ; ctx.Err() == nil; time.Sleep(pollEvery) {
		q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		if err != nil || q.Messages >= least {
			return q.Messages, err
		}
	}
	return 0, ctx.Err()
}

// verify empties a queue, which must have the whole backlog once, in order and persistent.
func verify(ctx context.Context, ch *amqp.Channel, queue string) error {
	deliveries, err := ch.ConsumeWithContext(ctx, queue, queue, true, false, false, false, nil)
	if err != nil {
		return err
	}
	for i := range *messages {
		d, ok := <-deliveries
		if !ok || len(d.Body) != bodySize || binary.BigEndian.Uint64(d.Body) != uint64(i) || d.DeliveryMode != amqp.Persistent {
			return fmt.Errorf("message %d of the backlog is missing, out of order or changed", i)
		}
	}
	if err := ch.Cancel(queue, false); err != nil {
		return err
	}
	if _, ok := <-deliveries; ok {
		return errors.New("more messages have arrived than were sent")
	}
	return nil
}
