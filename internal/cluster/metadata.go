package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	// metadataGroup is no queue's id, since those have their top bit set.
	metadataGroup consensus.GroupID = 1
	versionKey                      = "n/version"
	// recordSize is a guess, for weighing a snapshot against the log.
	recordSize = 256
)

var (
	errStale      = errors.New("the definitions have changed since the plan was made")
	errNoMajority = amqp.Errorf(amqp.InternalError, "a majority of the cluster's nodes cannot be reached")
)

// command is an entry of the metadata group.
type command struct {
	// ID lets the proposer recognise it, however often it had to be sent.
	ID   uint64
	Node uint32
	// Base is the version that it was planned on, or baseClaim or basePass.
	Base  uint64
	Steps []topology.Step
}

type metadataSnapshot struct {
	Version uint64
	State   *topology.State
}

// receivedSnapshot is a metadataSnapshot whose records have yet to be checked.
type receivedSnapshot struct {
	Version uint64
	State   []topology.Step
}

// metadata is the replicated definitions. It implements consensus.Machine.
type metadata struct {
	cluster *Cluster
	group   *consensus.Group
	// version counts the changes applied. It changes with the broker's state,
	// under the broker's lock.
	version atomic.Uint64
	// level is the feature level of that version.
	level    atomic.Int64
	turns    turnLine
	proposer proposer
	barrier  sharedBarrier
	peers    peerVersions
	// lastOwn is the id of the last of this node's entries that was applied.
	lastOwn atomic.Uint64
	// counting serialises Cluster.countReachable.
	counting sync.Mutex

	mu sync.Mutex
	// live is the version whose change has taken effect, and advanced is closed when it moves.
	live     uint64
	advanced chan struct{}
}

func (m *metadata) open(c *Cluster) (err error) {
	m.cluster, m.advanced = c, make(chan struct{})
	m.proposer.cluster, m.proposer.work = c, store.NewSignal()
	m.turns.init(c.id.Number, c.network, m.proposer.work)
	m.peers.init(c)
	m.live, err = storedVersion(c.store)
	if err != nil {
		return err
	}
	m.version.Store(m.live)
	m.level.Store(int64(c.broker.State().FeatureLevel()))
	m.group, err = c.host.Open(consensus.Config{
		Group: metadataGroup, Replica: consensus.ReplicaID(c.id.replica()), Machine: m, Voters: replicaIDs(c.id.Founders),
		Urgent: true,
		OnChange: func() {
			if err := m.group.Status().Err; errors.Is(err, consensus.ErrDamaged) {
				go func() { c.fail(c.writeOff(err)) }()
			}
		},
	})
	if errors.Is(err, consensus.ErrDamaged) {
		return c.writeOff(err)
	}
	if err == nil {
		m.barrier.begin = m.group.Barrier
		c.tasks.Go(m.proposer.run)
	}
	return err
}

func storedVersion(st *store.Store) (uint64, error) {
	value, ok := st.Get(versionKey)
	if !ok {
		return 0, nil
	}
	version, err := strconv.ParseUint(string(value), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("read the version of the definitions: %w", err)
	}
	return version, nil
}

func replicaIDs(replicas []topology.Replica) (ids []consensus.ReplicaID) {
	for _, r := range replicas {
		ids = append(ids, consensus.ReplicaID(r))
	}
	return ids
}

// Apply leaves b to follow the broker's own group. A crash between the two
// repeats the entry, which is stale by then.
func (m *metadata) Apply(_ *store.Batch, data []byte) error {
	var cmd command
	if err := decodeStrictly(data, &cmd); err != nil {
		return err
	}
	if cmd.Base != m.version.Load() {
		m.turns.noteStale(cmd.Node, cmd.Base)
		return errStale
	}
	if err := m.advance(cmd.Base+1, func(plan *topology.Plan) error { return m.replay(plan, cmd.Steps) }); err != nil {
		return err
	}
	m.turns.noteApplied(cmd.Node)
	if cmd.Node == m.cluster.id.Number {
		m.lastOwn.Store(cmd.ID)
	}
	return nil
}

