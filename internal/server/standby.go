package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/vfs"
)

// standby answers ctl while the process has no instance: it says why, and takes
// the orders to start and to shut down. Only Run's goroutine calls it.
type standby struct {
	dataDir, node string
	fs            vfs.FS
	log           *slog.Logger
	shutDown      func()

	// nodes are the cluster's, so that ctl does not take this node for another. They change only while the socket is closed.
	nodes      []string
	stopped    atomic.Bool
	startAsked chan struct{}
	// stopServing is nil while the socket is closed.
	stopServing func()
}

func (s *Server) newStandby(shutDown func()) *standby {
	var nodes []string
	for _, peer := range s.Config.Cluster.Peers {
		nodes = append(nodes, peer.Name)
	}
	return &standby{
		nodes:   nodes,
		dataDir: s.Config.DataDir, node: s.Config.NodeName, fs: s.Store.FS, log: s.Logger, shutDown: shutDown,
		startAsked: make(chan struct{}, 1),
	}
}

// remember takes the cluster's nodes from an instance that has ended.
func (s *standby) remember(state *topology.State) {
	s.nodes = nil
	for _, n := range state.Nodes() {
		s.nodes = append(s.nodes, n.Name)
	}
}

// announceBoot does without the socket if it must. What is wrong with the
// directory, or that another process has it, is for the store to report.
func (s *standby) announceBoot(ctx context.Context) {
	if s.stopServing != nil || s.fs != vfs.OS || vfs.MkdirAll(s.fs, s.dataDir) != nil {
		return
	}
	if other, err := ctlsock.DialStandby(ctx, s.dataDir); err == nil {
		other.Close()
		return
	}
	_ = s.open()
}

// awaitStart returns at start_app, or when ctx ends. Meanwhile it holds the data
// directory's lock, so that no other broker takes this one's place.
func (s *standby) awaitStart(ctx context.Context) error {
	lock, err := s.fs.Lock(filepath.Join(s.dataDir, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close() //nolint:errcheck // If it stays locked, the store says so.
	s.startAsked = make(chan struct{}, 1)
	s.stopped.Store(true)
	defer s.stopped.Store(false)
	if err := s.open(); err != nil {
		return err
	}
	s.log.Info("Stopped, and waiting for start_app")
	select {
	case <-s.startAsked:
	case <-ctx.Done():
	}
	return nil
}

func (s *standby) open() error {
	listener, err := ctlsock.ListenStandby(s.dataDir)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: s.handler(s.startAsked), ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug), ReadHeaderTimeout: 10 * time.Second,
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = server.Serve(listener) // it ends when it is shut down
	}()
	s.stopServing = func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // nothing more can be done about it
		}
		<-ended
	}
	return nil
}

func (s *standby) close() {
	if s.stopServing != nil {
		s.stopServing()
		s.stopServing = nil
	}
}

func (s *standby) handler(startAsked chan<- struct{}) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+mgmtapi.PhasePath, func(w http.ResponseWriter, _ *http.Request) {
		answer := mgmtapi.NodePhase{Node: s.node, Phase: mgmtapi.Booting, Nodes: s.nodes}
		if s.stopped.Load() {
			answer.Phase = mgmtapi.Stopped
		}
		_ = json.NewEncoder(w).Encode(answer) // there is no one left to tell
	})
	mux.HandleFunc("POST "+mgmtapi.StartPath, func(http.ResponseWriter, *http.Request) { signal(startAsked) })
	mux.HandleFunc("POST "+mgmtapi.ShutdownPath, func(http.ResponseWriter, *http.Request) { s.shutDown() })
	return mux
}
