package server

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/cluster/link"
)

var errDrained = amqp.Errorf(amqp.ConnectionForced, "Node was put into maintenance mode")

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
		s.ClusterKey, err = readClusterKey(cfg.Cluster.SecretFile)
		if err != nil {
			return fmt.Errorf("cluster secret: %w", err)
		}
	}
	in.cluster, err = cluster.Open(ctx, cluster.Options{
		Name: cfg.NodeName, Config: cfg.Cluster, Key: s.ClusterKey, Broker: options, Listen: s.ClusterListen,
		KnownLevel: s.ClusterKnownLevel,
	})
	if err != nil {
		return fmt.Errorf("start node %s with data directory %s: %w", cfg.NodeName, cfg.DataDir, err)
	}
	in.broker, in.clusterFailed = in.cluster.Broker(), in.cluster.Failed()
	return nil
}

func readClusterKey(path string) (*link.Key, error) {
	secret, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return link.DeriveKey(bytes.TrimSpace(secret))
}

// followCluster shares alarms with the other nodes, and turns clients away while
// this one is drained.
func (in *instance) followCluster() {
	if in.cluster == nil {
		return
	}
	in.cluster.ShareAlarms(in.alarms)
	in.cluster.OnDrain(func(drained bool) {
		if drained {
			in.sessions.Refuse(errDrained)
		} else {
			in.sessions.Refuse(nil)
		}
	})
}

func (in *instance) closeBroker() error {
	if in.cluster != nil {
		return in.cluster.Close()
	}
	return in.broker.Close()
}
