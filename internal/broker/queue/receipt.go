package queue

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
)

// Result is what has become of a publish. That of several queues is the greatest of theirs.
type Result uint8

// The results.
const (
	// Unroutable: it matched no queue, or only queues that were being deleted.
	Unroutable Result = iota
	// Stored: it is as safe as its queues make it.
	Stored
	// Refused: at least one of its queues was full.
	Refused
	// Unknown: it may or may not be in its queues.
	Unknown
	// Pending is no result yet, since another node has to answer. The receipt will have one.
	Pending
)

// Confirms tells whether the publisher gets an ack, and not a nack.
func (r Result) Confirms() bool { return r <= Stored }

// Receipt is the only answer to whether a batch is safe. It is a value, which
// takes no memory of its own when every publish is stored on this node.
//
// A publish's result is known once the receipt is Done, and holds once this node's
// log has synced it too. Wait and Track see to both. The zero value is an empty batch's.
type Receipt struct {
	host *Host
	// ticket covers the whole batch, and confirmAt what its publishes have to wait
	// for. So a transient publish does not wait for the sync of an ack beside it.
	ticket, confirmAt store.Ticket
	details           *details
}

// exception is a publish that is not simply Stored.
type exception struct {
	publish     int32
	result      Result
	isForwarded bool
	// isCounted is unset for what the broker moves, which has reasons of its own for a loss.
	isCounted, mandatory bool
	// through is its exchange, if that is known.
	through *Traffic
	// missedQueue is set if one of its queues was deleted and declared again. Other nodes
	// may have done both before the publish, with this one late to hear of it.
	missedQueue bool
	// returned is the message, if it is mandatory and was found to be unroutable late.
	returned *codec.Message
}

// conclude counts a publish that no queue has taken.
func (e *exception) conclude(h *Host) {
	if e.result != Unroutable || !e.isCounted {
		return
	}
	e.result = h.Unrouted()
	switch {
	case e.result != Unroutable:
	case e.missedQueue:
		e.result = Unknown
	default:
		h.CountUnroutable(e.through, e.mandatory)
	}
}

// CountUnroutable counts a publish that has reached no queue. Its exchange may be nil.
func (h *Host) CountUnroutable(through *Traffic, isReturned bool) {
	if isReturned {
		h.Counters.Returned.Add(1)
	} else {
		h.Counters.Drop(NoRoute, 1)
	}
	switch {
	case through == nil:
	case isReturned:
		through.Returned.Add(1)
	default:
		through.Dropped.Add(1)
	}
}

// details is the part of a receipt that most batches do without.
type details struct {
	host *Host
	done chan struct{}
	// These belong to the batch, then to the last completion, and after done to all.
	shipments  []*shipment
	exceptions []exception

	mu          sync.Mutex
	pending     int // completions to come, and one for the batch itself
	waiter      store.Waiter
	isDone      bool
	lostAnswers bool
}

func (b *Batch) needDetails() *details {
	if b.details == nil {
		b.details = &details{host: b.host, pending: 1, done: make(chan struct{})}
	}
	return b.details
}

func (d *details) expect() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending++
}

// expectAnswer returns the completion of a forwarded answer.
func (d *details) expectAnswer() func(error) {
	d.expect()
	return func(err error) {
		d.mu.Lock()
		d.lostAnswers = d.lostAnswers || err != nil
		d.mu.Unlock()
		d.complete()
	}
}

// seal is the batch's own completion.
func (d *details) seal(exceptions []exception) {
	d.exceptions = exceptions
	d.complete()
}

func (d *details) complete() {
	d.mu.Lock()
	d.pending--
	isLast := d.pending == 0
	d.mu.Unlock()
	if !isLast {
		return
	}
	d.conclude()
	d.mu.Lock()
	d.isDone = true
	waiter := d.waiter
	d.mu.Unlock()
	close(d.done)
	if waiter != nil {
		waiter.Wake()
	}
}

// conclude works the shipments' answers into the results.
func (d *details) conclude() {
	for _, s := range d.shipments {
		shipped, next := s.result(), 0
		wasReplaced := shipped == Unroutable && s.wasReplaced()
		gone, _ := errors.AsType[*remote.DeletedError](s.err)
		for i, publish := range s.publishes {
			result := shipped
			if _, isRefused := slices.BinarySearch(s.refused, i); isRefused && s.err == nil {
				result = Refused
			}
			if publish == noPublish {
				if s.to.backend != nil && result != Stored {
					d.host.Counters.Drop(DeadLetterRefused, 1)
				}
				continue
			}
			// Most shipments have consecutive publishes.
			if next >= len(d.exceptions) || d.exceptions[next].publish != publish {
				next = d.find(int(publish))
			}
			e := &d.exceptions[next]
			e.result, e.missedQueue, next = max(e.result, result), e.missedQueue || wasReplaced, next+1
			if gone != nil && e.mandatory {
				e.returned = &gone.Messages[i]
			}
		}
	}
	for i := range d.exceptions {
		e := &d.exceptions[i]
		if !e.isForwarded {
			continue
		}
		e.conclude(d.host)
		if e.result != Unroutable {
			e.returned = nil
		}
	}
}

