package broker

import (
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// sweepJournals erases the ids of queues that are gone, and returns the streams of
// the rest. A node keeps the record of a queue that was made transient, but not its
// messages, so those ids go too.
func sweepJournals(st *store.Store, state *topology.State) []uint64 {
	keeps := make(map[uint64]bool)
	for q := range state.Queues() {
		keeps[q.ID] = q.Durable
	}
	return dedup.Sweep(st, func(queue uint64) bool { return keeps[queue] })
}

// forgetIDsAfterRepair is for a lone broker. A node does so as it renews its replicas.
func forgetIDsAfterRepair(st *store.Store) {
	if _, repaired := st.Get(store.RepairedKey); repaired {
		dedup.ForgetAll(st)
		var batch store.Batch
		batch.Delete(store.RepairedKey)
		st.Commit(&batch)
	}
}

// JournalOwners is StreamOwners for the streams that hold deduplication ids.
func JournalOwners(catalog map[string][]byte) map[uint64]string {
	queues, owners := make(map[uint64]string), make(map[uint64]string)
	for _, value := range catalog {
		record, _ := topology.Decode(value) // most entries that are no record fail
		if q, ok := record.(*topology.Queue); ok {
			queues[q.ID] = q.String()
		}
	}
	for key, value := range catalog {
		if queue, stream, ok := dedup.Listed(key, value); ok {
			owners[stream] = queues[queue]
		}
	}
	return owners
}
