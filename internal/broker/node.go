package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/cluster/remote"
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
	// Self returns this node's number.
	Self() uint32
	// Up tells whether a node answers. It does not wait.
	Up(node uint32) bool
	// InTouch tells whether this node's definitions can be up to date. It does not wait.
	InTouch() bool
	// InService is InTouch for a node that has also caught up since it started.
	InService() bool
	// Agree is Change, for all nodes. It makes the outcome live through Apply.
	Agree(build func(*topology.Plan) error) error
	// Remote returns the way to the other nodes' queues.
	Remote() *remote.Client
	// Locate says where a queue may be served. It does not wait.
	Locate(*topology.Queue) remote.Location
	// AwaitSynced waits until a node has synced all the changes that are live here.
	AwaitSynced(node uint32) error
	// HasReplier asks a node what Broker.HasReplier says there.
	HasReplier(node uint32, vhost, name string) bool
}

// StoredState returns the readable definitions in a store that no broker has opened yet.
func StoredState(st *store.Store) *topology.State {
	plan := topology.NewState().Plan()
	for _, value := range st.Catalog(recordPrefix) {
		if record, err := topology.Decode(value); err == nil {
			plan.Restore(record)
		}
	}
	return plan.State
}

// OpenNode is Open for a node of a cluster, and takes over its open store. It
// seeds and tidies nothing, since only the cluster may change definitions.
// replicated has the ids of the streams that are the cluster's own.
func OpenNode(st *store.Store, options Options, cluster Cluster, replicated map[uint64]bool) (*Broker, error) {
	b := newBroker(st, options)
	b.cluster, b.self = cluster, cluster.Self()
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
	if b.closed {
		return nil, errClosed
	}
	plan := b.newPlan()
	return plan, build(plan)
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
	stage := b.NewStage()
	note(&stage.batch)
	b.apply(plan, stage, nil)
	return nil
}

// AwaitReplays returns when the histories that were replayed for new bindings
// have reached their queues, or ctx ends.
func (b *Broker) AwaitReplays(ctx context.Context) {
	b.changing.Lock()
	replays := slices.Clone(b.replays)
	b.changing.Unlock()
	for _, receipt := range replays {
		select {
		case <-receipt.done:
		case <-ctx.Done():
		}
	}
}

// isHere tells whether a record's home is this broker. One without a home was
// declared on it while it was alone.
func (b *Broker) isHere(home uint32) bool { return home == 0 || home == b.self }

// InTouch tells whether the broker reaches a majority of its cluster, as a lone one does.
func (b *Broker) InTouch() bool { return b.cluster == nil || b.cluster.InTouch() }

// QueueByID returns a live queue, or nil.
func (b *Broker) QueueByID(id uint64) *Queue {
	b.live.RLock()
	defer b.live.RUnlock()
	return b.queuesByID[id]
}

// RefreshFigures fetches what Stats and OldestReady report for those of queues
// that other nodes serve, with one request to each node.
func (b *Broker) RefreshFigures(ctx context.Context, queues []*Queue) {
	var elsewhere []*Queue
	var proxies []*remote.Proxy
	for _, q := range queues {
		if q.service.Load() == nil {
			elsewhere, proxies = append(elsewhere, q), append(proxies, q.proxy)
		}
	}
	if len(proxies) == 0 {
		return
	}
	for i, figures := range b.cluster.Remote().Stats(ctx, proxies) {
		elsewhere[i].figures.Store(figures)
	}
}

// DeleteLeftovers deletes the queues that should have gone while the cluster
// could agree on nothing.
func (b *Broker) DeleteLeftovers() error {
	b.changing.Lock()
	var leftovers []*Queue
	for _, q := range b.queuesByID {
		if def := q.Definition(); q.isRetired() || def.Owner != 0 && def.Home == b.self && !b.clients.has(def.Owner) {
			leftovers = append(leftovers, q)
		}
	}
	b.changing.Unlock()
	// A leader that has been replaced must not delete what its successor has confirmed.
	return b.deleteAll(slices.DeleteFunc(leftovers, func(q *Queue) bool {
		s := q.service.Load()
		return s == nil || s.awaitFlush() != nil || q.service.Load() != s
	}))
}
