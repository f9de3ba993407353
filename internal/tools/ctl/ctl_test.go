package ctl_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/tools/ctl"
)

func TestMain(m *testing.M) { proc.Main(m) }

// rig runs commands against the real binary's broker.
type rig struct {
	*proc.Broker
	t     *testing.T
	stdin string
}

func start(t *testing.T, args ...string) *rig {
	return &rig{Broker: proc.Start(t, proc.Options{DataDir: t.TempDir(), Args: args}), t: t}
}

// run returns the standard output of a command that succeeds, and else its errors.
func (r *rig) run(want int, args ...string) string {
	r.t.Helper()
	var out, errs bytes.Buffer
	status := ctl.Run(r.t.Context(), ctl.Name, append([]string{"--data-dir", r.DataDir}, args...),
		ctl.Streams{In: strings.NewReader(r.stdin), Out: &out, Err: &errs})
	require.Equal(r.t, want, status, "%v\n%s%s", args, &out, &errs)
	if status != 0 {
		return errs.String()
	}
	return out.String()
}

// try returns the exit status of a command that may fail.
func (r *rig) try(args ...string) int {
	return ctl.Run(r.t.Context(), ctl.Name, append([]string{"--data-dir", r.DataDir}, args...), ctl.Streams{Out: io.Discard, Err: io.Discard})
}

// play runs a script. Each line is a command, which must succeed and print the
// indented lines after it, with | for a tab; or an exit status and a command.
func (r *rig) play(script string) {
	r.t.Helper()
	steps := strings.Split(strings.ReplaceAll(strings.TrimSpace(script), "\n  ", "\x00"), "\n")
	for _, step := range steps {
		line, output, _ := strings.Cut(step+"\x00", "\x00")
		words := strings.Fields(line)
		if status, err := strconv.Atoi(words[0]); err == nil {
			assert.Contains(r.t, r.run(status, words[1:]...), strings.Trim(output, "\x00"), line)
		} else {
			assert.Equal(r.t, strings.NewReplacer("\x00", "\n", "|", "\t").Replace(output), r.run(0, words...), line)
		}
	}
}

func TestQueuesExchangesAndBindings(t *testing.T) {
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.DurableQueue("q", amqp.Table{"x-max-length": 5, "x-queue-type": "classic"})
	c.Bind("q", "k", c.DurableExchange("x", "topic", nil))
	c.Send("x", "k", "1", "2")
	r.play(`
list_queues name durable messages
  Timeout: 60.0 seconds ...
  Listing queues for vhost / ...
  name|durable|messages
  q|true|2
-s -p / list_queues name,policy arguments
  q||[{"x-max-length",5},{"x-queue-type","classic"}]
list_queues messages --formatter=json arguments
  [
  {"messages":2,"arguments":[["x-max-length","long",5],["x-queue-type","longstr","classic"]]}
  ]
list_queues --formatter csv
  name,messages
  q,2
list_queues -q --formatter pretty_table
  name  messages
  q     2
list_bindings
  Listing bindings for vhost /...
  source_name|source_kind|destination_name|destination_kind|routing_key|arguments
  |exchange|q|queue|q|[]
  x|exchange|q|queue|k|[]
64 list_queues name nope
  Error (argument validation): Info key(s) nope are not supported
69 list_queues -p absent
  Virtual host absent does not exist
69 delete_queue q --if-empty
purge_queue q
  Purging queue 'q' in vhost '/' ...
65 purge_queue absent`)
	assert.Contains(t, r.run(0, "list_exchanges", "name", "type", "durable", "auto_delete"), "\nx\ttopic\ttrue\tfalse\n")
	c.Send("x", "k", "3")
	r.play(`
delete_queue -q q
  Queue was successfully deleted with 1 ready messages
list_queues -q`)
}

