package consensus

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/store"
)

// A group has three catalog entries, each under a prefix and its decimal id.
const (
	recordPrefix  = "raft/group/"   // a record, as JSON
	hardPrefix    = "raft/hard/"    // a hardState, as four little-endian u64
	appliedPrefix = "raft/applied/" // the applied index, as one
)

// A founder's state counts as a snapshot at this index and term. A replica that
// joins later has less than that, so it is always sent a real one.
const firstIndex, firstTerm = 1, 1

// record is the part of a replica's state that seldom changes.
type record struct {
	Replica          ReplicaID
	Stream           uint64      // whose live messages are the entries after Base
	Carried          uint64      `json:",omitzero"` // the stream of the messages in those entries, if there is one
	Base             uint64      // the index up to which the log is truncated
	Terms            []termStart // of the entries from Base on
	Voters, Learners []uint64    // as of the applied index
	// WrittenOff has left Voters through Group.WriteOff, which the log has yet to tell the learners.
	WrittenOff ReplicaID `json:",omitzero"`
}

type termStart struct{ Index, Term uint64 }

// hardState is written with each append, and before a term or vote is acted on.
type hardState struct {
	Term, Vote, Commit uint64
	Last               uint64 // the last index, which shows whether the stream has lost entries
}

func (h *hardState) append(b []byte) []byte {
	return appendUint64s(b, h.Term, h.Vote, h.Commit, h.Last)
}

func appendUint64s(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	return b
}

// readUint64s fills the targets from b, and reports whether it was long enough.
func readUint64s(b []byte, targets ...*uint64) bool {
	if len(b) < 8*len(targets) {
		return false
	}
	for i, target := range targets {
		*target = binary.LittleEndian.Uint64(b[8*i:])
	}
	return true
}

type keys struct{ record, hard, applied string }

func keysOf(id GroupID) keys {
	name := strconv.FormatUint(uint64(id), 10)
	return keys{recordPrefix + name, hardPrefix + name, appliedPrefix + name}
}

// StoredGroup is a replica that a store holds.
type StoredGroup struct {
	Group   GroupID
	Replica ReplicaID
	Stream  uint64 // the id of its log
	Carried uint64 // and of the messages in that, or 0
	Alone   bool   // it is the only voter
	IsBlank bool   // it has yet to receive its group's state
}

// Stored lists the replicas in a store, whether or not they are open.
func Stored(st *store.Store) ([]StoredGroup, error) {
	var groups []StoredGroup
	for key, value := range st.Catalog(recordPrefix) {
		var r record
		id, err := strconv.ParseUint(strings.TrimPrefix(key, recordPrefix), 10, 64)
		if err == nil {
			err = json.Unmarshal(value, &r)
		}
		if err != nil {
			return nil, fmt.Errorf("catalog entry %q: %w", key, err)
		}
		groups = append(groups, StoredGroup{
			Group: GroupID(id), Replica: r.Replica, Stream: r.Stream, Carried: r.Carried,
			Alone: slices.Equal(r.Voters, []uint64{uint64(r.Replica)}), IsBlank: r.Base == 0,
		})
	}
	return groups, nil
}

// Erase removes a replica that is not open, and commits b together with that.
func Erase(st *store.Store, id GroupID, b *store.Batch) store.Ticket {
	k := keysOf(id)
	var r record
	if value, ok := st.Get(k.record); ok && json.Unmarshal(value, &r) == nil {
		for _, id := range []uint64{r.Stream, r.Carried} {
			if stream := st.Stream(id); stream != nil {
				b.Drop(stream)
				defer stream.Release()
			}
		}
	}
	b.Delete(k.record)
	b.Delete(k.hard)
	b.Delete(k.applied)
	return st.Commit(b)
}

// IsStored reports whether a store holds a replica of a group.
func IsStored(st *store.Store, id GroupID) bool {
	_, ok := st.Get(keysOf(id).record)
	return ok
}
