package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loadCluster(assignments string) (Cluster, error) {
	src := Sources{Getenv: func(string) string { return "" }}
	for assignment := range strings.FieldsSeq("node_name=a " + assignments) {
		key, value, _ := strings.Cut(assignment, "=")
		src.Flags = append(src.Flags, Setting{Key: key, Value: value, Origin: "--set"})
	}
	cfg, _, err := Load(src)
	return cfg.Cluster, err
}

func TestClusterListensOnItsOwnEntry(t *testing.T) {
	c, err := loadCluster("cluster_secret_file=s cluster_peers=a=[::1]:1,b=other:2")
	require.NoError(t, err)
	assert.Equal(t, Cluster{Addr: "[::1]:1", SecretFile: "s", Peers: []Peer{{"a", "[::1]:1"}, {"b", "other:2"}}}, c)
}

func TestIncompleteClusterSettingsAreRefused(t *testing.T) {
	for assignments, want := range map[string]string{
		"cluster_addr=1":                                    "needs cluster_peers",
		"cluster_secret_file=s":                             "needs cluster_peers",
		"cluster_peers=a=h:1":                               "needs cluster_secret_file",
		"cluster_secret_file=s cluster_peers=b=h:1":         "must be among the peers",
		"cluster_secret_file=s cluster_peers=a=h:1,a=h:2":   "same name or address",
		"cluster_secret_file=s cluster_peers=a=h:1,b=h:1":   "same name or address",
		"cluster_secret_file=s cluster_peers=a=h:1,h:2":     "expected NAME=HOST:PORT",
		"cluster_secret_file=s cluster_peers=a=h:1,b=25672": "expected NAME=HOST:PORT",
	} {
		_, err := loadCluster(assignments)
		require.ErrorContains(t, err, want, assignments)
	}
}
