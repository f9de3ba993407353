package amqptest

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Request calls a broker's HTTP API as guest, with any JSON body, and returns the answer.
func Request(t testing.TB, method, url, body string) (status int, answer []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // a connection that is kept could outlive its broker
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, answer
}

// MustRequest is Request for a call that must succeed.
func MustRequest(t testing.TB, method, url, body string) []byte {
	t.Helper()
	status, answer := Request(t, method, url, body)
	require.Less(t, status, http.StatusMultipleChoices, "%s %s: %s", method, url, answer)
	return answer
}
