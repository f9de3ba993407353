package replica

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/consensus/simnet"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

// cluster keeps simulated nodes' replicas as its queues' definitions want them, as a broker would.
type cluster struct {
	*simnet.Cluster
	queues     []*testQueue
	generation uint32
	rebuilt    int // replicas that were lost or found damaged
	duplicates atomic.Uint64

	mu       sync.Mutex
	failures []error
}

type testQueue struct {
	cluster           *cluster
	id                consensus.GroupID
	maxPriority       uint8
	settings          lazyqueue.Settings
	deduplication     dedup.Settings
	adjust            func(*Config) // may be nil
	founders, desired []consensus.ReplicaID
	replicas          map[uint32]*Replica // by node
	leaders           map[uint64]*Replica // by term; guarded by the cluster's lock
}

func newCluster(seed uint64, size int) *cluster { return &cluster{Cluster: simnet.New(seed, size)} }

// inCluster runs a test on started nodes, in fake time.
func inCluster(t *testing.T, size int, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(1, size)
		defer c.Close()
		c.startAll()
		time.Sleep(time.Second)
		test(t, c)
		require.NoError(t, c.err())
	})
}

func (c *cluster) failf(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures = append(c.failures, fmt.Errorf(format, args...))
}

func (c *cluster) err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	shown := slices.Clip(c.failures[:min(len(c.failures), 10)])
	if i := slices.IndexFunc(c.failures, func(err error) bool { return errors.Is(err, errLost) }); i >= len(shown) {
		shown = append(shown, c.failures[i])
	}
	return errors.Join(shown...)
}

func (c *cluster) declare(maxPriority uint8, nodes ...uint32) *testQueue {
	q := &testQueue{
		cluster: c, id: consensus.GroupID(len(c.queues) + 1), maxPriority: maxPriority, settings: lazyqueue.DefaultSettings(),
		replicas: map[uint32]*Replica{}, leaders: map[uint64]*Replica{},
	}
	for _, node := range nodes {
		q.founders = append(q.founders, consensus.NewReplicaID(node, 0))
	}
	q.desired = slices.Clone(q.founders)
	c.queues = append(c.queues, q)
	return q
}

func (c *cluster) newReplicaID(node uint32) consensus.ReplicaID {
	c.generation++
	return consensus.NewReplicaID(node, c.generation)
}

func (c *cluster) startAll() {
	for _, n := range c.Nodes {
		c.start(n)
	}
}

func (c *cluster) start(n *simnet.Node) {
	if n.Host != nil {
		return
	}
	err := n.Start()
	if errors.Is(err, store.ErrNeedsRepair) {
		c.wipe(n)
		err = n.Start()
	}
	if err != nil {
		c.failf("starting node %d: %w", n.Number, err)
		return
	}
	owned, err := Recover(n.Store)
	journals := dedup.Sweep(n.Store, func(queue uint64) bool { return queue <= uint64(len(c.queues)) })
	if known := len(owned) + len(journals); err != nil || known != len(n.Store.Streams()) {
		c.failf("node %d owns %d of its %d streams: %w", n.Number, known, len(n.Store.Streams()), err)
	}
	stored, _ := consensus.Stored(n.Store)
	for _, g := range stored {
		c.queues[g.Group-1].open(n, g.Replica)
	}
}

func (c *cluster) cutPower(survival memfs.Survival, nodes ...*simnet.Node) {
	c.CutPower(survival, nodes...)
	for _, n := range nodes {
		for _, q := range c.queues {
			delete(q.replicas, n.Number)
		}
	}
}

// wipe gives a node that is off a new disk.
func (c *cluster) wipe(n *simnet.Node) {
	n.FS = memfs.New(0)
	for _, q := range c.queues {
		q.replace(q.desiredOn(n.Number))
	}
}

// corrupt damages most blocks of a node's sealed segments, and restarts it so that none is cached.
func (c *cluster) corrupt(n *simnet.Node) {
	c.cutPower(memfs.KeepAll, n)
	if err := n.Start(); err != nil { // which seals and checkpoints
		c.failf("restarting: %w", err)
	}
	names, _ := n.FS.List(simnet.Dir)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })
	c.cutPower(memfs.KeepAll, n)
	for _, name := range names[:len(names)-1] {
		size, _ := n.FS.Size(simnet.Dir + "/" + name)
		for offset := int64(4096 + 100); offset < size; offset += 8192 {
			_ = n.FS.FlipBit(simnet.Dir+"/"+name, offset, 0) // it exists
		}
	}
	c.start(n)
}

func (c *cluster) reconcile() {
	for _, q := range c.queues {
		for _, n := range c.Nodes {
			if n.Host != nil {
				q.reconcile(n)
			}
		}
	}
}

// until keeps the replicas reconciled until a condition holds, for a minute at most.
func (c *cluster) until(condition func() bool) bool {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		c.reconcile()
		synctest.Wait()
		if condition() {
			return true
		}
	}
	return false
}

func (q *testQueue) desiredOn(node uint32) consensus.ReplicaID {
	if i := slices.IndexFunc(q.desired, func(id consensus.ReplicaID) bool { return id.Node() == node }); i >= 0 {
		return q.desired[i]
	}
	return 0
}

func (q *testQueue) replace(id consensus.ReplicaID) {
	if i := slices.Index(q.desired, id); i >= 0 {
		q.desired[i] = q.cluster.newReplicaID(id.Node())
		q.cluster.rebuilt++
	}
}

