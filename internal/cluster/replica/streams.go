package replica

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Both kinds of catalog entry hold a JSON list of stream ids, by priority.
const (
	streamsPrefix = "replica/streams/" // and the group's id
	stagedPrefix  = "replica/staged/"  // and the first stream's id: a snapshot being received
)

// copyBytes is how much a snapshot or a scrub handles at a time.
const copyBytes = 256 << 10

// streamSet is a queue's streams, by priority, its deduplication ids and its forwarders.
type streamSet struct {
	list []*store.Stream
	ids  *dedup.Journal
	// forwarders belongs to whoever applies operations.
	forwarders storedForwarders
	// closedKey is in the catalog once the queue is closed.
	closedKey string
	// isStaged is set while a snapshot fills the streams. Afterwards they hide their
	// appends, which the group's log makes, and applying an entry reveals its messages.
	isStaged bool
	// Scratch space of whoever applies operations.
	ends   []streamEnd
	reader opReader
	// replaced is set before the streams are released, after which a message
	// that is gone need not have been settled.
	replaced atomic.Bool
}

// streamEnd is where a stream will end once the batch that apply is building has
// been committed, and where its hidden messages end.
type streamEnd struct{ shown, stored uint64 }

func newStreamSet(st *store.Store, list []*store.Stream) *streamSet {
	return &streamSet{list: list, ids: dedup.NewJournal(st), forwarders: storedForwarders{forwarders: forwarders{}}, ends: make([]streamEnd, len(list))}
}

func streamsKey(id consensus.GroupID) string {
	return streamsPrefix + strconv.FormatUint(uint64(id), 10)
}

func createStreams(st *store.Store, b *store.Batch, count int) *streamSet {
	list := make([]*store.Stream, count)
	for i := range list {
		list[i] = st.NewStream(true)
		b.Create(list[i])
	}
	return newStreamSet(st, list)
}

func (s *streamSet) encode() []byte {
	ids := make([]uint64, len(s.list))
	for i, stream := range s.list {
		ids[i] = stream.ID()
	}
	value, _ := json.Marshal(ids) // numbers always encode
	return value
}

// decodeStreams returns those of an entry's streams that exist.
func decodeStreams(st *store.Store, value []byte) *streamSet {
	var ids []uint64
	var list []*store.Stream
	if json.Unmarshal(value, &ids) == nil {
		for _, id := range ids {
			if stream := st.Stream(id); stream != nil {
				list = append(list, stream)
			}
		}
	}
	return newStreamSet(st, list)
}

// hideAppends makes the streams fit for the group's log to append to.
func (s *streamSet) hideAppends(b *store.Batch) {
	s.isStaged = false
	for _, stream := range s.list {
		b.SetHiding(stream, true)
	}
}

// drop adds the streams' removal to b. Call release once that is committed.
func (s *streamSet) drop(b *store.Batch) {
	s.replaced.Store(true)
	s.ids.Drop(b)
	for _, stream := range s.list {
		b.Drop(stream)
	}
}

func (s *streamSet) release() {
	s.ids.Release()
	for _, stream := range s.list {
		stream.Release()
	}
}

// discard removes the streams at once, with the catalog entry that lists them.
func (s *streamSet) discard(st *store.Store, key string) {
	var b store.Batch
	s.drop(&b)
	b.Delete(key)
	st.Commit(&b)
	s.release()
}

