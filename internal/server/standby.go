package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/ctlsock"
	"github.com/stowmq/stowmq/internal/front/mgmt"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/vfs"
)

// standby answers ctl while the process has no instance: it says why, and takes
// the orders to start and to shut down. Only Run's goroutine opens and closes it.
type standby struct {
	dataDir, node string
	fs            vfs.FS
	log           *slog.Logger
	shutDown      func()

	mu sync.Mutex
	// nodes are the cluster's, so that ctl does not take this node for another.
	nodes []string
	lacks cluster.Shortfall

	stopped    atomic.Bool
	startAsked chan struct{}
	socket     httpServers
}

func (s *Server) newStandby(shutDown func()) *standby {
	var nodes []string
	for _, peer := range s.Config.Cluster.Peers {
		nodes = append(nodes, peer.Name)
	}
	return &standby{
		nodes:   nodes,
		dataDir: s.Config.DataDir, node: s.Config.NodeName, fs: s.Store.FS, log: s.Logger, shutDown: shutDown,
		startAsked: make(chan struct{}, 1), socket: httpServers{log: s.Logger},
	}
}

// remember takes the cluster's nodes from an instance that has ended.
func (s *standby) remember(state *topology.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nodes = nil
	for _, n := range state.Nodes() {
		s.nodes = append(s.nodes, n.Name)
	}
}

// noteWait is a cluster.Options.OnWait.
func (s *standby) noteWait(lacks cluster.Shortfall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lacks = lacks
}

func (s *standby) phase() mgmtapi.NodePhase {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := mgmtapi.NodePhase{Node: s.node, Phase: mgmtapi.Booting, Nodes: s.nodes, WaitingFor: mgmt.Absences(s.lacks)}
	if s.lacks.Nodes != nil {
		p.Nodes = s.lacks.Nodes
	}
	if s.stopped.Load() {
		p.Phase = mgmtapi.Stopped
	}
	return p
}

// announceBoot does without the socket if it must. What is wrong with the
// directory, or that another process has it, is for the store to report.
func (s *standby) announceBoot(ctx context.Context) {
	if s.socket.isServing() || s.fs != vfs.OS || vfs.MkdirAll(s.fs, s.dataDir) != nil {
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
	s.socket.serve(listener, s.handler(s.startAsked))
	return nil
}

func (s *standby) close() { s.socket.stop() }

func (s *standby) handler(startAsked chan<- struct{}) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+mgmtapi.PhasePath, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(s.phase()) // there is no one left to tell
	})
	mux.HandleFunc("POST "+mgmtapi.StartPath, func(http.ResponseWriter, *http.Request) { signal(startAsked) })
	mux.HandleFunc("POST "+mgmtapi.ShutdownPath, func(http.ResponseWriter, *http.Request) { s.shutDown() })
	return mux
}
