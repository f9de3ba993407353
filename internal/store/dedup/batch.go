package dedup

import (
	"cmp"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
)

// Batch holds messages back from a store.Batch until its commit, and leaves out the
// duplicates then. Judging any earlier would let a duplicate on one connection be
// confirmed, or be overtaken by what follows it, before the first is in the log.
//
// Once it has a message it must get all later ones for queues, or they would pass
// it. It refers to their bytes until Commit, and belongs to one goroutine. The
// zero value is ready to use.
type Batch struct {
	messages []heldMessage
	// checks lists, message by message, the targets to be judged.
	checks []check
	// streams lists, message by message, all targets. One that drops it becomes nil.
	streams []*store.Stream
	tables  []*Local // of checks, with repeats
	// promised is what Promise has been told, and whether it is durable.
	promised map[promise]bool
	// dropped is set if there has been a duplicate since the last commit.
	dropped bool
}

type heldMessage struct {
	codec.Message
	id ID
	// Where its parts of the batch's lists end.
	checks, streams int
}

type check struct {
	ids    *Local
	stream int // in Batch.streams
}

type promise struct {
	ids *Local
	id  ID
}

// Holding tells whether messages must go through s.
func (s *Batch) Holding() bool { return len(s.tables) > 0 }

// Check has the next message judged for the one of its targets at an index.
func (s *Batch) Check(ids *Local, target int) {
	s.checks = append(s.checks, check{ids, len(s.streams) + target})
	if n := len(s.tables); n == 0 || s.tables[n-1] != ids {
		s.tables = append(s.tables, ids)
	}
}

// Append is store.Batch.Append. id matters only to the targets that are checked.
func (s *Batch) Append(targets []*store.Stream, m *codec.Message, id ID) {
	s.streams = append(s.streams, targets...)
	s.messages = append(s.messages, heldMessage{*m, id, len(s.checks), len(s.streams)})
}

// Drops tells whether a message is known to be a duplicate already, for a queue
// that must not refuse it or set room aside for it. If so it is counted, and
// Commit's ticket covers the original.
func (s *Batch) Drops(ids *Local, id ID, durable bool) bool {
	ids.table.Lock()
	defer ids.table.Unlock()
	if isDurable, ok := s.promised[promise{ids, id}]; ok && (isDurable || !durable) {
		ids.table.duplicates++
		return true
	}
	found := ids.table.Drops(id, durable)
	s.dropped = s.dropped || found
	return found
}

// Promise lets Drops know of a message that is being checked: after Commit the
// queue has either that or an earlier one like it.
func (s *Batch) Promise(ids *Local, id ID, durable bool) {
	if s.promised == nil {
		s.promised = make(map[promise]bool)
	}
	s.promised[promise{ids, id}] = durable
}

// Commit adds the messages that pass to b, with their ids, and commits that. Its
// ticket also covers the originals of those that do not.
func (s *Batch) Commit(st *store.Store, b *store.Batch) store.Ticket {
	if s.Holding() {
		s.lockTables()
		s.dropDuplicates(b)
		for _, ids := range s.tables {
			ids.record(b)
		}
	}
	ticket := st.Commit(b)
	for _, ids := range s.tables {
		ids.table.Unlock()
	}
	if s.dropped {
		// An original was in the log before its id could be found.
		ticket = max(ticket, st.Flush())
	}
	s.reset()
	return ticket
}

func (s *Batch) lockTables() {
	slices.SortFunc(s.tables, func(a, b *Local) int { return cmp.Compare(a.rank, b.rank) })
	s.tables = slices.Compact(s.tables)
	for _, ids := range s.tables {
		ids.table.Lock()
	}
}

func (s *Batch) reset() {
	s.dropped = false
	if !s.Holding() {
		return
	}
	s.messages, s.checks, s.streams, s.tables = emptied(s.messages), emptied(s.checks), emptied(s.streams), emptied(s.tables)
	if len(s.promised) > maxSpare {
		s.promised = nil
	}
	clear(s.promised)
}

func (s *Batch) dropDuplicates(b *store.Batch) {
	var checks, streams int
	for i := range s.messages {
		m := &s.messages[i]
		for _, c := range s.checks[checks:m.checks] {
			switch durable := s.streams[c.stream].Durable(); {
			case c.ids.table.Drops(m.id, durable):
				s.streams[c.stream], s.dropped = nil, true
			case c.ids.table.Add(m.id, durable):
				c.ids.fresh = append(c.ids.fresh, &m.id)
			}
		}
		targets := slices.DeleteFunc(s.streams[streams:m.streams], func(stream *store.Stream) bool { return stream == nil })
		if len(targets) > 0 {
			b.Append(targets, &m.Message)
		}
		checks, streams = m.checks, m.streams
	}
}
