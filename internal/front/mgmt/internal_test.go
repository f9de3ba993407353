package mgmt

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/front/telemetry"
	"github.com/stowmq/stowmq/internal/linking"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs"
)

// offline returns an API that listens nowhere, so that a request can claim any address.
func offline(t testing.TB) *API {
	cfg, log := config.Default(), slog.New(slog.DiscardHandler)
	cfg.DataDir = t.TempDir()
	user := func(name string, tags ...string) *topology.User {
		return &topology.User{Name: name, PasswordHash: auth.HashPassword(name), Tags: tags}
	}
	b, err := broker.Open(broker.Options{
		Store: store.Options{FS: vfs.OS, Dir: t.TempDir(), Logger: log}, Logger: log, LoopbackUsers: cfg.LoopbackUsers,
		Seed: func(p *topology.Plan) error {
			return errors.Join(p.Put(&topology.VHost{Name: "v"}), p.Put(&topology.Queue{VHost: "v", Name: "secret"}),
				p.Put(user("guest", "administrator")), p.Put(user("monitor", "monitoring")), p.Put(user("untagged")))
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	alarms := alarm.New(alarm.Options{MemoryLimit: 1 << 50, Logger: log, FreeDisk: func() (uint64, error) { return 1 << 40, nil }})
	links := linking.Start(linking.Options{Broker: b, Alarms: alarms, Logger: log})
	t.Cleanup(links.Close)
	return New(Options{
		Broker: b, Alarms: alarms, Links: links, Sessions: amqpport.NewServer(amqpport.Options{Broker: b, Alarms: alarms}),
		Commits: telemetry.NewCommits(), Config: &cfg, Logger: log, ClusterName: func() string { return "c" },
		Control: Control{
			Shutdown: func() {}, Stop: func() {}, Settings: func() config.Config { return cfg }, Tune: func(Tuning) error { return nil },
			SuspendListeners: func(bool) error { return nil }, ListenersSuspended: func() bool { return false },
			Drain: func(bool) error { return nil }, Drained: func() bool { return false }, Listening: func() bool { return true },
		},
	})
}

const near, far = "127.0.0.1:1", "192.0.2.1:1"

func (a *API) ask(ctx context.Context, from, user, method, path string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, method, path, nil)
	r.RemoteAddr = from
	r.Header.Set("X-Forwarded-For", "127.0.0.1")
	if user != "" {
		r.SetBasicAuth(user, user)
	}
	a.Handler().ServeHTTP(w, r)
	return w
}

func TestCallersFromAfar(t *testing.T) {
	a, ctx := offline(t), t.Context()
	require.Equal(t, 200, a.ask(ctx, near, "guest", get, "/api/whoami").Code)
	require.Equal(t, 200, a.ask(ctx, "[::ffff:127.0.0.1]:1", "guest", get, "/api/whoami").Code)
	require.Equal(t, 401, a.ask(ctx, far, "guest", get, "/api/whoami").Code)
	require.Equal(t, 401, a.ask(ctx, far, "untagged", get, "/metrics").Code)
	require.Contains(t, a.ask(ctx, far, "monitor", get, "/metrics").Body.String(), "secret")
	anonymous := a.ask(ctx, far, "", get, "/metrics").Body.String()
	require.NotContains(t, anonymous, "secret")
	require.Contains(t, anonymous, "\nrabbitmq_queue_messages 0\n")
}

func pathFor(r *route) string { return regexp.MustCompile(`{\w+}`).ReplaceAllString(r.path, "v") }

func TestEveryRouteIsReachableAndGuarded(t *testing.T) {
	a := offline(t)
	var open []string
	for i := range routes {
		r := &routes[i]
		c := &call{r: &http.Request{Method: r.method}, isOperator: true}
		found, err := c.findRoute(pathFor(r))
		require.NoError(t, err)
		require.Same(t, r, found, r.path)

		if r.access == anyone {
			open = append(open, path.Base(r.path))
			continue
		}
		want := http.StatusUnauthorized
		if r.access == operator {
			want = http.StatusNotFound
		}
		require.Equal(t, want, a.ask(t.Context(), near, "untagged", r.method, pathFor(r)).Code, r.path)
		if r.access != scraper {
			require.Equal(t, want, a.ask(t.Context(), near, "", r.method, pathFor(r)).Code, r.path)
		}
	}
	require.ElementsMatch(t, []string{
		"version", "auth", "begin", "token", "is-in-service", "below-node-connection-limit", "ready-to-serve-clients", "reached-target-cluster-size",
	}, open)
}

func TestCostlyRequestsTakeTurns(t *testing.T) {
	a := offline(t)
	require.True(t, a.userSlots[costly].TryAcquire(maxCostly))
	impatient, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	require.Equal(t, 503, a.ask(impatient, near, "guest", get, "/api/queues").Code)
	require.Equal(t, 200, a.ask(t.Context(), near, "guest", get, "/api/health/checks/alarms").Code)
	require.Equal(t, 200, a.ask(t.Context(), near, "", get, "/metrics").Code)
	a.userSlots[costly].Release(1)
	require.Equal(t, 200, a.ask(t.Context(), near, "guest", get, "/api/queues").Code)
	a.Close()
	require.Equal(t, 503, a.ask(t.Context(), near, "guest", get, "/api/whoami").Code)
}

func TestRedrivesHoldUpOnlyEachOther(t *testing.T) {
	a := offline(t)
	require.True(t, a.userSlots[lengthy].TryAcquire(maxCostly))
	impatient, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	require.Equal(t, 503, a.ask(impatient, near, "guest", post, "/api/queues/v/secret/redrive").Code)
	require.Equal(t, 200, a.ask(t.Context(), near, "guest", get, "/api/queues").Code)
}

func TestFiguresAreComputedOnlyWhereTheyAreUsed(t *testing.T) {
	type figures struct {
		Depth int `json:"depth"`
	}
	type view struct {
		named
		*figures
	}
	for query, want := range map[string]int{
		"page=2&page_size=2&sort=name&name=q": 2, "columns=name": 0, "page=1&page_size=1&sort=depth&columns=name": 5,
	} {
		computed, r := 0, httptest.NewRequestWithContext(t.Context(), get, "/?"+query, nil)
		names := []string{"q1", "q2", "q3", "q4", "q5"}
		l := listing{
			items: indexes(len(names)),
			brief: func(i int) any { return view{named: named{names[i]}} },
			view:  func(i int) any { computed++; return view{named{names[i]}, new(figures)} },
		}
		require.NoError(t, l.serve(&call{w: httptest.NewRecorder(), query: r.URL.Query()}))
		require.Equal(t, want, computed, query)
	}
}

func TestMeter(t *testing.T) {
	var m meter[string]
	now := time.Now()
	round := func(objects map[string]int64) {
		now = now.Add(2 * time.Second)
		m.round(now, func(note func(string, counts)) {
			for key, n := range objects {
				note(key, counts{n})
			}
		})
	}
	rate := func(key string) float64 { return m.read(key, nil, counts{}).rates[0] }
	round(map[string]int64{"recovered": 100, "deleted": 1})
	require.Zero(t, rate("recovered"))
	round(map[string]int64{"recovered": 90, "new": 7, "idle": 0})
	require.Equal(t, []float64{-5, 3.5}, []float64{rate("recovered"), rate("new")})
	require.Len(t, m.samples, 2)
}

func TestCertificateExpiry(t *testing.T) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, 10)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	a := offline(t)
	a.Config.AMQPSAddrs, a.Config.TLS.CertFile = []string{":5671"}, filepath.Join(t.TempDir(), "cert.pem")
	require.NoError(t, os.WriteFile(a.Config.TLS.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	require.Equal(t, 200, a.ask(t.Context(), near, "guest", get, "/api/health/checks/certificate-expiration/1/weeks").Code)
	require.Equal(t, 503, a.ask(t.Context(), near, "guest", get, "/api/health/checks/certificate-expiration/2/weeks").Code)
}

func TestSuitesAreNamedByTheirParts(t *testing.T) {
	for suite, want := range map[string][2]string{
		"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256": {"ecdhe_rsa", "sha256"},
		"TLS_AES_256_GCM_SHA384":                {"any", "sha384"},
	} {
		keyExchange, hash := suiteParts(suite)
		require.Equal(t, want, [2]string{*keyExchange, *hash})
	}
}

// FuzzRoutes checks that no query and no body is taken for the broker's own fault.
func FuzzRoutes(f *testing.F) {
	for i := range routes {
		f.Add(uint8(i), "sort=arguments.a.b,tags,name.x&columns=name.x,arguments.a.b,value.a,tags.x,cluster_state.n,policy.p,alarms.node&page=1", `{"value":{}}`)
		f.Add(uint8(i), "columns=,.,..&sort=.&name=.&use_regex=true", `null`)
	}
	a := offline(f)
	f.Fuzz(func(t *testing.T, index uint8, query, body string) {
		route := &routes[int(index)%len(routes)]
		require.NoError(t, a.Broker.Change(event.Actor{}, func(p *topology.Plan) error {
			return errors.Join(p.Put(&topology.VHost{Name: "v"}), p.Put(&topology.User{Name: "v"}))
		}))
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), route.method, pathFor(route), strings.NewReader(body))
		r.URL.RawQuery = strings.ReplaceAll(query, "seconds", "")
		a.OperatorHandler().ServeHTTP(w, r)
		require.NotEqual(t, http.StatusInternalServerError, w.Code, w.Body.String())
	})
}

// A route whose path has changed would silently lose its dry run.
func TestEveryRouteWithADryRunExists(t *testing.T) {
	t.Parallel()
	for _, name := range slices.Concat(reviewedRoutes, ownDryRuns) {
		require.True(t, slices.ContainsFunc(routes, func(r route) bool { return r.method+" "+r.path == name }), name)
	}
}
