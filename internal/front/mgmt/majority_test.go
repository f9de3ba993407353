package mgmt_test

import (
	"strings"
	"testing"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestAWaitingNodeSaysForWhom(t *testing.T) {
	t.Parallel()
	c, addrs := clustertest.New(t, 3), proc.FixedAddrs(t, 2)
	n0, n1 := c.Nodes[0], c.Nodes[1]
	launch := func(needsLogin bool) (site, metrics *rig) {
		n0.Launch(func(s *server.Server) {
			s.Config.HTTPAddrs, s.Config.Metrics.Addrs, s.Config.Metrics.NeedsLogin = []string{addrs[0]}, []string{addrs[1]}, needsLogin
		})
		return anonymousAt(t, addrs[0]), anonymousAt(t, addrs[1])
	}
	for range 2 { // with an empty directory, and then as a member
		site, metrics := launch(false)
		site.awaitBody("overview", "waiting for other nodes of its cluster: n1, n2.")
		site.want(200, "GET /", "")
		for _, r := range []*rig{site, metrics} {
			r.wantProbes(false)
			page := r.want(200, "GET /metrics", "").body
			for _, sample := range []string{"stowmq_node_booting 1", "stowmq_cluster_has_leader 0", "stowmq_cluster_nodes_up 1", `stowmq_cluster_waiting_for{peer="n2"} 1`} {
				r.Contains(page, "\n"+sample+"\n")
			}
			r.NotContains(page, "rabbitmq_queue")
		}
		c.Start(n1)
		site.NoError(n0.Await())
		site.wantProbes(true)
		n1.Stop()
		n0.Stop()
	}

	site, metrics := launch(true)
	site.awaitBody("overview", "waiting for other nodes")
	site.NotContains(site.want(503, "GET overview", "").body+metrics.want(503, "GET /metrics", "").body, "n1")
}

func TestWithoutAMajorityFiguresAreUnknownAndNothingClaimsSuccess(t *testing.T) {
	t.Parallel()
	addr := proc.FixedAddrs(t, 1)
	c, rigs := startCluster(t, func(s *server.Server) {
		if s.Config.NodeName == "n0" {
			s.Config.Metrics.Addrs = addr
		}
	})
	r, metrics, client := rigs[0], anonymousAt(t, addr[0]), rigs[0].dial()
	client.Send("", client.DurableQueue("safe", quorum), "1", "2")
	client.Send("", client.DurableQueue("near", nil), "1")
	rigs[2].dial().DurableQueue("far", nil)
	rigs[2].dial().DurableQueue("fragile", map[string]any{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1})
	c.AwaitMembers("safe", c.Nodes...)

	c.Nodes[2].Kill()
	r.awaitBody("nodes/n2", `"running":false`)
	c.Leader("safe")
	r.awaitBody("overview?columns=queue_totals.messages,queue_totals.queues_without_figures,waiting_for", `{"queue_totals":{"messages":3,"queues_without_figures":2}}`)
	r.Empty(r.want(200, "GET overview", "").header.Get("X-No-Majority"))
	r.Contains(metrics.want(200, "GET /metrics", "").body, "\nrabbitmq_queue_messages ")

	c.Nodes[1].Kill()
	r.awaitBody("queues/%2F/safe", `"state":"minority"`)
	r.wantProbes(false)
	r.Equal("true", r.want(200, "GET overview", "").header.Get("X-No-Majority"))
	r.wantJSON("overview?columns=queue_totals,object_totals.consumers,object_totals.connections,object_totals.channels,waiting_for",
		`{"queue_totals":{"queues_without_figures":3},"object_totals":{},"waiting_for":["n1","n2"]}`)
	r.wantJSON("vhosts?columns=name,messages,messages_ready", `[{"name":"/"}]`)
	r.wantJSON("queues?columns=name,messages,lag", `[{"name":"far"},{"name":"fragile"},{"name":"near","messages":1},{"name":"safe"}]`)
	r.wantJSON("nodes?columns=queue_leaders", `[{"queue_leaders":0},{},{}]`)
	page := metrics.want(200, "GET /metrics", "").body
	r.Contains(page, `stowmq_cluster_waiting_for{peer="n1"} 1`)
	for name := range strings.FieldsSeq(`rabbitmq_queue_messages rabbitmq_queue_messages_ready rabbitmq_queue_messages_bytes rabbitmq_queue_consumers
		rabbitmq_consumers stowmq_queue_oldest_message_age_seconds stowmq_queue_replica_lag_entries`) {
		r.NotContains(page, "\n"+name+" ")
	}
	r.Contains(metrics.want(200, "GET /metrics/per-object", "").body, `rabbitmq_queue_messages{vhost="/",queue="near"} 1`)

	for request, body := range map[string]string{
		"POST rebalance/queues":                  "",
		"POST queues/quorum/replicas/on/n0/grow": `{"strategy":"all","queue_pattern":"none"}`,
		"DELETE connections/username/guest":      "",
		"DELETE connections/elsewhere":           "",
		"GET health/checks/alarms":               "",
	} {
		r.Contains(r.want(503, request, body).body, "majority")
	}
	r.Contains(client.CloseReason().Reason, "Closed via management", "what is within reach is closed all the same")
	r.want(200, "GET health/checks/local-alarms", "")
}

func TestRebalanceFailsForAQueueWithoutALeader(t *testing.T) {
	t.Parallel()
	c, rigs := startCluster(t)
	r := rigs[0]
	r.dial().DurableQueue("pair", quorum)
	c.AwaitMembers("pair", c.Nodes...)
	r.want(204, "DELETE queues/quorum/%2F/pair/replicas/delete", `{"node":"n1"}`)
	c.AwaitMembers("pair", c.Nodes[0], c.Nodes[2])
	c.Nodes[2].Kill()
	r.awaitBody("queues/%2F/pair", `"state":"minority"`)
	r.Contains(r.want(503, "POST rebalance/queues", "").body, "1 of 1 queues have no leader")
}
