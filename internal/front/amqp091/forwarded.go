package amqp091

import (
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/store"
)

// maxTouched is how many subscriptions a channel remembers for its close.
const maxTouched = 1024

// forwarded is what a channel has sent to queues that are served through the
// cluster. On a lone broker it stays empty.
type forwarded struct {
	// runs are the publishes from the first that has no outcome yet, in order.
	runs []heldRun
	// touched are the subscriptions that it has lately answered or cancelled.
	touched map[*broker.Subscription]struct{}
}

// heldRun is publishes that wait for a receipt, or behind others that do.
type heldRun struct {
	// receipt is nil for those that stayed here. first is the place in it of the first.
	receipt      *broker.Receipt
	first, count int
	ticket       store.Ticket
	refused      bool
	confirming   bool
}

func (f *forwarded) hold(run heldRun) {
	if n := len(f.runs); n > 0 && run.receipt == nil {
		if last := &f.runs[n-1]; last.receipt == nil && last.refused == run.refused {
			last.count, last.ticket = last.count+run.count, max(last.ticket, run.ticket)
			return
		}
	}
	f.runs = append(f.runs, run)
}

// receipts returns those that the channel's next operation must wait for.
func (f *forwarded) receipts() (receipts []*broker.Receipt) {
	for _, run := range f.runs {
		if run.receipt != nil {
			receipts = append(receipts, run.receipt)
		}
	}
	return slices.Compact(receipts)
}

func (f *forwarded) touch(s *broker.Subscription) {
	if !s.Forwarded() {
		return
	}
	if f.touched == nil || len(f.touched) >= maxTouched {
		f.touched = make(map[*broker.Subscription]struct{})
	}
	f.touched[s] = struct{}{}
}

// takeTouched returns the subscriptions to flush, and forgets them.
func (f *forwarded) takeTouched() []*broker.Subscription {
	touched := f.touched
	if f.touched = nil; touched == nil {
		return nil
	}
	return slices.Collect(maps.Keys(touched))
}

// collectReceipts passes the publishes whose outcome is known on to be
// confirmed, and has the connection woken for the next.
func (ch *channel) collectReceipts() {
	runs := ch.forwarded.runs
	for ; len(runs) > 0 && (runs[0].receipt == nil || runs[0].receipt.Done(ch.conn)); runs = runs[1:] {
		switch run := runs[0]; {
		case !run.confirming:
		case run.receipt == nil || run.receipt.AllStored():
			ch.confirms.Publish(run.count, uint64(run.ticket), !run.refused)
		default:
			for i := range run.count {
				ch.confirms.Publish(1, uint64(run.ticket), !run.refused && run.receipt.Stored(run.first+i))
			}
		}
	}
	ch.forwarded.runs = slices.Delete(ch.forwarded.runs, 0, len(ch.forwarded.runs)-len(runs))
}

// unconfirmed returns how many publishes the client has had no answer to.
func (ch *channel) unconfirmed() int {
	count := ch.confirms.Pending()
	for _, run := range ch.forwarded.runs {
		if run.confirming {
			count += run.count
		}
	}
	return count
}
