package dedup

import (
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/store"
)

// Local is the ids of a queue whose streams only this broker writes.
type Local struct {
	table *Table
	// rank orders the locks of tables.
	rank uint64

	// Guarded by the table's lock.
	journal *Journal
	// fresh are the ids that the present round has for the journal.
	fresh []*ID
}

var lastRank atomic.Uint64

// OpenLocal reads a queue's journal, and so waits for the disk unless that is
// empty. Ids that cannot be read are forgotten, and the store reports the damage.
// If the settings ask for no ids it erases the journal instead, and returns nil.
func OpenLocal(journal *Journal, s Settings, total *atomic.Uint64) *Local {
	if !s.On() {
		journal.Erase()
		return nil
	}
	l := &Local{journal: journal, rank: lastRank.Add(1)}
	l.table = NewTable(s, total, l.trim)
	_ = l.table.Load(journal.View())
	return l
}

// Table returns the table, to configure or to close it, or nil if l is.
func (l *Local) Table() *Table {
	if l == nil {
		return nil
	}
	return l.table
}

// Erase closes the table and removes the journal.
func (l *Local) Erase() {
	l.table.Close()
	l.table.Lock()
	defer l.table.Unlock()
	l.journal.Erase()
}

func (l *Local) trim(keep int) {
	var b store.Batch
	l.journal.Trim(&b, uint64(keep))
	l.journal.store.Commit(&b)
}

// record adds what the round has changed to b, behind the messages, which thus
// still share their records.
func (l *Local) record(b *store.Batch) {
	for _, id := range l.fresh {
		l.journal.Append(b, id, 0)
	}
	l.fresh = emptied(l.fresh)
	if keep, ok := l.table.Surplus(); ok {
		l.journal.Trim(b, uint64(keep))
	}
}

// maxSpare is the most room, in items, that scratch space keeps between uses.
const maxSpare = 4096

func emptied[T any](scratch []T) []T {
	if cap(scratch) > maxSpare {
		return nil
	}
	clear(scratch)
	return scratch[:0]
}
