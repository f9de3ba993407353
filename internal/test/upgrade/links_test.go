package upgrade

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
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
