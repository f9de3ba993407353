package queue

// InPlace is Backend for a consumer whose answers are to be atomic with its publishes. If
// this node serves the queue unreplicated, that consumer does not go through the proxy.
// It is then cancelled if a policy replicates the queue, and must Join before it answers.
func (q *Queue) InPlace() Backend {
	if log := q.localLog(); log != nil {
		return localBackend{log}
	}
	return q.Backend()
}

// Join is Log.Join for the answers of a subscription, and comes before all else in b.
// It returns false if they are forwarded, or if the queue can take them no more.
func Join(s Subscription, b *Batch) bool {
	local, ok := s.(localSubscription)
	return ok && local.server.Log().Join(b)
}
