package broker

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// An orphan is a durable stream whose queue was lost to a repair. It gets a new
// one, so that its messages can be reached. Until then each start finds it again.

// noteOrphans releases the streams that nothing has claimed in recovery.
func (b *Broker) noteOrphans(r *recoveredStreams) {
	b.movers.RecoverLeftovers(r.unclaimed)
	var batch store.Batch
	// A later queue of the same name must not find them.
	for key, ids := range r.owned {
		if len(ids) > 0 && r.unclaimed[ids[0]] != nil {
			batch.Delete(streamsPrefix + key)
		}
	}
	b.store.Commit(&batch)
	b.ReleaseStreams(slices.Collect(maps.Values(r.unclaimed)))
}

// ReleaseStreams takes streams that nothing uses any more. It keeps for AdoptOrphans
// those that hold durable messages, and drops the rest.
func (b *Broker) ReleaseStreams(streams []*store.Stream) {
	for _, stream := range streams {
		if revealOrphan(b.store, stream) {
			b.changing.Lock()
			b.orphans[topology.NewID()] = stream
			b.changing.Unlock()
			continue
		}
		var batch store.Batch
		batch.Drop(stream)
		b.store.Commit(&batch)
		stream.Release()
	}
}

// revealOrphan tells whether a stream that nothing uses holds durable messages. It may
// be a replica's, and hide some that were confirmed just before a crash, so it shows those.
func revealOrphan(st *store.Store, stream *store.Stream) bool {
	var batch store.Batch
	batch.SetHiding(stream, false)
	st.Commit(&batch)
	return stream.Durable() && !dedup.IsJournal(stream) && holdsMessages(stream)
}

// holdsMessages is false for an empty stream, and for a log of something else:
// a client's message always has properties, if only their flags. The messages that
// a replica's log carried count, since their queue's own stream may be lost too.
func holdsMessages(stream *store.Stream) bool {
	reader := store.NewReader()
	defer reader.Close()
	state := stream.State()
	for seqs := range state.Live.All() {
		entry, err := reader.Read(stream, seqs.First)
		return err != nil || len(entry.Props) > 0
	}
	return false
}

// AdoptOrphans declares a queue for each orphan, and tells whether there was any.
func (b *Broker) AdoptOrphans() (adopted bool, err error) {
	b.changing.Lock()
	adopted = len(b.orphans) > 0
	b.changing.Unlock()
	if !adopted {
		return false, nil
	}
	return true, b.Change(event.Itself("it has found messages without a queue"), func(plan *topology.Plan) error {
		for id, stream := range b.orphans {
			planOrphanQueue(plan, stream, id, b.self)
		}
		return nil
	})
}

// RecoveredPrefix starts the names of the queues that are declared for orphans.
const RecoveredPrefix = "stowmq.recovered."

func planOrphanQueue(plan *topology.Plan, stream *store.Stream, id uint64, home uint32) *topology.Queue {
	plan.EnsureVHost("/")
	name := fmt.Sprint(RecoveredPrefix, stream.ID())
	for plan.Queue("/", name) != nil { // each node numbers its own streams
		name += "+"
	}
	q := &topology.Queue{VHost: "/", Name: name, Durable: true, Type: policy.Classic, ID: id, Placement: topology.Placement{Home: home}}
	plan.Restore(q)
	return q
}

// takeOrphan returns the stream that a new queue was declared for, or nil.
func (a *applier) takeOrphan(owner topology.Record) *store.Stream {
	q, ok := owner.(*topology.Queue)
	if !ok || a.orphans[q.ID] == nil {
		return nil
	}
	a.log.Warn("Messages whose queue is unknown were put in a new queue", "vhost", q.VHost, "queue", q.Name)
	defer delete(a.orphans, q.ID)
	return a.orphans[q.ID]
}
