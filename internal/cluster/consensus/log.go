package consensus

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/stowmq/stowmq/internal/store"
)

const (
	// Between ticks, the leader looks at truncation after applying this much.
	truncateBytes   = 1 << 20
	truncateEntries = 1024
	// entryOverhead is the memory of a cached entry, beyond its data.
	entryOverhead = 160
)

// raftLog is a replica's raft.Storage. Each entry is a message of one stream, as
// carried.go describes. A suffix is cut by settling it, so the live seqs, in order,
// are the indexes after Base.
type raftLog struct {
	record
	host    *Host
	keys    keys
	stream  *store.Stream
	carrier Carrier       // nil if the machine is none
	carried *store.Stream // the messages of the entries; nil until there is one
	hard    hardState
	saved   hardState
	applied uint64
	// A batch refers to these until it is committed. Of two Puts in one, the later counts anyway.
	hardValue    [4 * 8]byte
	appliedValue [8]byte

	slots     []slot // from Base+1 on
	baseBytes int64  // what slot.bytes was at Base
	evicted   uint64 // no entry up to this index is cached

	lastChange        uint64 // the index of the latest change of members, if known
	truncationWeighed uint64 // the applied index at the time
}

type slot struct {
	seq   uint64
	bytes int64 // a running total of data, up to and including this entry's
	// carriedEnd is a seq below which no later entry has a message.
	carriedEnd uint64
	cached     *pb.Entry
}

func openLog(h *Host, cfg *Config) (l *raftLog, created bool, err error) {
	l = &raftLog{host: h, keys: keysOf(cfg.Group)}
	l.carrier, _ = cfg.Machine.(Carrier)
	value, stored := h.store.Get(l.keys.record)
	if !stored {
		l.create(cfg)
		return l, true, nil
	}
	if err := l.load(value); err != nil {
		return nil, false, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if l.Replica != cfg.Replica {
		return nil, false, fmt.Errorf("the store holds replica %v, not %v", l.Replica, cfg.Replica)
	}
	return l, false, nil
}

// create needs no sync of its own: nothing depends on it before a later one.
func (l *raftLog) create(cfg *Config) {
	l.stream = l.host.store.NewStream(true)
	l.record = record{Replica: cfg.Replica, Stream: l.stream.ID(), Terms: []termStart{{}}}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(cfg.Voters))) {
		l.Voters = append(l.Voters, uint64(id))
	}
	if len(l.Voters) > 0 {
		l.Base, l.Terms[0] = firstIndex, termStart{firstIndex, firstTerm}
		l.hard = hardState{Term: firstTerm, Commit: firstIndex}
	}
	b := cmp.Or(cfg.With, new(store.Batch))
	b.Create(l.stream)
	l.saveRecord(b)
	l.saveHard(b)
	l.setApplied(b, l.Base)
	l.host.store.Commit(b)
}

func (l *raftLog) load(value []byte) error {
	if err := json.Unmarshal(value, &l.record); err != nil {
		return err
	}
	st := l.host.store
	hard, _ := st.Get(l.keys.hard)
	applied, _ := st.Get(l.keys.applied)
	h := &l.hard
	l.stream, l.carried = st.Stream(l.Stream), st.Stream(l.Carried)
	if l.stream == nil || l.carried == nil && l.Carried != 0 || len(l.Terms) == 0 ||
		!readUint64s(hard, &h.Term, &h.Vote, &h.Commit, &h.Last) || !readUint64s(applied, &l.applied) {
		return errors.New("part of its state is missing")
	}
	state := l.stream.State()
	count := state.Live.Len()
	if l.Base+count != h.Last || l.applied < l.Base || l.applied > h.Last {
		return fmt.Errorf("its log has %d of the entries %d to %d, and has applied %d", count, l.Base+1, h.Last, l.applied)
	}
	// Sizes only steer truncation, so the mean will do.
	bytes := state.LiveBytes
	if l.carried != nil {
		_, bodyBytes := l.carried.Backlog()
		bytes += bodyBytes
	}
	for seqs := range state.Live.All() {
		for seq := seqs.First; seq < seqs.End; seq++ {
			l.slots = append(l.slots, slot{seq: seq, bytes: int64(len(l.slots)+1) * (bytes / int64(count))})
		}
	}
	if count > 0 {
		// Where the others' messages end is not known without reading them, so they all go with the last.
		l.slot(h.Last).carriedEnd = l.carriedEnd()
	}
	h.Commit = max(h.Commit, l.applied)
	l.saved, l.evicted = *h, h.Last
	return nil
}

