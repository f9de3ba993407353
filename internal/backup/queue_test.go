package backup_test

import (
	"bytes"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/tools/ctl"
)

// restoreQueue runs the command with a backup on standard input, and returns all that it prints.
func restoreQueue(t *testing.T, b *servertest.Broker, file []byte, status int, args ...string) string {
	t.Helper()
	var out strings.Builder
	args = append([]string{"--data-dir", b.Config.DataDir, "restore_queue", "-"}, args...)
	require.Equal(t, status, ctl.Run(t.Context(), ctl.Name, args, ctl.Streams{In: bytes.NewReader(file), Out: &out, Err: &out}), "%s", &out)
	return out.String()
}

func deleteQueue(c *amqptest.Client, name string) {
	_, err := c.QueueDelete(name, false, false, false)
	c.Must(err)
}

func TestOneQueueIsRestoredIntoARunningBroker(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	c := amqptest.Dial(t, b.URL)
	args := amqp.Table{"x-max-priority": 3, "x-message-deduplication": true}
	c.Bind(c.DurableQueue("orders", args), "order.#", "amq.topic")
	c.Bind("orders", "", c.DurableExchange("gone", "fanout", nil))
	c.Bind(c.DurableQueue("other", nil), "#", "amq.topic")
	full := amqp.Publishing{
		DeliveryMode: amqp.Persistent, Headers: amqptest.EveryFieldType(), MessageId: "m", UserId: "guest", Expiration: "3600000",
		CorrelationId: "c", Timestamp: time.Unix(1e9, 0), Body: []byte("first"),
	}
	c.SendMessages("amq.topic", "order.new", full, amqptest.Persistent("second"), amqp.Publishing{DeliveryMode: amqp.Persistent, Priority: 2, Body: []byte("urgent")})
	file := take(t, b)
	original := c.Expect("orders", "urgent", "first", "second")[1]

	require.Contains(t, restoreQueue(t, b, file, 65, "orders"), "Nothing was restored: queue 'orders' in vhost '/' exists")
	// The queue remembers the id of one, which must not pass for a duplicate.
	c.Send("", "orders", "newer")
	require.Contains(t, restoreQueue(t, b, file, 0, "orders", "--append"), "Restored 3 message(s) and 0 binding(s)")
	c.Expect("orders", "urgent", "newer", "first", "second")

	answer := fetch(t, b, http.MethodPost, "/api/queues/%2F/a%2Fcopy/restore?from_queue=orders", string(file), http.StatusOK)
	require.Contains(t, string(answer), `"messages":3,"declared":true`)
	deleteQueue(c, "orders")
	c.Must(c.ExchangeDelete("gone", false, false))
	out := restoreQueue(t, b, file, 0, "orders")
	require.Contains(t, out, "Restored 3 message(s) and 1 binding(s)")
	require.Contains(t, out, "not bound to exchange 'gone'")
	c.Send("amq.topic", "order.new", "live")
	c.Expect("a/copy", "urgent", "first", "second")
	restored := c.Expect(c.DurableQueue("orders", args), "urgent", "first", "second", "live")[1]
	restored.DeliveryTag, restored.MessageCount = original.DeliveryTag, original.MessageCount
	require.Equal(t, original, restored)
	require.Equal(t, 4, c.Depth("other"))

	create(t, b, "/api/vhosts/shop", `{"default_queue_type": "quorum"}`)
	restoreQueue(t, b, file, 0, "other", "--to-vhost", "shop")
	require.Contains(t, string(fetch(t, b, http.MethodGet, "/api/queues/shop/other?columns=type,messages", "", http.StatusOK)), `"classic"`)
}

