package store

import (
	"cmp"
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

var trimAll = trimRule{endedBefore: math.MaxInt64, notFrom: math.MaxInt64}

func ruleOf(limits retention.Limits, has Retained, now time.Time) trimRule {
	if !limits.IsSet() {
		return trimAll
	}
	return trimRule{endedBefore: limits.Cutoff(now.UnixMilli()), surplus: limits.Surplus(uint64(has.Count), has.Bytes), notFrom: math.MaxInt64}
}

func (r trimRule) spares(has Retained) bool {
	return has.Count == 0 || has.Oldest >= r.endedBefore && r.surplus == 0
}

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
	case e.Time >= rule.endedBefore && rule.surplus < size:
		count = min(count, uint64(math.Ceil(float64(rule.surplus)*float64(count)/float64(size))))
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

// Surplus describes the retained messages that other limits would make the stream forget now.
// It changes nothing, and waits for the disk.
func (st *Stream) Surplus(limits retention.Limits) (Retained, error) {
	has := st.Retained()
	rule := ruleOf(limits, has, time.Now())
	if rule.spares(has) {
		return Retained{}, nil
	}
	p, err := st.planTrim(rule, has)
	if err != nil {
		return Retained{}, err
	}
	return Retained{Count: int64(p.seqs.Len()), Bytes: p.bytes, Oldest: has.Oldest}, nil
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

// trim applies each stream's limits.
func (s *Store) trim() error {
	for _, st := range s.retainingStreams() {
		st.mu.Lock()
		rule, has := s.ruleFor(st.retention)
		st.mu.Unlock()
		if rule.spares(has) {
			continue
		}
		if _, err := s.forget(st, rule, has); err != nil {
			return err
		}
	}
	return nil
}

// ruleFor needs the stream's mutex.
func (s *Store) ruleFor(r *retentionState) (trimRule, Retained) {
	now := time.Now()
	switch {
	case r == nil:
		return trimRule{}, Retained{}
	case r.limits.IsSet():
		r.unlimitedSince = time.Time{}
	case r.unlimitedSince.IsZero():
		r.unlimitedSince = now
	}
	if !r.limits.IsSet() && now.Sub(r.unlimitedSince) < s.opts.retentionGrace {
		return trimRule{}, Retained{}
	}
	return ruleOf(r.limits, r.summary(), now), r.summary()
}
