package ctl_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestListEvents(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.Send("", c.DurableQueue("q", nil), "1", "2")
	r.play(`
-q purge_queue q
trace_on
  Starting tracing for vhost "/" ...
  Trace enabled for vhost /
-s list_vhosts name description tracing
  /|Default virtual host|true
-q add_user ann hunter2`)
	assert.Regexp(t, fmt.Sprintf(`msg="Queue purged" event=queue.purged by=\S+ via=ctl from=pid:%d vhost=/ name=q messages=2\n`, os.Getpid()), r.Log())
	assert.NotContains(t, r.Log(), "hunter2")
	r.Kill()
	r.Restart()
	r.play(`
-s list_vhosts name tracing
  /|false
list_events event via name messages details --event queue --since 1h
  Listing events ...
  event|via|name|messages|details
  queue.created|amqp091|q||auto_delete=false durable=true exclusive=false type="classic"
  queue.purged|ctl|q|2|
-s list_events event name --limit 1
  user.created|ann
-s list_events name --by guest -p /
  q
-s list_events --before 1h
-s list_events --since 2020-03-01 --before 7D
-s list_events -p absent
64 list_events --since yesterday
  --since must be a time
64 list_events --limit 0
64 list_events nope`)

	var queues []string
	for i := range 1100 {
		queues = append(queues, fmt.Sprintf(`{"name":"e%d","type":"direct","durable":true}`, i))
	}
	file := filepath.Join(t.TempDir(), "many.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"exchanges":[`+strings.Join(queues, ",")+`]}`), 0o600))
	r.run(0, "import_definitions", file)
	var rows []struct{ Name string }
	require.NoError(t, json.Unmarshal([]byte(r.run(0, "list_events", "--event=exchange", "--limit=5000", "--formatter=json")), &rows))
	require.Len(t, rows, 1100)
	assert.Equal(t, "e0", rows[0].Name)
}

func TestARelayedCommandNamesItsOperator(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	r := on(t, c.Nodes[0])
	r.run(0, "-n", "n1", "add_vhost", "v")
	assert.Equal(t, fmt.Sprintf("n1\tctl\tpid:%d@n0\n", os.Getpid()), r.run(0, "-s", "list_events", "node", "via", "from", "-p", "v"))
	c.Nodes[2].Stop()
	assert.Contains(t, r.run(69, "list_events"), "n2 does not answer")
}
