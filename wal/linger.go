package wal

import "time"

// Publishers that wait for their confirms fall into two crowds on a slow disk. One is
// being synced while the other waits, and the next sync begins just before the first
// crowd is back, so every confirm takes two syncs. A short wait after a sync makes
// one crowd of them. It is kept up only while those who were confirmed do come back.

const (
	// A disk that syncs faster than slowSync is never kept waiting.
	slowSync = 750 * time.Microsecond
	// syncWindow is how many syncs the disk's speed is remembered for, at least.
	syncWindow = 256
	// maxLingerBackoff bounds how many commits go without a wait after one that was in vain.
	maxLingerBackoff = 255
)

// linger decides whether a commit that is due waits for more.
type linger struct {
	// The shortest sync of this window and of the last. The longer ones tell how much
	// was written, and a wait does nothing for a disk that is short of bandwidth.
	shortest, shortestBefore time.Duration
	syncs                    int

	until time.Time // zero if the next commit does not wait
	// waiting is how many items missed the last sync, and confirmed how many were in it.
	waiting, confirmed int
	backoff, skip      int
}

func (g *linger) noteSync(took time.Duration) {
	if g.syncs%syncWindow == 0 {
		g.shortestBefore, g.shortest = g.shortest, took
	}
	g.syncs++
	g.shortest = min(g.shortest, took)
}

func (g *linger) syncTime() time.Duration {
	if g.syncs <= syncWindow {
		return g.shortest
	}
	return min(g.shortest, g.shortestBefore)
}

// plan follows a sync.
func (g *linger) plan(now time.Time, confirmed, waiting int) {
	g.until, g.confirmed, g.waiting = time.Time{}, confirmed, waiting
	switch {
	case confirmed == 0 || g.syncTime() < slowSync:
	case g.skip > 0:
		g.skip--
	default:
		g.until = now.Add(g.syncTime() / 2)
	}
}

// expected is the number of items that ends the wait.
func (g *linger) expected() int { return g.waiting + g.confirmed }

// review follows a wait, at whose end the commit has the given items.
func (g *linger) review(items int) {
	if 4*(items-g.waiting) >= 3*g.confirmed {
		g.backoff /= 2
		return
	}
	g.backoff = min(2*g.backoff+1, maxLingerBackoff)
	g.skip = g.backoff
}

// awaitCompany holds back a commit that is due. It releases the lock while it waits.
func (l *Log) awaitCompany() {
	c := &l.committer
	g := &c.linger
	if g.until.IsZero() {
		return
	}
	wait := time.Until(g.until)
	g.until = time.Time{}
	if wait <= 0 || l.staged.urgentItems >= g.expected() {
		return
	}
	l.awaitedItems = g.expected()
	c.timer.Reset(wait)
	for expired := false; !expired && !l.hasCompany(); {
		l.mu.Unlock()
		select {
		case <-l.kick:
		case <-c.timer.C:
			expired = true
		}
		l.mu.Lock()
	}
	l.awaitedItems = 0
	g.review(l.staged.urgentItems)
}

// hasCompany tells whether the committer has nothing more to wait for. It needs the lock.
func (l *Log) hasCompany() bool {
	return l.staged.urgentItems >= l.awaitedItems || l.staged.bytes >= maxAhead || l.staged.seal || l.Err() != nil
}
