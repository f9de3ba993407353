package store

import (
	"maps"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/rangeset"
)

// Stream is a sequence of messages numbered from 0. A message is live from its
// append until it is settled. It is kept, and can be read, while it is live or
// retained. A transient stream spills to disk like a durable
// one, but asks for no sync and is gone after a restart.
type Stream struct {
	// What a wide append reads of each stream comes first, up to the tail, to spare cache misses.
	id      uint64
	durable atomic.Bool // changes under the log lock

	// Guarded by the log lock.
	created   bool
	isJournal bool // it has the pages of another stream's journal, and lives and dies with that
	dropped   bool
	stagedIn  uint64 // order of the latest record that took it as a target
	seat      *seat  // nil unless it is in a cohort of the open segment

	// The rest changes under both the log lock and mu, and may be read under either.
	hidden    *hiddenSuffix // nil unless it hides its appends
	label     uint64        // what its new records name it by
	tail      Tail
	mu        sync.Mutex
	kept      rangeset.Set
	liveBytes int64
	delivered uint64
	attempts  map[uint64]Attempts
	former    []formerLabel // by end
	runs      []*run        // by seq; only the last, if in the open segment, can have nothing kept
	retention *retentionState

	recent [2]*run // read last, newest first; guarded by mu alone

	store *Store
}

func newStream(id uint64) *Stream { return &Stream{id: id, label: id} }

// Tail describes the end of a stream.
type Tail struct {
	End         uint64 // the seq of the next message
	Bytes       int64  // body bytes appended since Open
	ExpiringEnd uint64 // no seq from here on has a TTL
}

// Attempts is what a message's failed deliveries have left behind.
type Attempts struct {
	Count uint32
	// BodySize lets a queue account for a waiting message without reading it.
	BodySize uint32
	// NotBefore is when it may be delivered again, in Unix milliseconds, or 0.
	NotBefore int64
}

// HeldDeadLetter is the least NotBefore that marks a dead letter which waits to be passed on.
const HeldDeadLetter = 1 << 48

// State is all that the store knows of a stream, apart from its messages.
type State struct {
	Tail      Tail
	Live      rangeset.Set
	LiveBytes int64 // of bodies
	Delivered uint64
	Attempts  map[uint64]Attempts // nil if there are none
}

// ID returns a number, from 1, that no other stream in the directory has or had.
func (st *Stream) ID() uint64 { return st.id }

// Durable reports whether the stream outlives a restart.
func (st *Stream) Durable() bool { return st.durable.Load() }

// Tail returns the stream's end.
func (st *Stream) Tail() Tail {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.shownTail()
}

// State returns a copy of the stream's state.
func (st *Stream) State() State {
	st.mu.Lock()
	defer st.mu.Unlock()
	live := st.kept.Clone()
	live.Remove(st.shownEnd(), st.tail.End)
	for seqs := range st.retained().All() {
		live.Remove(seqs.First, seqs.End)
	}
	return State{
		Tail: st.shownTail(), Live: live, LiveBytes: st.liveBytes - st.hiddenBytes(),
		Delivered: st.delivered, Attempts: maps.Clone(st.attempts),
	}
}

// CountLive returns how many of the seqs from first up to end are live.
func (st *Stream) CountLive(first, end uint64) uint64 {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.kept.Count(first, min(end, st.shownEnd())) - st.retained().Count(first, end)
}

// Backlog returns the number of live messages and the size of their bodies.
func (st *Stream) Backlog() (count uint64, bodyBytes int64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.liveCount(), st.liveBytes - st.hiddenBytes()
}

// liveCount leaves out the hidden messages. It needs mu.
func (st *Stream) liveCount() uint64 {
	count := st.kept.Len() - st.retained().Len()
	if st.hidden != nil {
		count -= st.kept.Count(st.hidden.first, st.tail.End)
	}
	return count
}

// noteSettled follows the end of the live messages from first up to end. It needs mu.
func (st *Stream) noteSettled(first, end uint64, bodyBytes int64) {
	st.liveBytes -= bodyBytes
	if st.liveCount() == 0 || st.liveBytes < st.hiddenBytes() {
		st.liveBytes = st.hiddenBytes()
	}
	if st.attempts != nil {
		st.forgetAttempts(first, end)
	}
}

// Release frees the messages of a transient or dropped stream, which then takes
// no more. It does nothing to a durable stream whose Drop has not been committed.
func (st *Stream) Release() {
	s := st.store
	s.log.Lock()
	defer s.log.Unlock()
	if st.dropped || !st.Durable() {
		s.release(st)
		s.announceEmptied()
	}
}

// runAfter returns the index of the first run that ends after seq.
func (st *Stream) runAfter(seq uint64) int {
	return sort.Search(len(st.runs), func(i int) bool { return st.runs[i].end > seq })
}

// touch keeps a run's extents in memory until two others have been read. mu must be held.
func (st *Stream) touch(r *run) {
	if st.recent[0] == r {
		return
	}
	r.pins++
	if oldest := st.recent[1]; oldest != nil {
		oldest.unpinLocked()
	}
	st.recent[0], st.recent[1] = r, st.recent[0]
}

// forget undoes touch. mu must be held.
func (st *Stream) forget(r *run) {
	for i, recent := range st.recent {
		if recent == r {
			st.recent[i] = nil
			r.unpinLocked()
		}
	}
}

// forgetAttempts drops the counts of the seqs from first up to end.
func (st *Stream) forgetAttempts(first, end uint64) {
	if end-first < uint64(len(st.attempts)) {
		for seq := first; seq < end; seq++ {
			delete(st.attempts, seq)
		}
		return
	}
	maps.DeleteFunc(st.attempts, func(seq uint64, _ Attempts) bool { return first <= seq && seq < end })
	if len(st.attempts) == 0 {
		st.attempts = nil // a map never shrinks
	}
}