func (l *raftLog) last() uint64            { return l.Base + uint64(len(l.slots)) }
func (l *raftLog) slot(index uint64) *slot { return &l.slots[index-l.Base-1] }

func (l *raftLog) bytesUpTo(index uint64) int64 {
	if index <= l.Base {
		return l.baseBytes
	}
	return l.slot(index).bytes
}

func (l *raftLog) bytesAfter(index uint64) int64 { return l.bytesUpTo(l.last()) - l.bytesUpTo(index) }

func (l *raftLog) isMember(id ReplicaID) bool {
	return slices.Contains(l.Voters, uint64(id)) || slices.Contains(l.Learners, uint64(id))
}

// termAt returns the place in Terms of the term that holds an index.
func (l *raftLog) termAt(index uint64) int {
	return sort.Search(len(l.Terms), func(i int) bool { return l.Terms[i].Index > index }) - 1
}

func (l *raftLog) confState() *pb.ConfState {
	return pb.EnsureConfState(&pb.ConfState{Voters: slices.Clone(l.Voters), Learners: slices.Clone(l.Learners)})
}

// InitialState implements raft.Storage.
func (l *raftLog) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return &pb.HardState{Term: new(l.hard.Term), Vote: new(l.hard.Vote), Commit: new(l.hard.Commit)}, l.confState(), nil
}

// FirstIndex implements raft.Storage.
func (l *raftLog) FirstIndex() (uint64, error) { return l.Base + 1, nil }

// LastIndex implements raft.Storage.
func (l *raftLog) LastIndex() (uint64, error) { return l.last(), nil }

// Term implements raft.Storage.
func (l *raftLog) Term(index uint64) (uint64, error) {
	switch {
	case index < l.Base:
		return 0, raft.ErrCompacted
	case index > l.last():
		return 0, raft.ErrUnavailable
	}
	return l.Terms[l.termAt(index)].Term, nil
}

// Snapshot implements raft.Storage. The machine's state travels separately.
func (l *raftLog) Snapshot() (*pb.Snapshot, error) {
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{
		Index: new(l.applied), Term: new(l.Terms[l.termAt(l.applied)].Term), ConfState: l.confState(),
	}}, nil
}

