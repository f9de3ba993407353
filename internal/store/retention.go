package store

import (
	"math"
	"time"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/rangeset"
)

// A stream that retains does not let go of a message when that ends. The message stays
// where it lies, kept but no longer live, and the stream's journal notes how it has ended.
// The trimmer lets go of it later, in the journal's order. So the kept seqs are what the live
// ones were some time ago, with all appends since, and take no more ranges than those did.
//
// Only the live seqs can be settled or ended, and only the retained ones can be forgotten. Whatever
// is wrong with a journal can therefore neither cost a live message nor bring back a settled one.

// retentionState is guarded like its stream. A stream has one while it has limits or retained messages.
type retentionState struct {
	limits  retention.Limits
	pool    uint64       // the same for the streams that share those limits
	seqs    rangeset.Set // a part of the stream's kept ones
	bytes   int64        // of their bodies
	oldest  int64        // when the first of them in the journal ended
	journal journal

	unlimitedSince time.Time // when the trimmer first found no limits; its own
}

// Retained describes some retained messages.
type Retained struct {
	Count int64
	// Bytes is the size of their bodies.
	Bytes int64
	// Oldest is when the first of them ended, in Unix milliseconds, or 0.
	Oldest int64
}

// Add takes in other messages.
func (r *Retained) Add(other Retained) {
	if other.Count > 0 && (r.Count == 0 || other.Oldest < r.Oldest) {
		r.Oldest = other.Oldest
	}
	r.Count += other.Count
	r.Bytes += other.Bytes
}

func (r *Retained) size() int64 { return retention.Size(uint64(r.Count), r.Bytes) }

// Retain sets the limits within which some streams, taken together, keep the messages that
// End from here on. With none they retain no more, and soon forget those that they have.
func (b *Batch) Retain(limits retention.Limits, streams ...*Stream) {
	for _, st := range streams {
		b.add(st, change{kind: kindRetain, seq: streams[0].id, count: uint64(limits.Age.Milliseconds()), bytes: limits.Bytes})
	}
}

// End is Settle for messages that a stream with limits retains. An ending without
// a time gets that of the Commit, and one without an outcome is not retained.
func (b *Batch) End(st *Stream, first, count uint64, bodyBytes int64, ending retention.Ending) {
	bodyBytes, code := max(bodyBytes, 0), ending.Code()
	if last := b.last(kindSettle); last != nil && last.target == st && last.seq+last.count == first &&
		last.count+count >= count && last.ending == code && last.at == ending.Time {
		last.count += count
		last.bytes += bodyBytes
		return
	}
	b.add(st, change{kind: kindSettle, seq: first, count: count, bytes: bodyBytes, ending: code, at: ending.Time})
}

// Recount sets the size of the bodies of a stream's live messages. It follows a copy that
// has appended retained messages and then ended them, by sizes that may have been estimates.
func (b *Batch) Recount(st *Stream, bodyBytes int64) {
	b.add(st, change{kind: kindRecount, bytes: max(bodyBytes, 0)})
}

// Retention returns the stream's limits.
func (st *Stream) Retention() retention.Limits {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.retention == nil {
		return retention.Limits{}
	}
	return st.retention.limits
}

// Retained describes the stream's retained messages.
func (st *Stream) Retained() Retained {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.retention.summary()
}

// RetainedIn describes the retained messages of some streams.
func RetainedIn(streams []*Stream) (total Retained) {
	for _, st := range streams {
		total.Add(st.Retained())
	}
	return total
}

// CountKept returns how many of the seqs from first up to end can be read, because they are live or retained.
func (st *Stream) CountKept(first, end uint64) uint64 {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.kept.Count(first, min(end, st.shownEnd()))
}

// NextKept returns the first consecutive seqs, from one on, that are live or retained.
func (st *Stream) NextKept(from uint64) (rangeset.Range, bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for seqs := range st.kept.Within(from, st.shownEnd()) {
		return seqs, true
	}
	return rangeset.Range{}, false
}

// The methods below need st.mu, and those that change anything the log lock too.

func (r *retentionState) summary() Retained {
	if r == nil || r.seqs.Len() == 0 {
		return Retained{}
	}
	return Retained{Count: int64(r.seqs.Len()), Bytes: r.bytes, Oldest: r.oldest}
}

var noSeqs rangeset.Set

// retained returns the retained seqs, which the caller must not change.
func (st *Stream) retained() *rangeset.Set {
	if st.retention == nil {
		return &noSeqs
	}
	return &st.retention.seqs
}

// pages returns the stream of the journal's full pages, or nil.
func (st *Stream) pages() *Stream {
	if st.retention == nil {
		return nil
	}
	return st.retention.journal.pages
}

func (st *Stream) retains() bool { return st.retention != nil && st.retention.limits.IsSet() }

