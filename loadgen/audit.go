package loadgen

import (
	"context"
	"fmt"
)

// This file counts what a run has sent and received, and tells a lost message from a late one.

// drain waits until every confirmed message has been delivered, or deliveries
// have stopped; the audit then tells which.
func (r *run) drain(ctx context.Context) error {
	for deadline := r.now() + unconfirmedDrain; ; {
		finished := r.publishing.Load() == 0 // before counts, so that they are final
		counts := r.counts()
		switch {
		case r.maxUnconfirmed() == 0:
			if finished && counts.Completed == counts.Sent || r.now() > deadline && counts.Delivered > 0 {
				return nil
			}
		case finished && counts.Completed == counts.Confirmed:
			// Nacked messages may have been delivered and made up the number.
			if faults, _ := r.audit(); faults.Lost == 0 {
				return nil
			}
		}
		if r.stalled(counts) {
			if finished && r.maxUnconfirmed() > 0 {
				return nil
			}
			return r.errStalled()
		}
		if err := sleep(ctx, drainPoll); err != nil {
			return err
		}
	}
}

// stalled reports whether work has been outstanding, with no count moving, for
// longer than the timeout.
func (r *run) stalled(counts Counts) bool {
	idle := r.Rate > 0 && counts.Sent > 0 && counts.Completed == counts.Sent
	if counts != r.lastCounts || idle && r.now() < r.windowEnd() {
		r.lastCounts, r.lastProgress = counts, r.now()
	}
	return r.now()-r.lastProgress > r.options.Timeout
}

func (r *run) errStalled() error {
	err := fmt.Errorf("the broker made no progress for %v (%d sent, %d confirmed, %d delivered)",
		r.options.Timeout, r.lastCounts.Sent, r.lastCounts.Confirmed, r.lastCounts.Delivered)
	if r.losses == nil {
		return err
	}
	if count, last := r.losses.read(); count > 0 {
		return fmt.Errorf("%w (a connection was last lost at %s)", err, last)
	}
	return err
}

func (r *run) counts() (c Counts) {
	slowest := r.ledgers[0].delivered.Load()
	for _, l := range r.ledgers {
		delivered := l.delivered.Load()
		c.Delivered, slowest = c.Delivered+delivered, min(slowest, delivered)
	}
	for _, p := range r.publishers {
		c.Confirmed += p.confirmed.Load()
		c.Sent += p.sent.Load()
	}
	c.Completed = c.Delivered
	if r.Exchange == ExchangeFanout {
		c.Completed = slowest
	}
	if r.maxUnconfirmed() > 0 {
		c.Completed = min(c.Completed, c.Confirmed)
	}
	return c
}

func (r *run) audit() (total Faults, exact bool) {
	exact = true
	for _, l := range r.ledgers {
		faults, ok := l.audit(r.publishers)
		total.add(faults)
		exact = exact && ok
	}
	return total, exact
}

// checkEmpty fails if the queues have more than the consumers gave back when they
// closed. What is still in a queue is late, not lost.
func (r *run) checkEmpty(ctx context.Context, missing uint64) error {
	var depth int
	control, err := r.nodes.openAny(ctx)
	if err == nil {
		defer control.close()
		defer context.AfterFunc(ctx, control.abort)()
		depth, err = r.depth(control.channel)
	}
	for _, c := range r.consumers {
		depth -= c.held()
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s did not arrive, and may be lost or out of reach: %w", plural(int(missing), "confirmed message"), err)
	case depth > 0:
		return fmt.Errorf("%w, with %d messages still queued", r.errStalled(), depth)
	}
	return nil
}