// Entries implements raft.Storage. It waits for the disk if it has to.
func (l *raftLog) Entries(from, to, maxSize uint64) ([]*pb.Entry, error) {
	switch {
	case from <= l.Base:
		return nil, raft.ErrCompacted
	case to > l.last()+1:
		return nil, raft.ErrUnavailable
	}
	var reader *entryReader
	var entries []*pb.Entry
	var size uint64
	for index := from; index < to; index++ {
		e := l.slot(index).cached
		if e == nil {
			if reader == nil {
				reader = l.newEntryReader()
				defer reader.close()
			}
			e = reader.read(index)
		}
		size += uint64(len(e.GetData())) + entryOverhead
		if size > maxSize && index > from {
			break
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// between returns the entries after one index, up to another. Both must be in the log.
func (l *raftLog) between(after, upTo uint64) []*pb.Entry {
	entries, _ := l.Entries(after+1, upTo+1, math.MaxUint64) // fails only outside the log
	return entries
}

func (l *raftLog) setHard(hard *pb.HardState) {
	l.hard.Term, l.hard.Vote, l.hard.Commit = hard.GetTerm(), hard.GetVote(), hard.GetCommit()
}

// append adds entries, which replace any at their indexes and beyond, and the
// hard state if it matters. A commit index alone does not, but it has to keep
// up with the entries, or a restart could be two configurations behind.
func (l *raftLog) append(b *store.Batch, entries []*pb.Entry) {
	if len(entries) == 0 {
		if l.hard.Term != l.saved.Term || l.hard.Vote != l.saved.Vote {
			l.saveHard(b)
		}
		return
	}
	if l.carrier != nil {
		entries = l.makeWayFor(b, entries)
	}
	kept := entries[0].GetIndex() - 1
	termsChanged := kept < l.last()
	l.cut(b, kept)
	seq, bytes, writer := l.stream.Tail().End, l.bytesUpTo(kept), l.newEntryWriter(b)
	for i, e := range entries {
		writer.write(e)
		if e.GetType() != pb.EntryNormal {
			l.lastChange = e.GetIndex()
		}
		if e.GetTerm() != l.Terms[len(l.Terms)-1].Term {
			l.Terms, termsChanged = append(l.Terms, termStart{e.GetIndex(), e.GetTerm()}), true
		}
		bytes += int64(len(e.GetData()))
		l.slots = append(l.slots, slot{seq: seq + uint64(i), bytes: bytes, carriedEnd: writer.next, cached: e})
	}
	l.host.cachedBytes.Add(l.bytesAfter(kept) + int64(len(entries))*entryOverhead)
	if termsChanged {
		l.saveRecord(b)
	}
	l.saveHard(b)
}

// cut discards the entries after an index. Their messages go when a truncation passes them.
func (l *raftLog) cut(b *store.Batch, kept uint64) {
	l.discard(b, kept, l.last())
	l.slots, l.Terms = l.slots[:kept-l.Base], l.Terms[:l.termAt(kept)+1]
	l.evicted, l.lastChange = min(l.evicted, kept), min(l.lastChange, kept)
}

// discard settles and uncaches the entries after one index, up to another.
func (l *raftLog) discard(b *store.Batch, after, upTo uint64) {
	if after < upTo {
		settle(b, l.stream, l.slot(after+1).seq, l.slot(upTo).seq+1)
		l.uncache(after, upTo)
	}
}

// settle ends the seqs from first up to end, of a stream that may be nil. It takes
// them to be of the mean size, since that of a log only steers compaction.
func settle(b *store.Batch, stream *store.Stream, first, end uint64) {
	if stream == nil {
		return
	}
	if settled := stream.CountLive(first, end); settled > 0 {
		count, bytes := stream.Backlog()
		b.Settle(stream, first, end-first, int64(float64(bytes)*float64(settled)/float64(count)))
	}
}

func (l *raftLog) uncache(after, upTo uint64) {
	var freed int64
	for index := max(after, l.evicted, l.Base) + 1; index <= upTo; index++ {
		if s := l.slot(index); s.cached != nil {
			freed += int64(len(s.cached.GetData())) + entryOverhead
			s.cached = nil
		}
	}
	if freed > 0 {
		l.host.cachedBytes.Add(-freed)
	}
}

// evict drops the entries up to an index from memory.
func (l *raftLog) evict(upTo uint64) {
	l.uncache(0, upTo)
	l.evicted = max(l.evicted, upTo)
}

func (l *raftLog) worthTruncating() bool {
	since := min(l.truncationWeighed, l.applied)
	return l.applied-since >= truncateEntries || l.bytesUpTo(l.applied)-l.bytesUpTo(since) >= truncateBytes
}

// truncate discards the applied entries up to an index. It follows their
// effects in the store's log, so it cannot outlive them in a crash.
func (l *raftLog) truncate(upTo uint64) {
	upTo = min(upTo, l.applied)
	if upTo <= l.Base {
		return
	}
	b := batches.Get().(*store.Batch)
	l.discard(b, l.Base, upTo)
	settle(b, l.carried, 0, l.slot(upTo).carriedEnd)
	l.baseBytes, l.Terms = l.bytesUpTo(upTo), l.Terms[l.termAt(upTo):]
	l.slots, l.Base = l.slots[upTo-l.Base:], upTo
	if len(l.slots) == 0 {
		l.slots = nil
	}
	l.saveRecord(b)
	b.RideAlong()
	l.host.store.Commit(b)
	batches.Put(b)
}

// reset makes the log start at a snapshot.
func (l *raftLog) reset(b *store.Batch, snapshot *pb.SnapshotMetadata) {
	l.cut(b, l.Base)
	settle(b, l.carried, 0, l.carriedEnd())
	l.Base, l.Terms = snapshot.GetIndex(), []termStart{{snapshot.GetIndex(), snapshot.GetTerm()}}
	l.setApplied(b, l.Base)
	l.setMembers(b, snapshot.GetConfState())
	l.saveHard(b)
}

func (l *raftLog) setApplied(b *store.Batch, index uint64) {
	l.applied = index
	b.Put(l.keys.applied, appendUint64s(l.appliedValue[:0], index))
}

func (l *raftLog) setMembers(b *store.Batch, members *pb.ConfState) {
	l.Voters, l.Learners = members.GetVoters(), members.GetLearners()
	l.saveRecord(b)
}

func (l *raftLog) saveRecord(b *store.Batch) {
	value, _ := json.Marshal(&l.record) // numbers always encode
	b.Put(l.keys.record, value)
}

func (l *raftLog) saveHard(b *store.Batch) {
	l.hard.Last = l.last()
	l.saved = l.hard
	l.saved.Commit = min(l.saved.Commit, l.saved.Last)
	b.Put(l.keys.hard, l.saved.append(l.hardValue[:0]))
}
