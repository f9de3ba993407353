package upgrade

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// releasedLevel is the feature level of the last release.
const releasedLevel = topology.LevelFirst

var quorum = amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}

// startReleasedCluster returns three nodes that keep their AMQP ports when they restart.
func startReleasedCluster(t *testing.T) (nodes []*proc.Broker, urls []string) {
	const size = 3
	secret, addrs := filepath.Join(t.TempDir(), "secret"), proc.FixedAddrs(t, 2*size)
	require.NoError(t, os.WriteFile(secret, []byte("the secret of the test's cluster"), 0o600))
	peers := fmt.Sprintf("n0=%s,n1=%s,n2=%s", addrs[0], addrs[1], addrs[2])
	for i := range size {
		n := proc.New(t, proc.Options{Binary: released.stowmq(), Args: []string{
			"--node-name", fmt.Sprint("n", i), "--peers", peers, "--cluster-secret-file", secret, "--amqp-addr", addrs[size+i],
		}})
		n.Launch()
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		n.AwaitReady()
		urls = append(urls, n.URL)
	}
	return nodes, urls
}

// featureLevel asks a node that runs this source.
func featureLevel(t *testing.T, n *proc.Broker) topology.FeatureLevel {
	var status struct {
		Level topology.FeatureLevel `json:"feature_level"`
	}
	require.NoError(t, json.Unmarshal([]byte(current.run(t, "ctl", "--data-dir", n.DataDir, "cluster_status", "--formatter=json")), &status))
	return status.Level
}

// requireLevelStays watches for as long as a node takes to make three attempts at raising the level.
func requireLevelStays(t *testing.T, n *proc.Broker) {
	time.Sleep(1500 * time.Millisecond)
	require.Equal(t, releasedLevel, featureLevel(t, n))
}

// useQueuesAcross has each node declare queues that the next publishes to and the
// third deletes, so that requests and entries pass both ways between the releases.
func useQueuesAcross(t *testing.T, nodes []*proc.Broker) {
	for i := range nodes {
		dial := func(offset int) *amqptest.Client { return amqptest.Dial(t, nodes[(i+offset)%len(nodes)].URL) }
		owner, publisher, deleter := dial(0), dial(1), dial(2)
		for _, args := range []amqp.Table{nil, quorum} {
			queue := owner.DurableQueue("brief", args)
			publisher.Send("", queue, "m")
			_, err := deleter.Sibling().QueueDelete(queue, false, true, false)
			require.ErrorContains(t, err, "not empty")
			deleter.Expect(queue, "m")
			_, err = deleter.QueueDelete(queue, false, false, false)
			require.NoError(t, err)
		}
	}
}

// requireRefused starts a node with the last release, which must exit with a reason.
func requireRefused(t *testing.T, options proc.Options, reason string) {
	options.Binary = released.stowmq()
	n := proc.New(t, options)
	n.Launch()
	require.Equal(t, 1, n.Wait())
	require.Contains(t, n.Log(), reason)
}

func TestThreeNodesUpgradeUnderTraffic(t *testing.T) {
	begin(t)
	nodes, urls := startReleasedCluster(t)
	s := visit(t, nodes[0])
	s.PutSettings()
	s.PutWork("", "quorum")
	s.Call(http.MethodPut, "policies/%2F/ha", `{"pattern": "^mirrored$", "definition": {"ha-mode": "all"}}`)
	consumed := []string{s.DurableQueue("flowing", quorum), s.DurableQueue("mirrored", nil), s.DurableQueue("unreplicated", nil)}
	unread := s.DurableQueue("unread", quorum)
	s.Send("", s.DurableQueue("urgent", quorum), "old")
	load := startTraffic(t, urls, append(consumed, unread))
	load.consume(t, urls, consumed...)
	load.awaitProgress(t)
	metrics := metricNames(t, nodes...)

	for i, n := range nodes {
		// The last release's ctl must work with either, as when a package is upgraded under a script.
		released.run(t, "ctl", "--data-dir", n.DataDir, "await_online_quorum_plus_one")
		if i == 1 {
			n.Kill()
		} else {
			released.run(t, "ctl", "--data-dir", n.DataDir, "drain")
			n.Stop()
		}
		isLast := i == len(nodes)-1
		if isLast {
			requireLevelStays(t, nodes[0]) // though every node that is up knows the next
		}
		n.Binary = current.stowmq()
		n.Restart()
		released.run(t, "ctl", "--data-dir", n.DataDir, "await_online_quorum_plus_one")
		current.run(t, "ctl", "--data-dir", nodes[len(nodes)-1].DataDir, "rebalance")
		load.awaitProgress(t)
		useQueuesAcross(t, nodes)
		if !isLast {
			requireLevelStays(t, n)
		}
	}
	for _, n := range nodes {
		require.True(t, amqptest.Eventually(func() bool { return featureLevel(t, n) == topology.LevelLatest }), "the level does not rise")
	}

	last := nodes[len(nodes)-1]
	last.Stop()
	requireRefused(t, last.Options, "unknown storage format version 2")
	requireRefused(t, proc.Options{Args: last.Args}, `the cluster needs feature level 2, so "n2" must run a newer release`)
	last.Restart()
	load.awaitProgress(t)

	load.consume(t, urls[:1], unread)
	load.requireNothingLost(t)
	requireAllKept(t, metrics, metricNames(t, nodes...), "stowmq_queue_members by queue")
	s = visit(t, last)
	s.CheckSettings()
	s.CheckWork("", time.Now())
	requireHighGoesAhead(s.Client, "urgent")
	for _, n := range nodes {
		require.Equal(t, 1, strings.Count(n.Log(), "Joining the cluster"), "a node has written itself off")
		require.NotContains(t, n.Log(), "damaged")
	}
}
