package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/netutil"

	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/front/mgmt"
	"github.com/stowmq/stowmq/netio"
)

const (
	maxHTTPConnections = 256
	// maxMetricsConnections are among the descriptors that are reserved beyond those of HTTP.
	maxMetricsConnections = 32
	maxHeaderBytes        = 64 << 10
	// httpGrace is how long requests in progress have to finish at a shutdown.
	httpGrace = time.Second
)

// bindHTTP opens the HTTP listeners. Their clients wait until serveHTTP.
func (in *instance) bindHTTP() error {
	cfg := in.config
	each := maxHTTPConnections / max(len(cfg.HTTPAddrs)+len(cfg.HTTPSAddrs), 1)
	return bindAll("HTTP", cfg.HTTPAddrs, cfg.HTTPSAddrs, &cfg.ManagementTLS, in.log, httpListenFunc(&in.httpListeners, each))
}

// bindMetrics opens the listeners of the metrics. One that cannot be had is left
// out: its port is often held by a RabbitMQ that runs from the same file during a
// move, or by another node on the host, and messages matter more than metrics.
func (in *instance) bindMetrics() []net.Listener {
	m := &in.config.Metrics
	var listeners []net.Listener
	listen := httpListenFunc(&listeners, max(maxMetricsConnections/max(len(m.Addrs)+len(m.TLSAddrs), 1), 1))
	bound := func(addrs []string, bind func(one []string) error) (kept []string) {
		for _, addr := range addrs {
			one := []string{addr}
			if err := bind(one); err != nil {
				in.log.Error("Cannot open a port for metrics, and will run without it", "error", err)
			} else {
				kept = append(kept, one...)
			}
		}
		return kept
	}
	m.Addrs = bound(m.Addrs, func(one []string) error { return bindAll("metrics", one, nil, &m.TLS, in.log, listen) })
	m.TLSAddrs = bound(m.TLSAddrs, func(one []string) error { return bindAll("metrics", nil, one, &m.TLS, in.log, listen) })
	return listeners
}

// httpListenFunc returns a function that adds a listener to *opened.
func httpListenFunc(opened *[]net.Listener, maxConnections int) listenFunc {
	return func(addr string, tlsConfig *tls.Config) (net.Addr, error) {
		listener, err := net.Listen(netio.Network(addr), addr)
		if err != nil {
			return nil, err
		}
		listener = netutil.LimitListener(listener, maxConnections)
		if tlsConfig != nil {
			listener = tls.NewListener(listener, tlsConfig)
		}
		*opened = append(*opened, listener)
		return listener.Addr(), nil
	}
}

// serveHTTP makes the last change to in.config, which the API reads.
func (in *instance) serveHTTP(ctx context.Context) {
	metricsListeners := in.bindMetrics()
	in.api = mgmt.New(mgmt.Options{
		Broker: in.broker, Cluster: in.cluster, Sessions: in.sessions, Links: in.links, Alarms: in.alarms, Commits: in.commits,
		Config: in.config, Logger: in.log, ClusterName: in.clusterName, Control: in.control(),
	})
	in.tasks.Go(func() { in.api.Run(ctx) })
	for _, listener := range in.httpListeners {
		in.serveOn(listener, in.api.SiteHandler())
	}
	for _, listener := range metricsListeners {
		in.httpListeners = append(in.httpListeners, listener)
		in.serveOn(listener, in.api.MetricsHandler())
	}
	if _, err := os.Stat(in.config.DataDir); err != nil {
		return // the store is on another filesystem than the operating system's
	}
	// Some filesystems cannot hold a socket, and messages matter more than ctl.
	if listener, err := ctlsock.Listen(in.config.DataDir); err != nil {
		in.log.Warn("Cannot create the control socket, so ctl will not work", "error", err)
	} else {
		in.httpListeners = append(in.httpListeners, listener)
		in.serveOn(listener, in.api.OperatorHandler())
	}
}

func (in *instance) serveOn(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(in.log.Handler(), slog.LevelDebug), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute, IdleTimeout: time.Minute,
	}
	in.http = append(in.http, server)
	in.tasks.Go(func() { _ = server.Serve(listener) }) // it ends when it is shut down
}

// stopHTTP returns when no request uses the broker any more.
func (in *instance) stopHTTP() {
	ctx, cancel := context.WithTimeout(context.Background(), httpGrace)
	defer cancel()
	for _, server := range in.http {
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // nothing more can be done about it
		}
	}
	for _, listener := range in.httpListeners {
		listener.Close() // in case it was never served
	}
	if in.api != nil {
		in.api.Close()
	}
}
