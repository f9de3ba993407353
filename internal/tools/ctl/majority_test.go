package ctl_test

import (
	"bytes"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/tools/ctl"
)

// warnings returns the standard error of a command that succeeds.
func (r *rig) warnings(args ...string) string {
	r.t.Helper()
	var errs bytes.Buffer
	assert.Zero(r.t, ctl.Run(r.t.Context(), ctl.Name, append([]string{"--data-dir", r.DataDir}, args...), ctl.Streams{Out: new(bytes.Buffer), Err: &errs}))
	return errs.String()
}

func TestCommandsSayWhenThereIsNoMajority(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	n0 := c.Nodes[0]
	r, client := on(t, n0), amqptest.Dial(t, n0.URL)
	client.Send("", client.DurableQueue("safe", amqp.Table{"x-queue-type": "quorum"}), "1")
	c.AwaitMembers("safe", c.Nodes...)
	assert.Empty(t, r.warnings("list_queues"))
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	c.Await("the queue has no leader", func() bool { return strings.Contains(r.run(0, "list_queues", "state"), "minority") })
	r.play(`
-s list_queues name messages consumers policy
  safe|unknown|unknown|
69 rebalance
  Node n0 is waiting for n1, n2
69 post_upgrade
69 shrink n1
69 check_alarms
69 check_if_new_quorum_queue_replicas_have_finished_initial_sync
69 close_all_connections bye
  Closed 1 connections, but
69 close_all_user_connections guest bye`)
	assert.Contains(t, r.run(0, "status"), "Message count: unknown")
	assert.Contains(t, r.run(0, "cluster_status"), "leaders: unknown")
	for _, command := range []string{"ping", "list_connections", "list_users"} {
		assert.Contains(t, r.warnings(command), "Warning: Node n0 is waiting for n1, n2")
	}

	// It says the same after a restart, when it cannot finish its boot.
	for _, restart := range []bool{false, true} {
		if restart {
			n0.Stop()
			n0.Launch()
			c.Await("the node answers", func() bool { return r.try("ping") == 0 })
		}
		assert.Regexp(t, `Waiting for\n\nNode: n1, address: 127.0.0.1:\d+, reason: .+\nNode: n2`, r.run(0, "cluster_status"))
		assert.Contains(t, r.run(0, "cluster_status", "--formatter", "json"), `"waiting_for":[{"node":"n1",`)
	}
}
