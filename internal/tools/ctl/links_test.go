package ctl_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// awaitOutput returns the first output of a command that has the text.
func (r *rig) awaitOutput(text string, args ...string) (output string) {
	r.t.Helper()
	require.True(r.t, amqptest.Eventually(func() bool {
		output = r.run(0, args...)
		return strings.Contains(output, text)
	}), "%v lacks %s: %s", args, text, output)
	return output
}

func TestShovelCommands(t *testing.T) {
	r := start(t)
	r.run(0, "set_parameter", "shovel", "s", `{"src-uri":"amqp://guest:guest@","src-queue":"in","dest-uri":"amqp://","dest-queue":"out"}`)
	r.run(0, "set_parameter", "shovel", "kept", `{"src-uri":"amqp://","src-queue":"a\u001bb","src-predeclared":true,"dest-uri":"amqp://","internal":true}`)
	r.awaitOutput("\ns\t0\tdynamic\trunning\tamqp://\tamqp://\t/\t", "shovel_status")
	output := r.awaitOutput("no queue", "shovel_status")
	assert.NotContains(t, output, "\x1b")
	assert.NotContains(t, output, "guest")
	r.play(`
restart_shovel s
  Restarting dynamic Shovel s in virtual host /
69 restart_shovel absent
  Shovel 'absent' was not found
69 delete_shovel -p absent s
delete_shovel -q s
69 delete_shovel s
69 delete_shovel kept
  Cannot delete protected shovel 'kept'
delete_shovel --force kept
  Deleting shovel kept in vhost /
shovel_status --formatter json
  []`)
}

func TestFederationCommands(t *testing.T) {
	r := start(t)
	amqptest.Dial(t, r.URL).DurableQueue("q", nil)
	r.play(`
add_vhost -q up
-q set_parameter federation-upstream u {"uri":"amqp:///up"}
-q set_policy p ^q$ {"federation-upstream":"u"}`)
	assert.Contains(t, r.awaitOutput("status => running", "federation_status"), `type => queue,exchange => <<>>,queue => <<"q">>,uri => <<"amqp:///up">>`)
	var listed []struct{ ID string }
	require.NoError(t, json.Unmarshal([]byte(r.run(0, "federation_status", "--formatter", "json")), &listed))
	r.play(`
-q federation_status --only-down
  []
-q restart_federation_link ` + listed[0].ID + `
69 restart_federation_link 00000000
  Link with the given ID was not found
delete_vhost -q up`)
	r.awaitOutput("status => error", "federation_status", "--only-down")
}
