package backup_test

import (
	"bytes"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestRetainedMessagesAreRestoredAndNeverDeliveredAgain(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	c.AwaitFeatureLevel(topology.LevelLatest)
	queues := []string{"classic", "quorum"}
	for i, name := range queues {
		client := amqptest.Dial(t, c.Nodes[i].URL)
		client.Bind(client.DurableQueue(name, amqp.Table{"x-queue-type": name, "x-retention-age": "1D"}), "", "amq.fanout")
	}
	client := amqptest.Dial(t, c.Nodes[2].URL)
	client.Send("amq.fanout", "", "acked", "unacked", "rejected", "ready")
	for _, name := range queues {
		client.Must(client.Take(name).Ack(false))
		client.Take(name)
		client.Must(client.Take(name).Reject(false))
	}
	client.Must(client.Close())
	file := take(t, c.Nodes[2].Broker)
	summary, err := archive.Verify(bytes.NewReader(file), unwatched)
	require.NoError(t, err)
	require.Contains(t, summary.String(), "4 message(s), 4 retained one(s) and 2 queue(s)")

	b, restored := revive(t, file)
	for _, name := range queues {
		figures := fetch(t, b, http.MethodGet, "/api/queues/%2F/"+name+"?columns=messages,message_bytes,messages_retained,message_bytes_retained", "", http.StatusOK)
		require.JSONEq(t, `{"messages": 2, "message_bytes": 12, "messages_retained": 2, "message_bytes_retained": 13}`, string(figures))
		restored.Expect(name, "unacked", "ready")
		require.Contains(t, restoreQueue(t, b, file, 0, name, "--append"), "2 retained message(s) were left out")
		restored.Expect(name, "unacked", "ready")
	}
}
