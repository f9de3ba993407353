package lazyqueue

// A queue with no consumer and no limit has nothing to do about a message without a TTL, except
// to count it. It then rests: publishes leave it alone, and whoever locks it next does the
// counting. For a fanout to thousands of unread queues that is most of the work.
//
// No arrival is missed. A publisher commits and then ends its publish with a swap that needs the
// mark. If that succeeds, the mark is cleared later, and the streams are read after that. If it
// fails, the publisher takes the lock itself.

// EndPublishesLazily is EndPublishes for a caller that has reserved no room, and committed no message with a TTL.
func (q *Queue) EndPublishesLazily(count int) {
	for state := q.publishes.state.Load(); state&gateResting != 0; state = q.publishes.state.Load() {
		if q.publishes.state.CompareAndSwap(state, state-int64(count)) {
			return
		}
	}
	q.lock()
	defer q.unlock()
	q.endPublishes(count, Amount{})
	if q.mayRest() {
		q.publishes.state.Or(gateResting)
	}
}

func (q *Queue) mayRest() bool {
	if q.consumers.count() > 0 || q.deleted || q.stream != nil && q.stream.trimming.limits.IsSet() {
		return false
	}
	s := q.settings.Load()
	return s.MessageTTL == Unlimited && s.MaxLength == Unlimited && s.MaxBytes == Unlimited
}

// lock takes the queue's lock, and ends any rest.
func (q *Queue) lock() {
	q.mu.Lock()
	if q.publishes.state.Load()&gateResting != 0 {
		q.publishes.state.And(^gateResting)
		q.collectArrivals()
	}
}