func (q *testQueue) config(id consensus.ReplicaID) Config {
	cfg := Config{Group: q.id, Replica: id, MaxPriority: q.maxPriority, Owner: q}
	if slices.Contains(q.founders, id) {
		cfg.Voters = q.founders
	}
	if q.adjust != nil {
		q.adjust(&cfg)
	}
	return cfg
}

func (q *testQueue) open(n *simnet.Node, id consensus.ReplicaID) {
	r, err := Open(n.Host, q.config(id))
	if err != nil {
		q.cluster.failf("opening replica %v: %w", id, err)
		return
	}
	q.replicas[n.Number] = r
	r.Group().Start()
}

func (q *testQueue) reconcile(n *simnet.Node) {
	if r := q.replicas[n.Number]; r != nil {
		status := r.Group().Status()
		damaged := errors.Is(status.Err, consensus.ErrDamaged)
		if damaged && n.Store.Stats().DamagedBlocks == 0 {
			q.cluster.failf("replica %v halted on a sound disk: %w", status.Replica, status.Err)
		}
		if !damaged && !status.Removed {
			r.Group().SetMembers(q.desired)
			return
		}
		r.Destroy(new(store.Batch))
		delete(q.replicas, n.Number)
		q.replace(status.Replica)
	}
	if id := q.desiredOn(n.Number); id != 0 {
		q.open(n, id)
	}
}

// Lead implements Owner.
func (q *testQueue) Lead(l *Leader) {
	l.Core().Configure(q.settings)
	c := q.cluster
	l.Deduplicate(q.deduplication, &c.duplicates)
	c.mu.Lock()
	other := q.leaders[l.term]
	q.leaders[l.term] = l.replica
	c.mu.Unlock()
	if other != nil && other != l.replica {
		c.failf("queue %d has had two leaders in term %d", q.id, l.term)
	}
}

func (*testQueue) Dying(*Leader)                 {}
func (*testQueue) Dropped(lazyqueue.Reason, int) {}

// leader returns the Leader of the latest term, or nil.
func (q *testQueue) leader() (latest *Leader) {
	for _, r := range q.replicas {
		if l := r.Serving(); l != nil && (latest == nil || l.term > latest.term) {
			latest = l
		}
	}
	return latest
}

func (q *testQueue) awaitLeader(t *testing.T) *Leader {
	t.Helper()
	require.True(t, q.cluster.until(func() bool { return q.leader() != nil }), "no leader")
	return q.leader()
}

// settled reports whether just the desired replicas exist, all vote, and all rest at the same index.
func (q *testQueue) settled() bool {
	l := q.leader()
	if l == nil || len(q.replicas) != len(q.desired) {
		return false
	}
	applied := l.replica.Group().Status().Applied
	for _, r := range q.replicas {
		if s := r.Group().Status(); !s.Resting || s.Err != nil || s.Applied != applied || !q.hasDesiredMembers(s) {
			return false
		}
	}
	return true
}

func (q *testQueue) hasDesiredMembers(s consensus.Status) bool {
	return len(s.Members) == len(q.desired) && !slices.ContainsFunc(s.Members, func(m consensus.Member) bool {
		return !m.Voter || !slices.Contains(q.desired, m.Replica)
	})
}

func (q *testQueue) String() string {
	text := fmt.Sprintf("queue %d wants %v", q.id, q.desired)
	for _, r := range q.replicas {
		text += fmt.Sprintf("\n\t%+v", r.Group().Status())
	}
	return text
}

// stored is a live message as a replica has it.
type stored struct {
	priority  int
	seq, id   uint64
	time, ttl int64
	attempts  store.Attempts
}

// contents is all that replicas must agree on.
type contents struct {
	messages        []stored // as they lie in the log, whatever their priority
	ids             []dedup.Record
	ends, delivered []uint64
	forwarders      []byte // as the catalog has them
}

func contentsOf(r *Replica) (c contents, err error) {
	reader := store.NewReader()
	defer reader.Close()
	streams, orders := r.streams.Load(), map[stored]uint64{}
	for priority, stream := range streams.list {
		state := stream.State()
		if first, end := stream.Hidden(); first != end {
			return c, fmt.Errorf("seqs %d to %d are hidden with no entry left to apply", first, end)
		}
		c.ends, c.delivered = append(c.ends, state.Tail.End), append(c.delivered, state.Delivered)
		for seqs := range state.Live.All() {
			for seq := seqs.First; seq < seqs.End; seq++ {
				e, err := reader.Read(stream, seq)
				if err != nil {
					return c, err
				}
				id, intact := idOf(e.Body)
				if !intact {
					return c, fmt.Errorf("seq %d has a body that nobody published", seq)
				}
				m := stored{priority, seq, id, e.Time, e.TTL, state.Attempts[seq]}
				c.messages, orders[m] = append(c.messages, m), e.Order
			}
		}
	}
	slices.SortStableFunc(c.messages, func(a, b stored) int { return cmp.Compare(orders[a], orders[b]) })
	for record, err := range streams.ids.View().All() {
		if err != nil {
			return c, err
		}
		c.ids = append(c.ids, record)
	}
	known, err := loadForwarders(r.store, r.id)
	c.forwarders = known.appendAll(nil)
	return c, err
}