// find returns the place of the first exception from a publish on. It reads nothing
// but their numbers, since conclude may be writing the rest.
func (d *details) find(publish int) int {
	return sort.Search(len(d.exceptions), func(i int) bool { return int(d.exceptions[i].publish) >= publish })
}

// Done tells whether the results are known. If not, w is woken when they are, in
// place of any earlier waiter.
func (r Receipt) Done(w store.Waiter) bool {
	d := r.details
	if d == nil {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiter = w
	return d.isDone
}

// IsDurable is Done, and tells too whether the store has synced the Ticket. To be woken
// for that, the caller passes w to the store's Notify.
func (r Receipt) IsDurable(w store.Waiter) bool {
	return r.Done(w) && r.Ticket() <= r.host.Store.Durable()
}

// AwaitResults waits until the receipt is Done, and returns false if ctx ends first.
func (r Receipt) AwaitResults(ctx context.Context) bool {
	if r.details == nil {
		return true
	}
	select {
	case <-r.details.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// Wait waits until the results are known and the whole batch is synced here. It
// fails only if the store has.
func (r Receipt) Wait() error {
	r.AwaitResults(context.Background())
	if r.ticket == 0 {
		return nil
	}
	return r.host.Wait(r.ticket)
}

// whenSafe calls done, which must not block, when the results of the publishes hold.
func (r Receipt) whenSafe(done func(Receipt, error)) {
	synced := &callback{func() { r.host.whenDurable(r.confirmAt, func(err error) { done(r, err) }) }}
	if r.Done(synced) {
		synced.Wake()
	}
}

// Ticket covers all that the batch has put in this node's log, answers too.
func (r Receipt) Ticket() store.Ticket { return r.ticket }

// And returns a receipt that Waits until this node has synced both batches. It has no results.
func (r Receipt) And(other Receipt) Receipt {
	if other.ticket > r.ticket {
		r = other
	}
	return Receipt{host: r.host, ticket: r.ticket}
}

// The methods below need the receipt to be Done, if a publish that they tell of was Pending.

// Track passes count publishes, from first on, to be confirmed once they are synced.
func (r Receipt) Track(t *confirm.Tracker, first, count int) {
	end, exceptions := first+count, r.exceptionsOf(first, count)
	for i := range exceptions {
		if e := &exceptions[i]; !e.result.Confirms() {
			t.Publish(int(e.publish)-first, uint64(r.confirmAt), true)
			t.Publish(1, uint64(r.confirmAt), false)
			first = int(e.publish) + 1
		}
	}
	t.Publish(end-first, uint64(r.confirmAt), true)
}

// LostAnswers tells whether a forwarded answer of an
// atomic batch has failed to reach its queue, which will deliver the message again.
func (r Receipt) LostAnswers() bool { return r.details != nil && r.details.lostAnswers }

// Result returns that of a publish.
func (r Receipt) Result(publish int) Result {
	if exceptions := r.exceptionsOf(publish, 1); len(exceptions) > 0 {
		return exceptions[0].result
	}
	return Stored
}

// Having returns the numbers of the publishes with one of the results, apart from Stored.
func (r Receipt) Having(results ...Result) (publishes []int) {
	for _, e := range r.exceptionsOf(0, math.MaxInt32) {
		if slices.Contains(results, e.result) {
			publishes = append(publishes, int(e.publish))
		}
	}
	return publishes
}

// CountUnstored returns how many of count publishes, from first on, did not end as Stored at once.
func (r Receipt) CountUnstored(first, count int) int { return len(r.exceptionsOf(first, count)) }

// Returned yields those of count publishes, from first on, that are mandatory, were
// Pending, and have turned out Unroutable, each with its number.
func (r Receipt) Returned(first, count int) iter.Seq2[int, *codec.Message] {
	return func(yield func(int, *codec.Message) bool) {
		exceptions := r.exceptionsOf(first, count)
		for i := range exceptions {
			if m := exceptions[i].returned; m != nil && !yield(int(exceptions[i].publish), m) {
				return
			}
		}
	}
}

func (r Receipt) exceptionsOf(first, count int) []exception {
	if r.details == nil {
		return nil
	}
	return r.details.exceptions[r.details.find(first):r.details.find(first+count)]
}

// Congested tells whether publishers are too far ahead of a place that the batch
// was sent to. If so, w is woken when they no longer are.
func (r Receipt) Congested(w store.Waiter) bool {
	return r.details != nil && slices.ContainsFunc(r.details.shipments, func(s *shipment) bool { return s.isCongested(r.host, w) })
}
