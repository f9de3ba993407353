package backup_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestDefinitionsComeBack(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	create(t, b, "/api/vhosts/shop", "")
	create(t, b, "/api/users/ann", `{"password": "secret", "tags": "management"}`)
	create(t, b, "/api/permissions/shop/ann", `{"configure": ".*", "write": ".*", "read": ".*"}`)
	create(t, b, "/api/policies/shop/cap", `{"pattern": ".*", "definition": {"max-length": 5}}`)
	create(t, b, "/api/global-parameters/cluster_name", `{"value": "east"}`)
	c := amqptest.Dial(t, b.URL)
	c.Bind(c.DurableQueue("orders", amqp.Table{"x-queue-type": "quorum"}), "order.#", c.DurableExchange("shop", "topic", nil))
	want := fetch(t, b, http.MethodGet, "/api/definitions", "", http.StatusOK)

	// These would not survive a restart either.
	_, err := c.QueueDeclare("transient", false, false, false, false, nil)
	c.Must(err)
	c.Must(c.ExchangeDeclare("fleeting", "fanout", false, false, false, false, nil))
	c.Bind("orders", "", "fleeting")

	revived, _ := revive(t, take(t, b))
	require.JSONEq(t, string(want), string(fetch(t, revived, http.MethodGet, "/api/definitions", "", http.StatusOK)))
	amqptest.Dial(t, "amqp://ann:secret@"+revived.Addr+"/shop")
}

func TestMessagesComeBackAsTheyWere(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	c := amqptest.Dial(t, b.URL)
	c.DurableQueue("ranked", amqp.Table{"x-max-priority": 3})
	rich := amqp.Publishing{DeliveryMode: amqp.Persistent, Priority: 2, Body: []byte("high"), Headers: amqptest.EveryFieldType(), MessageId: "id", Expiration: "3600000"}
	large := string(amqptest.Noise(1, 3<<20))
	c.SendMessages("", "ranked", amqptest.Persistent("low"), amqp.Publishing{Body: []byte("transient")}, rich, amqptest.Persistent(large))

	c.DurableQueue("worked", amqp.Table{"x-queue-type": "quorum"})
	c.Send("", "worked", "unacked", "acked", "returned", "untouched")
	c.Take("worked")
	c.Must(c.Take("worked").Ack(false))
	for range 2 {
		c.Must(c.Take("worked").Reject(true))
	}
	c.AwaitDepth("worked", 2)

	c.DurableExchange("news", "x-recent-history", amqp.Table{"x-recent-history-length": 2, "x-recent-history-durable": true})
	c.Send("news", "", "1", "2", "3")

	_, r := revive(t, take(t, b))
	original, restored := c.Take("ranked"), r.Expect("ranked", "high", "low", large)[0]
	require.Equal(t, original.Headers, restored.Headers)
	require.Equal(t, []string{"id", "3600000"}, []string{restored.MessageId, restored.Expiration})

	r.Send("", "worked", "new")
	worked := r.Expect("worked", "unacked", "returned", "untouched", "new")
	for i, want := range []bool{true, true, false, false} {
		require.Equal(t, want, worked[i].Redelivered, "%s", worked[i].Body)
	}
	require.EqualValues(t, 2, worked[1].Headers["x-delivery-count"])

	r.Bind(r.DurableQueue("late", nil), "", "news")
	r.Expect("late", "2", "3")
}

func TestTimeRunsFromTheFirstArrival(t *testing.T) {
	t.Parallel()
	const age = 2 * time.Second
	b := servertest.Start(t)
	c := amqptest.Dial(t, b.URL)
	c.Send("", c.DurableQueue("orders", nil), "old")
	file := take(t, b)
	time.Sleep(age)

	revived, r := revive(t, file)
	create(t, revived, "/api/policies/%2F/ttl", `{"pattern": ".*", "definition": {"message-ttl": `+strconv.FormatInt(age.Milliseconds(), 10)+`}}`)
	require.Empty(t, r.Drain("orders"))
}

func TestARetryGoesOnWaiting(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	c := amqptest.Dial(t, b.URL)
	create(t, b, "/api/policies/%2F/retry", `{"pattern": ".*", "definition": {"delayed-retry-min": 3600000}}`)
	c.Send("", c.DurableQueue("orders", nil), "waits", "flows")
	c.Must(c.Take("orders").Reject(true))
	c.AwaitDepth("orders", 1)

	file := take(t, b)
	summary, err := archive.Verify(bytes.NewReader(file), unwatched)
	require.NoError(t, err)
	require.EqualValues(t, 2, summary.Messages)
	_, r := revive(t, file)
	r.Expect("orders", "flows")
}

