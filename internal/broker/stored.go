package broker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// This file reads and edits what a store holds of the topology. It needs no open
// broker, so backups and repairs use it too.

// StoredState returns the readable definitions in a store.
func StoredState(st *store.Store) *topology.State {
	plan := topology.NewState().Plan()
	for _, value := range st.Catalog(recordPrefix) {
		if record, err := topology.Decode(value); err == nil {
			plan.Restore(record)
		}
	}
	return plan.State
}

// CheckStored fails if StoredState has to leave a definition out.
func CheckStored(st *store.Store) error {
	for key, value := range st.Catalog(recordPrefix) {
		if _, err := decodeStored(key, value); err != nil {
			return err
		}
	}
	return nil
}

func decodeStored(key string, value []byte) (topology.Record, error) {
	record, err := topology.Decode(value)
	if err != nil {
		return nil, fmt.Errorf("read stored definition %q: %w", key, err)
	}
	return record, nil
}

// StoreChanges adds changes of definitions to a batch. It drops no stream, so the
// messages of a queue that is deleted become orphans.
func StoreChanges(b *store.Batch, changes []topology.Change) {
	for _, c := range changes {
		if c.New != nil {
			StoreDefinition(b, c.New)
			continue
		}
		b.Delete(recordPrefix + c.Old.Key())
		if OwnsStreams(c.Old) {
			b.Delete(streamsPrefix + c.Old.Key())
		}
	}
}

// GiveStreams makes existing streams those of an owner's messages, by priority.
func GiveStreams(b *store.Batch, owner topology.Record, streams []*store.Stream) {
	b.Put(streamsPrefix+owner.Key(), encodeStreamIDs(streams))
}

// HasStreams tells whether a store keeps an owner's messages, outside any replica.
func HasStreams(st *store.Store, owner topology.Record) bool {
	_, has := st.Get(streamsPrefix + owner.Key())
	return has
}

// SnapshotStored is SnapshotAll for a lone broker's store. Unlike a start it expires
// and moves nothing, but it gives orphans their queues as a start would.
func SnapshotStored(st *store.Store) ([]topology.Record, *Snapshot, error) {
	if err := CheckStored(st); err != nil {
		return nil, nil, err
	}
	forgetIDsAfterRepair(st)
	plan := StoredState(st).Plan()
	for _, stream := range unownedStreams(st, plan.State) {
		if revealOrphan(st, stream) {
			var b store.Batch
			GiveStreams(&b, planOrphanQueue(plan, stream, topology.NewID(), 0), []*store.Stream{stream})
			st.Commit(&b)
		}
	}
	definitions, snap := plan.Portable(), new(Snapshot)
	for _, owner := range definitions {
		var streams []OwnedStream
		for _, id := range storedStreamIDs(st, owner) {
			streams = append(streams, OwnedStream{Owner: owner, Role: RoleMessages, stream: streamOrEmpty(st, id)})
		}
		snap.add(owner, streams)
	}
	return definitions, snap, snap.capture(st)
}

func storedStreamIDs(st *store.Store, owner topology.Record) []uint64 {
	if !OwnsStreams(owner) {
		return nil
	}
	value, _ := st.Get(streamsPrefix + owner.Key())
	return decodeStreamIDs(value)
}

// streamOrEmpty keeps the place of a priority whose stream a repair has lost.
func streamOrEmpty(st *store.Store, id uint64) *store.Stream {
	stream := st.Stream(id)
	if stream == nil {
		var b store.Batch
		stream = st.NewStream(true)
		b.Create(stream)
		st.Commit(&b)
	}
	return stream
}

func unownedStreams(st *store.Store, state *topology.State) []*store.Stream {
	owned := make(map[*store.Stream]bool)
	for r := range state.All() {
		for _, id := range storedStreamIDs(st, r) {
			owned[st.Stream(id)] = true
		}
		if q, ok := r.(*topology.Queue); ok {
			owned[dedup.StreamOf(st, q.ID)], owned[mover.LeftoversOf(st, q.ID)] = true, true
		}
	}
	return slices.DeleteFunc(st.Streams(), func(stream *store.Stream) bool { return owned[stream] })
}

// StoreDefinition adds a definition to a batch. It makes nothing live.
func StoreDefinition(b *store.Batch, r topology.Record) {
	b.Put(recordPrefix+r.Key(), topology.Encode(r))
}

// StoreStreams adds to a batch the creation of streams, and gives them to their owner.
func StoreStreams(b *store.Batch, owner topology.Record, role Role, streams []*store.Stream) error {
	for _, stream := range streams {
		b.Create(stream)
	}
	switch q, isQueue := owner.(*topology.Queue); {
	case role == RoleMessages && OwnsStreams(owner):
		GiveStreams(b, owner, streams)
	case role == RoleIDs && isQueue && len(streams) == 1:
		dedup.SetStream(b, q.ID, streams[0])
	case role == RoleLeftovers && isQueue && len(streams) == 1:
		mover.SetLeftovers(b, q.ID, streams[0])
	default:
		return fmt.Errorf("%q cannot have %d stream(s) of %q", owner.Key(), len(streams), role)
	}
	return nil
}

// StreamOwners names, by stream id, the queues and exchanges that a store's
// catalog lists. It is for reports on a data directory that is not open.
func StreamOwners(catalog map[string][]byte) map[uint64]string {
	owners := make(map[uint64]string)
	for key, value := range catalog {
		recordKey, ok := strings.CutPrefix(key, streamsPrefix)
		if !ok {
			continue
		}
		if record, err := topology.Decode(catalog[recordPrefix+recordKey]); err == nil {
			for _, id := range decodeStreamIDs(value) {
				owners[id] = fmt.Sprint(record)
			}
		}
	}
	return owners
}
