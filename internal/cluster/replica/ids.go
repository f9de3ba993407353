package replica

import (
	"errors"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// A leader's table is ahead of its journal by the entries in flight. That is safe
// because a duplicate waits for an entry behind the original's, and once an entry
// of a leader has failed, so do all later ones. The next leader starts from the journal.

// maxJudged keeps an entry with ids from failing for its size, which is the one
// way in which it could fail while later ones succeed.
const maxJudged = consensus.MaxProposal - 2*entryBytes

// opsOverhead is more than the operations for a message add to its bytes.
const opsOverhead = 128

var errTooLarge = errors.New("the messages are too large to replicate together")

// judge is a leader's table of ids. A nil one finds no ids, and writes none.
type judge struct {
	table *dedup.Table
	// loaded is closed once the table has all of the journal, or err says why not.
	loaded chan struct{}
	err    error

	// Scratch space, guarded by the table's lock.
	message message.Message
	fresh   []dedup.ID // of the publish in hand
}

// Deduplicate applies settings, and has duplicates added to total. Its first call
// must come before the first Publish, and its calls must not overlap.
func (l *Leader) Deduplicate(s dedup.Settings, total *atomic.Uint64) {
	if j := l.judge.Load(); j != nil {
		j.table.Configure(s)
		return
	}
	stored := l.journal.View()
	if !s.On() && stored.Len() == 0 {
		return
	}
	j := &judge{table: dedup.NewTable(s, total, l.trimIDs), loaded: make(chan struct{})}
	l.judge.Store(j)
	go func() {
		defer close(j.loaded)
		if j.err = j.table.Load(stored); j.err != nil {
			l.unreadable(j.err)
		}
		if l.isRetired() {
			j.table.Close() // retire may have come too early to see it
		}
	}()
}

// Deduplication returns the figures of the table.
func (l *Leader) Deduplication() dedup.Stats {
	if j := l.judge.Load(); j != nil {
		return j.table.Stats()
	}
	return dedup.Stats{}
}

func (l *Leader) trimIDs(keep int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.retired {
		e := l.open()
		e.data = appendOp(e.data, opTrimIDs, 0, uint64(keep))
	}
}

// beginJudging waits for the table, and locks it until end. It returns nil if
// the queue does not deduplicate.
func (l *Leader) beginJudging(messages []store.Message) (*judge, error) {
	j := l.judge.Load()
	if j == nil || !j.table.On() {
		return nil, nil
	}
	size := 0
	for i := range messages {
		size += len(messages[i].Route) + len(messages[i].Props) + len(messages[i].Body) + opsOverhead
	}
	if size > maxJudged {
		return nil, errTooLarge
	}
	if <-j.loaded; j.err != nil {
		return nil, j.err
	}
	j.table.Lock()
	return j, nil
}

func (j *judge) end() {
	if j != nil {
		j.message, j.fresh = message.Message{}, j.fresh[:0]
		j.table.Unlock()
	}
}

// idOf returns the id that m is judged by, if any.
func (j *judge) idOf(m *store.Message) (dedup.ID, bool) {
	if j == nil {
		return dedup.ID{}, false
	}
	j.message.Load(m)
	return dedup.Of(&j.message)
}

// appendIDs adds the operations that the publish in hand makes on the journal.
func (j *judge) appendIDs(b []byte, now int64) []byte {
	if j == nil {
		return b
	}
	for _, id := range j.fresh {
		b = appendID(b, dedup.Record{ID: id, Time: now})
	}
	if keep, ok := j.table.Surplus(); ok {
		b = appendOp(b, opTrimIDs, 0, uint64(keep))
	}
	return b
}
