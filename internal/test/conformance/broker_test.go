package conformance

import (
	"testing"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server/servertest"
)

// startBroker starts a broker in this process and returns its URL.
func startBroker(t *testing.T) string {
	t.Helper()
	return servertest.Start(t).URL
}

// startCluster starts three nodes in this process and returns a follower's URL.
func startCluster(t *testing.T) string {
	t.Helper()
	c := clustertest.Start(t, 3)
	return c.Others(c.MetadataLeader())[0].URL
}
