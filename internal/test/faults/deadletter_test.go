package faults

import (
	"regexp"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/test/scenario"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestAtLeastOnceQueueHoldsDeadLetters(t *testing.T) { play(t, scenario.HeldDeadLetters) }

func TestHeldDeadLettersOutlastARestartAndACrash(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	r := start(t, on(disk))
	s := r.site()
	scenario.Reject(s.Dial(0), s.Declare("q", scenario.ToDLX, scenario.AtLeastOnce), "1", "2")
	require.NoError(t, r.Stop())

	r = start(t, on(disk))
	s = r.site()
	s.ExpectHeld(2)
	scenario.Reject(s.Dial(0), "q", "3")
	s.ExpectHeld(3)

	r, _ = r.crash(disk)
	s = r.site()
	s.ExpectHeld(3)
	s.OpenRoute()
	s.ExpectReleased("1", "2", "3")
}

func TestOperatorSeesHeldDeadLetters(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.site()
	c := s.Dial(0)
	c.DurableExchange("dlx", "direct", nil)
	scenario.Reject(c, s.Declare("invoices", scenario.ToDLX, scenario.AtLeastOnce), "1", "2")
	warning := regexp.MustCompile(`level=WARN.*invoices`)
	await(t, "a warning names the queue", func() bool { return warning.MatchString(r.log.String()) })

	s.AwaitCounts("invoices", scenario.Counts{Messages: 2, Held: 2})
	listing, status := proc.Run(t, "ctl", "--data-dir", r.Config.DataDir, "list_queues", "name", "messages", "messages_ready", "messages_dlx")
	require.Zero(t, status, listing)
	require.Regexp(t, `invoices\s+2\s+0\s+2\b`, listing)
}

// Large messages are read from disk only while few enough are in consumers' hands.
// A large dead letter must then wait, and nothing may wait behind it but its own queue.
func TestConsumerThatSitsOnLargeMessagesStopsNoOtherQueuesDeadLetters(t *testing.T) {
	t.Parallel()
	r := start(t, on(memfs.New(1)), func(s *server.Server) { s.Store.MaxPinned = 1 })
	s := r.site()
	c := s.Dial(0)
	s.Declare("dead")
	large := string(amqptest.Noise(1, 2*miB))
	c.Send("", s.Declare("large", amqp091.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": s.Declare("large dead")}), large)
	unacked := c.Take("large")

	r.fill("hoard", 1, 24*miB) // more than the sockets hold
	sitter := r.subscribe("hoard", 0, true)
	c.AwaitDepth("hoard", 0)
	r.fill("filler", 64, 32*kiB) // pushes both large messages out of the cache
	c.Must(unacked.Reject(false))

	scenario.Reject(c, s.Declare("small", scenario.ToDead), "1", "2", "3")
	c.Expect("dead", "1", "2", "3")
	require.Zero(t, c.Depth("large dead"), "the large dead letter was not held up, so this shows nothing")

	sitter.Close()
	require.Len(t, c.Take("large dead").Body, len(large))
}
