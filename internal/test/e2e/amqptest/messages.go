package amqptest

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
)

// Persistent returns a persistent message with the given body.
func Persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

// Delayed returns a persistent message whose x-delay header is any value that a table can hold.
func Delayed(body string, delay any) amqp.Publishing {
	m := Persistent(body)
	m.Headers = amqp.Table{"x-delay": delay}
	return m
}

// Numbers returns the bodies "from" to "to", both included.
func Numbers(from, to int) []string {
	var bodies []string
	for i := from; i <= to; i++ {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

// Noise returns size incompressible bytes that depend only on seed.
func Noise(seed uint64, size int) []byte {
	source := rand.NewPCG(seed, 0)
	body := make([]byte, size)
	for i := range body {
		body[i] = byte(source.Uint64())
	}
	return body
}

// EveryFieldType returns a table with one value of each type that amqp091-go writes.
func EveryFieldType() amqp.Table {
	return amqp.Table{
		"t": false, "b": int8(-1), "B": byte(200), "s": int16(-2), "u": uint16(60000), "I": int32(-3),
		"i": uint32(4e9), "l": int64(-1 << 40), "f": float32(1.5), "d": 2.25, "D": amqp.Decimal{Scale: 2, Value: 314},
		"T": time.Unix(1700000000, 0), "S": "text", "x": []byte{0, 255}, "V": nil,
		"A": []any{int32(1), "two", []any{true}}, "F": amqp.Table{"inner": amqp.Table{"n": int64(1)}},
	}
}

// Bodies returns the bodies of deliveries, in order.
func Bodies(deliveries []amqp.Delivery) []string {
	var bodies []string
	for i := range deliveries {
		bodies = append(bodies, string(deliveries[i].Body))
	}
	return bodies
}

// Post publishes persistent messages without waiting, and without turning confirms on.
func (c *Client) Post(exchange, key string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.Must(c.PublishWithContext(c.t.Context(), exchange, key, false, false, Persistent(body)))
	}
}

// Send publishes persistent messages and waits until the broker has acked them all.
func (c *Client) Send(exchange, key string, bodies ...string) {
	c.t.Helper()
	messages := make([]amqp.Publishing, len(bodies))
	for i, body := range bodies {
		messages[i] = Persistent(body)
	}
	c.SendMessages(exchange, key, messages...)
}

// SendMessages publishes messages and waits until the broker has acked them all.
func (c *Client) SendMessages(exchange, key string, messages ...amqp.Publishing) {
	c.t.Helper()
	require.NotContains(c.t, c.Offer(exchange, key, false, messages...), false, "a publish was nacked")
}

// Offer publishes messages in confirm mode and reports for each whether it was acked.
func (c *Client) Offer(exchange, key string, mandatory bool, messages ...amqp.Publishing) []bool {
	c.t.Helper()
	if !c.confirming {
		c.Must(c.Confirm(false))
		c.confirming = true
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	var err error
	pending := make([]*amqp.DeferredConfirmation, len(messages))
	for i := range messages {
		pending[i], err = c.PublishWithDeferredConfirmWithContext(ctx, exchange, key, mandatory, false, messages[i])
		c.Must(err)
	}
	acked := make([]bool, len(messages))
	for i, confirmation := range pending {
		acked[i], err = confirmation.WaitContext(ctx)
		c.Must(err)
	}
	if c.IsClosed() { // the library reports a closed channel as nacks
		c.t.Fatalf("closed while publishing: %v", c.CloseReason())
	}
	return acked
}

// Take waits for a message and gets it, leaving it unacked.
func (c *Client) Take(queue string) amqp.Delivery {
	c.t.Helper()
	var delivery amqp.Delivery
	require.True(c.t, Eventually(func() bool {
		d, ok, err := c.Get(queue, false)
		c.Must(err)
		delivery = d
		return ok
	}), "no message arrived in queue %q", queue)
	return delivery
}

// Drain gets messages, without acks, until the queue is empty.
func (c *Client) Drain(queue string) []amqp.Delivery {
	c.t.Helper()
	var deliveries []amqp.Delivery
	for {
		d, ok, err := c.Get(queue, true)
		c.Must(err)
		if !ok {
			return deliveries
		}
		deliveries = append(deliveries, d)
	}
}

// Expect waits until a queue has as many ready messages as there are bodies, drains it, and compares.
func (c *Client) Expect(queue string, bodies ...string) []amqp.Delivery {
	c.t.Helper()
	c.AwaitDepth(queue, len(bodies))
	deliveries := c.Drain(queue)
	require.Equal(c.t, bodies, Bodies(deliveries), "contents of queue %q", queue)
	return deliveries
}

// Subscribe starts a consumer with manual acks. An empty tag lets the library choose one.
func (c *Client) Subscribe(queue, tag string, args amqp.Table) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.Consume(queue, tag, false, false, false, false, args)
	c.Must(err)
	return deliveries
}

// Receive waits for a consumer's next deliveries and compares their bodies.
func (c *Client) Receive(from <-chan amqp.Delivery, bodies ...string) []amqp.Delivery {
	c.t.Helper()
	deliveries := make([]amqp.Delivery, len(bodies))
	for i, body := range bodies {
		deliveries[i] = Next(c.t, from)
		require.Equal(c.t, body, string(deliveries[i].Body), "delivery %d of %d", i+1, len(bodies))
	}
	return deliveries
}
