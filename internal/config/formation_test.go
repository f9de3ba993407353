package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const secretLine = "cluster_secret_file = s\n"

func listing(nodes ...string) (conf string) {
	for i, node := range nodes {
		conf += classicNodesKey + "." + string(rune('1'+i)) + " = " + node + "\n"
	}
	return conf
}

func loadFile(t *testing.T, file, content string) (Config, []string, error) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
	return Load(Sources{RabbitMQDir: dir, Getenv: func(string) string { return "" }})
}

func TestRabbitMQsListOfNodesFormsACluster(t *testing.T) {
	machine, err := os.Hostname()
	require.NoError(t, err)
	here := "rabbit@" + machine + ".example"
	for conf, want := range map[string]struct{ name, addr, other string }{
		listing(here, "rabbit@far"):                                                                                           {here, ":25672", "far:25672"},
		listing(here, "rabbit@far") + "node_name = rabbit":                                                                    {here, ":25672", "far:25672"},
		listing("a@near", "rabbit@far") + "node_name = a@near":                                                                {"a@near", ":25672", "far:25672"},
		listing("a@10.0.0.1", "rabbit@far") + "node_name = a@10.0.0.1":                                                        {"a@10.0.0.1", "10.0.0.1:25672", "far:25672"},
		listing(here, "rabbit@far") + "cluster_addr = 10.0.0.1:1":                                                             {here, "10.0.0.1:1", "far:25672"},
		listing(here, "rabbit@far") + "distribution.listener.port_range.min = 7":                                              {here, ":7", "far:7"},
		listing(here, "rabbit@far") + "distribution.listener.interface = ::1":                                                 {here, "[::1]:25672", "far:25672"},
		listing(here, "rabbit@far", here) + "cluster_formation.peer_discovery_backend = rabbit_peer_discovery_classic_config": {here, ":25672", "far:25672"},
	} {
		cfg, warnings, err := loadFile(t, "rabbitmq.conf", secretLine+conf)
		require.NoError(t, err, conf)
		assert.Empty(t, warnings, conf)
		require.Len(t, cfg.Cluster.Peers, 2, conf)
		assert.Equal(t, []string{want.name, want.name, want.addr}, []string{cfg.NodeName, cfg.Cluster.Peers[0].Name, cfg.Cluster.Addr}, conf)
		assert.Equal(t, Peer{"rabbit@far", want.other}, cfg.Cluster.Peers[1], conf)
	}
}

func TestAClusterThatCannotBeFormedSaysWhatItLacks(t *testing.T) {
	const named = "node_name = a@one\n"
	for conf, want := range map[string]string{
		named + listing("a@one", "a@two", "a@three"):     "set cluster_secret_file",
		named + listing("a@two", "a@three"):              "name this one among them",
		named + listing("a@one", "b@one"):                "give their ports in cluster_peers",
		named + listing("a@one", "two"):                  "NAME@HOST",
		"cluster_formation.peer_discovery_backend = k8s": "list them in cluster_peers",
	} {
		cfg, warnings, err := loadFile(t, "rabbitmq.conf", conf)
		require.NoError(t, err, "a lone broker with data goes on")
		assert.False(t, cfg.Cluster.Enabled())
		assert.Contains(t, cfg.Cluster.Lacking, want)
		assert.Contains(t, strings.Join(warnings, "\n"), want)

		if !strings.Contains(want, "secret") {
			_, _, err := loadFile(t, "rabbitmq.conf", secretLine+conf)
			require.ErrorContains(t, err, want)
		}
		cfg, _, err = loadFile(t, "rabbitmq.conf", "cluster_peers = none\n"+conf)
		require.NoError(t, err)
		assert.Zero(t, cfg.Cluster)
	}
	cfg, _, err := loadFile(t, "advanced.config", "[{rabbit, [{cluster_nodes, {['a@one', 'a@two'], disc}}]}].")
	require.NoError(t, err)
	assert.Contains(t, cfg.Cluster.Lacking, "advanced.config:1")
}

func TestFormationKeysThatAskForNoOtherNode(t *testing.T) {
	for _, conf := range []string{
		"node_name = a@one\n" + listing("a@one"),
		"cluster_formation.peer_discovery_backend = classic_config",
		"cluster_formation.peer_discovery_backend = k8s\ncluster_formation.target_cluster_size_hint = 1",
	} {
		cfg, _, err := loadFile(t, "rabbitmq.conf", conf)
		require.NoError(t, err, conf)
		assert.Zero(t, cfg.Cluster, conf)
	}
}
