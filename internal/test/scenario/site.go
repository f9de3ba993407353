// Package scenario holds tests that must pass on a lone broker and on a cluster
// alike, and the means to write them. It sees a broker only as a user does,
// through AMQP, the HTTP API and /metrics.
//
// A scenario needs its brokers to itself, since it reads counters that every
// queue adds to. A Site belongs to the test's goroutine.
package scenario

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// Site is a lone broker, or the running nodes of a cluster.
type Site struct {
	// Nodes begins with the home, where queues are declared.
	Nodes []*servertest.Broker
	// QueueType is that of the queues which Declare makes.
	QueueType string

	t    *testing.T
	home *amqptest.Client
	// before has each node's counters as they were when the site was made.
	before []Drops
}

// NewSite connects to the first of the nodes.
func NewSite(t *testing.T, queueType string, nodes ...*servertest.Broker) *Site {
	t.Helper()
	s := &Site{Nodes: nodes, QueueType: queueType, t: t, home: amqptest.Dial(t, nodes[0].URL)}
	for _, node := range nodes {
		s.before = append(s.before, s.readDrops(node))
	}
	return s
}

// Scenario is a test that runs on any site.
type Scenario func(t *testing.T, s *Site)

// Play runs scenarios one after another on the same nodes, and clears up after each.
// None may leave dead letters behind, since those outlive their queue.
func Play(t *testing.T, scenarios map[string]Scenario, queueType string, nodes ...*servertest.Broker) {
	t.Helper()
	cleaner := NewSite(t, queueType, nodes...)
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		t.Run(name, func(t *testing.T) { scenarios[name](t, NewSite(t, queueType, nodes...)) })
		for _, kind := range []string{"policies", "exchanges", "queues"} {
			cleaner.deleteAll("/api/" + kind + "/%2F")
		}
	}
}

func (s *Site) deleteAll(path string) {
	s.t.Helper()
	var listed []struct{ Name string }
	_, text := amqptest.Request(s.t, http.MethodGet, s.Nodes[0].HTTPURL+path, "")
	require.NoError(s.t, json.Unmarshal(text, &listed))
	for _, object := range listed {
		if object.Name != "" && !strings.HasPrefix(object.Name, "amq.") {
			s.Request(http.MethodDelete, path+"/"+url.PathEscape(object.Name), "")
		}
	}
}

// Dial connects to a node. Numbers wrap round, so any will do on a lone broker.
func (s *Site) Dial(node int) *amqptest.Client {
	s.t.Helper()
	return amqptest.Dial(s.t, s.Nodes[node%len(s.Nodes)].URL)
}

// Declare makes a durable queue at the home, and returns its name.
func (s *Site) Declare(name string, args ...amqp.Table) string {
	s.t.Helper()
	all := amqp.Table{"x-queue-type": s.QueueType}
	for _, more := range args {
		maps.Copy(all, more)
	}
	return s.home.DurableQueue(name, all)
}

// Request calls the home's HTTP API, which must succeed.
func (s *Site) Request(method, path, body string) {
	s.t.Helper()
	amqptest.MustRequest(s.t, method, s.Nodes[0].HTTPURL+path, body)
}

// Counts is what the HTTP API says that a queue holds.
type Counts struct {
	Messages int `json:"messages"`
	Ready    int `json:"messages_ready"`
	Unacked  int `json:"messages_unacknowledged"`
	Waiting  int `json:"messages_delayed"`
	Held     int `json:"messages_dlx"`
}

// Counts looks at a queue without using it, so its x-expires runs on.
func (s *Site) Counts(queue string) (counts Counts, exists bool) {
	s.t.Helper()
	status, text := amqptest.Request(s.t, http.MethodGet, s.Nodes[0].HTTPURL+"/api/queues/%2F/"+queue, "")
	if status == http.StatusNotFound {
		return Counts{}, false
	}
	require.Equal(s.t, http.StatusOK, status, "%s", text)
	require.NoError(s.t, json.Unmarshal(text, &counts))
	return counts, true
}

// AwaitCounts waits until a queue holds exactly that.
func (s *Site) AwaitCounts(queue string, want Counts) {
	s.t.Helper()
	s.Await(func() error {
		if got, exists := s.Counts(queue); !exists || got != want {
			return fmt.Errorf("queue %q (exists: %t) shows %+v, want %+v", queue, exists, got, want)
		}
		return nil
	})
}

// AwaitGone waits until a queue has been deleted.
func (s *Site) AwaitGone(queue string) {
	s.t.Helper()
	s.Await(func() error {
		if _, exists := s.Counts(queue); exists {
			return fmt.Errorf("queue %q is still there", queue)
		}
		return nil
	})
}

// Await polls until check has no complaint, or fails the test with its last one.
func (s *Site) Await(check func() error) {
	s.t.Helper()
	var complaint error
	if !amqptest.Eventually(func() bool {
		complaint = check()
		return complaint == nil
	}) {
		s.t.Fatal(complaint)
	}
}
