package endpoint

import (
	"context"
	"slices"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
)

// writes is what a connection has committed and not yet answered.
type writes struct {
	// confirming lists the channels whose unconfirmed is not empty.
	confirming []*Channel
	// all covers what the connection has put in this node's log.
	all queue.Receipt
	// notified is the last ticket that the store was asked to wake it for.
	notified store.Ticket
}

// unconfirmed is a channel's committed publishes that have no answer yet.
type unconfirmed struct {
	// tracker has those that wait for this node's log alone.
	tracker confirm.Tracker
	// behind follows them in order, from the first whose receipt is not done. On a
	// lone broker it stays empty.
	behind []publishRun
	// weight is about how many entries behind and its receipts have.
	weight int
}

func (u *unconfirmed) runs() int { return u.tracker.Runs() + u.weight }

// weight leaves out what is forwarded, which the window of each queue bounds.
func (r *publishRun) weight() int {
	if r.isPending {
		return 1
	}
	return 1 + r.receipt.CountUnstored(r.first, r.count)
}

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

func (ch *Channel) expectConfirms(run publishRun) {
	u, w := &ch.unconfirmed, &ch.conn.writes
	if u.runs() == 0 {
		w.confirming = append(w.confirming, ch)
	}
	if run.isPending || len(u.behind) > 0 {
		u.behind, u.weight = append(u.behind, run), u.weight+run.weight()
	} else {
		run.receipt.Track(&u.tracker, run.first, run.count)
	}
}

// awaiter returns a function that waits until the publishes so far, those of the channel's
// links too, are in their queues. Any goroutine may call that.
func (ch *Channel) awaiter() func() {
	runs := slices.Clone(ch.unconfirmed.behind)
	for _, link := range ch.links {
		runs = append(runs, link.unconfirmed.behind...)
	}
	return func() {
		for _, run := range runs {
			if run.isPending {
				run.receipt.AwaitResults(context.Background())
			}
		}
	}
}

// collectReceipts moves the publishes whose results are known to the tracker, and
// has the connection woken for the next.
func (ch *Channel) collectReceipts() {
	u, done := &ch.unconfirmed, 0
	for _, run := range u.behind {
		if run.isPending && !run.receipt.Done(ch.conn) {
			break
		}
		done++
		u.weight -= run.weight()
		for publish, stored := range run.receipt.Returned(run.first, run.count) {
			var m message.Message
			m.Load(stored)
			ch.returnPublish(run.firstTag+uint64(publish-run.first), &m)
		}
		if run.confirming {
			run.receipt.Track(&u.tracker, run.first, run.count)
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
		if ch.aborted || ch.parent != nil && ch.parent.aborted {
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
		ch.protocol.Confirm(answer)
	}
}
