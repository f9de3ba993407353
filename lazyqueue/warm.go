package lazyqueue

// Warm reads what a publish is about to need, and changes nothing. It takes no lock, so when it is
// called for several queues in a row the processor fetches their memory all at once.
func (q *Queue) Warm() {
	q.publishes.state.Load()
	q.Stream(0, true).Durable()
}
