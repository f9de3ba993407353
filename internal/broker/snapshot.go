package broker

import (
	"context"

	"github.com/stowmq/stowmq/internal/broker/history"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Role is what a stream is to the queue or exchange that owns it. Backups hold
// these names, so they never change.
type Role string

const (
	// RoleMessages is a queue's persistent messages, with a stream for each
	// priority, or an exchange's durable history.
	RoleMessages Role = "messages"
	// RoleIDs is the one stream of ids that a queue deduplicates by.
	RoleIDs Role = "ids"
	// RoleLeftovers is the one stream of dead letters that deleted queues still owe to a queue.
	RoleLeftovers Role = "leftovers"
)

// Snapshot is the durable streams of some queues and exchanges at one instant.
// It must be closed.
type Snapshot struct {
	*store.Snapshot
	// Owners are those that it covers, and Streams says whose each of the States is.
	Owners  []topology.Record
	Streams []OwnedStream
}

// OwnedStream is one of an owner's streams. Those of one role are adjacent and in order.
type OwnedStream struct {
	Owner topology.Record
	Role  Role

	stream *store.Stream
	// core, if not nil, delivers from it, at that priority.
	core     *lazyqueue.Queue
	priority int
}

// OwnsStreams tells whether a definition has messages that survive a restart.
func OwnsStreams(r topology.Record) bool {
	switch r := r.(type) {
	case *topology.Queue:
		return r.Durable
	case *topology.Exchange:
		return history.IsDurable(r)
	}
	return false
}

// SnapshotAll captures a lone broker: its portable definitions, and all their
// streams at that same instant.
func (b *Broker) SnapshotAll() ([]topology.Record, *Snapshot, error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	if b.closed {
		return nil, nil, errClosed
	}
	definitions, snap := b.State().Portable(), new(Snapshot)
	for _, r := range definitions {
		if OwnsStreams(r) {
			streams, _ := b.servedStreams(r)
			snap.add(r, streams)
		}
	}
	return definitions, snap, snap.capture(b.store)
}

// SnapshotServed captures those of the owners that this node serves, each with
// all that the cluster had confirmed for it before the call. A replicated queue
// is left out unless a majority vouches for that before ctx ends.
func (b *Broker) SnapshotServed(ctx context.Context, owners []topology.Record) (*Snapshot, error) {
	streams, vouched := make([][]OwnedStream, len(owners)), make([]chan error, len(owners))
	for i, owner := range owners {
		var leader *queue.Server
		streams[i], leader = b.servedStreams(owner)
		if leader != nil {
			vouched[i] = make(chan error, 1)
			leader.Flush(func(err error) { vouched[i] <- err })
		}
	}
	snap := new(Snapshot)
	for i, owner := range owners {
		if vouched[i] == nil || succeeds(ctx, vouched[i]) {
			snap.add(owner, streams[i])
		}
	}
	return snap, snap.capture(b.store)
}

// PauseMoves keeps the messages that are moving from one queue to another in their
// sources, until resume is called. A cluster's nodes take their snapshots meanwhile.
func (b *Broker) PauseMoves() (resume func()) { return b.movers.Pause() }

// Leftovers returns how many dead letters of deleted queues this node keeps for their targets.
func (b *Broker) Leftovers() uint64 { return b.movers.CountLeftovers() }

// succeeds waits for an outcome until ctx ends, and accepts one that is there even then.
func succeeds(ctx context.Context, outcome chan error) bool {
	select {
	case err := <-outcome:
		return err == nil
	case <-ctx.Done():
		return len(outcome) > 0 && <-outcome == nil
	}
}

// servedStreams returns none unless the owner is served here, and a leader if it is replicated.
func (b *Broker) servedStreams(owner topology.Record) (streams []OwnedStream, leader *queue.Server) {
	switch def := owner.(type) {
	case *topology.Queue:
		q := b.QueueByID(def.ID)
		if q == nil {
			return nil, nil
		}
		s := q.Server()
		if s == nil {
			return nil, nil
		}
		for priority, stream := range s.Core().PersistentStreams() {
			streams = append(streams, OwnedStream{Owner: owner, Role: RoleMessages, stream: stream, core: s.Core(), priority: priority})
		}
		if q.Streams() == nil {
			leader = s
		}
	case *topology.Exchange:
		if x := b.Exchange(def.VHost, def.Name); x != nil && x.History != nil {
			if stream := x.History.Stream(b.host); stream != nil {
				streams = append(streams, OwnedStream{Owner: owner, Role: RoleMessages, stream: stream})
			}
		}
	}
	return streams, leader
}

func (snap *Snapshot) add(owner topology.Record, streams []OwnedStream) {
	if len(streams) > 0 {
		snap.Owners, snap.Streams = append(snap.Owners, owner), append(snap.Streams, streams...)
	}
}

// choose adds the journals of ids and the leftovers, which come and go with no change of topology.
func (snap *Snapshot) choose(now store.Lookup) []*store.Stream {
	for _, owner := range snap.Owners {
		if q, ok := owner.(*topology.Queue); ok {
			if stream := dedup.StreamOf(now, q.ID); stream != nil {
				snap.Streams = append(snap.Streams, OwnedStream{Owner: owner, Role: RoleIDs, stream: stream})
			}
			if stream := mover.LeftoversOf(now, q.ID); stream != nil {
				snap.Streams = append(snap.Streams, OwnedStream{Owner: owner, Role: RoleLeftovers, stream: stream})
			}
		}
	}
	streams := make([]*store.Stream, len(snap.Streams))
	for i, owned := range snap.Streams {
		streams[i] = owned.stream
	}
	return streams
}

func (snap *Snapshot) capture(st *store.Store) (err error) {
	snap.Snapshot, err = st.TakeSnapshot(snap.choose)
	if err != nil {
		return err
	}
	for i, owned := range snap.Streams {
		state := &snap.States[i]
		state.Delivered = min(state.Delivered, state.Tail.End)
		if owned.core != nil { // its mark only rises, so it covers the instant too
			state.Delivered = min(state.Delivered, owned.core.Delivered(owned.priority))
		}
	}
	return nil
}
