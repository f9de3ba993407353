package backup_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var quorum = amqp.Table{"x-queue-type": "quorum"}

func TestAClusterIsCoveredThroughAnyNodeAndCanBeFoundedAgain(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	create(t, c.Nodes[0].Broker, "/api/policies/%2F/ha", `{"pattern": "^mirrored", "definition": {"ha-mode": "all"}}`)
	var queues []string
	for _, n := range c.Nodes {
		client := amqptest.Dial(t, n.URL)
		for kind, args := range map[string]amqp.Table{"classic": nil, "mirrored": nil, "quorum": quorum} {
			queue := client.DurableQueue(kind+"."+n.Name, args)
			client.Send("", queue, "acked", "unacked", queue)
			client.Must(client.Take(queue).Ack(false))
			client.Take(queue)
			queues = append(queues, queue)
		}
	}
	client := amqptest.Dial(t, c.Nodes[1].URL)
	client.Send(client.DurableExchange("news", "x-recent-history", amqp.Table{"x-recent-history-durable": true}), "", "remembered")
	leaveInProgress(client, "quorum")
	leaveOneKey(client, "quorum")
	expect := func(r *amqptest.Client) {
		expectInProgress(r)
		expectOneKey(r)
		for _, queue := range queues {
			require.True(t, r.Expect(queue, "unacked", queue)[0].Redelivered)
		}
		r.Bind(r.DurableQueue("late", nil), "", "news")
		r.Expect("late", "remembered")
	}
	var file []byte
	for _, n := range c.Nodes {
		file = take(t, n.Broker)
		_, r := revive(t, file)
		expect(r)
	}

	next := clustertest.New(t, 3)
	restoreTo(t, next.Nodes[2].Dir, file)
	next.Start(next.Nodes[2])
	next.Start(next.Nodes[:2]...)
	next.AwaitMembers("quorum.n0", next.Nodes...)
	next.AwaitMembers("mirrored.n1", next.Nodes...)
	expect(amqptest.Dial(t, next.Nodes[0].URL))
}

func TestABackupWaitsForAnElectionAndNamesWhatItCannotReach(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	client := amqptest.Dial(t, c.Nodes[0].URL)
	client.Send("", client.DurableQueue("replicated", quorum), "confirmed")
	c.AwaitMembers("replicated", c.Nodes...)
	c.Leader("replicated").Kill()
	asked, other := c.Others()[0], c.Others()[1]
	_, r := revive(t, take(t, asked.Broker))
	r.Expect("replicated", "confirmed")

	for _, n := range c.Nodes {
		if n != asked && n != other {
			c.Start(n)
		}
	}
	amqptest.Dial(t, other.URL).DurableQueue("local", nil)
	other.Kill()
	refusal := string(fetch(t, asked.Broker, http.MethodGet, "/api/backup", "", http.StatusServiceUnavailable))
	require.Contains(t, refusal, "no node that is up serves queue 'local' in vhost '/'")
}

func TestANodeThatIsLostMidwayFailsTheBackup(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	client := amqptest.Dial(t, c.Nodes[1].URL)
	client.DurableQueue("orders", nil)
	fillInBulk(client, "orders")
	fillInBulk(client, "orders") // for two more hops of buffers
	body := begin(t, c.Nodes[0].Broker)
	c.Nodes[1].Kill()

	file, err := io.ReadAll(body)
	require.Error(t, err)
	_, err = archive.Verify(bytes.NewReader(file), unwatched)
	require.ErrorIs(t, err, archive.ErrAbandoned)
	require.ErrorContains(t, err, "queue 'orders' in vhost '/': node 'n1'")
}
