//go:build links

package linked

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// These are the files of the recipe in docs/links.md, with a standby that keeps 100 messages.
const (
	primaryDefinitions = `{
	  "queues": [{"name": "standby.orders", "arguments": {"x-queue-type": "quorum", "x-delivery-limit": -1}}],
	  "bindings": [{"source": "orders", "destination": "standby.orders", "routing_key": "order.*"}]}`
	standbyDefinitions = `{
	  "exchanges": [{"name": "standby.orders", "type": "fanout"}],
	  "queues": [{"name": "standby.orders", "arguments": {"x-queue-type": "quorum", "x-max-length": 100}}],
	  "bindings": [{"source": "standby.orders", "destination": "standby.orders"}]}`
	copyingShovel = `{"src-uri": %q, "src-queue": "standby.orders", "dest-uri": "amqp://", "dest-exchange": "standby.orders"}`
	replayShovel  = `{"src-uri": "amqp://", "src-queue": "standby.orders", "dest-uri": "amqp://", "dest-exchange": "orders", "src-delete-after": "queue-length"}`
)

func runCtl(t *testing.T, b *proc.Broker, args ...string) {
	t.Helper()
	output, status := proc.Run(t, append([]string{"ctl", "--data-dir", b.DataDir}, args...)...)
	require.Zero(t, status, output)
}

func importText(t *testing.T, b *proc.Broker, text string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "definitions.json")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	runCtl(t, b, "import_definitions", file)
}

func TestStandbyRecipeLosesAndRepeatsWhatItSays(t *testing.T) {
	addrs := proc.FixedAddrs(t, 2)
	primary := proc.Start(t, proc.Options{Args: []string{"--amqp-addr", addrs[0], "--http-addr", addrs[1]}})
	standby := proc.Start(t, proc.Options{})
	shop := amqptest.Dial(t, primary.URL)
	shop.DurableExchange("orders", "topic", nil)
	for _, name := range []string{"prompt", "slow"} {
		shop.Bind(shop.DurableQueue(name, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}), "order.*", "orders")
	}

	importText(t, primary, primaryDefinitions)
	run := follow(t, &broker{httpURL: primary.HTTPURL}, &broker{httpURL: standby.HTTPURL}, "/", "--definitions-only", "--skip", "standby.*")
	there := amqptest.Dial(t, standby.URL)
	require.True(t, amqptest.Eventually(func() bool { return there.HasQueue("slow") }))
	importText(t, standby, standbyDefinitions)
	copying := fmt.Sprintf(copyingShovel, "amqp://guest:guest@"+primary.Addr)
	runCtl(t, standby, "set_parameter", "shovel", "standby", copying)

	shop.Send("orders", "order.new", amqptest.Numbers(1, 300)...)
	shop.Send("", shop.DurableQueue("direct", nil), "not copied")
	// One queue's consumers have done up to 250, and the other's only up to 150.
	for name, done := range map[string]int{"prompt": 250, "slow": 150} {
		for range done {
			require.NoError(t, shop.Take(name).Ack(false))
		}
	}
	require.True(t, amqptest.Eventually(func() bool {
		output, _ := proc.Run(t, "ctl", "--data-dir", primary.DataDir, "list_queues", "-s", "name", "messages")
		return there.HasQueue("direct") && regexp.MustCompile(`standby.orders\s+0\n`).MatchString(output)
	}))
	standby.Kill() // which cuts the link
	shop.Send("orders", "order.new", amqptest.Numbers(301, 320)...)
	primary.Kill()
	standby.Restart()

	run.end(os.Interrupt)
	runCtl(t, standby, "clear_parameter", "shovel", "standby")
	runCtl(t, standby, "set_parameter", "shovel", "replay", replayShovel)
	there = amqptest.Dial(t, standby.URL)
	// So prompt has 201 to 250 again, slow has lost 151 to 200, and both have lost 301 to 320.
	for _, name := range []string{"prompt", "slow"} {
		for _, d := range there.Expect(name, amqptest.Numbers(201, 300)...) {
			require.Equal(t, []string{"orders", "order.new"}, []string{d.Exchange, d.RoutingKey})
		}
	}
	require.Zero(t, there.Depth("direct"))

	primary.Restart()
	runCtl(t, standby, "set_parameter", "shovel", "late",
		fmt.Sprintf(`{"src-uri": "amqp://guest:guest@%s", "src-queue": "standby.orders", "dest-uri": "amqp://", "src-delete-after": "queue-length"}`, primary.Addr))
	there.Expect("prompt", amqptest.Numbers(301, 320)...)
}
