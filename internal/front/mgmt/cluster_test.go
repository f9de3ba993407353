package mgmt_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func startCluster(t *testing.T, options ...func(*server.Server)) (c *clustertest.Cluster, rigs []*rig) {
	t.Helper()
	c = clustertest.Start(t, 3, options...)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for _, n := range c.Nodes {
		rigs = append(rigs, &rig{require.New(t), t, n.Broker, "guest", client})
	}
	return c, rigs
}

func (r *rig) awaitBody(path, part string) {
	r.t.Helper()
	var body string
	r.True(amqptest.Eventually(func() bool {
		body = r.do("GET "+path, "").body
		return strings.Contains(body, part)
	}), "%s lacks %s: %s", path, part, body)
}

var quorum = amqp.Table{"x-queue-type": "quorum"}

func TestAnyNodeShowsTheWholeCluster(t *testing.T) {
	t.Parallel()
	c, rigs := startCluster(t)
	r, far := rigs[0], rigs[2].dial()
	far.DurableQueue("plain", nil)
	far.DurableQueue("safe", quorum)
	far.Send("", "plain", "1", "2")
	far.Send("", "safe", "1")
	rigs[1].dial().Send("", "safe", "2", "3")
	c.AwaitMembers("safe", c.Nodes...)
	leader := c.Leader("safe").Name

	r.wantJSON("nodes?columns=name,running,sockets_used,queue_replicas,unreplicated_queues", `[
		{"name":"n0","running":true,"sockets_used":0,"queue_replicas":1,"unreplicated_queues":0},
		{"name":"n1","running":true,"sockets_used":1,"queue_replicas":1,"unreplicated_queues":0},
		{"name":"n2","running":true,"sockets_used":1,"queue_replicas":1,"unreplicated_queues":1}]`)
	r.wantJSON("queues?columns=name,node,messages,leader,members,online", `[{"name":"plain","node":"n2","messages":2},
		{"name":"safe","node":"`+leader+`","messages":3,"leader":"`+leader+`","members":["n0","n1","n2"],"online":["n0","n1","n2"]}]`)
	r.wantJSON("overview?columns=queue_totals.messages,object_totals.connections,message_stats.publish",
		`{"queue_totals":{"messages":5},"object_totals":{"connections":2},"message_stats":{"publish":5}}`)
	r.wantJSON("exchanges/%2F/amq.default?columns=message_stats.publish_in", `{"message_stats":{"publish_in":5}}`)
	r.wantJSON("channels?sort=node&columns=node,message_stats.publish",
		`[{"node":"n1","message_stats":{"publish":2}},{"node":"n2","message_stats":{"publish":3}}]`)
	r.NotContains(r.want(200, "GET /metrics", "").body, `queue="plain"`, "only its own node reports a queue")
	r.Contains(rigs[2].want(200, "GET /metrics", "").body, `rabbitmq_queue_messages{vhost="/",queue="plain"} 2`)

	r.wantJSON("queues/%2F/safe?columns=message_stats.publish", `{"message_stats":{"publish":3}}`)
	r.wantJSON("nodes/n2/memory?columns=memory.strategy", `{"memory":{"strategy":"allocated"}}`)
	r.Contains(r.want(200, "GET auth/attempts/n2", "").body, `"protocol":"amqp091","auth_attempts":1,`)
	r.want(200, "GET health/checks/reached-target-cluster-size", "")

	r.want(201, "PUT queues/%2F/placed", `{"durable":true,"node":"n1","arguments":{"x-max-length":5}}`)
	r.want(400, "PUT queues/%2F/placed", `{"durable":true,"node":"n2"}`)
	r.want(200, "POST exchanges/%2F/amq.default/publish", `{"routing_key":"placed","payload":"","payload_encoding":"string","properties":{"timestamp":7}}`)
	r.awaitBody("queues/%2F/placed?columns=node,head_message_timestamp", `{"head_message_timestamp":7,"node":"n1"}`)

	r.await("a rate crosses nodes", func() bool {
		far.Send("", "plain", "more")
		return !strings.Contains(r.want(200, "GET queues/%2F/plain?columns=message_stats.publish_details", "").body, `"rate":0}`)
	})
	far.Subscribe("safe", "tag", nil)
	r.wantJSON("queues/%2F/safe?columns=consumer_details.channel_details.node", `{"consumer_details":[{"channel_details":{"node":"n2"}}]}`)
	r.wantJSON("consumers?columns=consumer_tag", `[{"consumer_tag":"tag"}]`)

	target := "DELETE connections/" + url.PathEscape(r.names("connections?sort=node")[1])
	stranger := r.addUser("stranger", "management")
	r.Empty(stranger.names("connections"))
	stranger.want(401, target, "")
	stranger.want(401, "POST rebalance/queues", "")
	r.want(204, target, "", "X-Reason", "bye")
	r.Contains(far.CloseReason().Reason, "bye")

	r.want(201, "PUT policies/%2F/ha", `{"pattern":"^plain$","definition":{"ha-mode":"all","unheard-of":"u"}}`)
	r.wantJSON("policies/%2F/ha?columns=not_in_effect", `{"not_in_effect":["unheard-of"]}`)
	r.wantJSON("queues/%2F/plain?columns=type,members", `{"type":"classic","members":["n0","n1","n2"]}`)
}

