package ctl_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestLimitsBlockAndFreePublishersAtRunTime(t *testing.T) {
	t.Parallel()
	r := start(t)
	conn, err := amqp.Dial(r.URL)
	require.NoError(t, err)
	defer conn.Close()
	blockings := conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	channel, err := conn.Channel()
	require.NoError(t, err)
	for _, test := range []struct{ block, free, reason string }{
		{"set_vm_memory_high_watermark 0", "set_vm_memory_high_watermark 0.6", "low on memory"},
		{"set_vm_memory_high_watermark absolute 1MiB", "set_vm_memory_high_watermark absolute 2G", "low on memory"},
		{"set_disk_free_limit 1000000000GB", "set_disk_free_limit mem_relative 0.0001", "low on disk"},
		{"set_disk_free_limit 1000000000GB", "deactivate_free_disk_space_monitoring", "low on disk"},
		{"activate_free_disk_space_monitoring", "set_disk_free_limit 50MB", "low on disk"},
	} {
		r.play("-q " + test.block + "\n69 check_alarms")
		require.NoError(t, channel.Publish("", "nowhere", false, false, amqp.Publishing{}))
		assert.Equal(t, amqp.Blocking{Active: true, Reason: test.reason}, amqptest.Next(t, blockings), test.block)
		r.play("-q " + test.free + "\n-s check_alarms")
		assert.False(t, amqptest.Next(t, blockings).Active, test.free)
	}
	r.play(`
65 set_vm_memory_high_watermark 1.5
65 set_vm_memory_high_watermark NaN
65 set_vm_memory_high_watermark 2GB
64 set_vm_memory_high_watermark absolute
65 set_disk_free_limit 1,5GB
65 set_disk_free_limit 1.5
65 set_disk_free_limit mem_relative -- -1`)
	assert.Regexp(t, `(?s)memory watermark +2147483648 .*disk free limit +50000000 `, r.run(0, "environment"))
	assert.Contains(t, r.run(0, "status", "--unit", "mb"), "Low free disk space watermark: 50 mb\n")
}

func TestLogLevelChangesAtRunTime(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.play(`
-q set_log_level error
-q set_disk_free_limit 1111
69 set_log_level loud
-q set_log_level info
-q set_disk_free_limit 2222`)
	require.True(t, amqptest.Eventually(func() bool { return strings.Contains(r.Log(), `value="2222`) }))
	assert.NotContains(t, r.Log(), `value="1111`)
}

func TestSuspendedListenersRefuseOnlyNewClients(t *testing.T) {
	t.Parallel()
	r := start(t, "--amqp-addr", proc.FixedAddrs(t, 1)[0])
	c := amqptest.Dial(t, r.URL)
	for _, undo := range []string{"resume_listeners", "revive"} {
		r.play("-q suspend_listeners\n-q suspend_listeners\n69 check_port_connectivity")
		_, err := net.Dial("tcp", r.Addr)
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		c.Send("", c.DurableQueue("q", nil), undo)
		r.run(0, undo)
		amqptest.Dial(t, r.URL).Expect("q", undo)
	}
}

func TestStopAppKeepsTheProcessAndTheMessages(t *testing.T) {
	t.Parallel()
	addrs := proc.FixedAddrs(t, 2)
	r := start(t, "--node-name", "solo", "--amqp-addr", addrs[0], "--http-addr", addrs[1])
	c := amqptest.Dial(t, r.URL)
	c.Send("", c.DurableQueue("q", nil), "kept")
	r.play(`
-q start_app
-q set_disk_free_limit 12345
-q stop_app
-q stop_app
-s ping
is_running --formatter json
  {"message":"The broker on node solo is not running or has not fully booted yet (check with is_booting)","node":"solo","result":false}
69 check_running
64 list_queues
  is stopped. Start it with 'stowmq ctl start_app'`)
	assert.Contains(t, c.CloseReason().Reason, "shutdown")
	out, status := proc.Run(t, proc.ServeArgs(r.DataDir)...)
	assert.NotZero(t, status, "a second broker must not take the place of a stopped one")
	assert.Contains(t, out, "locked")

	r.run(0, "start_app")
	amqptest.Dial(t, r.URL).Expect("q", "kept")
	assert.Contains(t, r.run(0, "status", "--unit", "bytes"), "watermark: 12345 bytes\n")
	r.play("-q stop_app\n-q shutdown")
	assert.Zero(t, r.Wait())
}

