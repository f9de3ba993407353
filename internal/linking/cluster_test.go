package linking_test

import (
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// startCluster returns it with a site for each node.
func startCluster(t *testing.T) (*clustertest.Cluster, []*site) {
	servers := make(map[string]*server.Server)
	c := clustertest.Start(t, 3, func(s *server.Server) { servers[s.Config.NodeName] = s })
	var sites []*site
	for _, n := range c.Nodes {
		sites = append(sites, &site{Broker: n.Broker, Client: amqptest.Dial(t, n.URL), t: t, server: servers[n.Name]})
	}
	return c, sites
}

func runsOn(node string) func(links.Status) bool {
	return func(s links.Status) bool { return isRunning(s) && s.Node == node }
}

func TestLinkFollowsItsSourceAndLeavesADrainedNode(t *testing.T) {
	t.Parallel()
	c, sites := startCluster(t)
	s, home := sites[0], sites[2]
	home.DurableQueue("in", nil)
	s.DurableQueue("out", amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-max-length": 50, "x-overflow": "reject-publish"})
	s.Send("", "in", amqptest.Numbers(1, 100)...)
	layout{s, s, s}.shovel(object{"dest-queue": "out", "reconnect-delay": 0.1})
	since := s.await(runsOn("n2")).Since
	s.await(isHeldFor("is full"))

	// Its consumer is on the queue's own server, which a policy takes away.
	s.call("PUT policies/%2F/ha", object{"pattern": "^in$", "definition": object{"ha-mode": "all"}})
	since = s.await(func(s links.Status) bool { return isRunning(s) && s.Since.After(since) }).Since
	require.NoError(t, s.server.Links().Restart(t.Context(), event.Actor{}, shovelID, topology.Operator))
	node := s.await(func(s links.Status) bool { return isRunning(s) && s.Since.After(since) }).Node

	require.NoError(t, c.Nodes[0].Cluster().Drain(t.Context(), event.Actor{}, node))
	s = sites[map[bool]int{false: 0, true: 1}[node == "n0"]]
	s.await(func(s links.Status) bool { return isRunning(s) && s.Node != node })
	s.Receive(s.mustConsume("out"), amqptest.Numbers(1, 100)...)

	s.call("DELETE shovels/vhost/%2F/s", nil)
	status, _ := callAs(t, s.HTTPURL, "guest", "GET "+shovelPath, nil)
	assert.Equal(t, http.StatusNotFound, status)
	for _, each := range sites {
		layout{node: each}.awaitRelease()
	}
}

func (s *site) mustConsume(queue string) <-chan amqp.Delivery {
	deliveries, err := s.Consume(queue, "", true, false, false, false, nil)
	s.Must(err)
	return deliveries
}
