package endpoint

import (
	"slices"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/store"
)

// writes is what a connection has committed and not yet answered.
type writes struct {
	// confirming lists the channels whose unconfirmed is not empty.
	confirming []*Channel
	// last covers all that the connection has written, and notified is the last
	// ticket that the store was asked to wake it for.
	last, notified store.Ticket
}

// unconfirmed is a channel's committed publishes that have no answer yet.
type unconfirmed struct {
	// tracker has those that wait for this node's log alone.
	tracker confirm.Tracker
	// behind follows them in order, from the first whose receipt is not done. On a
	// lone broker it stays empty.
	behind []pendingRun
}

// pendingRun is consecutive publishes of one batch, or of several if none was forwarded.
type pendingRun struct {
	// receipt is nil for those that stayed here. first is the place in it of the first.
	receipt      *broker.Receipt
	first, count int
	ticket       store.Ticket
	refused      bool
	// confirming is false if only the channel's later operations wait for them.
	confirming bool
}

func (u *unconfirmed) runs() int { return u.tracker.Runs() + len(u.behind) }

// count returns how many publishes the client awaits an answer to.
func (u *unconfirmed) count() int {
	count := u.tracker.Pending()
	for _, run := range u.behind {
		if run.confirming {
			count += run.count
		}
	}
	return count
}

func (ch *Channel) expectConfirms(run pendingRun) {
	u, w := &ch.unconfirmed, &ch.conn.writes
	if u.runs() == 0 {
		w.confirming = append(w.confirming, ch)
	}
	switch last := len(u.behind) - 1; {
	case run.receipt == nil && last < 0:
		u.tracker.Publish(run.count, uint64(run.ticket), !run.refused)
	case run.receipt == nil && u.behind[last].receipt == nil && u.behind[last].refused == run.refused:
		u.behind[last].count += run.count
		u.behind[last].ticket = max(u.behind[last].ticket, run.ticket)
	default:
		u.behind = append(u.behind, run)
	}
}

// awaiter returns a function that waits until the publishes so far are in their
// queues. Any goroutine may call that.
func (u *unconfirmed) awaiter() func() {
	runs := slices.Clone(u.behind)
	return func() {
		for _, run := range runs {
			run.receipt.Wait()
		}
	}
}

// collectReceipts moves the publishes whose outcome is known to the tracker, and
// has the connection woken for the next.
func (ch *Channel) collectReceipts() {
	u, done := &ch.unconfirmed, 0
	for _, run := range u.behind {
		if run.receipt != nil && !run.receipt.Done(ch.conn) {
			break
		}
		done++
		switch {
		case !run.confirming:
		case run.receipt == nil || run.receipt.AllStored():
			u.tracker.Publish(run.count, uint64(run.ticket), !run.refused)
		default:
			for i := range run.count {
				u.tracker.Publish(1, uint64(run.ticket), !run.refused && run.receipt.Stored(run.first+i))
			}
		}
	}
	u.behind = slices.Delete(u.behind, 0, done)
}

// sendConfirms answers the publishes whose sync has returned, and has the
// connection woken for the next.
func (c *Conn) sendConfirms() {
	w, log := &c.writes, c.server.broker.Store()
	if len(w.confirming) == 0 {
		return
	}
	// The failure is read first. Otherwise a sync could return between the two reads
	// and the next one fail, and publishes that are durable would be nacked.
	failure, durable := log.Err(), uint64(log.Durable())
	waiting, next := w.confirming[:0], uint64(0)
	for _, ch := range w.confirming {
		if ch.aborted {
			continue
		}
		u := &ch.unconfirmed
		if len(u.behind) > 0 {
			ch.collectReceipts()
		}
		if failure != nil {
			u.tracker.Fail(durable)
		}
		ch.sendConfirms(durable)
		if ticket, ok := u.tracker.Waiting(); ok && (next == 0 || ticket < next) {
			next = ticket
		}
		if u.runs() > 0 {
			waiting = append(waiting, ch)
		}
	}
	clear(w.confirming[len(waiting):])
	w.confirming = waiting
	if ticket := store.Ticket(next); ticket != 0 && ticket != w.notified {
		w.notified = ticket
		log.Notify(ticket, c)
	}
}

func (ch *Channel) sendConfirms(durable uint64) {
	for {
		answer, ok := ch.unconfirmed.tracker.Next(durable)
		if !ok {
			return
		}
		if answer.Ack {
			ch.totals.Confirmed += uint64(answer.Count)
			ch.conn.server.broker.Counters.Confirmed.Add(uint64(answer.Count))
		}
		ch.conn.protocol.Confirm(ch.id, answer)
	}
}