func TestReportsHoldNoSecret(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	both := filepath.Join(t.TempDir(), "both.pem")
	require.NoError(t, os.WriteFile(both, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), certificate...), 0o600))
	r := &rig{t: t, Broker: proc.Start(t, proc.Options{
		DataDir: t.TempDir(), Args: []string{"--amqps-addr", "127.0.0.1:0", "--tls-cert", both, "--tls-key", both,
			"--set", "ssl_options.password=hunter2", "--set=anonymous_login_pass = hunter2"},
		Env: []string{"RABBITMQ_DEFAULT_USER=admin", "RABBITMQ_DEFAULT_PASS=hunter2", "STOWMQ_ODD=hunter2"},
	})}
	amqptest.Dial(t, "amqp://admin:hunter2@"+r.Addr).DurableQueue("orders", nil)
	r.run(0, "set_parameter", "shovel", "s", `{"src-uri":"amqp://admin:hunter2@","src-queue":"orders","dest-uri":"amqp://","dest-exchange":"amq.fanout"}`)

	report := r.run(0, "report")
	for _, text := range []string{"Status of node", "RABBITMQ_DEFAULT_USER=admin\n", "RABBITMQ_DEFAULT_PASS=(hidden)\n", "\norders\t0\t", "/\tshovel\ts\n", "%)\n",
		"\nssl_options.password=(hidden)\n"} {
		assert.Contains(t, report, text)
	}
	assert.NotContains(t, report, "hunter2")
	assert.NotContains(t, report, " failed: ")
	for _, formatter := range []string{"table", "json"} {
		assert.NotContains(t, r.run(0, "certificates", "--formatter", formatter), "PRIVATE")
	}
	assert.Contains(t, r.run(0, "certificates"), "expires "+server.Certificate().NotAfter.Format("2006-01-02T15:04:05Z")+"\n"+string(certificate))
}

func TestPeekAndTheColumnsOfConsumers(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.Send("", c.DurableQueue("q", quorum), "first")
	c.SendMessages("", "q", amqp.Publishing{Headers: amqp.Table{"shop": "north"}, DeliveryMode: amqp.Persistent, Body: []byte(strings.Repeat("x", 65))})
	r.play(`
-q peek q 2
  keys|values
  delivery_mode|2
  exchange|
  header.shop|north
  payload (max 64 bytes)|` + strings.Repeat("x", 64) + `
  routing_keys|[q]
69 peek q 3
64 peek q 0`)
	c.Expect("q", "first", strings.Repeat("x", 65))

	_, err := c.QueueDeclare("own", false, false, true, false, nil)
	require.NoError(t, err)
	_, err = c.Consume("own", "sole", true, true, false, false, nil)
	require.NoError(t, err)
	c.Subscribe(c.DurableQueue("turns", amqp.Table{"x-single-active-consumer": true}), "active", nil)
	name := strings.TrimSpace(r.run(0, "-s", "list_connections", "name"))
	r.play(`
-s list_queues name owner_pid exclusive_consumer_pid exclusive_consumer_tag single_active_consumer_tag
  own|` + name + `|` + name + ` (1)|sole|
  q||||
  turns||||active`)
}

func TestPoliciesThatMatchOrMirror(t *testing.T) {
	t.Parallel()
	r := start(t)
	amqptest.Dial(t, r.URL).DurableQueue("q", quorum)
	r.play(`
-s check_if_cluster_has_classic_queue_mirroring_policy
-q set_policy low . {"max-length":1} --apply-to queues
-q set_policy high ^q {"max-length":2} --priority 2
-q set_policy other ^x {"max-length":3} --priority 3
-q set_policy ha . {"ha-mode":"all"} --priority 4
-s list_policies_that_match q
  /|high|^q|all|{"max-length":2}|2
  /|low|.|queues|{"max-length":1}|0
-s list_policies_with_classic_queue_mirroring
  /|ha|.|all|{"ha-mode":"all"}|4
69 check_if_cluster_has_classic_queue_mirroring_policy
  The policy ha in vhost '/'
64 remove_classic_queue_mirroring_from_policies
  would take their copies away`)
}

func TestDisabledPluginsAreListedAsImplicit(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.play(`
-s plugins disable rabbitmq_random_exchange
plugins list -E -m random
-s plugins is_enabled rabbitmq_random_exchange
70 plugins disable --all`)
	r.Restart()
	var listed struct{ Plugins []struct{ Enabled string } }
	require.NoError(t, json.Unmarshal([]byte(r.run(0, "plugins", "list", "random", "--formatter", "json")), &listed))
	assert.Equal(t, "implicit", listed.Plugins[0].Enabled)
	r.play(`
-s plugins enable rabbitmq_random_exchange
plugins list -E -m random
  rabbitmq_random_exchange`)
}

func TestANodeShowsItsCoresAndNotItsSchedulersSlots(t *testing.T) {
	t.Parallel()
	r := start(t, "--node-name", "solo")
	assert.Contains(t, r.run(0, "cluster_status", "--formatter", "json"), `"cpu_cores":{"solo":`+strconv.Itoa(runtime.NumCPU())+`}`)
}
