package amqptest

import (
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
)

// Stream declares a stream queue, and returns its name.
func (c *Client) Stream(name string, args amqp.Table) string {
	c.t.Helper()
	all := amqp.Table{"x-queue-type": "stream"}
	maps.Copy(all, args)
	return c.DurableQueue(name, all)
}

// ReadStream subscribes to a stream queue from an x-stream-offset, on a channel of its own
// with the largest prefetch.
func (c *Client) ReadStream(name string, from any) <-chan amqp.Delivery {
	c.t.Helper()
	reader := c.Sibling()
	c.Must(reader.Qos(1<<16-1, 0, false))
	return reader.Subscribe(name, "", amqp.Table{"x-stream-offset": from})
}

// ReceiveAt is Receive for deliveries of a stream, which must have the offsets from first on.
func (c *Client) ReceiveAt(from <-chan amqp.Delivery, first int, bodies ...string) []amqp.Delivery {
	c.t.Helper()
	deliveries := c.Receive(from, bodies...)
	for i, d := range deliveries {
		require.Equal(c.t, int64(first+i), d.Headers["x-stream-offset"])
	}
	return deliveries
}
