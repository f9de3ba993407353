package cluster_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server"
)

func TestBalancedQueuesAreSpreadAndUsableAtOnce(t *testing.T) {
	_, n0, _, _ := three(t, func(s *server.Server) { s.Config.HouseRules.BalanceQueues = true })
	client := dial(t, n0)
	homes := func(kind string, args amqp.Table) int {
		used := map[uint32]bool{}
		for i := range 3 {
			name := client.DurableQueue(fmt.Sprint(kind, i), args)
			client.Send("", name, "m")
			client.Expect(name, "m")
			used[state(n0).Queue("/", name).Home] = true
		}
		return len(used)
	}
	assert.Equal(t, 3, homes("classic", nil))
	assert.Equal(t, 3, homes("quorum", quorum))
	assert.Equal(t, 1, homes("local", amqp.Table{"x-queue-leader-locator": "client-local"}))

	// The asked node now has the most, so these would leave it if they could.
	for name, exclusive := range map[string]bool{"exclusive": true, "transient": false} {
		_, err := client.QueueDeclare(name, exclusive, false, exclusive, false, nil)
		require.NoError(t, err)
		assert.Equal(t, state(n0).Queue("/", "local0").Home, state(n0).Queue("/", name).Home, name)
	}
}
