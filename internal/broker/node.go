package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

// NodeKey is in the catalog of a data directory that belongs to a cluster.
const NodeKey = "n/identity"

// ErrClustered refuses to run a node's directory as a lone broker, which would
// serve stale definitions and none of its replicated queues.
var ErrClustered = errors.New("it belongs to a node of a cluster: start it with the same --node-name, --peers and --cluster-secret-file")

// Cluster is what a broker needs of the cluster that it is a node of.
type Cluster interface {
	queue.Cluster
	// Agree is Change, for all nodes. It makes the outcome live through Apply, and records it through RecordChange.
	Agree(by event.Actor, build func(*topology.Plan) error) error
	// AwaitSynced waits until a node has synced all the changes that are live here.
	AwaitSynced(node uint32) error
	// HasReplier asks a node what Broker.HasReplier says there.
	HasReplier(node uint32, vhost, name string) bool
	// Place names the node that serves a queue, if any does, and those that keep it.
	Place(*topology.Queue) (leader string, members []string)
}

// OpenNode is Open for a node of a cluster, and takes over its open store. It
// seeds and tidies nothing, since only the cluster may change definitions.
// replicated has the ids of the streams that are the cluster's own.
func OpenNode(st *store.Store, options Options, cluster Cluster, replicated map[uint64]bool) (*Broker, error) {
	b := newBroker(st, options, cluster)
	return b.start(func() error {
		recovered, err := b.restoreTopology()
		if err == nil {
			maps.DeleteFunc(recovered.unclaimed, func(id uint64, _ *store.Stream) bool { return replicated[id] })
			b.noteOrphans(recovered)
		}
		return err
	})
}

// Plan builds a plan for the cluster to agree on.
func (b *Broker) Plan(build func(*topology.Plan) error) (*topology.Plan, error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	return b.planLocked(build)
}

// Apply makes live a change that the cluster has agreed on. What note adds to
// the batch is stored atomically with it. Apply does not wait for the disk.
func (b *Broker) Apply(build func(*topology.Plan) error, note func(*store.Batch)) error {
	b.changing.Lock()
	defer b.changing.Unlock()
	plan := b.newPlan()
	if err := build(plan); err != nil {
		return err
	}
	batch := b.NewBatch()
	note(batch.Changes())
	// A crash leaves the entry to be applied again, and a sync of its own would delay the next entry's.
	batch.Changes().RideAlong()
	b.apply(plan, batch, nil)
	return nil
}

// AwaitBackfills returns when the histories that new bindings were given
// have reached their queues, or ctx ends.
func (b *Broker) AwaitBackfills(ctx context.Context) {
	b.changing.Lock()
	backfills := slices.Clone(b.backfills)
	b.changing.Unlock()
	for _, receipt := range backfills {
		receipt.AwaitResults(ctx)
	}
}

// HasQuorum tells whether the broker reaches a majority of its cluster, as a lone one does.
func (b *Broker) HasQuorum() bool { return b.host.HasQuorum() }

// hasLevel tells whether every node knows what a feature level adds, as a lone broker does.
func (b *Broker) hasLevel(level topology.FeatureLevel) bool {
	return b.cluster == nil || b.cluster.FeatureLevel() >= level
}

// RefreshStats is queue.Host.RefreshStats.
func (b *Broker) RefreshStats(ctx context.Context, queues []*queue.Queue) {
	b.host.RefreshStats(ctx, queues)
}

// DetachStreams is queue.Queue.DetachStreams. Committing batch makes them the caller's.
func (b *Broker) DetachStreams(q *queue.Queue, batch *store.Batch) (streams []*store.Stream, ok bool) {
	streams, ok = q.DetachStreams()
	if streams != nil {
		batch.Delete(streamsPrefix + q.Definition().Key())
	}
	return streams, ok
}

// Receive implements part of remote.Host.
func (b *Broker) Receive(to remote.Address, messages []codec.Message, done remote.Completion) {
	v := b.liveVHost(to.VHost)
	if v == nil {
		done(nil, errors.New("no such vhost"))
		return
	}
	var route routing.Route
	x := b.Exchange(to.VHost, to.Name)
	b.host.Receive(messages, done, func(batch *queue.Batch, m *message.Message) {
		switch {
		case to.Kind == remote.Reply:
			b.replies.send(v, m)
		case to.Name == "": // a relayed publish, whose first node has checked permissions
			v.table.Find(batch, m, &route)
			if route.Found {
				batch.BeginRelayed(&route.Exchange.Traffic)
			}
			v.table.Enqueue(batch, m, &route)
			return
		case x != nil && x.History != nil && x.History.IsHere(b.host): // a dead letter that has passed through x
			x.History.Remember(batch, m)
		}
		batch.Take()
	})
}
