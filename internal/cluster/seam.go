package cluster

import (
	"context"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

// seam is a Cluster as its broker and its remote server see it.
type seam Cluster

func (s *seam) Self() uint32           { return s.id.Number }
func (s *seam) Up(node uint32) bool    { return s.network.Up(node) }
func (s *seam) HasQuorum() bool        { return s.booted.Load() && s.hasQuorum.Load() }
func (s *seam) Remote() *remote.Client { return s.remote }

func (s *seam) ReplicateNext(queue uint64) { s.replicas.reviewFirst(queue) }

func (s *seam) ReplicaStreams(queue uint64) []*store.Stream {
	if m := s.replicas.get(queue); m != nil && m.replica != nil {
		return m.replica.Streams()
	}
	return nil
}

func (s *seam) FeatureLevel() topology.FeatureLevel { return (*Cluster)(s).FeatureLevel() }

func (s *seam) NodeName(node uint32) string { return s.broker.State().NodeName(node) }

func (s *seam) Agree(by event.Actor, build func(*topology.Plan) error) error {
	return (*Cluster)(s).change(by, build)
}

func (s *seam) Locate(q *topology.Queue) remote.Location {
	nodes := q.Nodes()
	for _, r := range q.Leaving {
		nodes = append(nodes, r.Node())
	}
	if q.Home == 0 { // a lone broker's, which the cluster is about to take over
		nodes = []uint32{s.id.Number}
	}
	return remote.Location{Nodes: nodes, Replicated: q.Replicated()}
}

func (s *seam) Place(q *topology.Queue) (leader string, members []string) {
	status := (*Cluster)(s).QueueStatuses(context.Background(), []*topology.Queue{q})[0]
	for _, m := range status.Members {
		members = append(members, m.Node)
	}
	return status.Leader, members
}

func (s *seam) Resolve(queue uint64) (remote.Served, error) {
	if q := s.broker.QueueByID(queue); q != nil {
		if server := q.Server(); server != nil {
			return server, nil
		}
	}
	// An unknown queue may be one that this node has yet to hear of.
	elsewhere := &remote.NotHereError{}
	if leader := s.replicas.leaderOf(queue); leader != s.id.Number {
		elsewhere.Try = leader
	}
	return nil, elsewhere
}

func (s *seam) Receive(to remote.Address, messages []codec.Message, done remote.Completion) {
	s.broker.Receive(to, messages, done)
}

func (s *seam) AwaitSynced(node uint32) error {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	_, err := peer.Call[struct{}](ctx, s.network, node, syncService, s.meta.version.Load())
	return err
}

func (s *seam) HasReplier(node uint32, vhost, name string) bool {
	ctx, cancel := context.WithTimeout(s.ctx, peerPatience)
	defer cancel()
	has, _ := peer.Call[bool](ctx, s.network, node, replierService, replyAddress{vhost, name})
	return has
}