func TestNamesStayText(t *testing.T) {
	r := start(t)
	const name = "a\tb\x1b[2J\u009b\u202e/../?#é"
	amqptest.Dial(t, r.URL).DurableQueue(name, nil)
	const shown = `a\tb\x1b[2J\u009b\u202e/../?#é`
	assert.Equal(t, shown+"\t0\n", r.run(0, "-s", "list_queues"))
	out := r.run(0, "list_queues", "--formatter", "json")
	assert.NotRegexp(t, "[\x1b\u009b\u202e]", out)
	var rows []struct{ Name string }
	require.NoError(t, json.Unmarshal([]byte(out), &rows))
	assert.Equal(t, name, rows[0].Name)
	assert.Contains(t, r.run(0, "delete_queue", name), shown)
	r.run(0, "add_user", "two\nlines", "pw")
	assert.Contains(t, r.run(0, "list_users"), `two\nlines`)
	assert.Contains(t, r.run(67, "clear_password", name), shown)
}

func TestUsersVHostsAndPermissions(t *testing.T) {
	r := start(t)
	r.stdin = "from stdin\r\n"
	r.play(`
add_vhost v --description first --tags a,b --default-queue-type quorum
  Adding vhost "v" ...
-q add_vhost v
-q update_vhost_metadata v --description second
-s list_vhosts name description tags default_queue_type
  /|Default virtual host|[]|classic
  v|second|[a, b]|quorum
-q set_vhost_tags v c
-q enable_vhost_deletion_protection v
65 delete_vhost v
  protected from deletion
-q update_vhost_metadata v --description=
-s list_vhosts name description tags default_queue_type protected_from_deletion
  /|Default virtual host|[]|classic|false
  v||[c]|quorum|true
-q update_vhost_metadata v --protected-from-deletion=false
-q add_user u
70 add_user u other
-q set_user_tags u monitoring management
list_users
  Listing users ...
  user|tags
  guest|[administrator]
  u|[monitoring, management]
-q set_permissions -p v u ^a\. .* ^$
69 set_permissions -p v u ( .* .*
67 set_permissions nobody a b c
-q list_user_permissions u
  vhost|configure|write|read
  v|^a\.|.*|^$`)
	amqptest.Dial(t, "amqp://u:from%20stdin@"+r.Addr+"/v")
	r.play(`
-q set_topic_permissions -p v u amq.topic ^w ^r
-s list_topic_permissions -p v
  u|amq.topic|^w|^r
-q clear_topic_permissions -p v u amq.topic
-s list_user_topic_permissions u
  
-q set_permissions_globally u a b c
-q clear_permissions u
-s list_user_permissions u
  v|a|b|c
-q change_password u -- -dash
-q authenticate_user u -- -dash
  Success
65 authenticate_user u
-q clear_password u
65 authenticate_user u -- -dash
-q set_user_limits u {"max-channels":3,"max-connections":2}
-q clear_user_limits u max-connections
-q list_user_limits --user u
  {"max-channels":3}
-q set_vhost_limits -p v {"max-queues":3}
-q set_vhost_limits -p v {"max-connections":4}
64 set_vhost_limits -p v {"max-connections":5,"max-ques":1}
-s list_vhost_limits --global
  v|{"max-connections":4}
-q clear_vhost_limits -p v
-q list_vhost_limits -p v
  
-q delete_user u
-q delete_user u
-q delete_vhost v
65 delete_vhost v`)
	r.run(0, "add_user", "hashed", "--pre-hashed-password", strings.TrimSpace(r.run(0, "hash_password", "pw")))
	r.run(0, "authenticate_user", "hashed", "pw")
	r.run(0, "add_user", "passwordless", "")
	_, err := amqp.Dial("amqp://passwordless:@" + r.Addr)
	require.ErrorContains(t, err, "ACCESS_REFUSED")
	assert.NotContains(t, r.run(64, "add_user", "u", "-Zsecret"), "secret")
}

