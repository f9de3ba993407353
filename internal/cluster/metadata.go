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
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/link"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	// metadataGroup is no queue's id, since those have their top bit set.
	metadataGroup consensus.GroupID = 1
	versionKey                      = "n/version"
	// backoff is how long a node that has beaten another to a change holds back,
	// so that a busy node cannot starve the rest.
	backoff = 20 * time.Millisecond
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
	ID    uint64
	Node  uint32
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
	level atomic.Int64
	// turn admits one of this node's proposals at a time.
	turn chan struct{}
	// lastOwn is the id of the last of them that was applied.
	lastOwn atomic.Uint64
	// counting serialises Cluster.countReachable.
	counting sync.Mutex

	mu sync.Mutex
	// live is the version whose change has taken effect, and advanced is closed when it moves.
	live     uint64
	advanced chan struct{}
	// beaten is when another node's plan last proved stale, unless one has succeeded since.
	beaten time.Time
	// liveOn is the latest version that each node was heard to have.
	liveOn map[uint32]uint64
}

func (m *metadata) open(c *Cluster) (err error) {
	m.cluster, m.turn, m.advanced, m.liveOn = c, make(chan struct{}, 1), make(chan struct{}), make(map[uint32]uint64)
	if value, ok := c.store.Get(versionKey); ok {
		m.live, err = strconv.ParseUint(string(value), 10, 64)
		if err != nil {
			return fmt.Errorf("read the version of the definitions: %w", err)
		}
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
	return err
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
	isOwn, isStale := cmd.Node == m.cluster.id.Number, cmd.Base != m.version.Load()
	if !isOwn {
		m.mu.Lock()
		m.beaten = (time.Time{})
		if isStale {
			m.beaten = time.Now()
		}
		m.mu.Unlock()
	}
	if isStale {
		return errStale
	}
	if err := m.advance(cmd.Base+1, func(plan *topology.Plan) error { return m.replay(plan, cmd.Steps) }); err != nil {
		return err
	}
	if isOwn {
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

// replay adds the steps of an entry or a snapshot to a plan.
func (m *metadata) replay(plan *topology.Plan, steps []topology.Step) error {
	known := m.cluster.options.KnownLevel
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
			m.cluster.broker.AwaitReplays(ctx)
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// change is broker.Broker.Change for the whole cluster. It returns once every
// node that is up has the outcome.
func (c *Cluster) change(build func(*topology.Plan) error) error { return c.changeWithin(c.ctx, build) }

func (c *Cluster) changeWithin(ctx context.Context, build func(*topology.Plan) error) error {
	agreeing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	version, err := c.meta.agree(agreeing, func(plan *topology.Plan) error {
		err := build(plan)
		if err == nil && len(plan.Changes) > 0 {
			c.placer(plan).complete()
		}
		return err
	})
	if err == nil {
		c.awaitAll(ctx, version)
	}
	return err
}

func (c *Cluster) placer(plan *topology.Plan) *placer { return newPlacer(plan, c.id.Number, c.link.Up) }

// agree returns a version that has the outcome of build. The version check
// proves that a change was planned on the latest state. An outcome without a
// change needs a barrier for that.
func (m *metadata) agree(ctx context.Context, build func(*topology.Plan) error) (uint64, error) {
	hasTurn, isCurrent := false, false
	defer func() {
		if hasTurn {
			<-m.turn
		}
	}()
	for {
		var base uint64
		var level topology.FeatureLevel
		plan, err := m.cluster.broker.Plan(func(plan *topology.Plan) error {
			base, level = m.version.Load(), plan.FeatureLevel()
			return build(plan)
		})
		if err != nil || len(plan.Changes) == 0 {
			if !isCurrent && wait(ctx, m.group.Barrier) != nil {
				return 0, errNoMajority
			}
			if isCurrent || m.version.Load() == base {
				return base, err
			}
			isCurrent = true
			continue
		}
		if !hasTurn {
			hasTurn = m.takeTurn(ctx)
			if !hasTurn {
				return 0, errNoMajority
			}
			if m.version.Load() != base {
				continue
			}
		}
		err = m.propose(ctx, base, level, plan)
		if !errors.Is(err, errStale) {
			return base + 1, err
		}
	}
}

func (m *metadata) takeTurn(ctx context.Context) bool {
	select {
	case m.turn <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	m.mu.Lock()
	wait, advanced := backoff-time.Since(m.beaten), m.advanced
	m.mu.Unlock()
	if wait > 0 {
		select {
		case <-advanced:
		case <-time.After(wait):
		}
	}
	return true
}

// propose sends a plan until it has been applied or has proved stale. It was built
// on the version base, which has the given level.
func (m *metadata) propose(ctx context.Context, base uint64, level topology.FeatureLevel, plan *topology.Plan) error {
	cmd := command{ID: topology.NewID(), Node: m.cluster.id.Number, Base: base, Steps: plan.Steps()}
	if err := m.cluster.checkLevel(level, plan, cmd.Steps); err != nil {
		return err
	}
	for {
		// A proposal that waits in a minority could take effect long after its caller has been told that it failed.
		for m.group.Leader() == 0 {
			if sleep(ctx, pollInterval) != nil {
				return errNoMajority
			}
		}
		data, err := json.Marshal(cmd)
		if err != nil {
			return err
		}
		switch err := wait(ctx, func(done func(error)) { m.group.Propose(data, done) }); {
		case m.lastOwn.Load() == cmd.ID:
			return nil
		case errors.Is(err, errStale):
			return err
		case !errors.Is(err, consensus.ErrNotLeader):
			return errNoMajority
		}
	}
}

// awaitAll waits, within limits, until a version is live on all nodes that are up.
func (c *Cluster) awaitAll(ctx context.Context, version uint64) {
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	m := &c.meta
	var calls sync.WaitGroup
	for _, n := range c.nodes() {
		m.mu.Lock()
		known := m.liveOn[n.Number] >= version
		m.mu.Unlock()
		if known || n.Number == c.id.Number || !c.link.Up(n.Number) {
			continue
		}
		calls.Go(func() {
			if _, err := link.Call[struct{}](ctx, c.link, n.Number, awaitService, version); err == nil {
				m.mu.Lock()
				defer m.mu.Unlock()
				m.liveOn[n.Number] = max(m.liveOn[n.Number], version)
			}
		})
	}
	c.broker.AwaitReplays(ctx)
	calls.Wait()
}
