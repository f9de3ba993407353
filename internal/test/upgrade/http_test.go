package upgrade

import (
	"context"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

var (
	routeLine    = regexp.MustCompile(`(?m)^\t\{(get|put|patch|post|del), "(/[^"]*)"`)
	routeMethods = map[string]string{"get": "GET", "put": "PUT", "patch": "PATCH", "post": "POST", "del": "DELETE"}
	metricType   = regexp.MustCompile(`(?m)^# TYPE (.*)`)
	metricSeries = regexp.MustCompile(`(?m)^(\w+)\{(.*)\} `)
	metricLabel  = regexp.MustCompile(`(\w+)="[^"]*"`)
)

// ask makes a request through the control socket, which reaches every route.
func ask(t *testing.T, b *proc.Broker, method, path string) (http.Header, string) {
	t.Helper()
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return ctlsock.Dial(ctx, b.DataDir) },
	}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://localhost"+path, nil)
	require.NoError(t, err)
	response, err := transport.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.Header, string(body)
}

// No route takes TRACE, so the answer lists a path's methods, and nothing is carried out.
func TestRoutesAreKept(t *testing.T) {
	begin(t)
	b := current.start(t, "")
	var before, now []string
	for _, route := range routeLine.FindAllStringSubmatch(releasedSource(t, "internal/mgmt/routes.go"), -1) {
		path := route[2]
		before = append(before, routeMethods[route[1]]+" "+path)
		header, _ := ask(t, b, http.MethodTrace, path)
		for method := range strings.SplitSeq(header.Get("Allow"), ", ") {
			now = append(now, method+" "+path)
		}
	}
	requireAllKept(t, before, now, "POST /api/stowmq/nodes/{node}/drain")
}

// metricNames lists each metric with its type, and with each of its labels.
// Some series are only on the node that leads their queue.
func metricNames(t *testing.T, nodes ...*proc.Broker) []string {
	var page string
	for _, n := range nodes {
		_, own := ask(t, n, http.MethodGet, "/metrics")
		page += own
	}
	names := firstGroups(metricType, page)
	for _, series := range metricSeries.FindAllStringSubmatch(page, -1) {
		for _, label := range firstGroups(metricLabel, series[2]) {
			names = append(names, series[1]+" by "+label)
		}
	}
	return names
}

// The metrics of a cluster are compared in the rolling upgrade.
func TestMetricsAreKept(t *testing.T) {
	begin(t)
	inUse := func(r release) []string {
		b := r.start(t, "")
		visit(t, b).PutWork("", "classic")
		return metricNames(t, b)
	}
	requireAllKept(t, inUse(released), inUse(current), "rabbitmq_queue_messages_ready by queue")
}
