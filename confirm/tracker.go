// Package confirm owns a channel's publisher-confirm tags: publishes and
// durable positions go in, batched acks and nacks come out.
//
// Tags count from 1. Every publish gets exactly one answer, in tag order, and
// never an ack before its ticket is durable. A ticket is a number that grows
// with the log, such as the commit that holds the publish.
//
// The package has no goroutines or locks. A [Tracker] belongs to its channel's
// goroutine.
package confirm

// Confirm is one basic.ack or basic.nack.
type Confirm struct {
	Tag      uint64 // the last publish answered
	Count    int    // how many are answered: Tag and those just before it
	Multiple bool   // Count > 1
	Ack      bool
}

// run is consecutive publishes that share a fate.
type run struct {
	ticket uint64
	count  int
	ack    bool
}

// Tracker holds the publishes that have no answer yet. Its memory follows the
// number of tickets in flight, not of messages. The zero value is ready.
type Tracker struct {
	runs     []run // runs[head:] are pending, oldest first
	head     int
	pending  int
	answered uint64 // the last tag answered
}

// Publish records the next n publishes. Once ticket is durable, and those
// before them are answered, they are acked, or nacked if ok is false. Ticket 0
// is always durable.
func (t *Tracker) Publish(n int, ticket uint64, ok bool) {
	if n <= 0 {
		return
	}
	t.pending += n
	if t.Runs() > 0 {
		// Answers leave in order, so an earlier ticket may as well be the last
		// run's: transient publishes among persistent ones add no runs.
		if last := &t.runs[len(t.runs)-1]; last.ack == ok && ticket <= last.ticket {
			last.count += n
			return
		}
	}
	if len(t.runs) == cap(t.runs) && t.head >= t.Runs() {
		t.runs = t.runs[:copy(t.runs, t.runs[t.head:])]
		t.head = 0
	}
	t.runs = append(t.runs, run{ticket: ticket, count: n, ack: ok})
}

// Next removes and returns the longest answer that is due when every ticket up
// to durable is. Call it until it reports false.
func (t *Tracker) Next(durable uint64) (Confirm, bool) {
	var c Confirm
	for _, r := range t.runs[t.head:] {
		if r.ticket > durable || (c.Count > 0 && r.ack != c.Ack) {
			break
		}
		c.Ack = r.ack
		c.Count += r.count
		t.head++
	}
	if c.Count == 0 {
		return Confirm{}, false
	}
	t.pending -= c.Count
	t.answered += uint64(c.Count)
	c.Tag, c.Multiple = t.answered, c.Count > 1
	return c, true
}

// Waiting returns the ticket that the oldest unanswered publish waits for, or
// false if all are answered.
func (t *Tracker) Waiting() (ticket uint64, ok bool) {
	if t.Runs() == 0 {
		return 0, false
	}
	return t.runs[t.head].ticket, true
}

// Pending returns the number of unanswered publishes.
func (t *Tracker) Pending() int { return t.pending }

// Runs returns the number of entries held. The tracker has no limit of its own:
// the caller stops reading publishes when this grows too large.
func (t *Tracker) Runs() int { return len(t.runs) - t.head }

// Fail records that no ticket past durable will ever be durable. The publishes
// that wait for one become nacks, due at once. That includes any that shared a
// run with them, which is safe, as a nack promises nothing.
func (t *Tracker) Fail(durable uint64) {
	for i := t.head; i < len(t.runs); i++ {
		if r := &t.runs[i]; r.ticket > durable {
			r.ticket, r.ack = 0, false
		}
	}
}
