package scenario

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// Transactions lists what a commit does with a publish whose queue has gone.
var Transactions = map[string]Scenario{
	"it reaches a new queue of the same name": func(t *testing.T, s *Site) {
		c, returns := s.publishAndLoseTheQueue("", true)
		s.Declare("q")
		c.Must(c.TxCommit())
		require.Equal(t, []string{"m"}, amqptest.Bodies(s.home.Drain("q")))
		require.Empty(t, returns)
		require.Empty(t, s.Dropped())
	},
	"it follows the bindings as they are now": func(t *testing.T, s *Site) {
		c, returns := s.publishAndLoseTheQueue("amq.direct", true)
		s.home.Bind(s.Declare("successor"), "q", "amq.direct")
		c.Must(c.TxCommit())
		require.Equal(t, []string{"m"}, amqptest.Bodies(s.home.Drain("successor")))
		require.Empty(t, returns)
		require.Empty(t, s.Dropped())
	},
	"it is returned if it is mandatory": func(t *testing.T, s *Site) {
		c, returns := s.publishAndLoseTheQueue("", true)
		c.Must(c.TxCommit())
		require.Len(t, returns, 1, "commit-ok came with no return before it")
		require.Equal(t, "m", string((<-returns).Body))
		require.Empty(t, s.Dropped())
	},
	"it is counted if it is not mandatory": func(t *testing.T, s *Site) {
		c, returns := s.publishAndLoseTheQueue("", false)
		c.Must(c.TxCommit())
		s.awaitDropped(Drops{"unroutable": 1})
		require.Empty(t, returns)
	},
}

// publishAndLoseTheQueue leaves a transaction open with one publish for "q", which
// another client has deleted since.
func (s *Site) publishAndLoseTheQueue(exchange string, mandatory bool) (*amqptest.Client, chan amqp.Return) {
	s.t.Helper()
	s.home.Bind(s.Declare("q"), "q", "amq.direct")
	c := s.Dial(1)
	returns := c.NotifyReturn(make(chan amqp.Return, 2))
	c.Must(c.Tx())
	c.Must(c.PublishWithContext(s.t.Context(), exchange, "q", mandatory, false, amqptest.Persistent("m")))
	require.Zero(s.t, c.Depth("q")) // its answer shows that the publish has been read
	_, err := s.home.QueueDelete("q", false, true, false)
	require.NoError(s.t, err)
	return c, returns
}
