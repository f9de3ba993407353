package broker

import (
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
)

// This file cancels the consumers whose user may no longer read their queue.

// watchConsumer has a new consumer cancelled when its user may no longer read its queue.
func (c *Client) watchConsumer(s *Subscription) {
	s.client = c
	c.consumers.Store(s, nil)
	// A review may have come and gone since Consume checked, and missed this consumer.
	// One that replaces the rights after the next line finds it in the table.
	if c.mayUseQueue(auth.Read, s.queue.Definition().Name) != nil {
		s.revoke()
	}
}

// reviewConsumers follows a change of the client's rights.
func (c *Client) reviewConsumers() {
	readable := make(map[*queue.Queue]bool)
	for key := range c.consumers.Range {
		s := key.(*Subscription)
		allowed, ok := readable[s.queue]
		if !ok {
			allowed = c.mayUseQueue(auth.Read, s.queue.Definition().Name) == nil
			readable[s.queue] = allowed
		}
		if !allowed {
			s.revoke()
		}
	}
}

func (s *Subscription) revoke() {
	s.revoked.Store(true)
	s.receiver.Cancelled()
}

// Revoked tells whether the consumer's user has lost the permission to read its
// queue. Its Receiver is told that it is cancelled, and must pass on nothing more.
func (s *Subscription) Revoked() bool { return s.revoked.Load() }
