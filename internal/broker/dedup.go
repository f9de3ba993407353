package broker

import (
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// deduplicate applies the settings to the queue's ids. It is called with
// Queue.configuring held, and waits for the disk only in recovery.
func (s *service) deduplicate(settings dedup.Settings) {
	q, b := s.queue, s.queue.vhost.broker
	switch ids := q.ids.Load(); {
	case s.leader != nil:
		s.leader.Deduplicate(settings, &b.Counters.Duplicates)
	case ids != nil && settings.On():
		ids.Table().Configure(settings)
	case ids != nil:
		q.eraseIDs()
	default:
		q.ids.Store(dedup.OpenLocal(dedup.OpenJournal(b.store, q.Definition().ID), settings, &b.Counters.Duplicates))
	}
}

func (s *service) Deduplication() dedup.Stats {
	if s.leader != nil {
		return s.leader.Deduplication()
	}
	return s.queue.ids.Load().Table().Stats()
}

// Deduplication is Stats for the ids that the queue holds.
func (q *Queue) Deduplication() dedup.Stats {
	if s := q.service.Load(); s != nil {
		return s.Deduplication()
	}
	if figures := q.figures.Load(); figures != nil {
		return figures.Deduplication
	}
	return dedup.Stats{}
}

// closeIDs leaves a plain queue's journal to its replica, or to the next start.
func (q *Queue) closeIDs() {
	q.configuring.Lock()
	defer q.configuring.Unlock()
	if ids := q.ids.Swap(nil); ids != nil {
		ids.Table().Close()
	}
}

// eraseIDs follows the deletion of a plain queue, or of its setting. If a crash
// comes between the two, the next start makes up for it.
func (q *Queue) eraseIDs() {
	if ids := q.ids.Swap(nil); ids != nil {
		ids.Erase()
	}
}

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
func (b *Broker) forgetIDsAfterRepair() {
	if _, repaired := b.store.Get(store.RepairedKey); repaired {
		dedup.ForgetAll(b.store)
		var batch store.Batch
		batch.Delete(store.RepairedKey)
		b.store.Commit(&batch)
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
