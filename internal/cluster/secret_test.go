package cluster_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/tools/ctl"
)

func TestTheSecretIsRotatedNodeByNodeWithNoNack(t *testing.T) {
	const old, fresh = "the secret that is to go\n", "the secret that is to come\n"
	dir := t.TempDir()
	put := func(node, uses, accepts string) {
		path := filepath.Join(dir, node)
		require.NoError(t, os.WriteFile(path, []byte(uses), 0o600))
		require.NoError(t, os.RemoveAll(path+peer.AcceptedSuffix))
		if accepts != "" {
			require.NoError(t, os.WriteFile(path+peer.AcceptedSuffix, []byte(accepts), 0o600))
		}
	}
	reload := func(n *clustertest.Node, uses, accepts string, status int) string {
		put(n.Name, uses, accepts)
		var out strings.Builder
		require.Equal(t, status, ctl.Run(t.Context(), ctl.Name, []string{"--data-dir", n.Dir, "reload_cluster_secret"}, ctl.Streams{Out: &out, Err: &out}), "%s", &out)
		require.NotContains(t, out.String(), "that is to")
		return out.String()
	}
	for _, node := range []string{"n0", "n1", "n2"} {
		put(node, old, "")
	}
	c, n0, n1, n2 := three(t, quiet, func(s *server.Server) {
		s.ClusterKey, s.Config.Cluster.SecretFile = nil, filepath.Join(dir, s.Config.NodeName)
	})
	dial(t, n0).DurableQueue("replicated", quorum)
	dial(t, n0).DurableQueue("plain", nil)
	replicated, plain := startLoad(t, n1, "replicated"), startLoad(t, n1, "plain")

	require.Contains(t, reload(n0, fresh, old, 65), "finish the previous step on all nodes first")
	require.Contains(t, reload(n0, old, "short", 65), "needs at least 16")
	for _, step := range [][2]string{{old, fresh}, {fresh, old}, {fresh, ""}} {
		for _, n := range c.Nodes {
			reload(n, step[0], step[1], 0)
		}
		replicated.progress(c)
		plain.progress(c)
	}
	replicated.check(t, n1, "replicated")
	plain.check(t, n1, "plain")

	// The others have not restarted, and yet their new connections know only the new secret.
	n2.Stop()
	put(n2.Name, old, "")
	n2.Launch()
	require.ErrorIs(t, n2.Await(), peer.ErrWrongSecret)
	require.Contains(t, reload(n0, fresh, "", 0), "these nodes are down, and need the same files before they start: n2")
	put(n2.Name, fresh, "")
	c.Start(n2)
}
