package linking_test

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// here is the URI of the broker that a link runs on. Nothing is dialled for it.
const here = "amqp://"

// object is the value of a parameter.
type object = map[string]any

// site is a broker with a client.
type site struct {
	*servertest.Broker
	*amqptest.Client
	t      *testing.T
	server *server.Server
	log    *logBuffer
}

type logBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.String()
}

func newSite(t *testing.T, options ...func(*server.Server)) *site {
	t.Helper()
	s := &site{t: t, log: new(logBuffer)}
	s.Broker = servertest.Start(t, append(options, func(srv *server.Server) {
		s.server, srv.Logger = srv, slog.New(slog.NewTextHandler(s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})...)
	s.Client = amqptest.Dial(t, s.URL)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.log)
		}
	})
	return s
}

// callAs makes a request of the HTTP API, as a user whose password is their name.
func callAs(t *testing.T, httpURL, user, request string, body any) (status int, answer string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	encoded, err := json.Marshal(body)
	require.NoError(t, err)
	r, err := http.NewRequestWithContext(t.Context(), method, httpURL+"/api/"+path, bytes.NewReader(encoded))
	require.NoError(t, err)
	r.SetBasicAuth(user, user)
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func (s *site) call(request string, body any) string {
	s.t.Helper()
	status, answer := callAs(s.t, s.HTTPURL, "guest", request, body)
	require.Less(s.t, status, http.StatusMultipleChoices, answer)
	return answer
}

const shovelPath = "parameters/shovel/%2F/s"

var shovelID = links.ID{Kind: links.KindShovel, VHost: "/", Name: "s"}

// setShovel sets the one shovel that a test has.
func (s *site) setShovel(value object) {
	s.t.Helper()
	s.call("PUT "+shovelPath, object{"value": value})
}

// await waits for a condition on the shovel's status, which is the zero value if there is no shovel.
func (s *site) await(condition func(links.Status) bool) (status links.Status) {
	s.t.Helper()
	isMet := amqptest.Eventually(func() bool {
		status = links.Status{}
		if all := s.server.Links().Statuses(s.t.Context()); len(all) > 0 {
			status = all[0]
		}
		return condition(status)
	})
	require.True(s.t, isMet, "the status is %+v", status)
	return status
}

func isRunning(s links.Status) bool { return s.State == links.Running }
func isGone(s links.Status) bool    { return s.State == "" }

func hasForwarded(count uint64) func(links.Status) bool {
	return func(s links.Status) bool { return s.Forwarded == count }
}

func isHeldFor(reason string) func(links.Status) bool {
	return func(s links.Status) bool { return strings.Contains(s.Held, reason) }
}

func hasFailedFor(reason string) func(links.Status) bool {
	return func(s links.Status) bool { return s.State == links.Terminated && strings.Contains(s.Reason, reason) }
}

// layout is a shovel's node and its two ends, any of which may be the same broker.
type layout struct {
	node, from, to *site
}

// shovel sets the shovel, from the queue "in" unless the settings name a source.
func (l layout) shovel(settings object) {
	l.node.t.Helper()
	uri := func(end *site) string {
		if end == l.node {
			return here
		}
		return end.URL
	}
	settings["src-uri"], settings["dest-uri"] = uri(l.from), uri(l.to)
	if settings["src-exchange"] == nil {
		settings["src-queue"] = "in"
	}
	l.node.setShovel(settings)
}

// inEachLayout runs a test with each end local and remote.
func inEachLayout(t *testing.T, test func(*testing.T, layout)) {
	t.Parallel()
	for _, name := range []string{"local", "push", "pull", "between others"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := newSite(t)
			l := layout{node, node, node}
			switch name {
			case "push":
				l.to = newSite(t)
			case "pull":
				l.from = newSite(t)
			case "between others":
				l.from = newSite(t)
				l.to = l.from
			}
			test(t, l)
		})
	}
}
