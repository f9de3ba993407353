// Package server assembles a running broker from its configuration, and keeps
// it running.
//
// All that depends on an open data directory is one instance. A failed write or
// sync is final for the store, so the server then closes that instance, clients
// and their listeners included, and recovers a new one on the same addresses as soon
// as the disk allows. An operator's stop_app and start_app take the same two
// steps. What must outlast an instance is kept by the process.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/linking"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs"
)

// The wait between attempts to recover doubles from the first to the last.
const firstRetry, lastRetry = 100 * time.Millisecond, 5 * time.Second

// cores is how many the process may use, and so the number of event loops.
var cores = runtime.GOMAXPROCS(0)

// spareProcessors are scheduler slots beyond the cores. A loop keeps its slot
// while it waits in the poller, so without them the committer and the read
// workers wait for the runtime to notice and take one back.
const spareProcessors = 2

var errShutdown = amqp.Errorf(amqp.ConnectionForced, "broker forced connection closure with reason 'shutdown'")

// errStopped ends the instances, but not the process.
var errStopped = errors.New("stopped by an operator")

// Server is a broker that has yet to be run.
type Server struct {
	Config config.Config
	Logger *slog.Logger
	// LogLevel, if not nil, is the level of Logger, for an operator to change.
	LogLevel *slog.LevelVar
	// Store gives the filesystem and the store's sizes. The rest is filled in.
	Store store.Options
	// Ready, if not nil, is called whenever an instance has begun to serve. Its
	// listeners' addresses have their real ports.
	Ready func(config.Config)

	// ClusterKey, if not nil, stands for the secret in the configured file.
	ClusterKey *peer.Key
	// ClusterListen, if not nil, opens the cluster's port in place of net.Listen.
	ClusterListen func(network, addr string) (net.Listener, error)
	// ClusterKnownLevel, if not 0, runs the node as a release of that feature level.
	ClusterKnownLevel topology.FeatureLevel

	// ownsRuntime is set if the process runs nothing else, so that its memory limit is the broker's to set.
	ownsRuntime bool
	node        atomic.Pointer[cluster.Cluster]
	links       atomic.Pointer[linking.Manager]
}

// Cluster returns the node of the latest instance, or nil for a lone broker.
func (s *Server) Cluster() *cluster.Cluster { return s.node.Load() }

// Links returns the manager of the latest instance.
func (s *Server) Links() *linking.Manager { return s.links.Load() }

// Run is the whole life of a broker process. It returns nil after ctx has ended
// and all is safely on disk.
func Run(ctx context.Context, cfg config.Config, logger *slog.Logger, level *slog.LevelVar) error {
	runtime.GOMAXPROCS(cores + spareProcessors)
	s := Server{Config: cfg, Logger: logger, LogLevel: level, Store: store.Options{FS: vfs.OS}, ownsRuntime: true}
	return s.Run(ctx)
}

// Run serves until ctx ends, or until there is a fault that waiting cannot cure.
func (s *Server) Run(ctx context.Context) error {
	ctx, shutDown := context.WithCancel(ctx)
	defer shutDown()
	p, err := s.newProcess(shutDown)
	if err != nil {
		return err
	}
	defer p.standby.close()
	defer p.logins.close()
	for {
		err := s.runInstances(ctx, p)
		p.web.close()
		if !errors.Is(err, errStopped) {
			return err
		}
		p.suspended.Store(false)
		if err := p.standby.awaitStart(ctx); err != nil {
			s.Logger.Error("Cannot wait for start_app, so starting at once", "error", err)
		}
		if ctx.Err() != nil {
			s.Logger.Info("Shutdown complete")
			return nil
		}
	}
}

// runInstances boots, and then replaces each instance that fails.
func (s *Server) runInstances(ctx context.Context, p *process) error {
	hasServed := false
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		p.standby.announceBoot(ctx)
		_ = p.web.open() // the instance tries again, after it has found out whether another broker has the directory
		switch in, err := s.start(ctx, p, !hasServed); {
		case err == nil:
			hasServed = true
			p.standby.close()
			s.node.Store(in.cluster)
			s.links.Store(in.links)
			if s.Ready != nil {
				s.Ready(s.Config)
			}
			began := time.Now()
			again, err := in.serve(ctx)
			p.standby.remember(in.broker.State())
			if !again {
				return err
			}
			if time.Since(began) > lastRetry {
				wait = firstRetry
			}
		case errors.Is(err, context.Canceled): // while it waited for its cluster
			return nil
		case needsOperator(err):
			return err
		case isOutOfSpace(err), errors.Is(err, cluster.ErrMustRejoin), hasServed && !errors.Is(err, store.ErrNeedsRepair):
			s.Logger.Error("Cannot start yet, and will try again", "error", err, "wait", wait)
		default:
			return err
		}
		select {
		case <-ctx.Done():
			return errors.New("stopped while the data directory could not be written")
		case <-time.After(wait):
		}
	}
}

// needsOperator tells whether a node would fail in the same way however often it started.
func needsOperator(err error) bool {
	return errors.Is(err, cluster.ErrRefused) || errors.Is(err, cluster.ErrHalted)
}

func isOutOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// serve returns when the instance has been closed, and tells whether another should follow.
func (in *instance) serve(ctx context.Context) (again bool, err error) {
	select {
	case <-ctx.Done():
	case <-in.stopAsked:
		in.log.Info("Stopping until start_app")
		if err := in.close(errShutdown); err != nil {
			return false, fmt.Errorf("stop: %w", err)
		}
		return false, errStopped
	case cause := <-in.clusterFailed:
		in.log.Error("This node cannot go on in the cluster. Closing all clients", "error", cause)
		_ = in.close(errShutdown) // the first error is the one that explains
		return !needsOperator(cause), cause
	case cause := <-in.storeFailed:
		in.log.Error("A write to the data directory failed. Nothing unsynced was confirmed. Closing all clients, then recovering", "error", cause)
		_ = in.close(queue.StorageFailure(cause)) // the same failure again
		return true, nil
	}
	in.log.Info("Shutting down")
	if err := in.close(errShutdown); err != nil {
		return false, fmt.Errorf("shut down: %w", err)
	}
	in.log.Info("Shutdown complete")
	return false, nil
}
