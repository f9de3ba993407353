package broker

import (
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/durability"
)

// Introduce says how the durability check is to name a connected client. It
// comes before the client's first operation.
func (c *Client) Introduce(connection, label string) {
	label = strings.Clone(label[:min(len(label), amqp.MaxShortString)])
	c.identity = &durability.Client{User: c.user, Connection: connection, Label: label}
}

// NoteAutoAck records that the client is taking messages without acks just now.
func (c *Client) NoteAutoAck(s *Subscription) {
	s.queue.UnsafeUses().Note(durability.AutoAck, time.Now().Unix(), c.identity)
}

// Traffic returns the unsafe uses that this node has seen since start.
func (b *Broker) Traffic(start time.Time) durability.Traffic {
	b.live.RLock()
	defer b.live.RUnlock()
	traffic := make(durability.Traffic)
	for id, q := range b.queuesByID {
		if seen := q.UnsafeUses().Since(start); seen != nil {
			traffic[id] = seen
		}
	}
	return traffic
}
