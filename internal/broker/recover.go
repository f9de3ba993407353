package broker

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// The store's catalog holds, under these prefixes and a record's key, the
// record itself, and the ids of the durable streams that it owns.
const (
	recordPrefix  = "r/"
	streamsPrefix = "s/"
)

// recoveredStreams are the durable streams that the store holds at start-up.
type recoveredStreams struct {
	owned     map[string][]uint64 // by record key
	unclaimed map[uint64]*store.Stream
}

func (b *Broker) recover() error {
	if _, isNode := b.store.Get(NodeKey); isNode {
		return ErrClustered
	}
	forgetIDsAfterRepair(b.store)
	recovered, err := b.restoreTopology()
	if err != nil {
		return err
	}
	isNew := b.State().IsEmpty()
	err = b.Change(StartActor(isNew), func(plan *topology.Plan) error {
		plan.DeleteAbandonedExchanges()
		plan.PairHoldingQueues()
		if isNew && b.options.Seed != nil {
			return b.options.Seed(plan)
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.noteOrphans(recovered)
	_, err = b.AdoptOrphans()
	return err
}

// restoreTopology makes the stored records live.
func (b *Broker) restoreTopology() (*recoveredStreams, error) {
	plan := b.newPlan()
	for key, value := range b.store.Catalog(recordPrefix) {
		record, err := decodeStored(key, value)
		if err != nil {
			return nil, err
		}
		b.restore(plan, record)
	}
	recovered := &recoveredStreams{owned: make(map[string][]uint64), unclaimed: make(map[uint64]*store.Stream)}
	for key, value := range b.store.Catalog(streamsPrefix) {
		recovered.owned[strings.TrimPrefix(key, streamsPrefix)] = decodeStreamIDs(value)
	}
	journals := sweepJournals(b.store, plan.State)
	for _, stream := range b.store.Streams() {
		recovered.unclaimed[stream.ID()] = stream
	}
	for _, id := range journals {
		delete(recovered.unclaimed, id)
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	b.apply(plan, b.NewBatch(), recovered)
	b.logPolicyChanges()
	return recovered, nil
}

// restore adds a stored record to the plan that rebuilds the topology. A repair
// may have lost what the record depends on. A lost vhost is made anew, since its
// queues hold messages; a binding that has lost an end is left out.
func (b *Broker) restore(plan *topology.Plan, record topology.Record) {
	if vhost, ok := topology.VHostOf(record); ok {
		plan.EnsureVHost(vhost)
	}
	if binding, ok := record.(*topology.Binding); ok && !plan.HasEnds(binding) {
		b.log.Warn("Binding has lost one of its ends", "vhost", binding.VHost, "source", binding.Source, "destination", binding.Destination)
		return
	}
	plan.Restore(record)
}

// durableStreams returns the n durable streams of a record: those that it had
// before the restart, and new ones for the rest.
func (a *applier) durableStreams(owner topology.Record, n int) []*store.Stream {
	streams := make([]*store.Stream, n)
	if a.recovered != nil {
		ids := a.recovered.owned[owner.Key()]
		for i, id := range ids[:min(n, len(ids))] {
			streams[i] = a.recovered.unclaimed[id]
			delete(a.recovered.unclaimed, id)
		}
	}
	if !slices.Contains(streams, nil) {
		return streams
	}
	streams[0] = cmp.Or(streams[0], a.takeOrphan(owner))
	for i := range streams {
		if streams[i] == nil {
			streams[i] = a.store.NewStream(true)
			a.batch.Changes().Create(streams[i])
		}
	}
	GiveStreams(a.batch.Changes(), owner, streams)
	return streams
}

// queueStreams returns nil unless the queue is an unreplicated one of this node. It stays so
// until its replica has taken over the streams, even across a restart.
func (a *applier) queueStreams(def *topology.Queue) []*store.Stream {
	hasStreams := a.recovered != nil && a.recovered.owned[def.Key()] != nil
	if !hasStreams && (def.Replicated() || !a.host.IsHere(def.Home)) {
		return nil
	}
	streams := make([]*store.Stream, lazyqueue.StreamCount(def.MaxPriority()))
	var durable []*store.Stream
	if def.Durable {
		durable = a.durableStreams(def, len(streams)/2)
	}
	for i := range streams {
		if def.Durable && lazyqueue.IsPersistentStream(i) {
			streams[i], durable = durable[0], durable[1:]
		} else {
			streams[i] = a.store.NewStream(false)
		}
	}
	return streams
}

func encodeStreamIDs(streams []*store.Stream) []byte {
	var data []byte
	for _, stream := range streams {
		data = binary.BigEndian.AppendUint64(data, stream.ID())
	}
	return data
}

func decodeStreamIDs(data []byte) []uint64 {
	var ids []uint64
	for ; len(data) >= 8; data = data[8:] {
		ids = append(ids, binary.BigEndian.Uint64(data))
	}
	return ids
}
