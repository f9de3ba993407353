package mgmt

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyThePrometheusPortNamesQueuesToStrangers(t *testing.T) {
	a := offline(t)
	for _, path := range []string{"/metrics/per-object", "/metrics/detailed?family=queue_metrics"} {
		require.Equal(t, 401, a.ask(t.Context(), far, "", get, path).Code)
		require.Contains(t, a.ask(t.Context(), far, "monitor", get, path).Body.String(), "secret")
		require.Contains(t, a.ask(t.Context(), near, "", get, path).Body.String(), "secret")

		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), get, path, nil)
		r.RemoteAddr = far
		a.MetricsHandler().ServeHTTP(w, r)
		require.Contains(t, w.Body.String(), "secret")
	}
}
