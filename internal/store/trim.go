package store

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/rangeset"
)

// This file is the trimmer, which forgets the retained messages that are past their stream's limits.

// defaultRetentionGrace is how long a stream whose limits have gone keeps what it has.
// A policy that is replaced by deleting it and setting another thus costs no history.
const defaultRetentionGrace = 20 * time.Second

// trimRule says which messages go, from the start of a journal.
type trimRule struct {
	// All go that ended before endedBefore, and then more until surplus is covered.
	endedBefore, surplus int64
	// None goes that ended at notFrom or later.
	notFrom int64
}

var trimAll = olderThan(math.MaxInt64)

func olderThan(cutoff int64) trimRule { return trimRule{endedBefore: cutoff, notFrom: math.MaxInt64} }

// trimPlan is what a rule takes of one stream.
type trimPlan struct {
	seqs   rangeset.Set
	bytes  int64
	oldest int64 // of the messages that stay
	// The journal's pages before donePages name nothing that stays.
	pages     *Stream
	donePages uint64
}

// planTrim waits for the disk.
func (st *Stream) planTrim(rule trimRule, has Retained) (*trimPlan, error) {
	view := st.Endings()
	p := &trimPlan{pages: view.pages, oldest: has.Oldest}
	takesAll := true
	if rule != trimAll {
		err := view.Each(func(e Ended) bool {
			p.oldest, takesAll = e.Time, p.take(e, &rule)
			return takesAll && !st.store.stopping()
		})
		if err != nil || st.store.stopping() {
			return nil, cmp.Or(err, ErrClosed)
		}
	}
	p.donePages = view.page
	if takesAll {
		p.takeRest(&view.Seqs, has)
		return p, nil
	}
	// A message whose page is lost goes when no page is left that could have named it.
	if len(view.chapters) > 0 && view.chapters[0].endPage <= p.donePages {
		unnamed := view.Seqs.Clone()
		for _, c := range append(view.chapters, view.open) {
			for _, seqs := range c.cover {
				if c.endPage == 0 || c.endPage > p.donePages {
					unnamed.Remove(seqs.First, seqs.End)
				}
			}
		}
		p.takeRest(&unnamed, has)
	}
	return p, nil
}

// take adds as many of some messages as the rule asks for, and tells whether that is all of them.
func (p *trimPlan) take(e Ended, rule *trimRule) bool {
	count, size := e.Count, retention.Size(e.Count, e.Bytes)
	switch {
	case e.Time >= rule.notFrom, e.Time >= rule.endedBefore && rule.surplus <= 0:
		return false
	case e.Time >= rule.endedBefore:
		count = countToCover(rule.surplus, count, size)
	}
	part := e.part(rangeset.Range{First: e.First, End: e.First + count})
	p.seqs.Add(part.First, part.end())
	p.bytes += part.Bytes
	rule.surplus -= retention.Size(part.Count, part.Bytes)
	return count == e.Count
}

// takeRest adds seqs whose sizes are not known, and so are taken to be the mean of the others.
func (p *trimPlan) takeRest(seqs *rangeset.Set, has Retained) {
	others := uint64(max(has.Count-int64(p.seqs.Len()), 0))
	var added uint64
	for r := range seqs.All() {
		added += p.seqs.Add(r.First, r.End)
	}
	if added > 0 {
		p.bytes += shareOf(max(has.Bytes-p.bytes, 0), added, others)
	}
}

// RetainedBeyond returns how many of the retained messages of some streams other limits would make
// them forget now. It takes those within the age to be of one size. It changes nothing, and waits for the disk.
func RetainedBeyond(ctx context.Context, streams []*Stream, limits retention.Limits) (int64, error) {
	has := RetainedIn(streams)
	if !limits.IsSet() {
		return has.Count, nil
	}
	var old Retained
	if cutoff := limits.Cutoff(time.Now().UnixMilli()); has.Count > 0 && has.Oldest < cutoff {
		var err error
		old, err = CountRetained(ctx, streams, retention.Filter{Until: cutoff - 1})
		if err != nil {
			return old.Count, err
		}
	}
	rest := Retained{Count: max(has.Count-old.Count, 0), Bytes: max(has.Bytes-old.Bytes, 0)}
	return old.Count + int64(countToCover(limits.Surplus(uint64(rest.Count), rest.Bytes), uint64(rest.Count), rest.size())), nil
}

