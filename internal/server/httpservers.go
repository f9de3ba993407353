package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	// httpGrace is how long requests in progress have to finish at a shutdown.
	httpGrace = time.Second
)

// httpServers serve some listeners, and stop together. One goroutine calls them.
type httpServers struct {
	log     *slog.Logger
	servers []*http.Server
	serving sync.WaitGroup
}

// connKey finds a request's connection in its context.
type connKey struct{}

// serve takes over the listener.
func (h *httpServers) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(h.log.Handler(), slog.LevelDebug), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute, IdleTimeout: time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	h.servers = append(h.servers, server)
	h.serving.Go(func() { _ = server.Serve(listener) }) // it ends when it is shut down, and closes the listener
}

func (h *httpServers) isServing() bool { return len(h.servers) > 0 }

// stop closes the listeners and the connections. serve may be called again.
func (h *httpServers) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), httpGrace)
	defer cancel()
	for _, server := range h.servers {
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // nothing more can be done about it
		}
	}
	h.serving.Wait()
	h.servers = nil
}
