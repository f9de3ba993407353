package dedup

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// sweepInterval is the least time between two sweeps by the timer. Publishes
// sweep for themselves, so it bears only on when memory comes back.
const sweepInterval = time.Second

// Settings say what a table keeps. The zero value keeps nothing.
type Settings = policy.Deduplication

// Stats describe a table at one moment.
type Stats struct {
	IDs    int
	Memory int64 // an estimate, in bytes
	// Duplicates counts those dropped since the table was made.
	Duplicates uint64
}

// Table is the ids that a queue has lately taken.
type Table struct {
	trim  func(keep int)
	total *atomic.Uint64
	// Times count from epoch, on the monotonic clock.
	epoch time.Time
	on    atomic.Bool

	mu       sync.Mutex
	settings Settings
	window   window
	now      time.Duration // as of Lock
	// surplus is set while the journal has ids that the window has dropped.
	surplus bool
	// duplicates counts all, of which total has been told of reported.
	duplicates, reported uint64
	timer                *time.Timer // nil while none is due
	closed               bool
}

// NewTable returns an empty table, which adds its duplicates to total. When ids
// expire with no publish to see to it, it calls trim, under its lock, to have all
// but the newest keep removed from the journal.
func NewTable(s Settings, total *atomic.Uint64, trim func(keep int)) *Table {
	t := &Table{trim: trim, total: total, epoch: time.Now(), settings: s}
	t.on.Store(s.On())
	return t
}

// Load fills a table that has judged nothing yet, and waits for the disk. It
// passes over what it cannot read, and returns the first reason for that.
func (t *Table) Load(stored View) (failure error) {
	var loaded window
	for record, err := range stored.All() {
		if err == nil {
			// Another node's clock may be ahead of this one's.
			age := max(t.epoch.Sub(time.UnixMilli(record.Time)), 0)
			loaded.push(record.ID, true, -age)
		} else if failure == nil {
			failure = err
		}
	}
	t.Lock()
	defer t.Unlock()
	if !t.closed {
		t.window = loaded
		t.sweep()
	}
	return failure
}

// On tells whether publishes need judging. A nil table needs none.
func (t *Table) On() bool { return t != nil && t.on.Load() }

// Configure replaces the settings, and applies them to the ids that are held.
func (t *Table) Configure(s Settings) {
	t.Lock()
	defer t.Unlock()
	if !t.closed {
		t.settings = s
		t.on.Store(s.On())
		t.sweep()
	}
}

// Close empties the table for good, and leaves the journal as it is.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed, t.settings, t.window, t.surplus = true, Settings{}, window{}, false
	t.on.Store(false)
	t.stopTimer()
}

// Stats returns the table's figures, which are zero for a nil one.
func (t *Table) Stats() Stats {
	if t == nil {
		return Stats{}
	}
	t.Lock()
	defer t.Unlock()
	return Stats{IDs: len(t.window.latest), Memory: t.window.memory(), Duplicates: t.duplicates}
}

// Lock begins a round of Drops, Add and Surplus. What the round adds must be in
// the log, or certain to precede all later rounds there, by Unlock.
func (t *Table) Lock() {
	t.mu.Lock()
	t.now = time.Since(t.epoch)
	t.evict(t.settings.Size)
}

// Unlock ends a round.
func (t *Table) Unlock() {
	if t.duplicates > t.reported {
		t.total.Add(t.duplicates - t.reported)
		t.reported = t.duplicates
	}
	if t.timer == nil && t.window.len() > 0 {
		left := t.window.oldest().time() + t.settings.TTL - t.now
		t.timer = time.AfterFunc(max(left, sweepInterval), t.sweepWhenDue)
	}
	t.mu.Unlock()
}

// Drops tells whether a message is a duplicate, and if so counts it. durable
// says how it would be stored.
func (t *Table) Drops(id ID, durable bool) bool {
	found := t.window.covers(id, durable)
	if found {
		t.duplicates++
	}
	return found
}

// Add notes a message that is being stored, and tells whether its id must go
// into the journal with it.
func (t *Table) Add(id ID, durable bool) bool {
	if !t.settings.On() {
		return false
	}
	t.evict(t.settings.Size - 1)
	t.window.push(id, durable, t.now)
	return durable
}

// Surplus tells, once, that the journal needs only its newest keep ids, counting
// those of this round.
func (t *Table) Surplus() (keep int, ok bool) {
	ok, t.surplus = t.surplus, false
	return t.window.durable, ok
}

// evict drops the ids that have expired, and the oldest of more than size.
func (t *Table) evict(size int) {
	w := &t.window
	for w.len() > 0 && (w.len() > size || t.now-w.oldest().time() >= t.settings.TTL) {
		t.surplus = t.surplus || w.oldest().isDurable()
		w.pop()
	}
}

// sweep leaves it to Unlock to set the timer anew.
func (t *Table) sweep() {
	t.stopTimer()
	t.evict(t.settings.Size)
	t.window.shrink()
	if keep, ok := t.Surplus(); ok {
		t.trim(keep)
	}
}

func (t *Table) sweepWhenDue() {
	t.Lock()
	defer t.Unlock()
	t.sweep()
}

func (t *Table) stopTimer() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}
