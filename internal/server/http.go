package server

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/net/netutil"

	"github.com/stowmq/stowmq/internal/telemetry"
)

const maxHTTPConnections = 256

func (in *instance) listenHTTP() error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		from, _ := netip.ParseAddrPort(r.RemoteAddr)
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		telemetry.Write(w, in.broker, in.commits, from.Addr().Unmap().IsLoopback())
	})
	cfg := in.config
	return bindAll("HTTP", cfg.HTTPAddrs, cfg.HTTPSAddrs, cfg.ManagementTLS, in.log, func(addr string, tlsConfig *tls.Config) (net.Addr, error) {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return nil, err
		}
		listener = netutil.LimitListener(listener, maxHTTPConnections/(len(cfg.HTTPAddrs)+len(cfg.HTTPSAddrs)))
		if tlsConfig != nil {
			listener = tls.NewListener(listener, tlsConfig)
		}
		server := &http.Server{
			Handler: mux, ErrorLog: slog.NewLogLogger(in.log.Handler(), slog.LevelDebug),
			ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute, IdleTimeout: time.Minute,
		}
		in.http = append(in.http, server)
		in.tasks.Go(func() { _ = server.Serve(listener) }) // it ends when it is shut down
		return listener.Addr(), nil
	})
}
