// Package mgmt serves RabbitMQ's management HTTP API, the metrics, the profiles
// and the web UI.
//
// It owns what is HTTP's alone: routes, logins, tags, JSON shapes, paging and
// rates. Every rule about what may be declared or published is the broker's.
// A table lists each route with who may call it, and a handler runs only
// after that has been checked. Counts are read when they are asked for; only
// rates are sampled. In a cluster each node describes what it serves, and the
// one that was asked joins the answers and leaves out those that do not come.
//
// Any goroutine but an event loop may call it.
package mgmt

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/auth/oauth2"
	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/amqpport"
	"github.com/stowmq/stowmq/internal/front/telemetry"
	"github.com/stowmq/stowmq/internal/front/webui"
	"github.com/stowmq/stowmq/internal/linking"
	"github.com/stowmq/stowmq/internal/mgmtapi"
)

// Options are the parts of a broker that the API shows and drives.
type Options struct {
	Broker   *broker.Broker
	Cluster  *cluster.Cluster // nil on a lone broker
	Sessions *amqpport.Server
	Links    *linking.Manager
	Alarms   *alarm.Monitor
	Commits  *telemetry.Commits
	SignIn   *oauth2.SignIn // nil unless the web UI sends users to a provider
	// Config must not change once requests are served.
	Config      *config.Config
	Logger      *slog.Logger
	ClusterName func() string
	Control     Control
}

// API is the management interface of one open broker.
type API struct {
	Options
	started time.Time
	rates   sampler
	backups *backup.Service
	ui      http.Handler
	origins http.CrossOriginProtection
	// warnOfProvider keeps callers who need no login from flooding the log.
	warnOfProvider rate.Sometimes

	// Each kind of caller has its own pools, so that users cannot lock out an
	// operator, nor scrapers, who need no login, lock out users.
	userSlots, operatorSlots, scraperSlots pools

	loginBaseline loginBaseline
	alivenessTest sync.Mutex

	// serving is held for reading by each request.
	serving sync.RWMutex
	closed  bool
}

// New returns an API. It has rates while Run is running.
func New(options Options) *API {
	a := &API{
		Options: options, started: time.Now(), ui: webui.Handler(),
		warnOfProvider: rate.Sometimes{Interval: time.Second},
		userSlots:      newPools(),
		operatorSlots:  newPools(),
		scraperSlots:   newPools(),
	}
	a.backups = backup.New(backup.Options{Broker: a.Broker, Cluster: a.Cluster, Logger: a.Logger, Name: a.ClusterName})
	a.rates.room.Store(new(map[uint64]roomHistory))
	a.sample(a.started)
	if a.Cluster != nil {
		a.offerServices()
	}
	return a
}

// Close waits for the requests in progress and refuses further ones, so that
// the broker may be closed.
func (a *API) Close() {
	a.serving.Lock()
	defer a.serving.Unlock()
	a.closed = true
}

// Handler serves the network, where callers log in.
func (a *API) Handler() http.Handler { return a.handler(false) }

// OperatorHandler serves callers who need no login and no permission.
func (a *API) OperatorHandler() http.Handler { return a.handler(true) }

func (a *API) handler(isOperator bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.serving.RLock()
		defer a.serving.RUnlock()
		c := &call{API: a, w: w, r: r, query: r.URL.Query(), isOperator: isOperator}
		if err := c.dispatch(); err != nil {
			c.fail(err)
		}
	})
}

func (c *call) dispatch() error {
	if c.closed {
		return errShuttingDown
	}
	if !c.Config.Web.AllowsOrigin(c.r.Header.Get("Origin")) && c.origins.Check(c.r) != nil {
		return errCrossSite
	}
	path := escapedPath(c.r)
	if isPage(path) {
		c.ui.ServeHTTP(c.w, c.r)
		return nil
	}
	c.w.Header().Set("Cache-Control", "no-store")
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	if !c.Broker.HasQuorum() {
		c.w.Header().Set(mgmtapi.NoMajorityHeader, "true")
	}
	c.state = c.Broker.State()
	previewed, isPreviewPath := strings.CutPrefix(path, mgmtapi.PreviewPrefix)
	if isPreviewPath {
		path = "/api/" + previewed
	}
	route, err := c.findRoute(path)
	if err != nil {
		return err
	}
	if err := c.authorize(route.access); err != nil {
		return err
	}
	if err := c.readDryRun(route, isPreviewPath); err != nil {
		return err
	}
	cost := route.cost
	if c.review != nil { // which may read backlogs
		cost = max(cost, costly)
	}
	if cost != cheap {
		slots := c.slots()[cost]
		if err := awaitSlot(c.r.Context(), slots); err != nil {
			return err
		}
		defer slots.Release(1)
	}
	return c.answerStopped(route.serve(c))
}

// isPage tells whether a path is the web UI's.
func isPage(path string) bool {
	return !strings.HasPrefix(path, "/api/") && !strings.HasPrefix(path, "/debug/") && !strings.HasPrefix(path, "/metrics")
}
