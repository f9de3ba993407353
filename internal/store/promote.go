package store

import (
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/wal"
)

// A stream changes its durability in place. The messages of a transient one are
// in the log and the indexes already, and the sync of a commit covers all that
// lies before it. Only the stream's state is missing, so a promotion logs that.

// SetDurable makes a stream durable, with the messages that are live at the
// Commit, or transient, which ends any hiding. It copies no message, and does nothing to a stream that
// has been dropped or released.
func (b *Batch) SetDurable(st *Stream, durable bool) {
	if durable {
		b.add(st, change{kind: kindPromote})
	} else {
		b.add(st, change{kind: kindDemote})
	}
}

// Promotions counts the streams that have been made durable since Open.
//
// Suppose that a publisher sees that a stream is transient, and decides to confirm
// without a sync. The queue is then made durable, and the publisher commits: its
// message is now promised to be on disk, and is not. So it reads this count before
// Stream.Durable and after Commit, and waits for the sync if the two differ.
func (s *Store) Promotions() uint64 { return s.promotions.Load() }

// stageDurability is stageChange for a promotion or a demotion.
func (s *Store) stageDurability(st *Stream, c *change) wal.Need {
	promoting := c.kind == kindPromote
	if st.dropped || st.Durable() == promoting {
		return wal.NeedSyncNow // whatever made it so may not be durable yet
	}
	if pages := st.pages(); pages != nil {
		s.stageDurability(pages, &change{kind: c.kind, stream: pages.id})
	}
	s.setDurable(st, promoting)
	if promoting {
		s.promotions.Add(1)
		c.value = appendStream(nil, st)
		if st.hasHidingState() || st.retention != nil {
			c.value = appendHidingState(c.value, st)
		}
		if st.retention != nil {
			c.value = appendRetention(c.value, st.retention)
		}
	}
	s.logChange(c)
	return wal.NeedSyncNow
}

// promoteUnlogged has the streams that a batch promotes count as durable, though the log has stopped.
// Their queues' definitions say so from now on, so whoever writes to them must wait for a sync, which fails.
func (s *Store) promoteUnlogged(b *Batch) {
	for i := range b.ops {
		if op := &b.ops[i]; op.kind == kindPromote {
			op.target.durable.Store(true)
			s.promotions.Add(1)
		}
	}
}

func (s *state) setDurable(st *Stream, durable bool) {
	st.durable.Store(durable)
	st.created = durable
	if durable {
		s.streams[st.id] = st
	} else {
		delete(s.streams, st.id)
		st.mu.Lock()
		st.hidden = nil
		st.mu.Unlock()
	}
}

// follow returns the stream of a transient target if the log is known to
// promote it, and otherwise nil. Replay notes where its messages lie.
func (p *replayer) follow(label uint64) *Stream {
	if p.promoted[label] && p.followed[label] == nil {
		p.followed[label] = newStream(label) // only its runs will be kept
	}
	return p.followed[label]
}

func (p *replayer) promote(encoded []byte) error {
	d := codec.NewDecoder(encoded)
	saved := decodeStream(&d)
	if d.More() {
		p.decodeHidingState(&d, saved)
	}
	if d.More() {
		p.decodeRetention(&d, saved)
	}
	if err := decodeError(&d); err != nil {
		return err
	}
	if err := p.cohorts.catchUp(saved.id); err != nil {
		return err
	}
	if st := p.streams[saved.id]; st != nil {
		if !p.afterLoss {
			return errOutOfSequence
		}
		p.demote(st)
	}
	p.noteStream(max(saved.id, saved.label))
	p.promoted[saved.label] = true
	// No settle was logged while it was transient, so its runs are counted afresh.
	if st := p.followed[saved.label]; st != nil {
		saved.runs = st.runs
		delete(p.followed, saved.label)
	}
	saved.mu.Lock()
	defer saved.mu.Unlock()
	for _, r := range saved.runs {
		r.stream, r.kept = saved, saved.kept.Count(r.first, r.end)
	}
	p.removeDeadRuns(saved, 0, len(saved.runs))
	p.setDurable(saved, true)
	return nil
}

func (p *replayer) demote(st *Stream) {
	p.setDurable(st, false)
	p.setRetention(st, nil) // its pages have a demotion of their own, and a promotion brings all back
	if p.promoted[st.label] {
		p.followed[st.label] = st
	} else {
		p.release(st)
	}
}

// finish forgets the streams that the log leaves transient.
func (p *replayer) finish() {
	for _, st := range p.followed {
		p.release(st)
	}
}
