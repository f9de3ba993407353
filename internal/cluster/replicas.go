package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/cluster/replica"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// replicas makes this node's replicas match the queues' records, on one goroutine.
type replicas struct {
	cluster *Cluster
	work    store.Signal
	// leaving hands every leadership over, as a drain does.
	leaving atomic.Bool

	mu      sync.RWMutex
	members map[uint64]*member // by queue id
	due     map[uint64]bool
	// dueFirst are queues that publishers wait for.
	dueFirst map[uint64]bool

	// unstarted belongs to the goroutine. See startOpened.
	unstarted []*consensus.Group
}

// member is this node's replica of a queue. It implements replica.Owner.
type member struct {
	queue   *queue.Queue
	cluster *Cluster
	id      topology.Replica
	// replica is nil if it could not be opened, for the reason in err.
	replica *replica.Replica
	err     error
	// damaged is set once a scrub has found damage, which the replica itself has not met.
	damaged atomic.Bool
	// leaders belongs to the goroutine of the replicas.
	leaders leaderWatch
}

func (r *replicas) init(c *Cluster) {
	r.cluster, r.work, r.members, r.due = c, store.NewSignal(), make(map[uint64]*member), make(map[uint64]bool)
	r.dueFirst = make(map[uint64]bool)
}

// recover erases the stored replicas that the records had dropped before the restart.
func (r *replicas) recover() error {
	c := r.cluster
	groups, err := consensus.Stored(c.store)
	for _, g := range groups {
		if g.Group != metadataGroup && r.assigned(c.broker.QueueByID(uint64(g.Group))) != topology.Replica(g.Replica) {
			replica.Erase(c.store, g.Group, new(store.Batch))
		}
	}
	r.reviewAll()
	return err
}

// assigned returns the replica of q that belongs on this node, or 0.
func (r *replicas) assigned(q *queue.Queue) topology.Replica {
	if self := r.cluster.self(); q == nil || self == nil || self.Boot == 0 {
		return 0
	}
	id, _ := q.Definition().ReplicaOn(r.cluster.id.Number)
	return id
}

// review asks for a queue to be looked at. It does not wait.
func (r *replicas) review(queueID uint64) {
	r.mu.Lock()
	r.due[queueID] = true
	r.mu.Unlock()
	r.work.Wake()
}

// reviewFirst is review, ahead of the queues that are due already.
func (r *replicas) reviewFirst(queueID uint64) {
	r.mu.Lock()
	r.dueFirst[queueID] = true
	r.mu.Unlock()
	r.work.Wake()
}

// takeDue yields the queues that are due, and before each those that have become due first.
func (r *replicas) takeDue(yield func(uint64) bool) {
	take := func(set *map[uint64]bool) (taken map[uint64]bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(*set) > 0 {
			taken, *set = *set, make(map[uint64]bool)
		}
		return taken
	}
	yieldFirst := func() bool {
		for queueID := range take(&r.dueFirst) {
			if !yield(queueID) {
				return false
			}
		}
		return true
	}
	// In the same order on every node, so that a new replica soon finds the others.
	for _, queueID := range slices.Sorted(maps.Keys(take(&r.due))) {
		if !yieldFirst() || !yield(queueID) {
			return
		}
	}
	yieldFirst()
}

func (r *replicas) reviewAll() {
	for _, q := range r.cluster.broker.State().AllQueues() {
		if q.Replicated() {
			r.review(q.ID)
		}
	}
}

func (r *replicas) run() {
	c := r.cluster
	for {
		select {
		case <-r.work:
		case <-c.ctx.Done():
			return
		}
		for queueID := range r.takeDue {
			if c.ctx.Err() == nil {
				r.reconcile(queueID)
			}
		}
		r.startOpened()
	}
}

// maxUnstarted bounds how many replicas wait for others to be opened.
const maxUnstarted = 16384

// startOpened starts replicas together, so that their elections share frames and syncs. One
// at a time, each would have its own, and the opening of the rest would wait behind those.
func (r *replicas) startOpened() {
	for _, g := range r.unstarted {
		g.Start()
	}
	r.unstarted = nil
}

func (r *replicas) get(queueID uint64) *member {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.members[queueID]
}

func (r *replicas) all() []*member {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.members))
}

// leaderOf returns the node that this one's replica follows, or 0.
func (r *replicas) leaderOf(queueID uint64) uint32 {
	if m := r.get(queueID); m != nil && m.replica != nil {
		return m.replica.Group().Leader().Node()
	}
	return 0
}

