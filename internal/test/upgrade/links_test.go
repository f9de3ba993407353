package upgrade

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/linked"
)

const (
	shovelPath  = "parameters/shovel/%2F/s"
	localShovel = `{"value": {"src-uri": "amqp://", "src-queue": "in", "dest-uri": "amqp://", "dest-queue": "out"}}`
)

func TestStoredShovelStaysStoppedUntilItIsSetAgain(t *testing.T) {
	begin(t)
	b := released.start(t, "")
	s := visit(t, b)
	s.DurableQueue("out", nil)
	s.Send("", s.DurableQueue("in", nil), "1")
	s.Call(http.MethodPut, shovelPath, localShovel)
	s.Call(http.MethodPut, "parameters/shovel/%2F/invalid", `{"value": {"a": 1}}`)
	b.Binary = current.stowmq()
	b.Restart()
	b.Restart()
	require.Contains(t, b.Log(), `msg="Link is stopped" kind=shovel vhost=/ name=s`)
	s = visit(t, b)
	require.Equal(t, 1, s.Depth("in"))
	s.Call(http.MethodPut, shovelPath, localShovel)
	s.Expect("out", "1")
}

func TestShovelRunsBesideAReleasedNode(t *testing.T) {
	begin(t)
	nodes, _ := startReleasedCluster(t)
	upgrade := func(node int) {
		nodes[node].Binary = current.stowmq()
		nodes[node].Restart()
	}
	upgrade(0)
	upgrade(1)
	s := visit(t, nodes[0])
	s.DurableQueue("out", quorum)
	s.Send("", s.DurableQueue("in", quorum), "1")
	s.Call(http.MethodPut, shovelPath, localShovel)
	s.Expect("out", "1")

	// The released node has stored the permit, and has it after its own upgrade.
	nodes[2].Restart()
	upgrade(2)
	nodes[0].Stop()
	s = visit(t, nodes[2])
	s.Send("", "in", "2")
	require.Equal(t, "2", string(s.Take("out").Body))
	require.NotContains(t, nodes[2].Log(), "level=ERROR")
}

func TestStoredUpstreamStaysStoppedUntilItIsSetAgain(t *testing.T) {
	begin(t)
	b := released.start(t, "")
	const settings = `"uri": "amqp://", "queue": "in"`
	s := visit(t, b)
	s.Send("", s.DurableQueue("in", nil), "1")
	linked.Federate(t, b.HTTPURL, "queues", s.DurableQueue("fed", nil), settings)
	b.Binary = current.stowmq()
	b.Restart()
	s = visit(t, b)
	require.Contains(t, string(s.Call(http.MethodGet, "policies/%2F/fed", "")), `"not_in_effect":[]`)
	b.Restart()
	require.Contains(t, b.Log(), `msg="Link is stopped" kind=queue-federation`)
	s = visit(t, b)
	deliveries := s.Subscribe("fed", "", nil)
	require.Equal(t, 1, s.Depth("in"))
	linked.Federate(t, b.HTTPURL, "queues", "fed", settings)
	s.Receive(deliveries, "1")
}

// A link that reaches the upgraded node declares x-federation-upstream, which the others must
// apply and route by. One that reaches a released node makes do with a fanout.
func TestExchangeIsFederatedFromAClusterWithReleasedNodes(t *testing.T) {
	begin(t)
	nodes, _ := startReleasedCluster(t)
	nodes[0].Binary = current.stowmq()
	nodes[0].Restart()
	down := current.start(t, "")
	s := visit(t, down)
	for i, name := range []string{"new", "old"} {
		s.Bind(s.DurableQueue(name, nil), "", s.DurableExchange(name, "fanout", nil))
		linked.Federate(t, down.HTTPURL, "exchanges", name, fmt.Sprintf(`"uri": %q, "queue-type": "quorum"`, nodes[i].URL))
		for _, n := range nodes {
			linked.AwaitBindings(t, n.HTTPURL, name, 1)
			visit(t, n).Send(name, "", "1")
			s.Expect(name, "1")
		}
	}
	nodes[2].Restart()
	visit(t, nodes[2]).Send("new", "", "2")
	require.Equal(t, "2", string(s.Take("new").Body))
	require.Contains(t, string(visit(t, nodes[0]).Call(http.MethodGet, "exchanges", "")), `"type":"x-federation-upstream"`)
	require.NotContains(t, nodes[2].Log(), "level=ERROR")
}
