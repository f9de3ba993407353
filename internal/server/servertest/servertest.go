// Package servertest runs a whole broker inside a test, on free loopback ports.
package servertest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs"
)

// Broker is a running broker.
type Broker struct {
	// URL logs in as guest.
	URL, Addr, HTTPURL string
	// Config has the real ports.
	Config config.Config
	// Stop shuts the broker down and returns what Run did. It may be called again.
	Stop func() error
	// Ended is closed once Run has returned.
	Ended <-chan struct{}
}

// Start runs a broker until the test ends, by default in a temporary directory.
// Each option may change the server before it starts.
func Start(t testing.TB, options ...func(*server.Server)) *Broker {
	t.Helper()
	b, await := Launch(t, options...)
	if err := await(); err != nil {
		t.Fatalf("broker did not start: %v", err)
	}
	return b
}

// Launch is Start without the wait, for a broker that needs others to be
// started. Until await has returned nil, only Stop and Ended are set.
func Launch(t testing.TB, options ...func(*server.Server)) (b *Broker, await func() error) {
	t.Helper()
	s := &server.Server{
		Config: config.Default(),
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		Store:  store.Options{FS: vfs.OS},
	}
	s.Config.DataDir = t.TempDir()
	s.Config.AMQPAddrs, s.Config.HTTPAddrs = []string{"127.0.0.1:0"}, []string{"127.0.0.1:0"}
	for _, option := range options {
		option(s)
	}

	ready, ended := make(chan config.Config, 1), make(chan struct{})
	var once sync.Once
	s.Ready = func(cfg config.Config) {
		once.Do(func() {
			cfg.AMQPAddrs, cfg.AMQPSAddrs = slices.Clone(cfg.AMQPAddrs), slices.Clone(cfg.AMQPSAddrs)
			cfg.HTTPAddrs, cfg.HTTPSAddrs = slices.Clone(cfg.HTTPAddrs), slices.Clone(cfg.HTTPSAddrs)
			ready <- cfg
		})
	}
	ctx, cancel := context.WithCancel(context.Background())
	var result error
	go func() {
		defer close(ended)
		result = s.Run(ctx)
	}()

	stop := func() error {
		cancel()
		<-ended
		return result
	}
	var asked atomic.Bool
	b = &Broker{Ended: ended, Stop: func() error {
		asked.Store(true)
		return stop()
	}}
	t.Cleanup(func() {
		if err := stop(); err != nil && !asked.Load() {
			t.Errorf("broker did not stop cleanly: %v", err)
		}
	})
	return b, sync.OnceValue(func() error {
		select {
		case b.Config = <-ready:
		case <-ended:
			return cmp.Or(b.Stop(), context.Canceled)
		}
		b.Addr, b.HTTPURL = b.Config.AMQPAddrs[0], "http://"+b.Config.HTTPAddrs[0]
		b.URL = "amqp://guest:guest@" + b.Addr + "/"
		return nil
	})
}