func (r *replicas) reconcile(queueID uint64) {
	c := r.cluster
	q, m := c.broker.QueueByID(queueID), r.get(queueID)
	wanted := r.assigned(q)
	if m != nil && m.id != wanted {
		if q == nil && m.replica != nil {
			// A successor would serve the deleted queue for a moment, and count its messages as lost again.
			m.replica.Group().Disband()
		}
		r.destroy(queueID, m)
		m = nil
	}
	if wanted == 0 {
		return
	}
	if m == nil {
		m = r.open(q, wanted)
	}
	if m.replica == nil {
		return
	}
	def := q.Definition()
	c.noteLeader(&m.leaders, m.replica.Group().Leader().Node(), event.Event{Kind: event.QueueLeaderChanged, VHost: def.VHost, Name: def.Name})
	m.replica.Group().SetMembers(replicaIDs(def.Members))
	for _, voter := range votersOf(m.status()) {
		if def.HasDropped(voter) {
			m.replica.Group().WriteOff(consensus.ReplicaID(voter))
		}
	}
	if m.replica.Serving() != nil && (r.leaving.Load() || c.drain.isSet()) {
		if successor, ok := c.successor(m.status(), queueID); ok {
			m.replica.HandOver(successor)
		}
	}
}

func (r *replicas) open(q *queue.Queue, id topology.Replica) *member {
	c, def := r.cluster, q.Definition()
	m := &member{queue: q, cluster: c, id: id, leaders: leaderWatch{isNew: c.booted.Load()}}
	cfg := replica.Config{
		Group: consensus.GroupID(def.ID), Replica: consensus.ReplicaID(id), MaxPriority: def.MaxPriority(),
		With: new(store.Batch), Owner: m,
		OnChange: func() {
			if m.replica.Serving() == nil {
				q.StopLeading()
			}
			r.review(def.ID)
		},
	}
	cfg.AllKnowRetention = func() bool { return c.FeatureLevel() >= topology.LevelRetention }
	if def.HasTwoPriorities() {
		cfg.AllKnowHighPriority = func() bool { return c.FeatureLevel() >= topology.LevelHighPriority }
	}
	// A conversion waits for the disk, and its publishers for it.
	isConversion := q.Server() != nil
	if isConversion {
		r.startOpened()
	}
	streams, mayReplicate := c.broker.DetachStreams(q, cfg.With)
	if !mayReplicate {
		return m // the queue is about to be deleted
	}
	if slices.Contains(def.Founders, id) {
		cfg.Voters, cfg.Adopt = replicaIDs(def.Founders), streams
	} else if streams != nil {
		// This directory has missed a conversion, so the group may never have had these messages.
		c.store.Commit(cfg.With)
		c.broker.ReleaseStreams(streams)
	}
	m.replica, m.err = replica.Open(c.host, cfg)
	if m.err != nil {
		c.log.Error("Cannot open the replica of a queue", "vhost", def.VHost, "queue", def.Name, "error", m.err)
	}
	r.mu.Lock()
	r.members[def.ID] = m
	r.mu.Unlock()
	if m.replica != nil {
		r.unstarted = append(r.unstarted, m.replica.Group())
	}
	if isConversion || len(r.unstarted) >= maxUnstarted {
		r.startOpened()
	}
	return m
}

func (r *replicas) destroy(queueID uint64, m *member) {
	r.mu.Lock()
	delete(r.members, queueID)
	r.mu.Unlock()
	if m.replica != nil {
		m.replica.Destroy(new(store.Batch))
	} else {
		replica.Erase(r.cluster.store, consensus.GroupID(queueID), new(store.Batch))
	}
}

func (m *member) status() consensus.Status {
	if m.replica == nil {
		return consensus.Status{Replica: consensus.ReplicaID(m.id), Err: m.err}
	}
	return m.replica.Group().Status()
}

func (m *member) Lead(l *replica.Leader) { m.queue.Lead(l.Core(), leaderLog{l, m.cluster}) }

func (m *member) Dying(*replica.Leader) { m.queue.Owner().Dying() }

func (m *member) Dropped(reason lazyqueue.Reason, count int) { m.queue.Owner().Dropped(reason, count) }

// leaderLog is a replica.Leader as a queue.Log. Whatever fails there may succeed
// with the next leader, so its errors send the caller to look for that.
type leaderLog struct {
	*replica.Leader
	cluster *Cluster
}

func (l leaderLog) Commit(b *store.Batch) { l.Leader.Commit(b) }

func (leaderLog) Join(*queue.Batch) bool { return false }

func (l leaderLog) Flush(done func(error)) { l.Leader.Flush(orNotHere(done)) }

// MarkClosed can only prove that this node still leads while a member runs the first release.
func (l leaderLog) MarkClosed(done func(error)) {
	if l.cluster.FeatureLevel() < topology.LevelCloseQueue {
		l.Flush(done)
	} else {
		l.Leader.MarkClosed(orNotHere(done))
	}
}

func orNotHere(done func(error)) func(error) {
	return func(err error) {
		if err != nil {
			err = &remote.NotHereError{}
		}
		done(err)
	}
}

// OpenForDelivery also proves that the leader has not been replaced.
func (l leaderLog) OpenForDelivery() error {
	l.Core().AnnounceReader()
	return wait(context.Background(), l.Flush)
}
