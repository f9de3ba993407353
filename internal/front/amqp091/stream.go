package amqp091

import (
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/internal/model/topology"
)

var offsetWriters = sync.Pool{New: func() any { return new(streamread.HeaderWriter) }}

// CheckStream implements broker.StreamChecker. A stream has no end to what it could
// deliver, so RabbitMQ insists that acks hold each consumer back.
func (k *consumer) CheckStream(q *topology.Queue) error {
	own, shared := k.channel.Prefetch()
	switch {
	case own == 0:
		return amqp.Errorf(amqp.PreconditionFailed, "consumer prefetch count is not set for stream %s", q)
	case k.NoAck:
		return amqp.Errorf(amqp.NotImplemented, "automatic acknowledgement not supported by stream %s", q)
	case shared > 0:
		return amqp.Errorf(amqp.NotImplemented, "%s does not support global qos", q)
	}
	return nil
}