func TestARestoreThatWouldLoseMessagesChangesNothing(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	c := amqptest.Dial(t, b.URL)
	c.Send("", c.DurableQueue("orders", nil), "1", "2", "3")
	c.Send("", c.DurableQueue("bulk", nil), string(amqptest.Noise(1, 4<<20)))
	c.SendMessages("", c.DurableQueue("mixed", quorumType), amqp.Publishing{Body: []byte("transient")})
	c.Send("", c.DurableQueue("retry", amqp.Table{"x-message-ttl": 3600000, "x-dead-letter-exchange": "amq.fanout"}), "waiting")
	file := take(t, b)
	create(t, b, "/api/policies/%2F/feed", `{"pattern": "^feed", "definition": {"message-ttl": 1, "dead-letter-exchange": "amq.fanout"}}`)
	damaged := bytes.Clone(file)
	damaged[len(damaged)-1000] ^= 1
	create(t, b, "/api/policies/%2F/short", `{"pattern": "^short", "definition": {"max-length": 2}}`)
	c.Send("", c.DurableQueue("short.old", nil), "old")
	_, err := c.QueueDeclare("transient", false, false, false, false, nil)
	c.Must(err)

	for _, refusal := range []struct {
		file       []byte
		args, want string
	}{
		{damaged, "orders --as new", "damaged"},
		{file[:len(file)-10], "orders --as new", "cut short"},
		{[]byte("{}\n{}\n{}\n{}"), "orders --as new", "not a StowMQ backup"},
		{file, "new", "the backup has no queue 'new'"},
		{file, "orders --as short.new", "leaves no room for 3 message(s)"},
		{file, "orders --as short.old --append --skip 1", "leaves no room for 2 message(s)"},
		{file, "orders --as transient --append", "not durable"},
		{file, "mixed --as orders --append", "1 of the messages are transient"},
		{file, "retry --as feed", "dead-letter these messages to live queues"},
		{file, "orders --as new --bind", "only under its own name"},
		{file, "orders --as amq.new", "reserved"},
		{file, "orders --append --skip 4", "fewer messages"},
		{file, "orders --as new --skip 1", "only when the rest are appended"},
	} {
		var out strings.Builder
		args := append([]string{"--data-dir", b.Config.DataDir, "restore_queue", "-"}, strings.Fields(refusal.args)...)
		require.NotZero(t, ctl.Run(t.Context(), ctl.Name, args, ctl.Streams{In: bytes.NewReader(refusal.file), Out: &out, Err: &out}))
		require.Contains(t, out.String(), "Nothing was restored")
		require.Contains(t, out.String(), refusal.want)
	}
	require.False(t, c.HasQueue("new") || c.HasQueue("short.new"))
	c.Expect("short.old", "old")
	restoreQueue(t, b, file, 0, "retry", "--as", "copy")
	c.Expect(c.DurableQueue("copy", nil), "waiting")
	c.Expect("orders", "1", "2", "3")
	left, err := filepath.Glob(filepath.Join(b.Config.DataDir, "restore*"))
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestARestoreIntoAClusterGoesOnWhereItHasStopped(t *testing.T) {
	t.Parallel()
	const count = 5000
	c := clustertest.Start(t, 3)
	n0, n1 := c.Nodes[0], c.Nodes[1]
	client := amqptest.Dial(t, n0.URL)
	client.Bind(client.DurableQueue("orders", quorumType), "", "amq.fanout")
	client.Send("", "orders", amqptest.Numbers(1, count)...)
	file := take(t, n0.Broker)
	deleteQueue(client, "orders")

	live, name, alarm := n0.Cluster().Broker(), backup.QueueName{VHost: "/", Name: "orders"}, errors.New("an alarm")
	restore := backup.QueueRestore{Broker: live, From: name, To: name, Dir: t.TempDir(), MayGoOn: func() error {
		if live.Queue("/", "orders") != nil && client.Depth("orders") > 0 {
			return alarm
		}
		return nil
	}}
	done, err := restore.Run(t.Context(), bytes.NewReader(file))
	require.ErrorIs(t, err, alarm)
	require.Equal(t, backup.RestoredQueue{Taken: done.Taken, Stored: 4096, Left: count - 4096, IsDeclared: true}, done)

	require.Contains(t, restoreQueue(t, n1.Broker, file, 0, "orders", "--append", "--skip", "4096", "--bind", "-n", "n2"), "Restored 904 message(s) and 1 binding(s)")
	c.AwaitMembers("orders", c.Nodes...)
	require.Equal(t, count, client.Depth("orders"))
	client.Receive(client.Subscribe("orders", "", nil), amqptest.Numbers(1, count)...)
}

func TestARestoreThatLosesItsQueueSaysWhatIsInDoubt(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3, silent)
	n0, home := c.Nodes[0], c.Nodes[2]
	client := amqptest.Dial(t, home.URL)
	client.Send("", client.DurableQueue("orders", nil), amqptest.Numbers(1, 5000)...)
	file := take(t, n0.Broker)
	client.DurableQueue("again", nil)

	restore := backup.QueueRestore{
		Broker: n0.Cluster().Broker(), From: backup.QueueName{VHost: "/", Name: "orders"}, To: backup.QueueName{VHost: "/", Name: "again"},
		Append: true, Dir: t.TempDir(),
		MayGoOn: func() error {
			if home.Cluster().Broker().Queue("/", "again").Server().Core().Stats().Ready.Count > 0 {
				home.Kill()
			}
			return nil
		},
	}
	done, err := restore.Run(t.Context(), bytes.NewReader(file))
	require.ErrorContains(t, err, "has not confirmed")
	require.Equal(t, backup.RestoredQueue{Taken: done.Taken, Stored: 4096, Uncertain: 904, Left: 904}, done)
}