// decodeStrictly refuses a field that it does not know. A node that skipped one
// would hold other definitions than its peers, and nothing would show it.
func decodeStrictly[T command | receivedSnapshot](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%w: %w", consensus.ErrCannotApply, err)
	}
	return nil
}

func (m *metadata) replay(plan *topology.Plan, steps []topology.Step) error {
	return replaySteps(m.cluster.options.KnownLevel, plan, steps)
}

// replaySteps adds the steps of an entry or a snapshot to a plan.
func replaySteps(known topology.FeatureLevel, plan *topology.Plan, steps []topology.Step) error {
	err := known.Check(steps)
	if err == nil {
		err = plan.Replay(steps)
	}
	if err == nil && plan.FeatureLevel() > known {
		err = fmt.Errorf("the cluster has feature level %d and this release has %d", plan.FeatureLevel(), known)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", consensus.ErrCannotApply, err)
	}
	return nil
}

// advance makes a version live.
func (m *metadata) advance(version uint64, build func(*topology.Plan) error) error {
	c := m.cluster
	var changes []topology.Change
	before := c.self()
	err := c.broker.Apply(func(plan *topology.Plan) error {
		err := build(plan)
		changes = plan.Changes
		return err
	}, func(b *store.Batch) {
		b.Put(versionKey, strconv.AppendUint(nil, version, 10))
		m.version.Store(version)
	})
	if err != nil {
		return err
	}
	nodesChanged := false
	for _, change := range changes {
		switch r := change.Subject().(type) {
		case *topology.Cluster:
			if level := c.broker.State().FeatureLevel(); level > c.FeatureLevel() {
				m.level.Store(int64(level))
				c.log.Info("The cluster's feature level has risen", "feature_level", level)
			}
		case *topology.Node:
			nodesChanged = true
			c.mirrorsDue.Store(true)
		case *topology.Policy:
			c.mirrorsDue.Store(true)
		case *topology.Queue:
			if r.Replicated() {
				c.replicas.review(r.ID)
			}
		}
	}
	if nodesChanged {
		c.noteNodes()
	}
	if c.self() != before {
		c.replicas.reviewAll()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.advanced)
	m.live, m.advanced = version, make(chan struct{})
	return nil
}

func (m *metadata) Lead(uint64) {}

func (m *metadata) Size() int64 { return int64(m.cluster.broker.State().Len()) * recordSize }

func (m *metadata) Snapshot() func(io.Writer) error {
	snapshot := metadataSnapshot{m.version.Load(), m.cluster.broker.State()}
	return func(w io.Writer) error { return json.NewEncoder(w).Encode(snapshot) }
}

func (m *metadata) Restore(r io.Reader) (consensus.Staged, error) {
	// Read first, so that a connection which breaks is not taken for an unknown format.
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	var received receivedSnapshot
	if err := decodeStrictly(data, &received); err != nil {
		return nil, err
	}
	if received.State == nil {
		return nil, errors.New("a snapshot of the definitions has none")
	}
	plan := topology.NewState().Plan()
	if err := m.replay(plan, received.State); err != nil {
		return nil, err
	}
	return &stagedMetadata{m, metadataSnapshot{received.Version, plan.State}}, nil
}

type stagedMetadata struct {
	metadata *metadata
	snapshot metadataSnapshot
}

func (s *stagedMetadata) Install(*store.Batch) {
	_ = s.metadata.advance(s.snapshot.Version, func(plan *topology.Plan) error { // fails only if this does
		plan.Become(s.snapshot.State)
		return nil
	})
}

func (s *stagedMetadata) Discard() {}

// awaitLive waits until a version has taken effect here.
func (m *metadata) awaitLive(ctx context.Context, version uint64) error {
	for {
		m.mu.Lock()
		live, advanced := m.live, m.advanced
		m.mu.Unlock()
		if live >= version {
			m.cluster.broker.AwaitBackfills(ctx)
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
