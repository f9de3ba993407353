package linked

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// Federate gives a broker an upstream, and a policy for the queue or exchange of the same name.
// applyTo is "queues" or "exchanges", and settings is the upstream's JSON without its braces.
func Federate(t *testing.T, httpURL, applyTo, name, settings string) {
	t.Helper()
	Call(t, httpURL, "PUT parameters/federation-upstream/%2F/"+name, `{"value": {`+settings+`}}`)
	Call(t, httpURL, "PUT policies/%2F/"+name, fmt.Sprintf(`{"pattern": "^%s$", "apply-to": %q, "definition": {"federation-upstream": %q}}`, name, applyTo, name))
}

// AwaitBindings waits until an upstream's exchange has so many bindings from federation links.
// What is published before the first is not federated.
func AwaitBindings(t *testing.T, httpURL, exchange string, count int) {
	t.Helper()
	var list []byte
	isMet := amqptest.Eventually(func() bool {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, httpURL+"/api/exchanges/%2F/"+exchange+"/bindings/source", nil)
		require.NoError(t, err)
		r.SetBasicAuth("guest", "guest")
		response, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		list, err = io.ReadAll(response.Body)
		require.NoError(t, err)
		return strings.Count(string(list), `"x-bound-from":`) == count
	})
	require.True(t, isMet, "the bindings are %s", list)
}
