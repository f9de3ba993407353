package ctl_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestDryRun(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.Send("", c.DurableQueue("q", amqp.Table{"x-max-length": 500}), amqptest.Numbers(1, 80)...)
	c.DurableExchange("x", "topic", nil)
	r.play(`
-q set_policy p ^none {"max-length":1}
-q set_operator_policy p ^none {"max-length":1}
-q set_global_parameter g 1`)
	before := r.run(0, "export_definitions", "-")
	assert.Equal(t, `update queue "q" in vhost "/"
  x-max-length: 500 -> 50
queue "q" in vhost "/": altered, 30 lost
30 messages in queue "q" will be lost for good.
Dry run: nothing was changed.
`, r.run(0, "alter_queue", "q", "--arguments", `{"x-max-length":50}`, "--dry-run"))

	for line, want := range map[string]string{
		`alter_exchange x --durable false`:         "durable: true -> false",
		`purge_queue q`:                            "purged, 80 lost",
		`purge_queue q --formatter json`:           `"messages_lost":80`,
		`delete_queue q`:                           "deleted, 80 lost",
		`set_policy new q {"message-ttl":60}`:      "message-ttl: (none) -> 60",
		`set_operator_policy p q {"max-length":1}`: "79 lost",
		`clear_policy p`:                           `delete policy "p"`,
		`clear_operator_policy p`:                  `delete operator policy "p"`,
		`clear_global_parameter g`:                 `delete global parameter "g"`,
		`delete_vhost /`:                           "deleted, 80 lost",
		`delete_user guest`:                        "1 connection will be closed",
		`delete_user absent`:                       "nothing was changed",
		`clear_password guest`:                     "No administrator will be left",
		`set_user_tags guest`:                      "No administrator will be left",
		`set_permissions_globally guest a b c`:     `read: ".*" -> "c"`,
		`clear_permissions guest`:                  "1 connection will be closed",
		`close_all_connections why`:                "1 connection will be closed",
		`close_all_user_connections guest why`:     "1 connection will be closed",
	} {
		out := r.run(0, append(strings.Fields(line), "--dry-run")...)
		assert.Contains(t, out, want, line)
		assert.NotContains(t, out, "...", "%s says that it acts", line)
	}
	r.stdin = `{"policies":[{"vhost":"/","name":"p","pattern":"q","definition":{"max-length":1}}]}`
	assert.Contains(t, r.run(0, "import_definitions", "--dry-run"), `79 messages in queue "q" will be lost`)
	r.play(`
65 purge_queue absent --dry-run
69 delete_queue q --if-empty --dry-run
64 add_vhost v --dry-run`)
	assert.Equal(t, before, r.run(0, "export_definitions", "-"))
	assert.Equal(t, 80, c.Depth("q"))
}
