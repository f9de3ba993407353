package lazyqueue

import "slices"

// Feed brings deliveries from a queue on another node into an outlet, where
// they compete for room and shared credit like those of a local consumer.
// Any goroutine may call it, apart from Close.
type Feed struct{ consumer Consumer }

// NewFeed returns a feed for the Receiver, Outlet and Shared of o. The outlet's
// goroutine calls resume when an Offer that fell short is worth repeating, and
// when the shared limit has changed.
func NewFeed(o ConsumerOptions, resume func()) *Feed {
	f := &Feed{Consumer{receiver: o.Receiver, outlet: o.Outlet, shared: o.Shared, resume: resume}}
	if o.Shared != nil {
		o.Outlet.mu.Lock()
		defer o.Outlet.mu.Unlock()
		o.Shared.feeds = append(o.Shared.feeds, f)
	}
	return f
}

// Offer puts the first of deliveries in the outlet, which retains their blocks,
// and returns how many it had room for. If wake is set, the caller must call
// Wake once it has dropped its locks.
func (f *Feed) Offer(deliveries []Delivery) (taken int, wake bool) {
	return f.consumer.offer(deliveries)
}

// Wake wakes the outlet's goroutine.
func (f *Feed) Wake() { f.consumer.outlet.waiter.Wake() }

// Repay returns the shared credit of deliveries that have been answered. The
// outlet's Refill must follow.
func (f *Feed) Repay(count int) {
	if c := &f.consumer; c.shared != nil {
		c.outlet.repay(c.shared, count)
	}
}

// SharedLimit returns the limit of the shared credit, or 0 if there is none.
func (f *Feed) SharedLimit() int {
	c := &f.consumer
	if c.shared == nil {
		return 0
	}
	c.outlet.mu.Lock()
	defer c.outlet.mu.Unlock()
	return c.shared.limit
}

// Allowed returns how many more deliveries the feed may take, if its credit is an Allowance.
func (f *Feed) Allowed() (count int, isAllowance bool) {
	c := &f.consumer
	if c.shared == nil || !c.shared.isAllowance {
		return 0, false
	}
	c.outlet.mu.Lock()
	defer c.outlet.mu.Unlock()
	return max(c.shared.limit-c.shared.held, 0), true
}

// Close ends the calls of resume. Only the outlet's goroutine may call it,
// unless nothing was ever offered.
func (f *Feed) Close() {
	c := &f.consumer
	c.outlet.forget(c)
	if c.shared != nil {
		c.outlet.mu.Lock()
		defer c.outlet.mu.Unlock()
		c.shared.feeds = slices.DeleteFunc(c.shared.feeds, func(other *Feed) bool { return other == f })
	}
}

// ForeignRef makes the Ref of a delivery that goes through a Feed, out of two
// numbers that mean something to its sender. No Queue may be given it.
func ForeignRef(source uint32, number uint64) Ref { return Ref{seq: number, size: source} }

// Foreign returns what ForeignRef was given.
func (r Ref) Foreign() (source uint32, number uint64) { return r.size, r.seq }
