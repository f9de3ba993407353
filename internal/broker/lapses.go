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

// noteArrival tells queues of a message that a crash could lose unnoticed. It is
// called when the route changes, so it costs a safe publisher one branch, and any
// other one reading of the clock for each stage.
func (s *Stage) noteArrival(queues []*Queue, persistent, unconfirmed bool, by *durability.Client) {
	lapse := durability.TransientMessage
	if persistent {
		if lapse = durability.UnconfirmedPublish; !unconfirmed {
			return
		}
	}
	if s.second == 0 {
		s.second = time.Now().Unix()
	}
	for _, q := range queues {
		q.lapses.Note(lapse, s.second, by)
	}
}

// NoteAutoAck records that the client is taking messages without acks just now.
func (c *Client) NoteAutoAck(s *Subscription) {
	s.queue.lapses.Note(durability.AutoAck, time.Now().Unix(), c.identity)
}

// Traffic returns the lapses that this node has seen since start.
func (b *Broker) Traffic(start time.Time) durability.Traffic {
	b.live.RLock()
	defer b.live.RUnlock()
	traffic := make(durability.Traffic)
	for id, q := range b.queuesByID {
		if seen := q.lapses.Since(start); seen != nil {
			traffic[id] = seen
		}
	}
	return traffic
}
