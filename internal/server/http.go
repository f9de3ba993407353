package server

import (
	"context"
	"os"
	"time"

	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/front/mgmt"
)

// serveHTTP follows the last change to in.config, which the API reads.
func (in *instance) serveHTTP(ctx context.Context) {
	in.api = mgmt.New(mgmt.Options{
		Broker: in.broker, Cluster: in.cluster, Sessions: in.sessions, Links: in.links, Alarms: in.alarms, Commits: in.commits,
		Config: in.config, Logger: in.log, ClusterName: in.clusterName, Control: in.control(), SignIn: in.process.logins.signIn,
	})
	in.tasks.Go(func() { in.api.Run(ctx) })
	var requests context.Context
	requests, in.abortRequests = context.WithCancel(ctx)
	in.process.web.lend(requests, webHandlers{in.api.SiteHandler(), in.api.MetricsHandler()})
	if _, err := os.Stat(in.config.DataDir); err != nil {
		return // the store is on another filesystem than the operating system's
	}
	// Some filesystems cannot hold a socket, and messages matter more than ctl.
	if listener, err := ctlsock.Listen(in.config.DataDir); err != nil {
		in.log.Warn("Cannot create the control socket, so ctl will not work", "error", err)
	} else {
		in.operators.serve(listener, in.api.OperatorHandler())
	}
}

// stopHTTP returns when no request uses the broker any more.
func (in *instance) stopHTTP() {
	if in.api == nil {
		return
	}
	in.process.web.standBy()
	grace := time.AfterFunc(httpGrace, in.abortRequests)
	defer grace.Stop()
	in.operators.stop()
	in.api.Close()
}
