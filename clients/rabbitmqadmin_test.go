//go:build clients

package clients

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// fetchRabbitmqadmin unpacks the script from Debian's package, once. Installing
// that package would start a server.
func fetchRabbitmqadmin(t *testing.T) string {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	script := filepath.Join(cache, "stowmq", "rabbitmqadmin")
	if _, err := os.Stat(script); err == nil {
		return script
	}
	fetch := exec.CommandContext(t.Context(), "sh", "-ec",
		`apt-get -qq download rabbitmq-server; dpkg-deb -x ./*.deb .; install -D usr/bin/rabbitmqadmin "$0"`, script)
	fetch.Dir = t.TempDir()
	out, err := fetch.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return script
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%v: %s", args, out)
	return string(out)
}

func TestRabbitmqadmin(t *testing.T) {
	script := fetchRabbitmqadmin(t)
	adminOf := func(httpURL string) func(string) string {
		u, err := url.Parse(httpURL)
		require.NoError(t, err)
		return func(command string) string {
			t.Helper()
			return output(t, python, append([]string{script, "-H", u.Hostname(), "-P", u.Port(), "-f", "tsv"}, strings.Fields(command)...)...)
		}
	}
	broker := proc.Start(t, proc.Options{})
	admin := adminOf(broker.HTTPURL)
	for _, command := range []string{
		"declare exchange name=order.exchange type=direct durable=true",
		`declare queue name=orders durable=true arguments={"x-message-ttl":600000}`,
		"declare queue name=safe durable=true queue_type=quorum",
		"declare binding source=order.exchange destination=orders routing_key=order/new",
		"declare vhost name=shop",
		"declare user name=app password=secret tags=monitoring",
		"declare permission vhost=shop user=app configure=.* write=.* read=.*",
		`declare policy name=cap pattern=^orders$ definition={"max-length":9} priority=2 apply-to=queues`,
		`declare operator_policy name=cap pattern=^orders$ definition={"max-length":8} apply-to=queues`,
		"declare vhost_limit vhost=shop name=max-queues value=5",
		"publish exchange=order.exchange routing_key=order/new payload=hello",
	} {
		admin(command)
	}
	require.Contains(t, admin("list exchanges name type durable auto_delete"), "order.exchange\tdirect\tTrue\tFalse\n")
	require.Contains(t, admin("list queues name messages policy"), "orders\t1\tcap\n")
	require.Contains(t, admin("get queue=orders"), "hello")

	client := amqptest.Dial(t, broker.URL)
	client.Subscribe("safe", "worker", nil)
	for list, want := range map[string]string{
		"connections": "guest", "channels": "guest", "consumers": "worker", "bindings": "order/new", "users": "monitoring",
		"vhosts": "shop", "permissions": "app", "nodes": "disc", "policies": "cap", "operator_policies": "cap", "vhost_limits": "5",
	} {
		require.Contains(t, admin("list "+list), want)
	}
	require.Contains(t, admin("show overview"), "queue_totals.messages")

	first, second := filepath.Join(t.TempDir(), "first.json"), filepath.Join(t.TempDir(), "second.json")
	admin("export " + first)
	other := adminOf(proc.Start(t, proc.Options{}).HTTPURL)
	other("import " + first)
	other("export " + second)
	require.JSONEq(t, output(t, "cat", first), output(t, "cat", second))

	admin("purge queue name=orders")
	require.Zero(t, client.Depth("orders"))
	admin("delete binding source=order.exchange destination_type=queue destination=orders properties_key=order%2Fnew")
	require.NotContains(t, admin("list bindings"), "order/new")
	admin("delete queue name=orders")
	require.False(t, client.HasQueue("orders"))
}

func TestCurl(t *testing.T) {
	broker := proc.Start(t, proc.Options{})
	put := func(path string, args ...string) string {
		return output(t, "curl", append(args, "-s", "-w", "%{http_code}", "-u", "guest:guest", "-X", "PUT", broker.HTTPURL+path)...)
	}
	require.Equal(t, "201", put("/api/exchanges/%2F/order.exchange"))
	require.Equal(t, "204", put("/api/exchanges/%2F/order.exchange", "-d", `{"type":"direct"}`))
	require.True(t, amqptest.Dial(t, broker.URL).HasExchange("order.exchange"))
}