func TestNodesThatAreDownAreShownAsSuch(t *testing.T) {
	t.Parallel()
	c, rigs := startCluster(t)
	r, checks := rigs[0], "GET health/checks/"
	rigs[2].dial().DurableQueue("plain", nil)
	client := r.dial()
	client.DurableQueue("safe", quorum)
	c.AwaitMembers("safe", c.Nodes...)
	r.awaitBody("health/checks/node-is-quorum-critical", `"ok"`)

	c.Nodes[2].Kill()
	r.want(200, "GET queues", "")
	r.awaitBody("nodes/n2", `"running":false`)
	r.wantJSON("nodes/n2/memory", `{"memory":"not_available"}`)
	r.want(503, "GET healthchecks/node/n2", "")
	r.Contains(r.want(503, checks+"reached-target-cluster-size", "").body, `"online":2,"target":3`)
	c.Leader("safe")
	client.Send("", "safe", "1")
	r.wantJSON("queues?columns=name,state,messages,online", `[{"name":"plain","state":"down"},{"name":"safe","state":"running","messages":1,"online":["n0","n1"]}]`)
	r.await("n2 lags", func() bool { return decode[struct{ Lag int }](r, r.want(200, "GET queues/%2F/safe", "")).Lag > 0 })
	r.wantJSON("vhosts/%2F?columns=cluster_state", `{"cluster_state":{"n0":"running","n1":"running","n2":"nodedown"}}`)
	r.Contains(r.want(503, checks+"node-is-quorum-critical", "").body, `"name":"safe"`)
	r.want(200, checks+"quorum-queues-without-elected-leaders", "")
	r.want(200, checks+"is-in-service", "")
	page := r.want(200, "GET /metrics", "").body
	r.Contains(page, "\nstowmq_cluster_nodes_up 2\n")
	r.Contains(page, `stowmq_queue_members_online{vhost="/",queue="safe"} 2`)

	c.Nodes[1].Kill()
	r.awaitBody("queues/%2F/safe", `"state":"minority"`)
	r.want(503, checks+"quorum-queues-without-elected-leaders/all-vhosts", "")
	r.want(200, checks+"quorum-queues-without-elected-leaders/vhost/%2F/pattern/other", "")
	r.want(400, checks+"quorum-queues-without-elected-leaders/vhost/%2F/pattern/(", "")
	r.want(503, checks+"ready-to-serve-clients", "")
	r.want(200, "GET overview", "")
	r.Contains(r.want(200, "GET /metrics", "").body, `stowmq_queue_leaderless{vhost="/",queue="safe"} 1`)
}

func TestAlarmsOfOtherNodesFailOnlyTheClusterCheck(t *testing.T) {
	t.Parallel()
	_, rigs := startCluster(t, func(s *server.Server) {
		if s.Config.NodeName == "n1" {
			s.Config.MemoryWatermark = config.Threshold{Bytes: 1}
		}
	})
	rigs[0].awaitBody("health/checks/alarms", `{"node":"n1","resource":"memory"}`)
	rigs[0].want(200, "GET health/checks/local-alarms", "")
}

func TestMemoryAndCapacityFollowTheConsumer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	client := r.dial()
	client.DurableQueue("q", nil)
	type figures struct {
		Memory   int
		Capacity float64 `json:"consumer_capacity"`
	}
	read := func() figures { return decode[figures](r, r.want(200, "GET queues/%2F/q", "")) }
	idle := read()
	r.Positive(idle.Memory)
	r.Zero(idle.Capacity)

	r.NoError(client.Qos(100, 0, false))
	client.Subscribe("q", "tag", nil)
	r.await("a free consumer has all its capacity", func() bool { return read().Capacity == 1 })
	client.Send("", "q", amqptest.Numbers(0, 200)...)
	r.await("a full one loses it", func() bool { return read().Capacity < 0.6 })
	r.Greater(read().Memory, idle.Memory+100*8)
}

func TestAPageOfQueuesFetchesOnlyItsOwnFigures(t *testing.T) {
	t.Parallel()
	c, rigs := startCluster(t)
	far := rigs[2].dial()
	for _, name := range []string{"q1", "q2", "q3"} {
		far.Send("", far.DurableQueue(name, nil), "m")
	}
	rigs[0].wantJSON("queues?page=1&page_size=1&name=q&sort=name&sort_reverse=true&columns=name,node,messages",
		`{"total_count":3,"filtered_count":3,"item_count":1,"page":1,"page_size":1,"page_count":3,"items":[{"name":"q3","node":"n2","messages":1}]}`)
	b := c.Nodes[0].Cluster().Broker()
	require.True(t, b.Queue("/", "q3").Available())
	require.False(t, b.Queue("/", "q1").Available(), "its figures were fetched")
}
