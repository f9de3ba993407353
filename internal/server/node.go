package server

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/cluster/peer"
)

// openBroker opens the data directory, as a lone broker or as a node.
func (s *Server) openBroker(ctx context.Context, in *instance, options broker.Options) (err error) {
	cfg := &s.Config
	if !cfg.Cluster.Enabled() {
		in.broker, err = broker.Open(options)
		if err != nil {
			return fmt.Errorf("open data directory %s: %w", cfg.DataDir, err)
		}
		return nil
	}
	if s.ClusterKey == nil {
		s.ClusterKey, err = peer.ReadKey(cfg.Cluster.SecretFile)
		if err != nil {
			return fmt.Errorf("cluster secret: %w", err)
		}
	}
	in.cluster, err = cluster.Open(ctx, cluster.Options{
		Name: cfg.NodeName, Config: cfg.Cluster, Key: s.ClusterKey, Broker: options, Listen: s.ClusterListen,
		KnownLevel: s.ClusterKnownLevel, OnWait: in.process.standby.noteWait,
	})
	in.process.standby.noteWait(cluster.Shortfall{})
	if err != nil {
		return fmt.Errorf("start node %s with data directory %s: %w", cfg.NodeName, cfg.DataDir, err)
	}
	in.broker, in.clusterFailed = in.cluster.Broker(), in.cluster.Failed()
	return nil
}

// followCluster shares alarms with the other nodes, and turns clients away while
// this one is drained. A lone broker begins in service.
func (in *instance) followCluster() {
	follow := func(drained bool) {
		if err := in.setDrained(drained); err != nil && !errors.Is(err, net.ErrClosed) {
			in.log.Error("Cannot open the AMQP ports again. resume_listeners tries once more", "error", err)
		}
	}
	if in.cluster == nil {
		follow(false)
		return
	}
	in.cluster.ShareAlarms(in.alarms)
	in.cluster.OnDrain(follow)
}

func (in *instance) closeBroker() error {
	if in.cluster != nil {
		return in.cluster.Close()
	}
	return in.broker.Close()
}