func TestPoliciesAndParameters(t *testing.T) {
	start(t).play(`
set_policy dlx ^(?!amq\.) {"dead-letter-exchange":"<d>"} --priority -1 --apply-to queues
  Setting policy "dlx" for pattern "^(?!amq\.)" to "{"dead-letter-exchange":"<d>"}" with priority "-1" for vhost "/" ...
list_policies
  Listing policies for vhost "/" ...
  vhost|name|pattern|apply-to|definition|priority
  /|dlx|^(?!amq\.)|queues|{"dead-letter-exchange":"<d>"}|-1
69 set_policy bad . {"max-length":"many"}
69 set_policy bad . {
-q clear_policy dlx
69 clear_policy dlx
-q set_operator_policy cap . {"max-length":9}
-s list_operator_policies
  /|cap|.|queues|{"max-length":9}|0
-q clear_operator_policy cap
-q set_parameter plugin s {"a":[1]}
-s list_parameters
  plugin|s|{"a":[1]}
-q clear_parameter plugin s
-q set_global_parameter g 1
-q set_cluster_name shop
-s list_global_parameters
  cluster_name|"shop"
  g|1
-q clear_global_parameter g`)
}

func TestConnectionsOfAMQP10(t *testing.T) {
	r := start(t)
	amqptest.Dial(t, r.URL).DurableQueue("q", nil)
	conn, err := amqp10.Dial(t.Context(), r.URL, &amqp10.ConnOptions{ContainerID: "till"})
	require.NoError(t, err)
	defer conn.Close()
	session, err := conn.NewSession(t.Context(), nil)
	require.NoError(t, err)
	_, err = session.NewReceiver(t.Context(), "/queues/q", &amqp10.ReceiverOptions{Credit: -1})
	require.NoError(t, err)

	assert.Equal(t, "till\t1\n", r.run(0, "-s", "list_amqp10_connections", "container_id", "channels"))
	name := strings.TrimSpace(r.run(0, "-s", "list_amqp10_connections"))
	assert.Contains(t, r.run(0, "-s", "list_channels"), name+" (0)\tguest\t1\t0\n")
	assert.Equal(t, name+"\t0\treceiver\t/queues/q\t0\t0\n", r.run(0, "-s", "list_amqp10_links"))
	r.run(0, "close_connection", name, "enough")
	<-conn.Done()
	assert.ErrorContains(t, conn.Err(), "enough")
}

func TestConnections(t *testing.T) {
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.Subscribe(c.DurableQueue("q", nil), "tag", nil)
	name := strings.TrimSpace(r.run(0, "-s", "list_connections", "pid"))
	assert.Regexp(t, `^guest\t127.0.0.1\t\d+\trunning\n$`, r.run(0, "-s", "list_connections"))
	assert.Equal(t, name+" (1)\tguest\t1\t0\n", r.run(0, "-s", "list_channels"))
	assert.Equal(t, "q\t"+name+" (1)\ttag\ttrue\t0\ttrue\t[]\n", r.run(0, "-s", "list_consumers"))
	r.run(0, "close_connection", name, "one")
	assert.Contains(t, c.CloseReason().Reason, "one")
	r.run(65, "close_connection", "", "none")

	for _, args := range [][]string{{"close_all_connections"}, {"close_all_connections", "--global"}, {"close_all_user_connections", "guest"}} {
		c = amqptest.Dial(t, r.URL)
		r.run(0, append(args, "maintenance")...)
		assert.Contains(t, c.CloseReason().Reason, "maintenance")
	}
}

func TestDefinitions(t *testing.T) {
	r := start(t)
	r.stdin = `{"queues":[{"name":"q"}]}`
	r.play(`
-q import_definitions --dry-run
  create queue "q" in vhost "/"
-q list_queues
-q import_definitions
-s list_queues name
  q
65 import_definitions absent.json`)
	r.stdin = `{"queues":[{"name":"q","durable":false},{"name":"s","arguments":{"x-queue-type":"heap"}}]}`
	assert.Regexp(t, `(?s)\n  queue "q".*\n  queue "s"`, r.run(65, "import_definitions"))

	file := filepath.Join(t.TempDir(), "definitions.json")
	r.run(0, "export_definitions", file)
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	booted := start(t, "--load-definitions", file)
	booted.Restart()
	assert.Equal(t, r.run(0, "export_definitions", "-"), booted.run(0, "export_definitions", "-"))
}

