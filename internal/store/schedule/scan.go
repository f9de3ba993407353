package schedule

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
)

const never = math.MaxInt64

// scan adds the stream's new messages to the runs, and returns how many there
// were. Sorting puts messages beyond the end that it scans to: unseen is the
// earliest due time among those, or never.
func (s *Schedule) scan() (scanned int, unseen int64) {
	if end := s.stream.Tail().End; end > s.end {
		s.unscanned.Add(s.end, end)
		s.end = end
	}
	unseen = never
	for seqs := range s.unscanned.All() {
		for m := range s.read(seqs.First, seqs.End) {
			seq, due, weight := m.Seq, m.due, weigh(&m.Message)
			if s.runs.isCrowded() {
				unseen = min(unseen, s.sortChunk())
			}
			s.runs.add(seq, due, weight)
			scanned++
		}
	}
	s.unscanned.Clear()
	return scanned, unseen
}

// sortChunk turns short runs into a long one at the end of the stream, and
// returns its first due time.
func (s *Schedule) sortChunk() int64 {
	s.pool.sorting.Lock()
	defer s.pool.sorting.Unlock()
	var messages []codec.Message
	var originals []Span
	type place struct {
		due   int64
		index int
	}
	var order []place
	for _, r := range s.runs.takeChunk() {
		for m := range s.read(r.first, r.end) {
			if n := len(originals); n == 0 || originals[n-1].First+originals[n-1].Count != m.Seq {
				originals = append(originals, Span{First: m.Seq})
			}
			span := &originals[len(originals)-1]
			span.Count++
			span.BodyBytes += int64(len(m.Body))
			order, messages = append(order, place{m.due, len(messages)}), append(messages, m.clone().Message)
		}
	}
	if len(messages) == 0 || s.Stopped() {
		return never
	}
	slices.SortFunc(order, func(a, b place) int { return cmp.Compare(a.due, b.due) })
	sorted := make([]codec.Message, len(messages))
	for i, p := range order {
		sorted[i] = messages[p.index]
	}
	if !s.holder.Replace(sorted, originals) {
		s.Stop()
	}
	return order[0].due
}

// read yields the readable messages from first up to end, until the schedule
// stops. Their bytes are valid until the next is read, by this call or another.
func (s *Schedule) read(first, end uint64) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for seq := first; seq < end && !s.Stopped(); seq++ {
			entry, err := s.reader.Read(s.stream, seq)
			if err == nil {
				due, _ := message.Due(&entry.Message)
				if !yield(Message{Message: entry.Message, Seq: seq, due: due}) {
					return
				}
			} else if !s.holder.Unreadable(seq, err) {
				s.Stop()
			} else if damage, ok := errors.AsType[*store.DamageError](err); ok {
				seq = max(seq, damage.End-1)
			}
		}
	}
}

// clone returns m in bytes of its own.
func (m Message) clone() Message {
	m.Message = m.Clone()
	return m
}
