package conformance

import "testing"

func startBroker(t *testing.T) string {
	t.Helper()
	t.Skip("set STOWMQ_CONFORMANCE_URL")
	return ""
}
