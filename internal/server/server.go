// Package server assembles a running broker from its configuration, and keeps
// it running.
//
// All that depends on an open data directory is one instance. A failed write or
// sync is final for the store, so the server then closes that instance, clients
// and listeners included, and recovers a new one on the same addresses as soon
// as the disk allows.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/cluster/link"
	"github.com/stowmq/stowmq/internal/config"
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

// Server is a broker that has yet to be run.
type Server struct {
	Config config.Config
	Logger *slog.Logger
	// Store gives the filesystem and the store's sizes. The rest is filled in.
	Store store.Options
	// Ready, if not nil, is called whenever an instance has begun to serve. Its
	// listeners' addresses have their real ports.
	Ready func(config.Config)

	// ClusterKey, if not nil, stands for the secret in the configured file.
	ClusterKey *link.Key
	// ClusterListen, if not nil, opens the cluster's port in place of net.Listen.
	ClusterListen func(network, addr string) (net.Listener, error)
	// ClusterKnownLevel, if not 0, runs the node as a release of that feature level.
	ClusterKnownLevel topology.FeatureLevel

	node atomic.Pointer[cluster.Cluster]
}

// Cluster returns the node of the latest instance, or nil for a lone broker.
func (s *Server) Cluster() *cluster.Cluster { return s.node.Load() }

// Run is the whole life of a broker process. It returns nil after ctx has ended
// and all is safely on disk.
func Run(ctx context.Context, cfg config.Config, logger *slog.Logger) error {
	total, err := alarm.TotalMemory()
	if err != nil {
		return fmt.Errorf("measure memory: %w", err)
	}
	// Garbage must not be what takes the process from the watermark to a kill.
	if limit := min(cfg.MemoryWatermark.Resolve(total)*5/4, total*9/10); limit > 0 && limit < debug.SetMemoryLimit(-1) {
		debug.SetMemoryLimit(max(limit, 64<<20))
	}
	runtime.GOMAXPROCS(cores + spareProcessors)
	s := Server{Config: cfg, Logger: logger, Store: store.Options{FS: vfs.OS}}
	return s.Run(ctx)
}

// Run serves until ctx ends, or until there is a fault that waiting cannot cure.
func (s *Server) Run(ctx context.Context) error {
	hasServed := false
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		switch in, err := s.start(ctx); {
		case err == nil:
			hasServed = true
			s.node.Store(in.cluster)
			if s.Ready != nil {
				s.Ready(s.Config)
			}
			began := time.Now()
			if again, err := in.serve(ctx); !again {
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
	case <-in.shutdownAsked:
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
