package upgrade

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// Each type of queue gets its work once before a checkpoint, and once in the log after it.
var (
	queueTypes = []string{"classic", "quorum"}
	phases     = []string{"checkpointed.", "replayed."}
)

// backlog spans many blocks, of which some compress and some do not.
func backlog() []string {
	return append(amqptest.Numbers(1, 1000), string(amqptest.Noise(1, 3<<20)), "last")
}

// fill returns a running broker of the last release that holds everything.
func fill(t *testing.T) *proc.Broker {
	b := released.start(t, "")
	visit(t, b).PutSettings()
	for _, phase := range phases {
		b.Restart()
		s := visit(t, b)
		for _, queueType := range queueTypes {
			s.PutWork(phase+queueType+".", queueType)
		}
		// Its confirms also make the acks before it durable.
		s.Send("", s.DurableQueue(phase+"backlog", nil), backlog()...)
	}
	return b
}

// requireWhole starts twice, since the first start may convert what it finds.
func requireWhole(t *testing.T, dir string) {
	current.run(t, "verify", "--data-dir", dir)
	b := current.start(t, dir)
	for _, phase := range phases {
		s := visit(t, b)
		s.CheckSettings()
		for _, queueType := range queueTypes {
			s.CheckWork(phase+queueType+".", time.Now())
		}
		s.Expect(phase+"backlog", backlog()...)
		b.Restart()
	}
	require.NotContains(t, b.Log(), "level=ERROR")
}

func TestDataOpensAfterAStop(t *testing.T) {
	begin(t)
	b := fill(t)
	b.Stop()
	requireWhole(t, b.DataDir)
}

func TestDataOpensAfterAKill(t *testing.T) {
	begin(t)
	b := fill(t)
	b.Kill()
	requireWhole(t, b.DataDir)
}

func TestBackupIsRestored(t *testing.T) {
	begin(t)
	file, dir := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "data")
	released.run(t, "ctl", "--data-dir", fill(t).DataDir, "backup", file)
	current.run(t, "restore", file, "--data-dir", dir)
	requireWhole(t, dir)
}

// requireHighGoesAhead needs a quorum queue that holds the message "old".
func requireHighGoesAhead(c *amqptest.Client, queue string) {
	c.SendMessages("", queue, amqp.Publishing{Priority: 9, Body: []byte("high")})
	c.Expect(queue, "high", "old")
}

func TestQueuesFollowTheNewRulesAndSaySo(t *testing.T) {
	begin(t)
	b := released.start(t, "")
	s := visit(t, b)
	s.Call(http.MethodPut, "policies/%2F/ha", `{"pattern": ".*", "priority": 1, "definition": {"ha-mode": "all"}}`)
	s.Call(http.MethodPut, "policies/%2F/cap", `{"pattern": ".*", "definition": {"max-length": 100}}`)
	s.DurableQueue("unchanged", nil)
	s.Send("", s.DurableQueue("orders", quorum), "old")
	b.Binary = current.stowmq()
	b.Restart()
	b.Restart()
	requireHighGoesAhead(visit(t, b).Client, "orders")
	require.Equal(t, 1, strings.Count(b.Log(), "Queue has another policy"), b.Log())
	require.Contains(t, b.Log(), "queue=orders type=quorum policy_before=ha policy=cap")
}
