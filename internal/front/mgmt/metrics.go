package mgmt

import (
	"bufio"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzhttp"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/telemetry"
	"github.com/stowmq/stowmq/lazyqueue"
)

// A metricsPage writes one kind of scrape.
type metricsPage func(c *call, from telemetry.Sources, out *bufio.Writer)

// metricsRoutes are those of the management port, which is often open to more people than
// should know the queues' names.
var metricsRoutes = []route{
	{get, "/metrics", scraper, costly, getMetrics},
	{get, "/metrics/per-object", scraper, costly, forTrusted(perObjectPage)},
	{get, "/metrics/detailed", scraper, costly, forTrusted(detailedPage)},
	{get, "/metrics/memory-breakdown", scraper, costly, forTrusted(memoryPage)},
}

// prometheusPages are those of the Prometheus port, by what follows the configured path.
var prometheusPages = map[string]metricsPage{
	"":                  standardPage,
	"/default":          standardPage,
	"/per-object":       perObjectPage,
	"/detailed":         detailedPage,
	"/memory-breakdown": memoryPage,
}

// prometheusPage returns the page that a request to the Prometheus port asks for, or nil.
func prometheusPage(settings *config.Metrics, r *http.Request) metricsPage {
	if name, isBelow := strings.CutPrefix(strings.TrimSuffix(r.URL.Path, "/"), settings.Path); isBelow {
		return prometheusPages[name]
	}
	return nil
}

func standardPage(c *call, from telemetry.Sources, out *bufio.Writer) {
	from.WriteStandard(out, c.Config.Metrics.PerObject)
}

func perObjectPage(_ *call, from telemetry.Sources, out *bufio.Writer) { from.WriteStandard(out, true) }

func detailedPage(c *call, from telemetry.Sources, out *bufio.Writer) {
	from.WriteDetailed(out, c.query["family"], c.query["vhost"])
}

func memoryPage(c *call, from telemetry.Sources, out *bufio.Writer) {
	from.WriteMemory(out, c.memoryUse(struct{}{}).Parts)
}

func managementPage(c *call, from telemetry.Sources, out *bufio.Writer) {
	from.WriteManagement(out, c.isTrustedScraper())
}

// isTrustedScraper tells whether a caller of the management port may see the names of objects.
func (c *call) isTrustedScraper() bool {
	return c.user != nil || c.peer().IsLoopback() && !c.Config.Metrics.NeedsLogin
}

func getMetrics(c *call) error {
	if c.Config.Metrics.NeedsLogin {
		return forTrusted(managementPage)(c)
	}
	c.sendMetrics(managementPage)
	return nil
}

func forTrusted(page metricsPage) func(*call) error {
	return func(c *call) error {
		if !c.isTrustedScraper() {
			return c.logIn() // which has no credentials to go on, and asks for some
		}
		c.sendMetrics(page)
		return nil
	}
}

// MetricsHandler serves the Prometheus port, which has only the metrics and the probes. As in
// RabbitMQ, whoever reaches it sees all of them, unless the configuration asks for a login.
func (a *API) MetricsHandler() http.Handler {
	return withProbes(a.isReady, func(w http.ResponseWriter, r *http.Request) {
		a.serving.RLock()
		defer a.serving.RUnlock()
		c := &call{API: a, w: w, r: r, query: r.URL.Query()}
		if err := c.dispatchScrape(); err != nil {
			c.fail(err)
		}
	})
}

func (c *call) dispatchScrape() error {
	if c.closed {
		return errShuttingDown
	}
	page := prometheusPage(&c.Config.Metrics, c.r)
	if page == nil {
		return errNotFound
	}
	if c.r.Method != get && c.r.Method != http.MethodHead {
		c.w.Header().Set("Allow", "GET, HEAD")
		return &failure{status: http.StatusMethodNotAllowed}
	}
	c.state = c.Broker.State()
	if c.Config.Metrics.NeedsLogin {
		if err := c.authorize(monitoring); err != nil {
			return err
		}
	}
	slots := c.scraperSlots[costly]
	if err := awaitSlot(c.r.Context(), slots); err != nil {
		return err
	}
	defer slots.Release(1)
	c.sendMetrics(page)
	return nil
}

func (c *call) sendMetrics(page metricsPage) {
	sources := telemetry.Sources{
		Broker: c.Broker, Cluster: c.Cluster, Sessions: c.Sessions, Alarms: c.Alarms, Commits: c.Commits, Backups: c.backups, Links: c.Links,
		Config: c.Config, ClusterName: c.ClusterName(), Started: c.started,
		Capacity: c.capacity, Status: c.clusterStatus, Replicas: c.ownReplicas,
	}
	gzhttp.GzipHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writePage(w, func(out *bufio.Writer) { page(c, sources, out) })
	}))(c.w, c.r)
}

func writePage(w http.ResponseWriter, write func(*bufio.Writer)) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	out := bufio.NewWriterSize(w, 32<<10)
	write(out)
	_ = out.Flush() // there is no one left to tell
}

func (c *call) capacity(queueID uint64, now lazyqueue.Stats) float64 {
	return (*c.rates.room.Load())[queueID].capacity(now)
}

// ownReplicas describes the replicated queues that this node is a member of.
func (c *call) ownReplicas() (replicas []telemetry.Replica) {
	if c.Cluster == nil {
		return nil
	}
	s := c.readQueuesWithHolding(c.vhosts(everyVHost)...)
	for _, q := range s.queues {
		place := s.place(q)
		if own, isMember := memberOn(place, c.Config.NodeName); isMember && place.Replicated {
			replicas = append(replicas, telemetry.Replica{Queue: q.Definition(), Group: place, Own: own})
		}
	}
	return replicas
}
