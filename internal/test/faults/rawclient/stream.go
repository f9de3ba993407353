package rawclient

import "github.com/stowmq/stowmq/internal/amqp"

// SubscribeToStream is Subscribe, with acks, for a stream queue from an offset on.
func (c *Conn) SubscribeToStream(queue string, prefetch uint16, offset int) error {
	c.acks = true
	arguments := amqp.Table{{Name: "x-stream-offset", Value: amqp.Int64(int64(offset))}}
	return c.Do(&amqp.BasicQos{PrefetchCount: prefetch}, &amqp.BasicConsume{Queue: queue, Arguments: arguments})
}
