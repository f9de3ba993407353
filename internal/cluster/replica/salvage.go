package replica

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// Dissolve ends a stored replica, which is not open, and keeps its messages and
// deduplication ids. It first applies the rest of the log: see consensus.ApplyRest.
// Then it passes the streams, by priority, to inherit, whose batch is committed with the
// replica's removal. A queue that was closed is open again, since its deletion may have failed.
//
// If the replica is damaged, it keeps whatever messages the streams hold, and says so.
func Dissolve(st *store.Store, id consensus.GroupID, inherit func(*store.Batch, []*store.Stream)) (isDamaged bool, err error) {
	value, _ := st.Get(streamsKey(id))
	var ids []uint64
	streams := decodeStreams(st, value)
	isDamaged = json.Unmarshal(value, &ids) != nil || len(ids) != len(streams.list)
	if !isDamaged {
		err = applyRest(st, id, streams)
		isDamaged = errors.Is(err, consensus.ErrDamaged)
	}
	if err != nil && !isDamaged {
		return false, err
	}
	var b store.Batch
	for _, stream := range streams.list {
		b.SetHiding(stream, false)
	}
	// With a stream missing, the others would pass for those of other priorities.
	if len(ids) > 0 && !slices.ContainsFunc(ids, func(id uint64) bool { return st.Stream(id) == nil }) {
		inherit(&b, streams.list)
	}
	b.Delete(streamsKey(id))
	b.Delete(queue.ClosedKey(uint64(id)))
	deleteKeys(st, &b, forwardersPrefixOf(id))
	consensus.Erase(st, id, &b)
	return isDamaged, st.Err()
}

func applyRest(st *store.Store, id consensus.GroupID, streams *streamSet) (err error) {
	streams.forwarders, err = loadForwarders(st, id)
	if err != nil {
		return err
	}
	streams.ids, streams.closedKey = dedup.OpenJournal(st, uint64(id)), queue.ClosedKey(uint64(id))
	var b store.Batch
	streams.hideAppends(&b) // those of format 1 do not yet
	st.Commit(&b)
	m := &machine{store: st, id: id}
	m.streams.Store(streams)
	return consensus.ApplyRest(st, id, m, m.Apply)
}
