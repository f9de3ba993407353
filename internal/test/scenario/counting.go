package scenario

import (
	"fmt"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// Counting lists what must be counted when a queue is purged or ends.
var Counting = map[string]Scenario{
	"purge": func(t *testing.T, s *Site) {
		s.fillEveryState(s.Declare("q", everyState))
		count, err := s.Dial(2).QueuePurge("q", false)
		require.NoError(t, err)
		require.Equal(t, 4+2, count, "the ready and the waiting")
		s.awaitDroppedAtHome(Drops{"purged": count})
		s.Request(http.MethodDelete, "/api/queues/%2F/q", "")
		s.awaitDroppedAtHome(Drops{"purged": count, "queue_deleted": inEveryState - count})
	},
	"delete": func(t *testing.T, s *Site) {
		holder := s.fillEveryState(s.Declare("q", everyState))
		_, err := s.Dial(2).QueueDelete("q", false, false, false)
		require.NoError(t, err)
		holder.Must(holder.Conn.Close()) // what it gives back must not count again
		s.awaitDroppedAtHome(Drops{"queue_deleted": inEveryState})
	},
	"x-expires": func(_ *testing.T, s *Site) {
		s.fillEveryState(s.Declare("q", everyState))
		s.Request(http.MethodPut, "/api/policies/%2F/brief", `{"pattern": "^q$", "definition": {"expires": 5}}`)
		s.awaitDroppedAtHome(Drops{"queue_deleted": inEveryState})
	},
	"the end of an exclusive queue's connection": func(t *testing.T, s *Site) {
		owner := s.Dial(0)
		_, err := owner.QueueDeclare("q", false, false, true, false, nil)
		require.NoError(t, err)
		owner.Send("", "q", "unacked", "ready", "ready")
		owner.Take("q")
		owner.Must(owner.Conn.Close())
		s.awaitDroppedAtHome(Drops{"queue_deleted": 3})
	},
	"the deletion of a vhost": func(t *testing.T, s *Site) {
		s.Request(http.MethodPut, "/api/vhosts/other", "{}")
		s.Request(http.MethodPut, "/api/permissions/other/guest", `{"configure": ".*", "write": ".*", "read": ".*"}`)
		c := amqptest.Dial(t, s.Nodes[0].URL+"other")
		c.Send("", c.DurableQueue("q", amqp.Table{"x-queue-type": s.QueueType}), "unacked", "ready", "ready")
		c.Take("q")
		s.Request(http.MethodDelete, "/api/vhosts/other", "")
		s.awaitDroppedAtHome(Drops{"queue_deleted": 3})
	},
	"the deletion of a delayed exchange": func(_ *testing.T, s *Site) {
		s.home.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
		c := s.Dial(1)
		c.SendMessages("later", "", amqptest.Delayed("a", 1e9), amqptest.Delayed("b", 1e9))
		c.Must(c.ExchangeDelete("later", false, false))
		s.awaitDropped(Drops{"queue_deleted": 2})
	},
}

var everyState = amqp.Table{
	"x-delayed-retry-min": 1_000_000, "x-dead-letter-exchange": "missing", "x-dead-letter-strategy": "at-least-once",
}

const inEveryState = 1 + 2 + 4 + 8

// fillEveryState leaves one held dead letter, two messages waiting for a retry,
// four ready and eight unacked, so that a wrong sum says which were left out. It
// returns the client that has the unacked ones.
func (s *Site) fillEveryState(queue string) *amqptest.Client {
	s.t.Helper()
	c := s.Dial(1)
	c.Send("", queue, amqptest.Numbers(1, inEveryState)...)
	for _, requeue := range []bool{false, true, true} {
		c.Must(c.Take(queue).Reject(requeue))
	}
	for range 8 {
		c.Take(queue)
	}
	s.Await(func() error {
		if got, _ := s.Counts(queue); got.Waiting != 2 || got.Ready != 4 || got.Unacked != 8 {
			return fmt.Errorf("the queue was to be filled, and shows %+v", got)
		}
		return nil
	})
	return c
}

// awaitDroppedAtHome relies on a new queue being served where it was declared.
func (s *Site) awaitDroppedAtHome(want Drops) {
	s.t.Helper()
	s.awaitDropped(want)
	require.Equal(s.t, want, s.droppedOnFirst(1), "the node that served the queue must count them")
}
