package replica

import (
	"errors"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// A leader's table is ahead of its journal by the entries in flight. That is safe
// because a duplicate waits for an entry behind the original's, and once an entry
// of a leader has failed, so do all later ones. The next leader starts from the journal.

var errLoading = errors.New("the deduplication ids are being read")

// dedupTable is a leader's table of ids. A nil one finds no ids, and writes none.
type dedupTable struct {
	table *dedup.Table
	// loaded is closed once the table has all of the journal, or err says why not.
	loaded chan struct{}
	err    error

	// Scratch space, guarded by the table's lock.
	message message.Message
	id      dedup.ID   // of the message in hand
	fresh   []dedup.ID // of the publish in hand
}

// Deduplicate applies settings, and has duplicates added to total. Its first call
// must come before the first Publish, and its calls must not overlap.
func (l *Leader) Deduplicate(s dedup.Settings, total *atomic.Uint64) {
	if t := l.ids.Load(); t != nil {
		t.table.Configure(s)
		return
	}
	stored := l.journal.View()
	if !s.On() && stored.Len() == 0 {
		return
	}
	t := &dedupTable{table: dedup.NewTable(s, total, l.trimIDs), loaded: make(chan struct{})}
	l.ids.Store(t)
	if stored.Len() == 0 {
		close(t.loaded)
		return
	}
	go func() {
		defer close(t.loaded)
		t.err = t.table.Load(stored)
		if t.err != nil {
			l.unreadable(t.err)
		}
		if l.isRetired() {
			t.table.Close() // retire may have come too early to see it
		}
	}()
}

// Deduplication returns the figures of the table.
func (l *Leader) Deduplication() dedup.Stats {
	if t := l.ids.Load(); t != nil {
		return t.table.Stats()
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

// lockIDs locks the table until unlock. It returns nil if
// the queue does not deduplicate.
func (l *Leader) lockIDs() (*dedupTable, error) {
	t := l.ids.Load()
	if t == nil || !t.table.On() {
		return nil, nil
	}
	select {
	case <-t.loaded:
	default:
		return nil, errLoading
	}
	if t.err != nil {
		return nil, errLoading // the replica is halting, and the next leader will read its own
	}
	t.table.Lock()
	return t, nil
}

func (t *dedupTable) unlock() {
	if t != nil {
		t.message, t.fresh = message.Message{}, t.fresh[:0]
		t.table.Unlock()
	}
}

// of makes m the message in hand. It returns nil if that has no id.
func (t *dedupTable) of(m *codec.Message) queue.IDs {
	if t == nil {
		return nil
	}
	t.message.Load(m)
	id, hasID := dedup.Of(&t.message)
	if !hasID {
		return nil
	}
	t.id = id
	return t
}

// IsDuplicate implements queue.IDs.
func (t *dedupTable) IsDuplicate() bool { return t.table.Drops(t.id, true) }

// Remember implements queue.IDs.
func (t *dedupTable) Remember() {
	if t.table.Add(t.id, true) {
		t.fresh = append(t.fresh, t.id)
	}
}

// appendOps adds the operations that the publish in hand makes on the journal.
func (t *dedupTable) appendOps(b []byte, now int64) []byte {
	if t == nil {
		return b
	}
	for _, id := range t.fresh {
		b = appendID(b, dedup.Record{ID: id, Time: now})
	}
	if keep, ok := t.table.Surplus(); ok {
		b = appendOp(b, opTrimIDs, 0, uint64(keep))
	}
	return b
}
