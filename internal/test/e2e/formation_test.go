package e2e

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestAFileThatListsNodesNeverMakesANewLoneBroker(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	conf, secret, data := filepath.Join(dir, "rabbitmq.conf"), filepath.Join(dir, "secret"), filepath.Join(dir, "data")
	_, port, err := net.SplitHostPort(proc.FixedAddrs(t, 1)[0])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(secret, []byte("the secret of a test cluster"), 0o600))
	self := "distribution.listener.port_range.min = " + port + "\ncluster_formation.classic_config.nodes.1 = rabbit@127.0.0.1\n"
	require.NoError(t, os.WriteFile(conf, []byte(self+"cluster_formation.classic_config.nodes.2 = rabbit@two.invalid\n"), 0o600))
	args := []string{"--config", conf, "--node-name", "rabbit@127.0.0.1"}

	for range 2 { // what the first attempt leaves is no broker's data
		out, status := proc.Run(t, append(proc.ServeArgs(data), args...)...)
		require.Equal(t, 1, status)
		require.Contains(t, out, "set cluster_secret_file")
	}

	b := proc.Start(t, proc.Options{DataDir: data})
	client := amqptest.Dial(t, b.URL)
	client.Send("", client.DurableQueue("orders", nil), "1")
	b.Args = args
	b.Restart()
	require.Contains(t, b.Log(), "one that has data runs alone")

	// The listed nodes share a port, so one address has room for only one.
	require.NoError(t, os.WriteFile(conf, []byte(self), 0o600))
	b.Args = append(b.Args, "--cluster-secret-file", secret)
	b.Restart()
	out, _ := proc.Run(t, "ctl", "--data-dir", data, "cluster_status")
	require.Contains(t, out, "Node: rabbit@127.0.0.1, address: 127.0.0.1:"+port)
	amqptest.Dial(t, b.URL).Expect("orders", "1")
}
