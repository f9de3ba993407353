package idindex

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs"
)

// Target is a stream to search, whether or not it is indexed.
type Target struct {
	Stream *store.Stream
	// Header, unless empty, names a header that is an id.
	Header string

	// Search sets these. Unread counts the messages that it had no time for, and Damaged
	// those that cannot be read. Any of them may have the id.
	Unread, Damaged uint64
}

// Match is a message that has the id. It may have gone since.
type Match struct {
	// Target is an index of the targets.
	Target int
	Seq    uint64
	Entry  *store.Entry
	Kind   message.IDKind
}

// errEnough ends a search whose visitor wants no more.
var errEnough = errors.New("enough has been found")

// Search passes to visit, until that returns false, each message of the targets that has an id, which
// must not be empty. The match is valid during the call. Search looks in the tables, newest first, and
// then reads the messages that they do not cover until ctx ends. It waits for the disk, and fails
// only if the store has been closed.
func (x *Index) Search(ctx context.Context, id string, targets []Target, visit func(*Match) bool) error {
	s := &search{
		Index: x, id: id, hash: hashOf([]byte(id)), targets: targets, visit: visit,
		reader: store.NewReader(), matched: map[place]bool{},
	}
	defer s.reader.Close()
	hits, tables := s.begin()
	err := s.check(ctx, hits)
	for _, t := range slices.Backward(tables) {
		if err == nil {
			err = s.searchTable(ctx, t)
		} else {
			s.uncover(t)
		}
	}
	for _, rest := range s.uncovered() {
		if err == nil {
			err = s.scan(ctx, &rest)
		}
		targets[rest.target].Unread += rest.count
	}
	if errors.Is(err, errEnough) || errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

// search is one call of Search.
type search struct {
	*Index
	id      string
	hash    uint32
	targets []Target
	visit   func(*Match) bool

	// covered has, for each target that is indexed, the seqs that the tables answer for.
	covered  map[int]*rangeset.Set
	targetOf map[*coverage]int
	reader   *store.Reader
	ids      message.IDReader
	// matched keeps a message from being visited twice. A crash can bring back a
	// table that was deleted, beside the one that has its messages now.
	matched map[place]bool
}

type place struct {
	target int
	seq    uint64
}

// begin takes the coverages, the open table's hits and the other tables at one instant.
func (s *search) begin() ([]hit, []*table) {
	s.covered, s.targetOf = map[int]*rangeset.Set{}, map[*coverage]int{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, t := range s.targets {
		if c := s.coverages[t.Stream]; c != nil && c.header == t.Header {
			s.covered[i], s.targetOf[c] = new(c.seqs.Clone()), i
		}
	}
	return s.open.lookUp(s.hash), slices.Clone(s.tables)
}

func (s *search) searchTable(ctx context.Context, t *table) error {
	isWanted := func(candidate span) bool {
		_, ok := s.targetOf[candidate.coverage]
		return ok
	}
	if !slices.ContainsFunc(t.spans, isWanted) {
		return nil
	}
	if err := ctx.Err(); err != nil {
		s.uncover(t)
		return err
	}
	var hits []hit
	err := s.read(t.number, func(f vfs.File) (err error) {
		hits, err = t.lookUp(f, s.hash)
		return err
	})
	if err == nil {
		return s.check(ctx, hits)
	}
	// A file that is missing has most likely been swept since the search began.
	if !t.isDamaged.Swap(true) && !errors.Is(err, fs.ErrNotExist) {
		s.warnOfDamage(t.number, err)
	}
	s.uncover(t)
	return nil
}

// uncover leaves to the scan the messages of a table that has not been searched.
func (s *search) uncover(t *table) {
	for _, lost := range t.spans {
		if target, ok := s.targetOf[lost.coverage]; ok {
			s.covered[target].Remove(lost.first, lost.end)
		}
	}
}

// check reads the messages of a table's hits, newest first.
func (s *search) check(ctx context.Context, hits []hit) (err error) {
	for _, h := range slices.Backward(hits) {
		target, ok := s.targetOf[h.coverage]
		if !ok || h.coverage.stream.CountKept(h.seq, h.seq+1) == 0 {
			continue
		}
		err = cmp.Or(err, ctx.Err())
		if err != nil {
			s.targets[target].Unread++
			continue
		}
		_, err = s.examine(target, h.seq, h.seq+1)
	}
	return err
}

// examine reads one message, and visits it if it has the id. It returns the next seq
// that is worth reading, which is at most end.
func (s *search) examine(target int, seq, end uint64) (next uint64, err error) {
	t := &s.targets[target]
	e, err := s.reader.Read(t.Stream, seq)
	if err != nil {
		next, ok := skipUnreadable(seq, err)
		if !ok {
			return seq, err
		}
		next = min(next, end)
		t.Damaged += t.Stream.CountKept(seq, next) // which leaves out one that has only gone
		return next, nil
	}
	if kind, ok := s.ids.Read(&e.Message, t.Header).Match(s.id); ok && !s.matched[place{target, seq}] {
		s.matched[place{target, seq}] = true
		if !s.visit(&Match{Target: target, Seq: seq, Entry: e, Kind: kind}) {
			return seq + 1, errEnough
		}
	}
	return seq + 1, nil
}

// remainder is the messages of a target, before end, that no table answers for.
type remainder struct {
	target     int
	covered    *rangeset.Set
	end, count uint64
}

// uncovered returns the shortest first, so that one long backlog cannot use up the time of all the others.
func (s *search) uncovered() (all []remainder) {
	nothing := new(rangeset.Set)
	for i, t := range s.targets {
		r := remainder{target: i, covered: cmp.Or(s.covered[i], nothing), end: t.Stream.Tail().End}
		r.count = r.countFrom(t.Stream, 0)
		if r.count > 0 {
			all = append(all, r)
		}
	}
	slices.SortStableFunc(all, func(a, b remainder) int { return cmp.Compare(a.count, b.count) })
	return all
}

func (r *remainder) countFrom(st *store.Stream, first uint64) (count uint64) {
	for seqs := range r.covered.Within(first, r.end) {
		count += st.CountKept(first, seqs.First)
		first = seqs.End
	}
	return count + st.CountKept(first, r.end)
}

// scan leaves in r the count of what it has not read.
func (s *search) scan(ctx context.Context, r *remainder) (err error) {
	st := s.targets[r.target].Stream
	var seq uint64
	for err == nil {
		seqs, ok := nextUncovered(st, r.covered, seq, r.end)
		if !ok {
			r.count = 0
			return nil
		}
		// Consumers may empty the range meanwhile, so it is looked up again after each batch.
		end := min(seqs.End, seqs.First+batchMessages)
		for seq = seqs.First; seq < end && err == nil; {
			err = ctx.Err()
			if err == nil {
				seq, err = s.examine(r.target, seq, seqs.End)
			}
		}
	}
	r.count = r.countFrom(st, seq)
	return err
}
