package cluster_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestHeldDeadLettersDoNotSpillFromAFullTarget(t *testing.T) {
	_, n0, n1, _ := three(t)
	client := dial(t, n1)
	client.DurableQueue("spill", nil)
	client.DurableQueue("dead", amqp.Table{
		"x-max-length": 1, "x-overflow": "reject-publish-dlx", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "spill",
	})
	dial(t, n0).DurableQueue("q", amqp.Table{
		"x-message-ttl": 1, "x-dead-letter-strategy": "at-least-once", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead",
	})
	client.Send("", "q", "a", "b", "c")
	require.True(t, amqptest.Eventually(func() bool { return client.Depth("dead") > 0 }))
	time.Sleep(time.Second) // for several attempts
	for _, body := range []string{"a", "b", "c"} {
		require.Equal(t, body, string(client.Take("dead").Body))
	}
	require.Zero(t, client.Depth("spill"))
}
