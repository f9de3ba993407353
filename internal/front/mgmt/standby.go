package mgmt

import (
	"bufio"
	"net/http"
	"strings"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/telemetry"
	"github.com/stowmq/stowmq/internal/front/webui"
	"github.com/stowmq/stowmq/internal/mgmtapi"
)

// Standby answers on the HTTP ports while the process has no broker. There are no users
// to check a login against, so it tells only what a scraper without one may know.
//
// Scripts take an answer from the UI or the metrics for a sign that clients may connect.
// So both fail during a recovery, and succeed only for a node that waits for others,
// which may last until somebody looks.
type Standby struct {
	Config *config.Config
	Phase  func() mgmtapi.NodePhase
}

// SiteHandler stands in for API.SiteHandler.
func (s Standby) SiteHandler() http.Handler {
	ui := webui.Handler()
	return site(&s.Config.Web, withProbes(never, func(w http.ResponseWriter, r *http.Request) {
		switch phase := s.Phase(); {
		case r.URL.Path == "/" && len(phase.WaitingFor) == 0:
			r.Header.Del("If-None-Match")
			ui.ServeHTTP(unavailablePage{w}, r)
		case isPage(r.URL.Path):
			ui.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, "/metrics"):
			s.sendMetrics(w, phase)
		default:
			s.refuse(w, phase)
		}
	}))
}

// MetricsHandler stands in for API.MetricsHandler.
func (s Standby) MetricsHandler() http.Handler {
	return withProbes(never, func(w http.ResponseWriter, r *http.Request) {
		if prometheusPage(&s.Config.Metrics, r) == nil {
			(&call{w: w}).fail(errNotFound)
			return
		}
		s.sendMetrics(w, s.Phase())
	})
}

func never() bool { return false }

func (s Standby) sendMetrics(w http.ResponseWriter, phase mgmtapi.NodePhase) {
	if len(phase.WaitingFor) == 0 || s.Config.Metrics.NeedsLogin {
		s.refuse(w, phase)
		return
	}
	writePage(w, func(out *bufio.Writer) { telemetry.WriteWaiting(out, len(phase.Nodes), phase.WaitingFor.Names()) })
}

func (s Standby) refuse(w http.ResponseWriter, phase mgmtapi.NodePhase) {
	reason := "The broker is starting, recovering or shutting down."
	switch {
	case len(phase.WaitingFor) == 0:
	case s.Config.Metrics.NeedsLogin:
		reason = "This node is waiting for other nodes of its cluster. 'stowmq ctl cluster_status' names them."
	default:
		reason = "This node is waiting for other nodes of its cluster: " + strings.Join(phase.WaitingFor.Names(), ", ") + "."
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	(&call{w: w}).fail(&failure{http.StatusServiceUnavailable, "booting", reason})
}

// unavailablePage sends a page with the status of a failure. A browser shows it all the same.
type unavailablePage struct{ http.ResponseWriter }

func (p unavailablePage) WriteHeader(int) {
	p.ResponseWriter.WriteHeader(http.StatusServiceUnavailable)
}