// openStreams returns a replica's stored streams, or adds new ones to creation.
func openStreams(st *store.Store, cfg *Config, creation *store.Batch) (streams *streamSet, err error) {
	count := int(cfg.MaxPriority) + 1
	value, stored := st.Get(streamsKey(cfg.Group))
	if stored != consensus.IsStored(st, cfg.Group) {
		return nil, fmt.Errorf("%w: it has only one of its log and its streams", consensus.ErrDamaged)
	}
	ids := dedup.OpenJournal(st, uint64(cfg.Group))
	switch {
	case stored:
		if cfg.AllKnowHighPriority != nil {
			value = addHighPriority(st, cfg.Group, value)
		}
		streams = decodeStreams(st, value)
		if len(streams.list) != count {
			return nil, fmt.Errorf("%w: it has %d of its %d streams", consensus.ErrDamaged, len(streams.list), count)
		}
		var b store.Batch
		streams.hideAppends(&b) // those of format 1 do not yet
		st.Commit(&b)
		streams.ids = ids
		return streams, nil
	case cfg.Adopt == nil:
		ids.Erase() // any are from before a conversion that this directory has missed
		streams = createStreams(st, creation, count)
	case len(cfg.Adopt) != lazyqueue.StreamCount(cfg.MaxPriority) || len(cfg.Voters) != 1:
		return nil, errors.New("a conversion takes all of a queue's streams, and one voter")
	default:
		streams, err = adopt(st, cfg.Adopt)
		if err != nil {
			return nil, err
		}
	}
	streams.ids = ids
	streams.hideAppends(creation)
	creation.Put(streamsKey(cfg.Group), streams.encode())
	return streams, nil
}

// addHighPriority gives a second stream to a replica that the first release has
// stored with one, and returns its catalog entry. One that lists two and has lost
// the second is damaged, and stays so.
func addHighPriority(st *store.Store, id consensus.GroupID, value []byte) []byte {
	var ids []uint64
	if json.Unmarshal(value, &ids) != nil || len(ids) != 1 {
		return value
	}
	var b store.Batch
	high := st.NewStream(true)
	b.Create(high)
	value, _ = json.Marshal(append(ids, high.ID())) // numbers always encode
	b.Put(streamsKey(id), value)
	st.Commit(&b)
	return value
}

// Recover discards the snapshots that a crash left half received, and returns
// the ids of the streams that hold replicas' messages and consensus logs. Call it
// before any replica is opened.
func Recover(st *store.Store) (owned map[uint64]bool, err error) {
	for key, value := range st.Catalog(stagedPrefix) {
		decodeStreams(st, value).discard(st, key)
	}
	groups, err := consensus.Stored(st)
	if err != nil {
		return nil, err
	}
	owned = map[uint64]bool{}
	for _, g := range groups {
		owned[g.Stream] = true
		if g.Carried != 0 {
			owned[g.Carried] = true
		}
	}
	for _, value := range st.Catalog(streamsPrefix) {
		for _, stream := range decodeStreams(st, value).list {
			owned[stream.ID()] = true
		}
	}
	return owned, nil
}

// Erase removes a replica that is not open, and commits b together with that.
func Erase(st *store.Store, id consensus.GroupID, b *store.Batch) store.Ticket {
	value, _ := st.Get(streamsKey(id))
	streams := decodeStreams(st, value)
	streams.ids = dedup.OpenJournal(st, uint64(id))
	return streams.erase(st, id, b)
}

// EraseAll removes all replicas of a store, of which none may be open. It leaves
// behind, with no owner, the streams of which there may be no other copy.
func EraseAll(st *store.Store) error {
	groups, err := consensus.Stored(st)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if g.Alone {
			consensus.Erase(st, g.Group, new(store.Batch))
		} else {
			Erase(st, g.Group, new(store.Batch))
		}
	}
	var b store.Batch
	deleteKeys(st, &b, streamsPrefix)
	deleteKeys(st, &b, forwardersPrefix)
	st.Commit(&b)
	return nil
}

// deleteKeys adds to b the removal of all catalog entries with a prefix.
func deleteKeys(st *store.Store, b *store.Batch, prefix string) {
	for key := range st.Catalog(prefix) {
		b.Delete(key)
	}
}

// Destroy stops the replica and erases it, and commits b together with that.
func (r *Replica) Destroy(b *store.Batch) store.Ticket {
	r.group.Stop()
	return r.streams.Load().erase(r.store, r.id, b)
}

func (s *streamSet) erase(st *store.Store, id consensus.GroupID, b *store.Batch) store.Ticket {
	s.drop(b)
	defer s.release()
	b.Delete(streamsKey(id))
	b.Delete(queue.ClosedKey(uint64(id)))
	deleteKeys(st, b, forwardersPrefixOf(id))
	return consensus.Erase(st, id, b)
}