// leaveInProgress leaves an id whose message has been consumed, and delayed messages.
func leaveInProgress(c *amqptest.Client, queueType string) {
	c.DurableQueue("once", amqp.Table{"x-queue-type": queueType, "x-message-deduplication": true, "x-cache-ttl": 3_600_000})
	c.SendMessages("", "once", identified("consumed"))
	c.Must(c.Take("once").Ack(false))
	c.Bind(c.DurableQueue("due", nil), "", c.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"}))
	c.SendMessages("later", "", delayed("next year", 300*24*time.Hour), delayed("soon", time.Second))
}

func expectInProgress(c *amqptest.Client) {
	c.SendMessages("", "once", identified("consumed"), identified("new"))
	c.Expect("once", "new")
	c.Receive(c.Subscribe("due", "", nil), "soon")
}

func identified(id string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: id, Body: []byte(id)}
}

func delayed(body string, by time.Duration) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: amqp.Table{"x-delay": by.Milliseconds()}, Body: []byte(body)}
}

func TestIDsAndDelayedMessagesComeBack(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	c := amqptest.Dial(t, b.URL)
	leaveInProgress(c, "classic")
	c.Must(c.ExchangeDeclare("fleeting", "x-delayed-message", false, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	c.SendMessages("fleeting", "", delayed("goes with its exchange", time.Hour))

	file := take(t, b)
	summary, err := archive.Verify(bytes.NewReader(file), unwatched)
	require.NoError(t, err)
	require.EqualValues(t, 2, summary.Messages)
	require.Equal(t, 2, summary.Queues)
	revived, r := revive(t, file)
	expectInProgress(r)
	require.True(t, amqptest.Eventually(func() bool {
		return strings.Contains(string(fetch(t, revived, http.MethodGet, "/api/exchanges/%2F/later", "", http.StatusOK)), `"messages_delayed":1`)
	}))
}

// leaveOneKey leaves messages of one key in the streams of four priorities, with
// holes, and shared with a queue that has other holes.
func leaveOneKey(c *amqptest.Client, queueType string) {
	c.DurableExchange("both", "fanout", nil)
	c.Bind(c.DurableQueue("keyed", amqp.Table{"x-queue-type": queueType, "x-max-priority": 3, "x-message-group-header": "key"}), "", "both")
	c.Bind(c.DurableQueue("beside", nil), "", "both")
	var messages []amqp.Publishing
	for i, body := range amqptest.Numbers(0, 40) {
		m := amqptest.Persistent(body)
		m.Priority, m.Headers = uint8(i*i/3%4), amqp.Table{"key": "k"}
		messages = append(messages, m)
	}
	c.SendMessages("both", "", messages...)
	for _, queue := range []string{"beside", "keyed", "keyed", "keyed"} {
		c.Must(c.Take(queue).Ack(false))
	}
	c.Take("keyed") // which is free only once the acks have been handled
}

func expectOneKey(c *amqptest.Client) {
	deliveries := c.Subscribe("keyed", "", nil)
	for _, body := range amqptest.Numbers(3, 40) {
		c.Must(c.Receive(deliveries, body)[0].Ack(false))
	}
}

func TestAKeyKeepsItsOrderAcrossPriorities(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	leaveOneKey(amqptest.Dial(t, b.URL), "classic")
	_, r := revive(t, take(t, b))
	expectOneKey(r)
}

// Tokens go round three queues, by transactions and as dead letters, so only a
// backup of one instant has each of them exactly once.
func TestALoneBrokerIsOneInstant(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	c := amqptest.Dial(t, b.URL)
	tokens := amqptest.Numbers(1, 50)
	c.Send("", c.DurableQueue("a", nil), tokens...)
	c.DurableQueue("b", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "c"})
	c.DurableQueue("c", nil)

	var movers errgroup.Group
	for from, to := range map[string]string{"a": "b", "b": "", "c": "a"} {
		m := c.Sibling()
		m.Must(m.Qos(5, 0, false))
		m.Must(m.Tx())
		deliveries := m.Subscribe(from, "", nil)
		movers.Go(func() error {
			for d := range deliveries {
				if to == "" {
					_ = d.Reject(false)
				} else if m.Publish("", to, false, false, amqptest.Persistent(string(d.Body))) == nil {
					_ = d.Ack(false)
				}
				_ = m.TxCommit() // these fail only once the connection is closed
			}
			return nil
		})
	}
	distinct := map[int]bool{}
	for tries := 0; tries < 30 || len(distinct) < 3; tries++ {
		require.Less(t, tries, 10_000, "the tokens do not move")
		r, err := archive.NewReader(bytes.NewReader(take(t, b)))
		require.NoError(t, err)
		var found []string
		require.NoError(t, r.Scan(func(m *archive.Message) error {
			found = append(found, string(m.Body))
			return nil
		}))
		require.ElementsMatch(t, tokens, found)
		distinct[int(r.Streams[0].End)] = true
	}
	c.Must(c.Conn.Close())
	require.NoError(t, movers.Wait())
}

func TestSlowReadersAreLimitedAndHoldNothingOnceGone(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t, func(s *server.Server) { s.Store.SegmentSize, s.Store.CheckpointEvery = 1<<20, 1<<20 })
	c := amqptest.Dial(t, b.URL)
	fillInBulk(c, c.DurableQueue("orders", nil))
	kept, abandoned := begin(t, b), begin(t, b)
	require.Contains(t, string(fetch(t, b, http.MethodGet, "/api/backup", "", http.StatusServiceUnavailable)), "2 backups are running")

	_, err := c.QueueDelete("orders", false, false, false)
	c.Must(err)
	c.Send("", c.DurableQueue("later", nil), string(amqptest.Noise(0, 4<<20)), "traffic goes on")
	require.NoError(t, abandoned.Close())
	file, err := io.ReadAll(kept)
	require.NoError(t, err)
	_, r := revive(t, file)
	require.Equal(t, bulkMessages, r.Depth("orders"))
	require.False(t, r.HasQueue("later"))

	require.True(t, amqptest.Eventually(func() bool {
		segments, err := filepath.Glob(filepath.Join(b.Config.DataDir, "*.log"))
		return err == nil && len(segments) < 5
	}), "the segments are reclaimed")
	require.True(t, amqptest.Eventually(func() bool {
		metrics := string(fetch(t, b, http.MethodGet, "/metrics", "", http.StatusOK))
		return strings.Contains(metrics, "stowmq_backups_completed_total 1\n") && strings.Contains(metrics, "stowmq_backups_failed_total 1\n")
	}))
	take(t, b)
}

