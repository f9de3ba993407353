package mgmt

import (
	"bufio"
	"net/http"

	"github.com/stowmq/stowmq/internal/front/telemetry"
)

var metricsRoutes = []route{
	{get, "/metrics", scraper, costly, getMetrics},
}

func getMetrics(c *call) error {
	c.w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	out := bufio.NewWriterSize(c.w, 32<<10)
	telemetry.Sources{
		Status: c.clusterStatus(), Replicas: c.ownReplicas(),
		Broker: c.Broker, Sessions: c.Sessions, Alarms: c.Alarms, Commits: c.Commits, Backups: c.backups,
		Node: c.Config.NodeName, Cluster: c.ClusterName(), Started: c.started,
	}.Write(out, c.user != nil || c.peer().IsLoopback())
	_ = out.Flush() // there is no one left to tell
	return nil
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

// MetricsHandler serves the Prometheus port, which has the metrics and nothing else.
func (a *API) MetricsHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", a.Handler())
	return mux
}