// appendLive appends the live seqs from first up to end.
func (st *Stream) appendLive(list []rangeset.Range, first, end uint64) []rangeset.Range {
	for kept := range st.kept.Within(first, end) {
		for retained := range st.retained().Within(kept.First, kept.End) {
			if kept.First < retained.First {
				list = append(list, rangeset.Range{First: kept.First, End: retained.First})
			}
			kept.First = retained.End
		}
		if kept.First < kept.End {
			list = append(list, kept)
		}
	}
	return list
}

// finish is settle for a stream that has a retentionState. It retains the messages if it can.
func (s *state) finish(st *Stream, first, end uint64, c *change) bool {
	s.scratch = st.appendLive(s.scratch[:0], first, end)
	var left uint64
	for _, seqs := range s.scratch {
		left += seqs.End - seqs.First
	}
	if left == 0 {
		return false
	}
	ending, isRetained := retention.DecodeEnding(c.ending, c.at)
	r, bytes := st.retention, c.bytes
	for _, seqs := range s.scratch {
		if !isRetained || !st.retains() {
			s.letGo(st, seqs.First, seqs.End)
			continue
		}
		e := Ended{First: seqs.First, Count: seqs.End - seqs.First, Ending: ending}
		e.Bytes = shareOf(bytes, e.Count, left)
		bytes, left = bytes-e.Bytes, left-e.Count
		if r.seqs.Len() == 0 {
			r.oldest = e.Time
		}
		r.seqs.Add(seqs.First, seqs.End)
		r.bytes += e.Bytes
		r.journal.add(e)
	}
	st.noteSettled(first, end, c.bytes)
	return true
}

// applyRetention is apply for the changes that this file, the journal and the trimmer define.
func (s *state) applyRetention(st *Stream, c *change) bool {
	r := st.retention
	switch {
	case c.kind == kindRecount:
		st.liveBytes = c.bytes + st.hiddenBytes()
		return true
	case c.kind == kindRetain:
		age := min(c.count, math.MaxInt64/uint64(time.Millisecond))
		return s.setLimits(st, c.seq, retention.Limits{Age: time.Duration(age) * time.Millisecond, Bytes: c.bytes})
	case r == nil:
		return false
	case c.kind == kindPage:
		return s.applyPage(&r.journal, c.count, c.seq)
	}
	s.scratch = s.scratch[:0]
	for seqs := range r.seqs.Within(c.seq, c.seq+c.count) {
		s.scratch = append(s.scratch, seqs)
	}
	for _, seqs := range s.scratch {
		r.seqs.Remove(seqs.First, seqs.End)
		s.letGo(st, seqs.First, seqs.End)
	}
	r.bytes, r.oldest = max(r.bytes-c.bytes, 0), c.at
	r.journal.dropSettledPages()
	s.tidyRetention(st)
	return true
}

func (s *state) setLimits(st *Stream, pool uint64, limits retention.Limits) bool {
	switch {
	case st.retention != nil && st.retention.limits == limits && st.retention.pool == pool:
		return false
	case st.retention != nil:
		st.retention.limits, st.retention.pool = limits, pool
		s.tidyRetention(st)
	case !limits.IsSet() || st.dropped:
		return false
	default:
		s.setRetention(st, &retentionState{limits: limits, pool: pool})
	}
	return true
}

func (s *state) setRetention(st *Stream, r *retentionState) {
	st.retention = r
	if r != nil {
		s.retaining[st] = struct{}{}
	} else {
		delete(s.retaining, st)
	}
}

// tidyRetention frees what a stream does not need while it has no retained message.
func (s *state) tidyRetention(st *Stream) {
	r := st.retention
	if r.seqs.Len() > 0 {
		return
	}
	if pages := r.journal.pages; pages != nil {
		delete(s.streams, pages.id)
		s.release(pages)
	}
	r.bytes, r.oldest, r.journal = 0, 0, journal{}
	if !r.limits.IsSet() {
		s.setRetention(st, nil)
	}
}

// appendRetention encodes
//
//	pool | age in ms | limit in bytes | body bytes | oldest time | range count | ranges | the journal
func appendRetention(b []byte, r *retentionState) []byte {
	b = codec.AppendUvarints(b, r.pool, uint64(r.limits.Age.Milliseconds()), uint64(r.limits.Bytes), uint64(r.bytes), uint64(r.oldest))
	return r.journal.append(appendRanges(b, r.seqs.Ranges(), r.seqs.All()))
}

func (s *state) decodeRetention(d *codec.Decoder, st *Stream) {
	r := &retentionState{pool: d.Uvarint()}
	r.limits.Age = time.Duration(d.UpTo(math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
	r.limits.Bytes, r.bytes, r.oldest = d.Int64(), d.Int64(), int64(d.Uvarint())
	decodeRanges(d, func(first, end uint64) {
		if st.kept.Count(first, end) != end-first {
			d.Fail()
		}
		r.seqs.Add(first, end)
	})
	s.decodeJournal(d, &r.journal)
	s.setRetention(st, r)
}
