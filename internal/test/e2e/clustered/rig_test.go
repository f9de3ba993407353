package clustered

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/peer/peertest"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

const size = 3

var quorum = amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}

// cluster is three processes that reach each other through the test's relays.
type cluster struct {
	t      *testing.T
	nodes  [size]*proc.Broker
	relays [size][size]*peertest.Relay // by dialler and target; nil from a node to itself
}

// newCluster starts no node yet.
func newCluster(t *testing.T) *cluster {
	c, secret, addrs := &cluster{t: t}, secretFile(t, "the secret of the test's cluster"), proc.FixedAddrs(t, size)
	for from := range size {
		var peers []string
		for to, addr := range addrs {
			if to != from {
				c.relays[from][to] = peertest.NewRelay(t, addr)
				addr = c.relays[from][to].Addr()
			}
			peers = append(peers, nodeName(to)+"="+addr)
		}
		c.nodes[from] = proc.New(t, proc.Options{Args: []string{
			"--node-name", nodeName(from), "--cluster-addr", addrs[from], "--peers", strings.Join(peers, ","), "--cluster-secret-file", secret,
		}})
	}
	return c
}

func startCluster(t *testing.T) *cluster {
	c := newCluster(t)
	c.start(0, 1, 2)
	return c
}

// awaitLatestLevel waits until no node holds back for an older release.
func (c *cluster) awaitLatestLevel() {
	c.t.Helper()
	for _, n := range c.nodes {
		require.True(c.t, amqptest.Eventually(func() bool {
			request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, n.HTTPURL+"/api/nodes", nil)
			require.NoError(c.t, err)
			request.SetBasicAuth("guest", "guest")
			response, err := http.DefaultClient.Do(request)
			require.NoError(c.t, err)
			defer response.Body.Close()
			var nodes []struct {
				Level topology.FeatureLevel `json:"feature_level"`
			}
			require.NoError(c.t, json.NewDecoder(response.Body).Decode(&nodes))
			return nodes[0].Level == topology.LevelLatest
		}))
	}
}

func nodeName(node int) string { return fmt.Sprint("n", node) }

func secretFile(t *testing.T, secret string) string {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(secret), 0o600))
	return path
}

// start launches nodes in order, and waits until they all serve.
func (c *cluster) start(nodes ...int) {
	c.t.Helper()
	for _, node := range nodes {
		c.nodes[node].Launch()
	}
	for _, node := range nodes {
		c.nodes[node].AwaitReady()
	}
}

func (c *cluster) dial(node int) *amqptest.Client {
	c.t.Helper()
	return amqptest.Dial(c.t, c.nodes[node].URL)
}

// isolate silences all traffic between a node and the others, but not its clients'.
func (c *cluster) isolate(node int) { c.eachRelayOf(node, (*peertest.Relay).Silence) }

func (c *cluster) heal(node int) { c.eachRelayOf(node, (*peertest.Relay).Heal) }

func (c *cluster) eachRelayOf(node int, do func(*peertest.Relay)) {
	for _, other := range others(node) {
		do(c.relays[node][other])
		do(c.relays[other][node])
	}
}

func others(node int) []int { return []int{(node + 1) % size, (node + 2) % size} }
