// Orderpipeline is a small order pipeline that loses nothing: publishes are
// confirmed, deliveries are acked only after the work is done, a failed order
// is retried three times, and one that keeps failing goes to a dead-letter queue.
//
//	go run ./docs/examples/orderpipeline [-url amqp://...]
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	orderQueue = "example.orders"
	deadQueue  = "example.orders.dead"
	retries    = 3
)

type order struct {
	ID   string `json:"id"`
	Card string `json:"card"`
}

var orders = []order{
	{ID: "order-1", Card: "good"},
	{ID: "order-2", Card: "slow"},
	{ID: "order-3", Card: "declined"},
	{ID: "order-4", Card: "good"},
}

// charge stands in for the real work. Delivery is at least once, so real work
// must be safe to repeat for the same order ID.
func charge(body []byte, attempt int64) error {
	var o order
	if err := json.Unmarshal(body, &o); err != nil {
		return err
	}
	switch {
	case o.Card == "declined":
		return errors.New("card declined")
	case o.Card == "slow" && attempt < 3:
		return errors.New("payment timed out")
	}
	return nil
}

func main() {
	url := flag.String("url", "amqp://guest:guest@127.0.0.1:5672/", "the broker to use")
	flag.Parse()
	if err := run(context.Background(), *url, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "orderpipeline:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	report := func(format string, args ...any) { _, _ = fmt.Fprintf(out, format+"\n", args...) }

	if err := declare(ch); err != nil {
		return fmt.Errorf("declare: %w", err)
	}
	if err := publish(ctx, ch); err != nil {
		return fmt.Errorf("publish: %w", err)
	}
	report("%d orders confirmed", len(orders))
	if err := work(ctx, ch, report); err != nil {
		return fmt.Errorf("consume: %w", err)
	}
	return ch.Close() // waits until the broker has taken the acks
}

// declare is safe to repeat, so every service can call it when it connects.
func declare(ch *amqp.Channel) error {
	if _, err := ch.QueueDeclare(deadQueue, true, false, false, false, nil); err != nil {
		return err
	}
	_, err := ch.QueueDeclare(orderQueue, true, false, false, false, amqp.Table{
		"x-queue-type":              "quorum",
		"x-delivery-limit":          retries,
		"x-dead-letter-exchange":    "",
		"x-dead-letter-routing-key": deadQueue,
	})
	return err
}

// publish returns nil only when every order is on the broker's disk. It sends
// them all before it waits, so that they can share a sync.
func publish(ctx context.Context, ch *amqp.Channel) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	returned := ch.NotifyReturn(make(chan amqp.Return, len(orders)))
	confirms := make([]*amqp.DeferredConfirmation, len(orders))
	for i, o := range orders {
		body, err := json.Marshal(o)
		if err != nil {
			return err
		}
		const mandatory = true
		confirms[i], err = ch.PublishWithDeferredConfirmWithContext(ctx, "", orderQueue, mandatory, false, amqp.Publishing{
			DeliveryMode: amqp.Persistent,
			MessageId:    o.ID,
			ContentType:  "application/json",
			Body:         body,
		})
		if err != nil {
			return err
		}
	}
	for i, confirm := range confirms {
		if acked, err := confirm.WaitContext(ctx); err != nil {
			return err
		} else if !acked {
			return fmt.Errorf("%s was not confirmed and must be sent again", orders[i].ID)
		}
	}
	// An order that reached no queue is acked too, but it is returned first.
	if len(returned) > 0 {
		return fmt.Errorf("%s reached no queue", (<-returned).MessageId)
	}
	return nil
}

// work consumes until each order is either charged or dead.
func work(ctx context.Context, ch *amqp.Channel, report func(string, ...any)) error {
	if err := ch.Qos(10, 0, false); err != nil {
		return err
	}
	const autoAck = false
	live, err := ch.Consume(orderQueue, "", autoAck, false, false, false, nil)
	if err != nil {
		return err
	}
	dead, err := ch.Consume(deadQueue, "", autoAck, false, false, false, nil)
	if err != nil {
		return err
	}

	for range orders {
		if err := settleOne(ctx, live, dead, report); err != nil {
			return err
		}
	}
	return nil
}

// settleOne handles deliveries until it has acked one.
func settleOne(ctx context.Context, live, dead <-chan amqp.Delivery, report func(string, ...any)) error {
	for {
		select {
		case d, open := <-live:
			if !open {
				return amqp.ErrClosed
			}
			failures, _ := d.Headers["x-delivery-count"].(int64) // absent the first time
			attempt := failures + 1
			err := charge(d.Body, attempt)
			if err == nil {
				report("%s: charged on attempt %d", d.MessageId, attempt)
				return d.Ack(false)
			}
			report("%s: attempt %d failed: %v", d.MessageId, attempt, err)
			const requeue = true // the broker counts, and dead-letters at the limit
			if err := d.Reject(requeue); err != nil {
				return err
			}
		case d, open := <-dead:
			if !open {
				return amqp.ErrClosed
			}
			report("%s: dead-lettered (%v)", d.MessageId, d.Headers["x-first-death-reason"])
			return d.Ack(false)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
