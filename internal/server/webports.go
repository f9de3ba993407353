package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"

	"golang.org/x/net/netutil"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/listenaddr"
)

const (
	maxHTTPConnections = 256
	// maxMetricsConnections are among the descriptors that are reserved beyond those of HTTP.
	maxMetricsConnections = 32
)

// webPorts are the HTTP and metrics listeners. They belong to the process, so that
// probes are answered before, between and after its instances. Only Run's goroutine calls them.
type webPorts struct {
	// config's addresses get their real ports as they are bound.
	config  *config.Config
	log     *slog.Logger
	servers httpServers

	standby webHandlers
	current atomic.Pointer[webHandlers]
}

// webHandlers answer on the two kinds of port.
type webHandlers struct{ site, metrics http.Handler }

func newWebPorts(cfg *config.Config, log *slog.Logger, standby webHandlers) *webPorts {
	w := &webPorts{config: cfg, log: log, servers: httpServers{log: log}, standby: standby}
	w.standBy()
	return w
}

// open does nothing if the ports are open, and leaves them all closed if it fails.
func (w *webPorts) open() error {
	if w.servers.isServing() {
		return nil
	}
	cfg := w.config
	listen := w.listenFunc(maxHTTPConnections, len(cfg.HTTPAddrs)+len(cfg.HTTPSAddrs), func(h *webHandlers) http.Handler { return h.site })
	if err := bindAll("HTTP", cfg.HTTPAddrs, cfg.HTTPSAddrs, &cfg.ManagementTLS, w.log, listen); err != nil {
		w.close()
		return err
	}
	w.openMetrics()
	return nil
}

// openMetrics leaves out a listener that cannot be had: its port is often held by a
// RabbitMQ that runs from the same file during a move, or by another node on the
// host, and messages matter more than metrics.
func (w *webPorts) openMetrics() {
	m := &w.config.Metrics
	listen := w.listenFunc(maxMetricsConnections, len(m.Addrs)+len(m.TLSAddrs), func(h *webHandlers) http.Handler { return withoutKeepAlive(h.metrics) })
	bound := func(addrs []string, bind func(one []string) error) (kept []string) {
		for _, addr := range addrs {
			one := []string{addr}
			if err := bind(one); err != nil {
				w.log.Error("Cannot open a port for metrics, and will run without it", "error", err)
			} else {
				kept = append(kept, one...)
			}
		}
		return kept
	}
	m.Addrs = bound(m.Addrs, func(one []string) error { return bindAll("metrics", one, nil, &m.TLS, w.log, listen) })
	m.TLSAddrs = bound(m.TLSAddrs, func(one []string) error { return bindAll("metrics", nil, one, &m.TLS, w.log, listen) })
}

// withoutKeepAlive keeps idle scrapers from holding all of a port's few connections,
// where an orchestrator's probes would then time out.
func withoutKeepAlive(next http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Connection", "close")
		next.ServeHTTP(out, r)
	})
}

// listenFunc returns a function that opens and serves one of several listeners, which share maxConnections.
func (w *webPorts) listenFunc(maxConnections, listeners int, pick func(*webHandlers) http.Handler) listenFunc {
	return func(addr string, tlsConfig *tls.Config) (net.Addr, error) {
		listener, err := net.Listen(listenaddr.Network(addr), addr)
		if err != nil {
			return nil, err
		}
		listener = netutil.LimitListener(listener, max(maxConnections/listeners, 1))
		if tlsConfig != nil {
			listener = tls.NewListener(listener, tlsConfig)
		}
		w.servers.serve(listener, http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) { pick(w.current.Load()).ServeHTTP(out, r) }))
		return listener.Addr(), nil
	}
}

// lend has an instance answer until standBy. Those of its requests that are still at
// work when ctx ends lose their connections.
func (w *webPorts) lend(ctx context.Context, h webHandlers) {
	untilEnd := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			conn := r.Context().Value(connKey{}).(net.Conn)
			spare := context.AfterFunc(ctx, func() { conn.Close() })
			defer spare()
			next.ServeHTTP(out, r)
		})
	}
	w.current.Store(&webHandlers{untilEnd(h.site), untilEnd(h.metrics)})
}

func (w *webPorts) standBy() { w.current.Store(&w.standby) }

func (w *webPorts) close() { w.servers.stop() }
