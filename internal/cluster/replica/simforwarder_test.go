package replica

import (
	"errors"
	"slices"

	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
)

// maxOpenBatches keeps the messages that arrive late from pushing resendable ids out.
const maxOpenBatches = 4

// simForwarder sends its batches to any Leader, in any order, and misses some answers.
// It is guarded by the simulation's lock of the fates.
type simForwarder struct {
	id, next uint64
	open     []*simBatch
}

type simBatch struct {
	first    uint64
	messages []codec.Message
	fates    []*fate
	outcome  *outcome // the first that any leader gave
	isOver   bool
}

// end gives the messages their one outcome, which is nil if the batch is given up.
func (b *simBatch) end(o *outcome) {
	for i, f := range b.fates {
		f.outcomes++
		if o != nil && slices.Contains(o.refused, i) {
			f.refusals++
		} else if o != nil {
			f.confirmed = true
		}
	}
	b.isOver = true
}

func (s *simulation) forward(q *testQueue, l *Leader) {
	s.fatesMu.Lock()
	f := s.forwarders[q]
	f.open = slices.DeleteFunc(f.open, func(b *simBatch) bool { return b.isOver })
	switch chance := s.random.IntN(100); {
	case chance == 0: // its node restarts
		for _, b := range f.open {
			b.end(nil)
		}
		*f = simForwarder{id: f.id + 1}
	case chance < 3 && len(f.open) > 0: // its patience ends
		f.open[0].end(nil)
	case chance < 60 && len(f.open) < maxOpenBatches:
		b := &simBatch{first: f.next}
		for range 1 + s.random.IntN(3) {
			b.messages = append(b.messages, newMessage(uint64(len(s.fates)), s.random.IntN(200), 0))
			b.fates = append(b.fates, &fate{queue: q, sends: 1, forwarder: f.id})
			s.fates = append(s.fates, b.fates[len(b.fates)-1])
		}
		f.open, f.next = append(f.open, b), f.next+uint64(len(b.messages))
	}
	s.fatesMu.Unlock()
	s.sendOpen(f, l, true)
}

// sendOpen tells whether there was anything to send.
func (s *simulation) sendOpen(f *simForwarder, l *Leader, isLossy bool) bool {
	s.fatesMu.Lock()
	open := slices.DeleteFunc(slices.Clone(f.open), func(b *simBatch) bool { return b.isOver })
	s.fatesMu.Unlock()
	for _, b := range open {
		if isLossy && s.random.IntN(4) == 0 {
			continue
		}
		isHeard := !isLossy || s.random.IntN(3) > 0
		l.Publish(remote.Stamp{Node: 9, Forwarder: f.id, First: b.first, Oldest: open[0].first}, b.messages, func(refused []int, err error) {
			s.noteAnswer(b, outcome{refused, err}, isHeard)
		})
	}
	return len(open) > 0
}

func (s *simulation) noteAnswer(b *simBatch, o outcome, isHeard bool) {
	s.fatesMu.Lock()
	defer s.fatesMu.Unlock()
	switch {
	case errors.Is(o.err, remote.ErrUndecided):
		s.tally.undecided++
		return
	case b.isOver:
		return
	case o.err != nil:
		s.failf("a forwarded batch was nacked: %w", o.err)
		return
	case b.outcome == nil:
		b.outcome = &o
	case !slices.Equal(b.outcome.refused, o.refused):
		s.failf("a batch had %v refused, and then %v", b.outcome.refused, o.refused)
	default:
		s.tally.answeredAgain++
	}
	if isHeard {
		b.end(&o)
	}
}

// finishForwarding expects an outcome for every batch that was not given up.
func (s *simulation) finishForwarding(q *testQueue) {
	if !s.until(func() bool { return q.settled() && !s.sendOpen(s.forwarders[q], q.leader(), false) }) {
		s.failf("forwarded batches have no outcome: %v", q)
	}
}

// checkForwardedOrder needs the lock of the fates.
func (s *simulation) checkForwardedOrder(messages []stored) {
	last := map[uint64]uint64{}
	for _, m := range messages {
		forwarder := s.fates[m.id].forwarder
		if forwarder != 0 && m.id < last[forwarder] {
			s.failf("forwarded message %d is behind %d", m.id, last[forwarder])
		}
		last[forwarder] = m.id
	}
}