// countToCover returns how many of some equal messages, which count for size in all, make up a surplus.
func countToCover(surplus int64, count uint64, size int64) uint64 {
	if surplus >= size {
		return count
	}
	return min(count, uint64(math.Ceil(float64(surplus)*float64(count)/float64(size))))
}

// forget applies a rule to a stream, and returns what has gone. It needs the trimmer's mutex.
func (s *Store) forget(st *Stream, rule trimRule, has Retained) (Retained, error) {
	p, err := st.planTrim(rule, has)
	if err != nil {
		return Retained{}, err
	}
	var b Batch
	if p.pages != nil {
		b.Settle(p.pages, 0, p.donePages, int64(p.pages.CountLive(0, p.donePages))*int64(s.opts.journalPage))
	}
	b.add(st, change{kind: kindForget, bytes: p.bytes, at: p.oldest})
	for seqs := range p.seqs.All() {
		b.add(st, change{kind: kindForget, seq: seqs.First, count: seqs.End - seqs.First, at: p.oldest})
	}
	s.Commit(&b)
	s.forgotten.Add(p.bytes)
	return Retained{Count: int64(p.seqs.Len()), Bytes: p.bytes, Oldest: has.Oldest}, s.Err()
}

func (s *Store) retainingStreams() []*Stream {
	s.log.Lock()
	defer s.log.Unlock()
	return slices.Collect(maps.Keys(s.retaining))
}

// trim applies the limits of all streams.
func (s *Store) trim() error {
	type pool struct {
		id     uint64
		limits retention.Limits
	}
	pools, now := map[pool][]*Stream{}, time.Now()
	for _, st := range s.retainingStreams() {
		st.mu.Lock()
		r := st.retention
		has, cutoff := r.summary(), r.cutoff(now, s.opts.retentionGrace)
		if has.Count > 0 && r.limits.Bytes > 0 {
			key := pool{r.pool, r.limits}
			pools[key] = append(pools[key], st)
		}
		st.mu.Unlock()
		if has.Count > 0 && has.Oldest < cutoff {
			if _, err := s.forget(st, olderThan(cutoff), has); err != nil {
				return err
			}
		}
	}
	for pool, streams := range pools {
		has := RetainedIn(streams)
		if _, err := s.forgetOldest(streams, pool.limits.Surplus(uint64(has.Count), has.Bytes)); err != nil {
			return err
		}
	}
	return nil
}

// cutoff returns the time before which an ending is too old. It is for the trimmer, and needs the stream's mutex.
func (r *retentionState) cutoff(now time.Time, grace time.Duration) int64 {
	switch {
	case r == nil:
	case r.limits.IsSet():
		r.unlimitedSince = time.Time{}
		return r.limits.Cutoff(now.UnixMilli())
	case r.unlimitedSince.IsZero():
		r.unlimitedSince = now
	case now.Sub(r.unlimitedSince) >= grace:
		return math.MaxInt64
	}
	return math.MinInt64
}

// forgetSteps is into how many steps forgetOldest divides the time that the endings span.
// Within one step, streams lose their messages one after the other and not in turns.
const forgetSteps = 64

// forgetOldest forgets messages of some streams that count for so many bytes. It needs the trimmer's mutex.
func (s *Store) forgetOldest(streams []*Stream, bytes int64) (gone Retained, err error) {
	type source struct {
		stream *Stream
		has    Retained
	}
	has := RetainedIn(streams)
	step := max((time.Now().UnixMilli()-has.Oldest)/forgetSteps, 1)
	// What ends meanwhile is left for the next time, so that this comes to an end.
	for gone.size() < bytes && gone.Count < has.Count {
		var sources []source
		for _, st := range streams {
			if has := st.Retained(); has.Count > 0 {
				sources = append(sources, source{st, has})
			}
		}
		if len(sources) == 0 {
			break
		}
		slices.SortFunc(sources, func(a, b source) int { return cmp.Compare(a.has.Oldest, b.has.Oldest) })
		notFrom := int64(math.MaxInt64)
		if len(sources) > 1 {
			notFrom = max(sources[0].has.Oldest+step, sources[1].has.Oldest)
		}
		for _, source := range sources {
			rule := trimRule{surplus: bytes - gone.size(), notFrom: notFrom}
			if bytes >= has.size() {
				rule = trimAll
			} else if source.has.Oldest >= notFrom || rule.surplus <= 0 {
				break
			}
			more, err := s.forget(source.stream, rule, source.has)
			if err != nil {
				return gone, err
			}
			gone.Add(more)
		}
	}
	return gone, nil
}
