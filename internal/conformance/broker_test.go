package conformance

import (
	"testing"

	"github.com/stowmq/stowmq/internal/server/servertest"
)

// startBroker starts a broker in this process and returns its URL.
func startBroker(t *testing.T) string {
	t.Helper()
	return servertest.Start(t).URL
}
