package linked

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// Call makes a request of a broker's HTTP API as guest, such as "PUT vhosts/shop". It must succeed.
func Call(t *testing.T, httpURL, request, body string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	amqptest.MustRequest(t, method, httpURL+"/api/"+path, body)
}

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
		_, list = amqptest.Request(t, http.MethodGet, httpURL+"/api/exchanges/%2F/"+exchange+"/bindings/source", "")
		return strings.Count(string(list), `"x-bound-from":`) == count
	})
	require.True(t, isMet, "the bindings are %s", list)
}