func TestDamageFailsTheBackupAndSaysWhere(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	c := amqptest.Dial(t, b.URL)
	c.Send("", c.DurableQueue("orders", nil), string(amqptest.Noise(0, 100_000)))
	segments, err := filepath.Glob(filepath.Join(b.Config.DataDir, "*.log"))
	require.NoError(t, err)
	segment, err := os.OpenFile(segments[0], os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = segment.WriteAt([]byte("damage"), 80_000)
	require.NoError(t, err)
	require.NoError(t, segment.Close())

	file, err := io.ReadAll(begin(t, b))
	require.Error(t, err, "a client that only saves the file must notice")
	_, err = archive.Verify(bytes.NewReader(file), unwatched)
	require.ErrorIs(t, err, archive.ErrAbandoned)
	require.ErrorContains(t, err, "queue 'orders'")
	require.ErrorContains(t, err, filepath.Base(segments[0]))
}

func TestABadArchiveLeavesNothing(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	c := amqptest.Dial(t, b.URL)
	c.Send("", c.DurableQueue("orders", nil), string(amqptest.Noise(0, 1<<20)), string(amqptest.Noise(1, 1<<20)))
	file := take(t, b)
	flipped := bytes.Clone(file)
	flipped[len(file)/2] ^= 1
	for want, bad := range map[error][]byte{archive.ErrTruncated: file[:len(file)-1], archive.ErrDamaged: flipped, archive.ErrNotArchive: []byte("{}\n\n\n")} {
		dir := t.TempDir()
		_, err := backup.Restore(bytes.NewReader(bad), store.Options{Dir: dir, Logger: slog.New(slog.DiscardHandler)}, unwatched)
		require.ErrorIs(t, err, want)
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestDeadLettersOfADeletedQueueAreInTheBackup(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t)
	client := amqptest.Dial(t, b.URL)
	client.DurableQueue("dead", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	client.Send("", client.DurableQueue("q", amqp.Table{
		"x-max-length": 0, "x-dead-letter-strategy": "at-least-once", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead",
	}), "a", "b", "c")
	_, err := client.QueueDelete("q", false, false, false)
	require.NoError(t, err)
	require.Contains(t, string(fetch(t, b, http.MethodGet, "/metrics", "", http.StatusOK)), "stowmq_leftover_dead_letters 2")

	_, restored := revive(t, take(t, b))
	for _, body := range []string{"a", "b", "c"} {
		require.Equal(t, body, string(restored.Take("dead").Body))
	}
}