func TestChecksAndLifecycle(t *testing.T) {
	r := start(t)
	_, port, _ := strings.Cut(r.Addr, ":")
	r.play(`
-q ping
  Ping succeeded
-s check_running
-s check_local_alarms
-s check_port_connectivity
-s check_port_listener ` + port + `
69 check_port_listener 1
-s check_protocol_listener amqp
-s check_virtual_hosts
-s check_certificate_expiration --within 1 --unit days
-s node_health_check
-s enable_feature_flag all
64 enable_feature_flag unheard_of
-s -n rabbit@localhost ping
69 -n rabbit@elsewhere.invalid shutdown
  is neither the local broker
-q await_startup
-q wait /var/lib/rabbitmq/pid
64 eval 1.
  has no meaning in StowMQ: it runs no Erlang
64 ping extra
64 add_user
64 -t soon ping`)
	assert.Contains(t, r.run(0, "status"), "OS PID: "+strconv.Itoa(r.PID())+"\n")
	assert.Contains(t, r.run(0, "cluster_status", "--formatter", "json"), `"running_nodes":["stowmq@`)

	r.run(0, "shutdown")
	out, status := proc.Run(t, "verify", "--data-dir", r.DataDir)
	assert.Zero(t, status, out)
	assert.Zero(t, r.Wait())
	r.play(`
69 ping
  no broker is running
-q stop --idempotent
69 wait --pid ` + strconv.Itoa(r.PID()) + `
75 await_startup --timeout 1`)

	waiter := exec.CommandContext(t.Context(), proc.Binary(t), "ctl", "await_startup", "--data-dir", r.DataDir)
	require.NoError(t, waiter.Start())
	r.Restart()
	require.NoError(t, waiter.Wait())
}

func TestAnAlarmFailsItsCheck(t *testing.T) {
	r := start(t, "--memory-watermark", "1MiB")
	require.True(t, amqptest.Eventually(func() bool { return strings.Contains(r.run(0, "alarms"), "Memory alarm on node") }))
	r.run(69, "check_local_alarms")
	r.run(0, "check_running")
}

func TestLinksActAsRabbitMQsTools(t *testing.T) {
	r, links := start(t), t.TempDir()
	for _, test := range []struct {
		line, want string
		status     int
	}{
		{"rabbitmqctl -q list_users", "guest\t[administrator]", 0},
		{"rabbitmq-queues -q check_if_node_is_quorum_critical", "No queue depends", 0},
		{"rabbitmq-upgrade await_online_quorum_plus_one", "No queue depends", 0},
		{"rabbitmq-diagnostics -q ping", "Ping succeeded", 0},
		{"rabbitmq-diagnostics help list_queues", "messages_ready", 0},
		{"rabbitmq-plugins list -E", "[E*] rabbitmq_management ", 0},
		{"rabbitmq-plugins --data-dir absent enable --offline rabbitmq_management rabbitmq_prometheus", "enabled", 0},
		{"rabbitmq-plugins enable rabbitmq_shovel rabbitmq_federation rabbitmq_top", "not built in: rabbitmq_top\n", 70},
		{"rabbitmq-plugins disable rabbitmq_management", "cannot be disabled", 70},
		{"stowmq ctl -q plugins list -m recent", "rabbitmq_recent_history_exchange\n", 0},
		{"stowmq ctl --help", "list_queues", 0},
		{"stowmq ctl -q list_queues -p absent", "does not exist", 69},
	} {
		words := strings.Fields(test.line)
		link := filepath.Join(links, words[0])
		if err := os.Symlink(proc.Binary(t), link); !os.IsExist(err) {
			require.NoError(t, err)
		}
		cmd := exec.CommandContext(t.Context(), link, words[1:]...)
		cmd.Env = append(os.Environ(), "STOWMQ_DATA_DIR="+r.DataDir)
		out, _ := cmd.CombinedOutput()
		assert.Equal(t, test.status, cmd.ProcessState.ExitCode(), test.line)
		assert.Contains(t, string(out), test.want, test.line)
	}
}
