package ctl_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func on(t *testing.T, n *clustertest.Node) *rig {
	return &rig{Broker: &proc.Broker{Options: proc.Options{DataDir: n.Dir}}, t: t}
}

var quorum = amqp.Table{"x-queue-type": "quorum"}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	r, client := on(t, c.Nodes[0]), amqptest.Dial(t, c.Nodes[0].URL)
	for i := range 3 {
		c.AwaitMembers(client.DurableQueue("q"+strconv.Itoa(i), quorum), c.Nodes...)
	}
	r.play(`
-s await_online_quorum_plus_one
-s drain
-s await_startup
-s check_running`)
	assert.Contains(t, client.CloseReason().Reason, "maintenance")
	status := r.run(0, "cluster_status")
	assert.Regexp(t, `Node: n0, address: \S+, leaders: 0, replicas: 3, unreplicated queues: 0, status: running`, status)
	assert.Contains(t, status, "Node: n0, status: marked for maintenance")
	assert.Contains(t, status, "Feature level\n\nCluster: 2\nNode: n0, knows up to: 2\n")
	r.run(0, "revive")

	c.Nodes[2].Stop()
	c.Await("n2 is missed", func() bool {
		return strings.Contains(r.run(0, "cluster_status", "--formatter=json"), `"running_nodes":["n0","n1"]`)
	})
	assert.Contains(t, r.run(0, "quorum_status", "q0"), "n2\tdown\tvoter\t")
	r.play(`
69 check_if_node_is_quorum_critical
  queue 'q1' in vhost '/'
75 -t 1 await_online_quorum_plus_one`)
	c.Start(c.Nodes[2])
	r.run(0, "await_online_quorum_plus_one")
	c.Await("leaders are spread", func() bool { return r.run(0, "-s", "rebalance", "all") == "n0\t1\nn1\t1\nn2\t1\n" })
	assert.Contains(t, r.run(0, "metadata_store_status"), "\tleader\tvoter\t")
}

func TestCommandsReachAnotherNode(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	r, client := on(t, c.Nodes[0]), amqptest.Dial(t, c.Nodes[0].URL)
	client.DurableQueue("here", nil)
	there := amqptest.Dial(t, c.Nodes[1].URL)
	there.Send("", there.DurableQueue("there/?%", nil), "kept")
	r.play(`
-s await_online_nodes 3
-s list_queues --local name
  here
-s -n n1 list_queues --local name messages
  there/?%|1
-s -n n1 browse_queue there/?% payload
  kept
65 -n n1 purge_queue absent
-s -n n1 check_port_connectivity
69 -n n1 resolve_hostname localhost
  Run it on the host of n1
-s -n n1 set_disk_free_limit 1000000000GB
69 -n n1 check_local_alarms
-s check_local_alarms
alarms
  Free disk space alarm on node n1
-s -n n1 set_disk_free_limit 1MB
69 -n n3 stop_app
  neither the local broker, n0, nor a node of its cluster
-s -n n1 suspend_listeners
-s revive n1
-s -n n1 check_protocol_listener amqp
-s -n n1 drain`)
	assert.Contains(t, there.CloseReason().Reason, "maintenance")
	assert.Contains(t, r.run(0, "-n", "n1", "backup", filepath.Join(t.TempDir(), "backup")), "1 message")
	r.play(`
-s -n n1 revive
-s -n n1 stop_app
-s list_queues --offline name
  there/?%
-s list_unresponsive_queues
  there/?%
-s list_queues --online name
  here
69 -n n1 status
  Node n1 does not answer
70 -t 1 await_online_nodes 3
-s -n n1 stop --idempotent`)
	on(t, c.Nodes[1]).play(`
69 -n n2 shutdown
  is reached through the local one, n1, which is stopped
-s start_app`)
	r.play(`
-s -n n1 await_startup
-s -n n2 shutdown
-s ping`)
	amqptest.Dial(t, c.Nodes[1].URL).Expect("there/?%", "kept")
}

func TestANodeThatWaitsForItsClusterIsBooting(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 3)
	c.Nodes[0].Launch()
	r := on(t, c.Nodes[0])
	c.Await("the node answers", func() bool { return r.try("ping") == 0 })
	r.play(`
-q is_booting
  The broker on node n0 is booting
69 is_running
69 list_queues
  Node n0 is waiting for n1, n2, and is still booting
69 stop_app
75 -t 1 start_app`)
}

func TestNodesAndMembersComeAndGo(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	r, client := on(t, c.Nodes[0]), amqptest.Dial(t, c.Nodes[0].URL)
	client.Send("", client.DurableQueue("q", quorum), "1", "2")
	added := c.NewNode()
	r.run(0, "add_node", "n3", added.ClusterAddr)
	assert.Contains(t, r.run(0, "cluster_status"), "status: yet to join")
	c.Start(added)
	amqptest.Dial(t, added.URL).DurableQueue("plain", nil)

	r.play(`
64 add_member q n9
  not a member of the cluster
65 add_member missing n3
69 add_member plain n0
  neither a quorum queue
69 grow n3 some
69 forget_cluster_node n3
  is running
-s grow n3 even
-s list_queues name members
  plain|
  q|[n0, n1, n2]
-s add_member q n3
-s delete_member q n1`)
	c.AwaitMembers("q", c.Nodes[0], c.Nodes[2], added)
	r.run(0, "grow", "n1", "all", "--queue-pattern", "^q$")
	r.run(0, "shrink", "n3")
	c.AwaitMembers("q", c.Nodes[:3]...)

	added.Stop()
	c.Await("n3 is missed", func() bool { return strings.Contains(r.run(0, "cluster_status"), "status: down") })
	r.play(`
69 browse_queue plain
  is down or inaccessible
-s replace_node n3
69 forget_cluster_node n3
  queue 'plain'
69 forget_cluster_node n3 --dry-run
  queue 'plain'`)
	previewed := r.run(0, "forget_cluster_node", "n3", "--delete-queues", "--dry-run")
	for _, want := range []string{`delete node "n3"`, `queue "plain" in vhost "/": deleted, not all counted`, "so more may be lost"} {
		assert.Contains(t, previewed, want)
	}
	assert.Contains(t, r.run(0, "list_queues", "name"), "plain")
	assert.Contains(t, r.run(0, "cluster_status"), "n3")
	r.play(`
-s forget_cluster_node n3 --delete-queues
-s list_queues name messages
  q|2`)
	assert.NotContains(t, r.run(0, "cluster_status"), "n3")
}

func TestClusterCommandsOnALoneBroker(t *testing.T) {
	r := start(t, "--node-name", "solo")
	amqptest.Dial(t, r.URL).DurableQueue("q", quorum)
	r.play(`
-s quorum_status q
  solo|leader|voter|||0
-s list_queues name consumer_utilisation consumer_capacity leader
  q|0|0|solo
-s rebalance
  solo|0
69 add_node n1 127.0.0.1:1
  not a node of a cluster
69 delete_member q solo
  not a node of a cluster
-s drain`)
	assert.Regexp(t, `^q\t0\t[1-9]\d+\n$`, r.run(0, "-s", "list_queues", "name", "messages", "memory"))
	_, err := amqp.Dial(r.URL)
	require.Error(t, err)
	r.run(0, "revive")
	amqptest.Dial(t, r.URL)
}
