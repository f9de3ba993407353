package backup_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func unwatched(uint64, uint64) {}

// ask makes a request as guest. The body is closed when the test ends.
func ask(t *testing.T, b *servertest.Broker, method, path, body string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, b.HTTPURL+path, strings.NewReader(body))
	require.NoError(t, err)
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

// fetch returns the body of an answer that has the status wanted.
func fetch(t *testing.T, b *servertest.Broker, method, path, body string, want int) []byte {
	t.Helper()
	response := ask(t, b, method, path, body) //nolint:bodyclose // The cleanup does.
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, want, response.StatusCode, "%.200s", data)
	return data
}

func create(t *testing.T, b *servertest.Broker, path, body string) {
	t.Helper()
	fetch(t, b, http.MethodPut, path, body, http.StatusCreated)
}

func take(t *testing.T, b *servertest.Broker) []byte {
	t.Helper()
	return fetch(t, b, http.MethodGet, "/api/backup", "", http.StatusOK)
}

// begin starts a backup that goes no faster than the caller reads it.
func begin(t *testing.T, b *servertest.Broker) io.ReadCloser {
	t.Helper()
	response := ask(t, b, http.MethodGet, "/api/backup", "")
	require.Equal(t, http.StatusOK, response.StatusCode)
	return response.Body
}

func restoreTo(t *testing.T, dir string, file []byte) {
	t.Helper()
	_, err := backup.Restore(bytes.NewReader(file), store.Options{Dir: dir, Logger: slog.New(slog.DiscardHandler)}, unwatched)
	require.NoError(t, err)
}

// revive starts a lone broker from a backup, under another name.
func revive(t *testing.T, file []byte) (*servertest.Broker, *amqptest.Client) {
	t.Helper()
	b := servertest.Start(t, func(s *server.Server) {
		s.Config.NodeName = "revived"
		restoreTo(t, s.Config.DataDir, file)
	})
	return b, amqptest.Dial(t, b.URL)
}

// bulk is more than the sockets between a broker and its reader hold.
const bulkMessages, bulkSize = 200, 128 << 10

func fillInBulk(c *amqptest.Client, queue string) {
	for i := range uint64(bulkMessages) {
		c.Send("", queue, string(amqptest.Noise(i, bulkSize)))
	}
}
