package wal

// Durable returns the newest ticket that is durable, as are all before it.
func (l *Log) Durable() Ticket { return Ticket(l.durable.Load()) }

// Flush returns a ticket that covers all that was staged for a sync, and starts
// that commit now. Once the log has stopped, the ticket never becomes durable:
// what was committed since then has been dropped.
func (l *Log) Flush() Ticket {
	l.mu.Lock()
	defer l.Unlock()
	if never, stopped := l.Stopped(); stopped {
		return never
	}
	return l.Finish(NeedSyncNow, 0)
}

// Notify hurries t, and wakes w once t is durable or the log has stopped. If
// that is so already, it wakes w before it returns.
func (l *Log) Notify(t Ticket, w Waiter) {
	l.mu.Lock()
	if t <= l.Durable() || l.Err() != nil {
		l.Unlock()
		w.Wake()
		return
	}
	l.onDurable.add(t, w)
	if t == l.staged.ticket {
		l.hurry()
	}
	l.Unlock()
}

// Wait blocks until t is durable, or returns the reason why it never will be.
func (l *Log) Wait(t Ticket) error {
	if t > l.Durable() {
		woken := make(signal)
		l.Notify(t, woken)
		<-woken
	}
	if t > l.Durable() {
		return l.Err()
	}
	return nil
}

// Congested reports whether too much is waiting to be written. If so, it wakes
// w once that is over, all that is staged now has been written, or the log has stopped.
func (l *Log) Congested(w Waiter) bool {
	return l.backlog.Load() > congestedBytes && l.awaitWrite(w)
}

// CongestedBySmall is Congested without the blocks of Adopt. One of those takes long to
// write, which is no reason to hold back those who stage little.
func (l *Log) CongestedBySmall(w Waiter) bool {
	return l.backlog.Load()-l.adoptedBacklog.Load() > congestedBytes && l.awaitWrite(w)
}

func (l *Log) awaitWrite(w Waiter) bool {
	l.mu.Lock()
	defer l.Unlock()
	last := l.staged.ticket
	if l.staged.bytes == 0 {
		last--
	}
	if last <= l.written || l.Err() != nil {
		return false
	}
	if last == l.staged.ticket {
		l.hurry()
	}
	l.onWritten.add(last, w)
	return true
}

type signal chan struct{}

func (s signal) Wake() { close(s) }

type waitEntry struct {
	ticket Ticket
	waiter Waiter
}

// waitList holds waiters for at most two commits, the one being written and the
// one being staged, so a pass over it is never wasted twice.
type waitList []waitEntry

func (list *waitList) add(t Ticket, w Waiter) { *list = append(*list, waitEntry{t, w}) }

// take moves the waiters for tickets up to t onto the end of woken.
func (list *waitList) take(t Ticket, woken []Waiter) []Waiter {
	kept := (*list)[:0]
	for _, e := range *list {
		if e.ticket <= t {
			woken = append(woken, e.waiter)
		} else {
			kept = append(kept, e)
		}
	}
	clear((*list)[len(kept):])
	*list = kept
	return woken
}

func wakeAll(waiters []Waiter) {
	for _, w := range waiters {
		w.Wake()
	}
	clear(waiters)
}
