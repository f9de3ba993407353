package scenario

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// Arguments for Declare.
var (
	// AtLeastOnce makes a queue hold the dead letters that it cannot pass on.
	AtLeastOnce = amqp.Table{"x-dead-letter-strategy": "at-least-once"}
	// ToDLX dead-letters to the exchange "dlx", with the messages' own keys.
	ToDLX = amqp.Table{"x-dead-letter-exchange": "dlx"}
	// ToDead dead-letters to the queue "dead".
	ToDead = amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	// RoomForOne refuses a second message.
	RoomForOne = amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}
)

// HeldDeadLetters lists what an at-least-once queue does with dead letters that
// cannot leave it.
var HeldDeadLetters = map[string]Scenario{
	"until the exchange exists": func(t *testing.T, s *Site) {
		s.rejectAndExpectHeld()
		s.OpenRoute()
		s.ExpectReleased("1", "2", "3")
		require.Empty(t, s.Dropped())
	},
	"until a binding matches": func(t *testing.T, s *Site) {
		s.home.Bind(s.Declare("dead"), "another key", s.home.DurableExchange("dlx", "direct", nil))
		s.rejectAndExpectHeld()
		s.Dial(2).Bind("dead", "q", "dlx")
		s.ExpectReleased("1", "2", "3")
		require.Empty(t, s.Dropped())
	},
	"until the target has room": func(t *testing.T, s *Site) {
		s.home.Bind(s.Declare("dead", RoomForOne), "q", s.home.DurableExchange("dlx", "direct", nil))
		s.home.Send("", "dead", "in the way")
		s.rejectAndExpectHeld()
		s.ExpectReleased("in the way", "1", "2", "3")
		require.Empty(t, s.Dropped())
	},
	"whatever they died of": func(_ *testing.T, s *Site) {
		s.Declare("q", ToDLX, AtLeastOnce, amqp.Table{"x-max-length": 1, "x-delivery-limit": 0})
		c, expiring := s.Dial(1), amqptest.Persistent("expired")
		expiring.Expiration = "1"
		c.SendMessages("", "q", expiring)
		s.AwaitCounts("q", Counts{Messages: 1, Held: 1})
		c.Send("", "q", "overflowed", "requeued too often")
		s.AwaitCounts("q", Counts{Messages: 3, Held: 2, Ready: 1})
		c.Must(c.Take("q").Reject(true))
		s.AwaitCounts("q", Counts{Messages: 3, Held: 3})
		s.OpenRoute()
		s.ExpectReleased("expired", "overflowed", "requeued too often")
	},
	"and those with a route pass them": func(_ *testing.T, s *Site) {
		s.home.Bind(s.Declare("dead"), "routed", s.home.DurableExchange("dlx", "direct", nil))
		s.home.Bind(s.Declare("q", ToDLX, AtLeastOnce), "", "amq.fanout")
		c := s.Dial(1)
		for i, body := range amqptest.Numbers(1, 6) {
			c.Send("amq.fanout", []string{"stray", "routed"}[i%2], body)
			c.Must(c.Take("q").Reject(false))
		}
		c.Expect("dead", "2", "4", "6")
		s.AwaitCounts("q", Counts{Messages: 3, Held: 3})
		c.Bind("dead", "stray", "dlx")
		s.ExpectReleased("1", "3", "5")
	},
	"and its consumers get other messages but not those": func(_ *testing.T, s *Site) {
		Reject(s.Dial(1), s.Declare("q", ToDLX, AtLeastOnce), "1", "2", "3")
		s.ExpectHeld(3)
		s.OpenRoute()
		s.ExpectReleased("1", "2", "3")
	},
	"and if-empty refuses": func(t *testing.T, s *Site) {
		c := s.Dial(1)
		Reject(c, s.Declare("q", ToDLX, AtLeastOnce), "1")
		_, err := c.QueueDelete("q", false, true, false)
		require.ErrorContains(t, err, "not empty")
		s.OpenRoute()
		s.ExpectReleased("1")
		_, err = s.home.QueueDelete("q", false, true, false)
		require.NoError(t, err)
	},
}

// Reject publishes messages to an empty queue, and has each die there.
func Reject(c *amqptest.Client, queue string, bodies ...string) {
	c.Send("", queue, bodies...)
	for range bodies {
		c.Must(c.Take(queue).Reject(false))
	}
	c.Depth(queue) // follows the rejects
}

func (s *Site) rejectAndExpectHeld() {
	s.t.Helper()
	Reject(s.Dial(1), s.Declare("q", ToDLX, AtLeastOnce), "1", "2", "3")
	s.AwaitCounts("q", Counts{Messages: 3, Held: 3})
}

// ExpectHeld checks that "q" holds dead letters and nothing else, and delivers a
// new message but none of them. That message's confirm also puts their state on disk.
func (s *Site) ExpectHeld(count int) {
	s.t.Helper()
	s.AwaitCounts("q", Counts{Messages: count, Held: count})
	c := s.Dial(1)
	deliveries := c.Subscribe("q", "", nil)
	c.Send("", "q", "alive")
	c.Must(c.Receive(deliveries, "alive")[0].Ack(false))
	c.Must(c.Conn.Close()) // waits for the ack to be stored
	s.AwaitCounts("q", Counts{Messages: count, Held: count})
}

// OpenRoute leads from "dlx" to a new queue, "dead".
func (s *Site) OpenRoute() {
	s.t.Helper()
	s.home.Bind(s.Declare("dead"), "", s.home.DurableExchange("dlx", "fanout", nil))
}

// ExpectReleased takes these messages from "dead" in order, and then expects both
// it and "q" to be empty.
func (s *Site) ExpectReleased(bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		d := s.home.Take("dead")
		require.Equal(s.t, body, string(d.Body))
		require.NoError(s.t, d.Ack(false))
	}
	s.AwaitCounts("q", Counts{})
	s.AwaitCounts("dead", Counts{})
}
